"""The ops that ONNX Runtime's optimisers, quantisers and model builders write.

Each is translated into anyop's ops. Importing fills the table of readers.
"""

from . import attention, blocked, fused, normalization, quantized  # noqa: F401
