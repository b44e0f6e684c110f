"""Grows drafts from blocks: at random, or with one kernel after every view."""

from __future__ import annotations

import math
from functools import partial
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...ops.elementwise import Maximum
from ..memory import Memory
from . import arithmetic, moves, patterns, quantized, windows
from .draft import Draft, Tensor, require
from .part import Part
from .views import VIEWS, Block

#: One block for each kind of kernel that a backend may have, and how often a random graph has it.
KERNELS: dict[Block, int] = {
    arithmetic.activation: 8,
    arithmetic.binary: 3,
    arithmetic.select: 2,
    arithmetic.softmax: 2,
    arithmetic.log_softmax: 1,
    arithmetic.layer_norm: 2,
    arithmetic.batch_norm: 3,
    arithmetic.total: 3,
    arithmetic.extreme: 2,
    arithmetic.running_total: 1,
    arithmetic.ranking: 1,
    arithmetic.linear: 4,
    arithmetic.product: 2,
    arithmetic.attention: 1,
    windows.convolution: 8,
    windows.pointwise: 3,
    windows.three_by_three: 4,
    windows.depthwise: 3,
    windows.transposed_convolution: 3,
    windows.max_pool: 3,
    windows.average_pool: 3,
    windows.resample: 3,
    moves.concat: 6,
    moves.pad: 2,
    moves.gather: 1,
    moves.reshape: 4,
    quantized.quantize: 2,
}
#: Those that read codes instead of floats.
INTEGER_KERNELS: tuple[Block, ...] = (
    quantized.dequantize,
    quantized.integer_convolution,
    quantized.integer_product,
)

_BLOCKS: dict[Block, int] = {
    **KERNELS,
    **dict.fromkeys(VIEWS, 3),
    arithmetic.affine: 8,
    arithmetic.residual: 8,
    windows.inverted_residual: 1,
    windows.padded_window: 3,
    moves.split: 3,
    moves.tile: 1,
    moves.transpose: 4,
    moves.shuffle: 2,
    moves.through_rows: 2,
    moves.computed_slice: 3,
    moves.pad_to_multiple: 2,
    moves.add_positions: 2,
    moves.expand_maximum: 1,
    moves.fed_slice: 1,
    moves.filtered: 1,
    patterns.spelt_norm: 2,
    patterns.spelt_gate: 2,
    quantized.quantized_layers: 1,
}


class Theme(NamedTuple):
    """A kind of model: the shape of its input, and the blocks that it uses more often."""

    dims: tuple[tuple[int, ...], ...]  # the options for each axis
    free: tuple[int, ...]  # the axes that may be free
    favours: dict[Block, int]  # weights that replace those of _BLOCKS
    blocks: tuple[int, int] = (7, 16)  # the least and the most blocks in a graph
    most_elements: int = 40_000
    freedom: float = 0.5  # the chance that each axis of `free` really is free


_BATCH, _SIDE = (1, 1, 2, 3), (5, 7, 8, 14, 15, 20)
_IMAGE = (_BATCH, arithmetic.CHANNELS[:12], _SIDE, _SIDE)
_SEQUENCE = (_BATCH, (5, 10, 16, 35, 50), (8, 16, 24, 33, 64))
_THEMES = (
    Theme(_IMAGE, (0, 2, 3), {}),
    Theme(_SEQUENCE, (0, 1), {patterns.spelt_attention: 30, patterns.spelt_norm: 12}, (4, 8)),
    Theme(_IMAGE, (0, 2, 3), {quantized.quantized_layers: 300}, (3, 5)),
    Theme(_IMAGE, (0, 2, 3), dict.fromkeys(VIEWS, 12)),
    Theme(((1, 3, 17, 70), (4, 33, 300)), (0, 1), {arithmetic.linear: 12}),
    Theme(((1,), (32, 64, 72), _SIDE[:4], _SIDE), (0, 2, 3), {windows.three_by_three: 40}, (4, 8)),
    Theme(_SEQUENCE, (0, 1), {moves.computed_slice: 12, moves.through_rows: 12, moves.shuffle: 12}),
    Theme((_BATCH, (2, 5, 16), (3, 5), (4, 6), (4, 9)), (0, 2), {}),
)
#: Tensors that exceed a CPU's cache. They are slow, so only every _LARGE_EVERY-th graph has them.
_LARGE = Theme(
    ((1,), (16,), (72, 81), (88,)),
    (2, 3),
    {windows.inverted_residual: 10_000},
    blocks=(1, 1),
    most_elements=800_000,
    freedom=1,
)
#: After the first run, the free sizes shrink until the input has at most this many elements.
_MOST_LATER = 20_000
_LARGE_EVERY = 25
_MEMORIES: tuple[Memory, ...] = ("plain", "plain", "strided", "reversed", "read-only")
_TRIES = 30  # for each block


def random_graph(seed: int, index: int) -> Part:
    """Blocks in a row, some of which branch off from earlier tensors."""
    random = Random(f"{seed}/random/{index}")
    theme = _LARGE if index % _LARGE_EVERY == _LARGE_EVERY - 1 else _THEMES[index % len(_THEMES)]
    shape = [random.choice(options) for options in theme.dims]
    free = [axis for axis in theme.free if random.random() < theme.freedom]
    g = Draft(random, _runs(random, shape, free), theme.most_elements)
    last = g.input([f"d{axis}" if axis in free else n for axis, n in enumerate(shape)])
    weights = _BLOCKS | theme.favours

    def add_block() -> Tensor:
        x = last if g.chance(0.75) else g.earlier(lambda y: True)
        (block,) = random.choices(list(weights), list(weights.values()))
        y = block(g, x, g.pick(x.rank - 1, g.between(0, x.rank - 1)))
        require(y.is_operand or y.value.dtype is not x.value.dtype)
        return y

    for _ in range(random.randint(*theme.blocks)):
        y = next(filter(None, (g.attempt(add_block) for _ in range(_TRIES))), last)
        last = y if y.is_operand else last
    share = g.pick(0, 0, 0.1, 0.25)  # the chance that an inner tensor is an output too
    return Part.whole(g, g.pick(*_MEMORIES), lambda: g.chance(share))


def _runs(random: Random, shape: list[int], free: list[int]) -> list[dict[str, int]]:
    """The free sizes in each run: as in `shape`, then others, then some of 0 or 1."""
    first = {f"d{axis}": shape[axis] for axis in free}
    if not free:
        return [first, first]
    others = {k: random.choice([n + 1, n + 3, max(n // 2, 2)]) for k, n in first.items()}
    least = {name: random.choice([1, 1, n]) for name, n in first.items()}
    # A batch of images may be empty, but an image has at least one pixel.
    may_be_empty = [f"d{axis}" for axis in free if axis == 0 or len(shape) < 4]
    if may_be_empty and random.random() < 0.5:
        least[random.choice(may_be_empty)] = 0
    for sizes in (others, least):
        while math.prod(sizes.get(f"d{axis}", n) for axis, n in enumerate(shape)) > _MOST_LATER:
            longest = max(sizes, key=sizes.__getitem__)
            if sizes[longest] == 1:
                break
            sizes[longest] //= 2
    return [first, others, least]


_VIEWED_SHAPE = (2, 18, 7, 20)
_VIEWED_AXES = (1, 3)  # each is the channel axis in one layout, and spatial in the other


def views_graph(seed: int, kernel: Block) -> Part:
    """`kernel` after each kind of view, and on inputs whose elements share memory."""
    g = Draft(Random(f"{seed}/views/{kernel.__name__}"), [{}, {}], 40_000)
    x = g.input(_VIEWED_SHAPE)
    sources = [x, g(Maximum(), x, -2.0)]  # a view may be of the caller's memory or the backend's
    shared = [_with_overlapping_rows(g), _with_repeated_rows(g)]
    if kernel in INTEGER_KERNELS:
        sources, shared = [quantized.quantize(g, x, 0)], []

    def add_branch(view: Block, source: Tensor, axis: int) -> Tensor:
        return kernel(g, view(g, source, axis), axis)

    branches = [(view, g.pick(*sources), axis) for view in VIEWS for axis in _VIEWED_AXES]
    branches += [(_itself, each, each.rank - 1) for each in shared]
    for branch in branches:
        next(filter(None, (g.attempt(partial(add_branch, *branch)) for _ in range(_TRIES))), None)
    return Part.whole(g, "shared")


def _itself(g: Draft, x: Tensor, axis: int) -> Tensor:
    return x


def _with_overlapping_rows(g: Draft) -> Tensor:
    *leading, rows, columns = _VIEWED_SHAPE
    lines = (g.normal([*leading, rows + columns - 1]) for _ in g.runs)
    return g.fed([sliding_window_view(x, columns, axis=-1) for x in lines], _VIEWED_SHAPE)


def _with_repeated_rows(g: Draft) -> Tensor:
    columns = (g.normal([*_VIEWED_SHAPE[:-1], 1]) for _ in g.runs)
    return g.fed([np.broadcast_to(x, _VIEWED_SHAPE) for x in columns], _VIEWED_SHAPE)
