"""A kernel's arguments, laid out as the structs of the same names in the templates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ....codegen.views import View
from ....ops.support.window import Slide
from .formulas import C_TYPES

#: Elements in a pack: of float32, the 16 bytes that one instruction can load.
LANES = 4


class Argument(NamedTuple):
    """A C value made of pointers and then of 32-bit integers. Only its type goes into the code."""

    type: str
    pointers: Sequence[View] = ()
    integers: Sequence[int] = ()


def integer(value: int) -> Argument:
    return Argument("int", integers=[value])


def pointer(view: View) -> Argument:
    return Argument(f"{C_TYPES[view.dtype]}*", [view])


def size(value: int) -> Argument:
    """Granlund and Montgomery's division by multiplication, exact for dividends below 2**31."""
    shift = (value - 1).bit_length()
    return Argument("Size", integers=[value, ((1 << shift) - value << 32) // value + 1, shift])


def shape(sizes: Sequence[int]) -> Argument:
    return Argument(f"Shape<{len(sizes)}>", integers=[i for n in sizes for i in size(n).integers])


def lanes_for(columns: int) -> int:
    return 1 if columns % LANES else LANES


def is_packed(view: View, lanes: int) -> bool:
    """Whether every row starts an aligned run of adjacent elements. Buffers are aligned."""
    *steps, step = view.strides
    return step == 1 and not any(n % lanes for n in (view.offset // view.array.itemsize, *steps))


def tensor(view: View, lanes: int, steps: Sequence[int] | None = None) -> Argument:
    """`steps` replaces those of the rows, for a kernel that finds its way along some by itself."""
    steps, step = view.strides[:-1] if steps is None else steps, view.strides[-1]
    columns = "PACKED" if is_packed(view, lanes) else "STRIDED" if step else "SAME"
    return Argument(
        f"Tensor<{C_TYPES[view.dtype]}, {len(steps)}, {columns}>", [view], [*steps, step]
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
