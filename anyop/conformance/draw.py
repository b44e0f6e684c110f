"""The choices that make up a case. Each shrinks toward its first or lowest option.

Hypothesis draws the structure, and one seed from which NumPy fills the arrays.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from random import Random
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from ..framework import DType, Kind
from ..framework.attributes import Attribute, attributes_of
from ..framework.op import OpT
from .tolerance import precision, round_to

T = TypeVar("T")
Shape: TypeAlias = Sequence[int]
Style: TypeAlias = Literal["whole", "normal", "special"]

FLOATS = (DType.float32, DType.float16, DType.float64, DType.bfloat16)

_LENGTHS = (1, 2, 3, 4, 5, 1, 2, 3, 4, 7, 8, 9, 2, 3, 5, 16, 17, 33)
_NUMBERS = (1.0, 0.5, 0.1, 2.5, 0.001, -0.75)
_TIES = (0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, -1.5, 2.5, -2.5, 3.0, -3.0, 6.0)
_EXTREMES = (1e-20, 1e-6, 1e-3, 9.5, 17.0, 88.0, 104.0, 750.0, 65520.0, 2.0**23 + 1, 2.0**31, 1e20)


def dtypes_of(kind: Kind) -> tuple[DType, ...]:
    """The standard and half types of `kind`, the most used one first."""
    ordered = dict.fromkeys((*FLOATS, DType.int32, *DType))
    return tuple(d for d in ordered if d.kind in kind and (d in FLOATS or not d.is_narrow))


def special_values(dtype: DType) -> np.ndarray:
    """Zeros, ties, subnormals, limits, infinities and NaN, as far as `dtype` has them."""
    if dtype.kind not in Kind.INEXACT:
        low, high = dtype.limits
        near = (low, low + 1, -1, 0, 1, 2, high // 2 + 1, high - 1, high)
        return np.array([each for each in near if low <= each <= high], dtype.numpy)
    info = precision(dtype)
    tiny, below_half = float(info.smallest_normal), 0.5 - float(info.eps) / 4
    sizes = np.array([*_EXTREMES, tiny, tiny / 4, below_half, float(info.max), np.inf])
    return stored([*_TIES, *sizes, *-sizes, np.nan], dtype)


def whole_range(dtype: DType) -> np.ndarray:
    """Floats from all of a dtype's range: every value of a half type, and for a wider one some of
    each exponent, with more wherever an exponential is neither 0 nor infinite."""
    if dtype.bits == 16:
        every = np.arange(2**16, dtype=np.uint16).view(dtype.numpy)
        return np.asarray(every[~np.isnan(every)])
    info, rng = precision(dtype), np.random.default_rng(0)
    reach = 1.2 * np.log(float(info.max))
    exponents = np.linspace(info.minexp - info.nmant, info.maxexp - 1, 6000).round().astype(int)
    sizes = np.concatenate(
        [
            np.ldexp(rng.uniform(1, 2, len(exponents)), exponents),
            np.geomspace(1e-9, 1e9, 3000),
            rng.uniform(0, reach, 3000),
            1 + np.geomspace(float(info.eps), 1, 250),  # where logarithms and arcs are delicate
            1 - np.geomspace(float(info.eps), 1, 250),
        ]
    )
    return stored(np.concatenate([sizes, -sizes]), dtype)


def stored(values: Any, dtype: DType) -> np.ndarray:
    return round_to(values, dtype).astype(dtype.numpy)


class Data:
    """Seeded arrays, of `dtype` unless another is named.

    In the style "whole" floats are small integers, so that sums of products are exact. In the
    style "special" some elements are `special_values`.
    """

    def __init__(self, dtype: DType, style: Style = "normal", seed: int = 0) -> None:
        self.dtype = dtype
        self.style = style
        self.rng = np.random.default_rng(seed)

    def weights(self, shape: Shape, dtype: DType | None = None) -> np.ndarray:
        """Finite floats of moderate size, or integers from all of the dtype's range."""
        dtype = dtype or self.dtype
        if dtype.kind not in Kind.INEXACT:
            low, high = map(int, dtype.limits)
            if self.style == "whole":
                low, high = max(low, -4), min(high, 4)
            drawn = self.rng.integers(low, high, shape, dtype.carrier.numpy, endpoint=True)
            return np.asarray(drawn).astype(dtype.numpy)
        parts = self.rng.standard_normal((2, *shape))
        parts = np.rint(2 * parts) if self.style == "whole" else parts
        return stored(parts[0] + 1j * parts[1] if dtype.kind is Kind.COMPLEX else parts[0], dtype)

    def terms(self, shape: Shape, dtype: DType | None = None) -> np.ndarray:
        """What goes into a sum: `weights`, but for a few that may be infinite or NaN."""
        x = self.weights(shape, dtype)
        if DType.of(x.dtype).kind is not Kind.FLOAT:
            return x
        return self._sprinkle(x, np.array([np.nan, np.inf, -np.inf]), min(3, 1 + x.size // 16))

    def array(self, shape: Shape, dtype: DType | None = None) -> np.ndarray:
        """Any values at all."""
        x = self.weights(shape, dtype)
        if DType.of(x.dtype).kind is Kind.COMPLEX:  # libraries differ on complex infinities
            return x
        return self._sprinkle(x, special_values(DType.of(x.dtype)), x.size)

    def uniform(
        self, shape: Shape, low: float, high: float, dtype: DType | None = None
    ) -> np.ndarray:
        """Values from `low` to `high` inclusive, whatever the style."""
        dtype = dtype or self.dtype
        if dtype.kind in Kind.INEXACT:
            return stored(self.rng.uniform(low, high, shape), dtype)
        return stored(self.rng.integers(int(low), int(high), shape, endpoint=True), dtype)

    def _sprinkle(self, x: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
        if self.style == "special" and x.size:
            picked = values[self.rng.integers(len(values), size=count)]
            x.reshape(-1)[self.rng.integers(x.size, size=count)] = picked
        return x


class Draw(Data):
    """`Data`, and the choices of shapes and attributes. `turn` numbers a recipe's cases.

    `source` chooses a number from 0 to the one that it is given.
    """

    def __init__(
        self, source: Callable[[int], int], dtype: DType, style: Style, turn: int | None
    ) -> None:
        self._source = source
        self._turn = turn
        super().__init__(dtype, style, self.integer(0, 255))

    def integer(self, low: int, high: int) -> int:
        """From `low` to `high` inclusive."""
        return low + self._source(high - low)

    def choice(self, options: Iterable[T]) -> T:
        listed = list(options)
        return listed[self.integer(0, len(listed) - 1)]

    def in_turn(self, options: Sequence[T], name: str) -> T:
        """A choice that takes each option once in as many cases. `name` decides the order."""
        if self._turn is None or not self.integer(0, 2**16 - 1):  # which leaves room to shrink
            return self.choice(options)
        cycle, place = divmod(self._turn, len(options))
        return Random(f"{name}/{cycle}").sample(options, len(options))[place]

    def one_in(self, count: int) -> bool:
        return self.integer(1, count) == count

    def maybe(self, value: T) -> T | None:
        return value if self.one_in(2) else None

    def integers(self, count: int, low: int, high: int) -> tuple[int, ...]:
        return tuple(self.integer(low, high) for _ in range(count))

    def length(self, *, empty: bool = True) -> int:
        """The length of an axis: mostly short, at times just past a vector's width, or 0."""
        return 0 if empty and self.one_in(24) else self.choice(_LENGTHS)

    def shape(self, min_rank: int = 0, max_rank: int = 4, *, empty: bool = True) -> tuple[int, ...]:
        """Lengths for some axes, with at most a few thousand elements in all."""
        shape: list[int] = []
        for _ in range(self.integer(min_rank, max_rank)):
            shape.append(min(self.length(empty=empty), 3 if np.prod(shape) > 100 else 33))
        return tuple(shape)

    def stretchable(self, shape: Shape) -> tuple[int, ...]:
        """A shape that broadcasts to `shape`."""
        if not self.one_in(2):
            return tuple(shape)
        kept = shape[self.integer(0, len(shape)) :]
        return tuple(1 if self.one_in(2) else length for length in kept)

    def axis(self, rank: int) -> int:
        """One of `rank` axes, which may be counted from the end."""
        return self.integer(0, rank - 1) - rank * self.one_in(2)

    def axes(self, rank: int, count: int | None = None) -> tuple[int, ...]:
        """Different axes, in any order, which may be counted from the end."""
        left = list(range(rank))
        count = self.integer(min(1, rank), rank) if count is None else count
        order = [left.pop(self.integer(0, len(left) - 1)) for _ in range(count)]
        return tuple(axis - rank * self.one_in(4) for axis in order)

    def op(self, op_class: type[OpT], rank: int = 0, /, **given: Any) -> OpT:
        """An op whose attributes, but for those `given`, are drawn from their declarations.

        Axes are among `rank` axes, and any other tuple has `rank` entries.
        """
        declared = attributes_of(op_class)
        drawn = {k: self._attribute(each, rank) for k, each in declared.items() if k not in given}
        return op_class.of(**drawn, **given)

    def _attribute(self, attribute: Attribute, rank: int) -> Any:
        may_default = not attribute.is_required and not attribute.is_axis
        if may_default and not attribute.choices and attribute.element is not bool:
            if not self.integer(0, 3):
                return attribute.default
        elif attribute.is_optional and self.one_in(4):
            return None
        if attribute.is_axis:
            return self.axes(rank) if attribute.is_tuple else self.axis(max(rank, 1))
        if attribute.is_tuple:
            return tuple(self._element(attribute) for _ in range(rank))
        return self._element(attribute)

    def _element(self, attribute: Attribute) -> Any:
        least = attribute.minimum
        if attribute.choices or attribute.element is bool:
            options: Sequence[object] = attribute.choices or (False, True)
            return (
                self.choice(options)
                if attribute.is_tuple
                else self.in_turn(options, attribute.name)
            )
        if attribute.element is int:
            return self.integer(0, 2) + int(least) if least is not None else self.integer(-2, 3)
        if attribute.element is float:
            return self.choice(each for each in _NUMBERS if least is None or each >= least)
        if attribute.element is DType:
            return self.choice(dtypes_of(Kind.REAL))
        raise TypeError(f"the attribute {attribute.name} cannot be drawn, so it must be given")
