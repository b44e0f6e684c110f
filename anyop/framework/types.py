"""The types of graph values, and arithmetic on shapes that may be only partly known."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, TypeAlias, TypeVar

from .dtypes import DType, Kind
from .errors import DTypeError, ShapeError
from .lengths import Length

Array: TypeAlias = Any  # the standard defines no class that arrays share
#: In a plain function's signature: the result is an array of the same library as this operand.
ArrayT = TypeVar("ArrayT")
Dim: TypeAlias = int | str | None  # a size, a symbol, or unknown
Shape: TypeAlias = tuple[Dim, ...]

MAX_RANK = 32  # that of NumPy's broadcasting
_MOST_ELEMENTS = 2**58  # so that a count of bytes always fits int64


class AxisName(str):
    """The name that a file gives to one axis.

    Exporters give one name, such as "N" or "unk", to axes that have nothing to do with each other.
    So a name equals its own text, but never the name of another axis: passes see two axes as equal
    only if one was inferred from the other.
    """

    #: The model's input or output, and its axis. It makes two loads of one file agree.
    place: tuple[str, int] | None

    def __new__(cls, text: str, place: tuple[str, int] | None = None) -> AxisName:
        name = super().__new__(cls, text)
        name.place = place
        return name

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if isinstance(other, AxisName) and (self.place is None or self.place != other.place):
            return self is other
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other


@dataclass(frozen=True, slots=True)
class TensorType:
    """An element type and a shape. A shape of None means that even the rank is unknown."""

    dtype: DType
    shape: Shape | None

    @staticmethod
    def of(array: Array) -> TensorType:
        return TensorType(DType.of(array.dtype), tuple(array.shape))

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def is_static(self) -> bool:
        return self.shape is not None and set(map(type, self.shape)) <= {int, Length}

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape of a static type."""
        if not self.is_static:
            raise ShapeError(f"the sizes of {self} are not known yet")
        return self.shape  # type: ignore[return-value]

    @property
    def nbytes(self) -> int:
        """The size of an array of a static type."""
        return math.prod(self.sizes) * max(self.dtype.bits // 8, 1)

    def dims(self, rank: int) -> Shape:
        """The shape, with an unknown rank taken to be `rank`."""
        return (None,) * rank if self.shape is None else self.shape

    def reshaped(self, shape: Iterable[Dim] | None) -> TensorType:
        return TensorType(self.dtype, None if shape is None else tuple(shape))

    def __str__(self) -> str:
        return f"{self.dtype}{format_shape(self.shape)}"


@dataclass(frozen=True, slots=True)
class SequenceType:
    """Any number of tensors. At run time, a list of arrays."""

    element: TensorType

    def __str__(self) -> str:
        return f"sequence<{self.element}>"


@dataclass(frozen=True, slots=True)
class OptionalType:
    """A value that may be absent. At run time, the value or None."""

    element: TensorType | SequenceType

    def __str__(self) -> str:
        return f"optional<{self.element}>"


Type: TypeAlias = TensorType | SequenceType | OptionalType


def format_shape(shape: Shape | None) -> str:
    if shape is None:
        return "[...]"
    return f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"


def require_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise ShapeError(f"an array can have up to {MAX_RANK} axes, not {rank}")


def require_possible(shape: Shape | None) -> None:
    """Refuse a shape that no array can have, not even an empty one."""
    require_rank(len(shape or ()))
    count = 1
    for dim in shape or ():
        if isinstance(dim, int) and dim:
            count *= dim
            if not 0 < count <= _MOST_ELEMENTS:
                raise ShapeError(f"no array can have the shape {format_shape(shape)}")


def differ(a: Dim, b: Dim) -> bool:
    """Whether two dimensions are known to be unequal."""
    return isinstance(a, int) and isinstance(b, int) and a != b


def unify(a: Dim, b: Dim) -> Dim:
    """The better known of two dimensions that have to be equal."""
    return b if a is None or isinstance(b, int) else a


def product(dims: Iterable[Dim]) -> Dim:
    factors = [dim for dim in dims if not _is_plain_one(dim)]
    sizes = [dim for dim in factors if isinstance(dim, int)]
    if len(sizes) == len(factors) or 0 in sizes:
        return math.prod(sizes)
    return factors[0] if len(factors) == 1 else None


def broadcast(*shapes: Shape | None) -> Shape | None:
    known = [shape for shape in shapes if shape is not None]
    result: list[Dim] = []
    for dims in zip_longest(*map(reversed, known), fillvalue=1):
        stretched = _distinct(dim for dim in dims if not _is_plain_one(dim))
        if len(stretched) > 1:  # only now is it worth a guard to ask a free length
            stretched = [dim for dim in stretched if dim != 1]
        sizes = [dim for dim in stretched if isinstance(dim, int)]
        if len(sizes) > 1:
            raise ShapeError(
                f"shapes {' and '.join(map(format_shape, shapes))} do not broadcast",
                hint="Counted from the last axis, sizes must be equal or 1.",
            )
        # Of two different symbols either may turn out to be 1.
        result.append(None if len(sizes or stretched) > 1 else next(iter(sizes or stretched), 1))
    return tuple(reversed(result)) if len(known) == len(shapes) else None


def _is_plain_one(dim: Dim) -> bool:
    return type(dim) is int and dim == 1


def _distinct(dims: Iterable[Dim]) -> list[Dim]:
    """Like a set, which would hash free lengths and so pin them."""
    found: list[Dim] = []
    for dim in dims:
        if dim not in found:
            found.append(dim)
    return found


def stretches(shape: Shape, target: Shape) -> bool:
    """Whether `shape` may broadcast to `target`, which stays as it is."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and not any(a != 1 and differ(a, b) for a, b in pairs)


def common_dtype(*operands: TensorType | None, kind: Kind = Kind.ANY) -> DType:
    """The one dtype that all operands have. Libraries promote differently, so anyop never does."""
    dtype, *others = (operand.dtype for operand in operands if operand is not None)
    for other in others:
        if other is not dtype:
            raise DTypeError(
                f"the operands must have one dtype, but {dtype} meets {other}",
                hint=f"Cast one of them, for example to {dtype}.",
            )
    if dtype.kind not in kind:
        families = " or ".join(str(member.name).lower() for member in kind)
        raise DTypeError(f"{dtype} is not a {families} type")
    return dtype


def either(a: Any, b: Any) -> Any:
    """The most exact type that admits both `a` and `b`."""
    if isinstance(a, OptionalType) or isinstance(b, OptionalType):
        a, b = (each.element if isinstance(each, OptionalType) else each for each in (a, b))
        return OptionalType(either(a, b))
    if isinstance(a, SequenceType) and isinstance(b, SequenceType):
        return SequenceType(either(a.element, b.element))
    if type(a) is not type(b) or a.dtype is not b.dtype:
        raise DTypeError(f"one value cannot be both {a} and {b}")
    if a.shape is None or a.rank != b.rank:
        return a.reshaped(None)
    return a.reshaped(x if x == y else None for x, y in zip(a.shape, b.shape, strict=True))


def require_shape(name: str, operand: TensorType | None, wanted: Shape | None) -> None:
    """Refuse an operand that is given and is known to have another shape."""
    if operand and wanted is not None:
        dims = operand.dims(len(wanted))
        if len(dims) != len(wanted) or any(map(differ, dims, wanted)):
            raise ShapeError(f"{name} must be {format_shape(wanted)}, not {format_shape(dims)}")
