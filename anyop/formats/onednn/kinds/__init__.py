"""Every op kind in terms of anyop's ops. Importing fills the table.

A translation may return a wider dtype than is declared, and results that were not asked for.
"""

from . import activation, arithmetic, normalization, quantization, tensor, window  # noqa: F401
