"""A kernel's arguments, laid out as the structs of the same names in the templates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ....codegen.views import View
from ....framework.lengths import computed, surely_equal
from ....ops.support.window import Slide
from .formulas import c_type

#: Elements in a pack: of float32, the 16 bytes that one instruction can load.
LANES = 4


class Argument(NamedTuple):
    """A C value made of pointers and then of 32-bit integers. Only its type goes into the code."""

    type: str
    pointers: Sequence[View] = ()
    integers: Sequence[int] = ()

    @property
    def members(self) -> list[View | int]:
        """The members of the kernel's struct of arguments, padded to a multiple of 8 bytes."""
        return [*self.pointers, *self.integers, *[0] * (len(self.integers) % 2)]


def integer(value: int) -> Argument:
    return Argument("int", integers=[value])


def pointer(view: View) -> Argument:
    return Argument(f"{c_type(view.dtype)}*", [view])


def size(value: int) -> Argument:
    """Granlund and Montgomery's division by multiplication, exact for dividends below 2**31."""
    return Argument("Size", integers=[value, computed(_multiplier, value), computed(_shift, value)])


def _shift(divisor: int) -> int:
    return (divisor - 1).bit_length()


def _multiplier(divisor: int) -> int:
    """A length of 0 is never divided by, since its launch has no blocks."""
    return divisor and (((1 << _shift(divisor)) - divisor) << 32) // divisor + 1


def shape(sizes: Sequence[int]) -> Argument:
    return Argument(f"Shape<{len(sizes)}>", integers=[i for n in sizes for i in size(n).integers])


def lanes_for(columns: int) -> int:
    return LANES if surely_equal(columns % LANES, 0) else 1


def is_packed(view: View, lanes: int) -> bool:
    """Whether every row starts an aligned run of adjacent elements. Buffers are aligned."""
    *steps, step = view.strides
    return surely_equal(step, 1) and all(surely_equal(n % lanes, 0) for n in (view.offset, *steps))


def tensor(view: View, lanes: int, steps: Sequence[int] | None = None) -> Argument:
    """`steps` replaces those of the rows, for a kernel that finds its way along some by itself."""
    steps, step = view.strides[:-1] if steps is None else steps, view.strides[-1]
    columns = "PACKED" if is_packed(view, lanes) else "SAME" if surely_equal(step, 0) else "STRIDED"
    return Argument(
        f"Tensor<{c_type(view.dtype)}, {len(steps)}, {columns}>", [view], [*steps, step]
    )


def windows(x: View, slides: Sequence[Slide], padding: View, lanes: int) -> dict[str, Argument]:
    """All that `under` reads. `x` is [group, item, *place, channel], and `padding` one element."""
    integers: list[int] = []
    for slide, step in zip(slides, x.strides[2:-1], strict=True):
        integers += [*size(slide.places).integers, *size(slide.kernel).integers]
        integers += [slide.stride, slide.dilation, slide.before, slide.size, step]
    return {
        "source": tensor(x, lanes, x.strides[:2]),
        "windows": Argument(f"Windows<{len(slides)}>", integers=integers),
        "padding": pointer(padding),
    }
