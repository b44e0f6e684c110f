"""The translation of every op kind into anyop's ops. Importing registers them.

A translation may return a wider dtype than is declared, and more results than the op asks for. The
builder rounds the former and drops the latter.
"""

from . import activation, arithmetic, normalization, quantization, tensor, window  # noqa: F401
