"""Attributes that several ops share. Names and values are oneDNN Graph's.

In a tuple that has one entry for each spatial axis, no entry means the default and a single entry
stands for every axis.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Literal, TypeAlias, TypeVar

from ...framework import AtLeast
from ...framework.errors import InvalidAttributeError

T = TypeVar("T")

Count: TypeAlias = Annotated[int, AtLeast(1)]
Counts: TypeAlias = Annotated[tuple[int, ...], AtLeast(1)]
Amounts: TypeAlias = Annotated[tuple[int, ...], AtLeast(0)]

#: N is the batch, C the channels and X all the spatial axes.
DataFormat: TypeAlias = Literal["NCX", "NXC"]
#: O is the output channels, I the input channels and X the kernel's axes.
WeightsFormat: TypeAlias = Literal["OIX", "OXI", "IOX", "IXO", "XIO", "XOI"]
AutoPad: TypeAlias = Literal["none", "same_upper", "same_lower", "valid"]
RoundingType: TypeAlias = Literal["floor", "ceil"]

#: What the plain functions take where an op has a tuple.
Ints: TypeAlias = int | Sequence[int]


def per_axis(name: str, values: tuple[T, ...], count: int, default: T) -> tuple[T, ...]:
    """Expand `values` to `count` entries. One value is repeated, and none gives `default`."""
    if len(values) == count:
        return values
    if len(values) > 1:
        raise InvalidAttributeError(f"{name} has {len(values)} entries for {count} axes")
    return (values or (default,)) * count


@cache
def layout_order(source: str, target: str, rank: int) -> tuple[int, ...]:
    """The transpose that takes an array of `rank` from one format to another: "NCX" to "NXC"."""
    axes, first = {}, 0
    for letter in source:
        count = rank - 2 if letter == "X" else 1
        axes[letter], first = range(first, first + count), first + count
    return tuple(axis for letter in target for axis in axes[letter])


def rearranged(items: Sequence[T], source: str, target: str) -> tuple[T, ...]:
    """A shape, or anything else with one item for each axis, in another format."""
    if source == target:
        return tuple(items)
    return tuple(items[axis] for axis in layout_order(source, target, len(items)))


def channel_axis(data_format: DataFormat, rank: int) -> int:
    return 1 if data_format == "NCX" else rank - 1
