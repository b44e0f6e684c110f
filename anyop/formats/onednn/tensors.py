"""Logical tensors, and oneDNN's names for element types."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import MISSING, dataclass

from ...framework import DType, TensorType
from ...framework.attributes import Attribute
from ...framework.errors import DTypeError, InvalidAttributeError, ShapeError
from ...framework.types import Shape, differ, format_shape

DTYPES = {
    "f32": DType.float32,
    "f16": DType.float16,
    "bf16": DType.bfloat16,
    "f8_e4m3": DType.float8_e4m3fn,
    "f8_e5m2": DType.float8_e5m2,
    "s4": DType.int4,
    "u4": DType.uint4,
    "s8": DType.int8,
    "u8": DType.uint8,
    "s32": DType.int32,
    "s64": DType.int64,
    "boolean": DType.bool,
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}

_ID = Attribute("a tensor's id", int, MISSING, minimum=0)
_DTYPE = Attribute("dtype", str, MISSING, choices=(*DTYPES, "undef"))
_SIZE = Attribute("each size", int, MISSING, minimum=0, is_optional=True)


@dataclass(frozen=True)
class LogicalTensor:
    """A tensor of a oneDNN graph, identified by `id`.

    `dtype` is oneDNN's name for it, such as "f32". The dtype "undef", a `shape` of None and a
    length of None are inferred when the graph is finalised.
    """

    id: int
    dtype: str = "undef"
    shape: Sequence[int | None] | None = None

    def __post_init__(self) -> None:
        if not (self.shape is None or isinstance(self.shape, Sequence)):
            raise InvalidAttributeError(f"a shape is a list of sizes, not {self.shape!r}")
        shape = None if self.shape is None else tuple(map(_SIZE.convert, self.shape))
        self.__dict__.update(id=_ID.convert(self.id), dtype=_DTYPE.convert(self.dtype), shape=shape)

    @property
    def dims(self) -> Shape | None:
        return None if self.shape is None else tuple(self.shape)

    @property
    def type(self) -> TensorType:
        if self.dtype not in DTYPES:
            raise DTypeError(f"tensor {self.id} needs a dtype, which nothing else implies")
        return TensorType(DTYPES[self.dtype], self.dims)

    def with_free_lengths(self) -> LogicalTensor:
        return LogicalTensor(self.id, self.dtype, self.shape and [None] * len(self.shape))

    def merged(self, other: LogicalTensor) -> LogicalTensor:
        """Combine two declarations of the same tensor, and raise if they conflict."""
        dtypes = {self.dtype, other.dtype} - {"undef"}
        if len(dtypes) > 1:
            raise DTypeError(f"tensor {self.id} is both {self.dtype} and {other.dtype}")
        shape = other.shape if self.shape is None else self.shape
        if self.shape is not None and other.shape is not None:
            pairs = list(zip(self.shape, other.shape, strict=False))
            if len(self.shape) != len(other.shape) or any(differ(*pair) for pair in pairs):
                shapes = f"{format_shape(self.dims)} and {format_shape(other.dims)}"
                raise ShapeError(f"tensor {self.id} has two shapes, {shapes}")
            shape = [b if a is None else a for a, b in pairs]
        return LogicalTensor(self.id, next(iter(dtypes), "undef"), shape)
