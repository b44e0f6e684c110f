"""Ops that make an array from their attributes alone."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..framework import Array, DType, Kind, Namespace, Op, TensorType, Trait, op
from ..framework.errors import DTypeError, InvalidAttributeError
from ..framework.lengths import ceil_div
from .shape import axis_count
from .support.vocabulary import Amounts

_EXACT_INTEGERS = 2**53  # a float attribute holds integers below this exactly


@op
class Range(Op):
    """start, start + delta, and so on, up to but not including `limit`."""

    limit: float
    start: float = 0.0
    delta: float = 1.0
    dtype: DType = DType.int64

    host = ("start", "limit", "delta")

    def validate(self) -> None:
        numbers = (self.start, self.limit, self.delta)
        if self.delta == 0 or not all(isinstance(n, int) or math.isfinite(n) for n in numbers):
            raise InvalidAttributeError(f"start, limit and delta of {numbers} make no range")
        if self.dtype.kind not in Kind.REAL:
            raise DTypeError(f"a range cannot be of {self.dtype}")
        if self.dtype.kind in Kind.INTEGER and not self.whole_numbers:
            raise InvalidAttributeError(f"{numbers} must be whole numbers below 2**53")

    @classmethod
    def outline(cls, known: Mapping[str, Any], **hosted: TensorType) -> TensorType:
        return TensorType(known.get("dtype", cls.dtype), (None,))

    @property
    def length(self) -> int:
        if whole := self.whole_numbers:
            start, limit, delta = whole
            return max(ceil_div(limit - start if delta > 0 else start - limit, abs(delta)), 0)
        return max(math.ceil((self.limit - self.start) / self.delta), 0)

    @property
    def whole_numbers(self) -> tuple[int, int, int] | None:
        """The start, the limit and delta as integers, or None if any of them is not whole."""
        numbers = (self.start, self.limit, self.delta)
        if any(n % 1 or abs(n) >= _EXACT_INTEGERS for n in numbers):
            return None
        start, limit, delta = (n if isinstance(n, int) else int(n) for n in numbers)
        return start, limit, delta

    def infer(self) -> TensorType:
        return TensorType(self.dtype, (self.length,))

    def compute(self, xp: Namespace) -> Array:
        return xp.constant(self.start + self.delta * np.arange(self.length), self.dtype.carrier)


@op
class Random(Op):
    """Draws that are uniform on [0, 1) or standard normal, made on the host.

    With a `seed`, every run on every backend gives the same draws.
    """

    shape: Amounts
    distribution: Literal["uniform", "normal"] = "uniform"
    dtype: DType = DType.float32
    seed: int | None = None

    traits = Trait.IMPURE | Trait.DYNAMIC
    host = ("shape",)

    def validate(self) -> None:
        if self.dtype.kind is not Kind.FLOAT:
            raise DTypeError(f"random draws cannot be of {self.dtype}")

    @classmethod
    def outline(cls, known: Mapping[str, Any], shape: TensorType) -> TensorType:
        rank = axis_count(shape)
        return TensorType(known.get("dtype", cls.dtype), None if rank is None else (None,) * rank)

    def infer(self) -> TensorType:
        return TensorType(self.dtype, self.shape)

    def compute(self, xp: Namespace) -> Array:
        # NumPy promises that a seeded RandomState never changes its stream. Without a seed that
        # does not matter, and PCG64 is faster to set up than the default generator.
        source = np.random.RandomState(
            np.random.PCG64() if self.seed is None else self.seed % 2**32
        )
        if self.distribution == "normal":
            return xp.constant(source.standard_normal(self.shape), self.dtype.carrier)
        below_one = np.nextafter(*np.array([1, 0], self.dtype.numpy))  # rounding must not reach 1
        draws = np.minimum(source.random_sample(self.shape), float(below_one))
        return xp.constant(draws, self.dtype.carrier)


@dataclass(frozen=True, kw_only=True)
class KeyedRandom(Op):
    """Random float32 draws that are a pure function of an int64 `key`.

    A plan uses it in place of Random, so that a kernel can make the draws. Graphs never contain it.
    """

    shape: Amounts
    distribution: Literal["uniform", "normal"] = "uniform"

    host = ("shape",)

    @classmethod
    def outline(cls, known: Mapping[str, Any], key: TensorType, shape: TensorType) -> TensorType:
        return Random.outline({}, shape)

    def infer(self, key: TensorType) -> TensorType:
        return TensorType(DType.float32, self.shape)

    def compute(self, xp: Namespace, key: Array) -> Array:
        positions = xp.reshape(xp.arange(math.prod(self.shape)), self.shape)
        return DrawAt(distribution=self.distribution).compute(xp, positions, key)


@dataclass(frozen=True, kw_only=True)
class DrawAt(Op):
    """The draw at each position of the SplitMix64 stream that starts from `key`."""

    distribution: Literal["uniform", "normal"]

    def compute(self, xp: Namespace, position: Array, key: Array) -> Array:
        bits = xp.astype(key, xp.uint64) + xp.astype(position, xp.uint64) * 0x9E3779B97F4A7C15
        bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
        bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
        bits ^= bits >> 31

        def fraction(first: int, count: int) -> Array:
            whole = xp.astype((bits >> first) & (2**count - 1), xp.int32)
            return xp.astype(whole, xp.float32) * 2.0**-count

        if self.distribution == "uniform":
            return fraction(0, 24)
        radius = xp.sqrt(-2 * xp.log(fraction(24, 31) + 2.0**-32))  # the Box-Muller transform
        return radius * xp.cos(2 * math.pi * fraction(0, 24))
