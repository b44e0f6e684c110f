"""Models of one op, by the name OP-variant-dtype. Importing fills the table."""

from tests.formats.tflite.cases import elementwise, layers, recurrent, reductions, tensors, wide  # noqa: F401
from tests.formats.tflite.cases.draw import CASES, Draw, like

__all__ = ["CASES", "Draw", "like"]
