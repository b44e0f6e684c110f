"""When Winograd's filtering pays for a convolution, and how its work is cut up."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from ....codegen.moves import offsets
from ....codegen.padding import padded
from ....codegen.tasks import LONGEST_PLAIN_SUM, ProductTask
from ....codegen.views import View
from ....codegen.zero_points import corrected
from ....framework import DType
from ....framework.lengths import (
    ceil_div,
    fixed,
    larger,
    round_up,
    size_class,
    smaller,
    surely_at_most,
)
from ....framework.memory import allocate
from ....ops.support.window import Slide
from ..emitter import LINE, Arguments, CpuEmitter
from ..kernels.minimal_filter import (
    ALONG_ONE_AXIS,
    DIRECT,
    F2,
    F4,
    INTEGER_F2,
    INTEGER_F4,
    MinimalFilter,
    SquareFilter,
)
from ..kernels.multiplying import Arithmetic, ByteQuads, MixedQuads, ShortPairs, Tile
from ..kernels.winograd import Winograd
from ..native.target import Target, cache_share
from .windows import windows_of

# The cost model's constants, in cycles.
_PRODUCTS_PER_CYCLE = 2  # vector multiply-adds
#: Of weights that come from beyond the core's own cache. CPUs with AVX-512 manage twice as many.
_BYTES_PER_CYCLE = 4
_CYCLES_PER_POINT = 4  # to transform one vector, in or out

_MANY_PLACES = 1024  # from here on the weights' traffic no longer counts
_FEW_WEIGHTS = 1 << 17  # so few that no choice costs much, however small the image
_USUAL_SIGNAL = 64  # places, where a layer is wide: its signal has been shortened by then
_SHORT_SIGNAL = 4  # places, as in one chunk of a stream: too few to pay for larger weights
_LONGEST_WINDOW = 32
_LONGEST_RUN = 2 * LINE  # words of a transformed input: whole cache lines are quicker to write
#: The suite's bound on a sum is looser the more terms it has. With this many for each unit of a
#: filter's amplification, errors stay within about half of it.
_TERMS_PER_AMPLIFICATION = 32
_MOST_GROWTH = 4  # of the weights, by their transform
#: For a wide layer whose signal may be as short as a sentence. A larger filter would then be no
#: quicker, as its time goes on reading weights, and would only add to the error.
_MOST_GROWTH_OF_MANY = 1.75
_BYTE_DOTS = ByteQuads, MixedQuads
_ONE_LINE = Slide(size=1, kernel=1, stride=1, dilation=1, before=0, after=0, places=1)


def choose_filter(
    emitter: CpuEmitter, task: ProductTask, direct: Arithmetic
) -> SquareFilter | None:
    """The filter that should beat direct convolution in `direct` by the most, if any should."""
    if not (emitter.allows_winograd and _is_eligible(task)):
        return None
    target, slides, (*_, channels, columns) = emitter.target, _slides(task), task.weights.shape
    arithmetic, lanes = _arithmetic(task), target.lanes
    # An instruction that sums four bytes by itself saves as many steps as the best filter would.
    if task.head is DType.int32 and (channels % (2 * lanes) or type(direct) in _BYTE_DOTS):
        return None
    inputs, outputs = ceil_div(channels, lanes), ceil_div(columns, lanes)
    items = _nominal_free_places(task) * (fixed(task.epilogue.shape[0]) or 1)
    bytes_per_cycle = _BYTES_PER_CYCLE * max(lanes // 8, 1)

    def cycles(filter: SquareFilter) -> float:
        tiles = items * math.prod(map(_count_tiles, slides, filter))
        pieces = math.prod(map(_count_pieces, slides, filter))
        if filter == (DIRECT, DIRECT):
            used, depth, transforms = direct, pieces * channels, 0.0
        else:
            used, depth = arithmetic, pieces * inputs * lanes
            transforms = tiles * (pieces * inputs + outputs) * _CYCLES_PER_POINT
        reading = lanes * 4 * used.weight_parts / used.elements / bytes_per_cycle
        each_vector = max(tiles * used.cost(target) / _PRODUCTS_PER_CYCLE, reading)
        return filter.points * (each_vector * depth * outputs + transforms)

    best = min(_candidates(task), key=cycles)
    return None if best == (DIRECT, DIRECT) else best


def _candidates(task: ProductTask) -> list[SquareFilter]:
    slides = _slides(task)
    if task.head is not DType.int32 and any(slide.kernel == 1 for slide in slides):
        by_axis = [[DIRECT, *_filters_along(slide, task.weights)] for slide in slides]
    elif all(slide.stride == 1 for slide in slides):
        choices = [DIRECT, *((INTEGER_F2, INTEGER_F4) if task.head is DType.int32 else (F2, F4))]
        by_axis = [choices if slide.kernel >= F2.taps else [DIRECT] for slide in slides]
    else:
        by_axis = [[DIRECT], [DIRECT]]
    filters = [SquareFilter(*pair) for pair in product(*by_axis)]
    return [each for each in filters if each.scale == 1 or _is_exact(each, task.weights)]


def _filters_along(slide: Slide, weights: View) -> Iterator[MinimalFilter]:
    """Those that fit a window along one axis, are accurate enough, and take no great memory."""
    may_be_short = fixed(slide.places) is None and weights.size > _FEW_WEIGHTS
    channels, growth = weights.shape[-2], _MOST_GROWTH_OF_MANY if may_be_short else _MOST_GROWTH
    for filter in ALONG_ONE_AXIS:
        if (
            slide.kernel > (filter.taps - 1) * slide.stride
            and slide.kernel * channels >= _TERMS_PER_AMPLIFICATION * filter.amplification
            and _count_pieces(slide, filter) * filter.inputs <= growth * slide.kernel
        ):
            yield filter


def _nominal_free_places(task: ProductTask) -> int:
    """The product of the result's free lengths, roughly.

    The choice of a filter changes bits, so it must follow from the size alone. Asking for a size's
    class costs a plan for each class, which pays only for an image and many weights.
    """
    free = math.prod(n for n in task.epilogue.shape[:-1] if fixed(n) is None)
    if fixed(free) is not None:
        return free
    is_image = all(slide.kernel > 1 for slide in _slides(task))
    if not is_image and free <= _SHORT_SIGNAL:
        return 1
    if task.weights.size <= _FEW_WEIGHTS:
        return _MANY_PLACES
    return size_class(free, 4, _MANY_PLACES) if is_image else _USUAL_SIGNAL


def _is_eligible(task: ProductTask) -> bool:
    weights, windows = task.weights.values, task.windows
    if not windows or windows.is_phase or weights is None or task.head is DType.float64:
        return False
    groups, *kernel, channels, _ = weights.shape
    pieces = math.prod(_count_pieces(slide, F2) for slide in windows.slides)
    # An output that saw nothing but padding would get its neighbours' rounding errors.
    sees_data = (surely_at_most(larger(s.before, s.after), s.extent - 1) for s in windows.slides)
    return (
        groups == 1
        and len(kernel) <= 2
        and max(kernel) <= _LONGEST_WINDOW
        and pieces * channels <= LONGEST_PLAIN_SUM
        and all(s.stride == 1 or (s.dilation == 1 and s.kernel > 1) for s in windows.slides)
        and all(sees_data)
    )


def _is_exact(filter: SquareFilter, weights: View) -> bool:
    """Whether transformed weights fit int16, and each sum the bits that the filter leaves it.

    The parts of a sum may wrap.
    """

    def measure() -> tuple[int, int]:
        sizes = np.abs(weights.constant, dtype=np.int16).reshape(-1, weights.shape[-1])
        return int(sizes.max()), 255 * int(sizes.sum(0, np.int64).max())

    weight, total = weights.derive("largest weight and sum", measure)
    growth = math.prod(np.abs(each.weights_matrix()).sum(1).max() for each in filter)
    return bool(weight * growth < 2**15 and total << filter.lost_bits < 2**31)


def _arithmetic(task: ProductTask) -> Arithmetic:
    """Transformed codes stay within 100 * 255."""
    return ShortPairs() if task.head is DType.int32 else Arithmetic()


def _slides(task: ProductTask) -> Sequence[Slide]:
    """The window's slides along two axes. A signal counts as an image of one line."""
    assert task.windows
    return [_ONE_LINE, *task.windows.slides][-2:]


def _count_tiles(slide: Slide, filter: MinimalFilter) -> float:
    """How many tiles cover one axis. For a free length, that is per element of it."""
    if (places := fixed(slide.places)) is None or filter is DIRECT:
        return (places or 1) / filter.outputs
    return ceil_div(places, filter.outputs * slide.dilation) * slide.dilation


def _count_pieces(slide: Slide, filter: MinimalFilter) -> int:
    return filter.count_pieces(int(slide.kernel), int(slide.stride))


def convolve(emitter: CpuEmitter, task: ProductTask, filter: SquareFilter) -> None:
    assert task.windows
    lanes, arithmetic, slides = emitter.target.lanes, _arithmetic(task), _slides(task)
    whole = padded(emitter, task.source, task.windows.pads, task.windows.fill, task.source.dtype)
    source, taps = windows_of(whole, task.windows), task.weights.at(0, 0)
    if taps.ndim == 3:
        source, taps = source.unsqueeze(1).unsqueeze(3), taps.unsqueeze(0)
    channels, columns = map(int, taps.shape[-2:])
    tile = _register_tile(emitter.target, columns)
    width = tile.vectors * lanes
    transform = partial(_transformed, filter, slides, arithmetic, taps.constant, lanes, width)
    weights: View = taps.derive((filter, *(s.stride for s in slides), lanes, width), transform)
    panels, points, depth, _ = weights.shape
    piece = round_up(channels, lanes) // arithmetic.elements

    squares = _squares(emitter, filter, slides, source)
    tiles = squares["square.inputs"].size
    blocks, shares = _count_units(emitter.threads, tile, tiles, weights, points * (depth + width))
    granules = ceil_div(tiles, tile.rows)
    block = ceil_div(granules, blocks) * tile.rows

    point = depth * block + LINE  # the extra line keeps the points in different cache sets
    products = points * point
    results = products + block * points * width
    size = results + filter.outputs * width
    arguments: Arguments = {
        **squares,
        **{f"taps.{axis}": step for axis, step in zip("yxco", taps.strides, strict=True)},
        "taps": taps,
        "tiles": tiles,
        "last.row": math.prod(task.epilogue.shape[:-1]) - 1,
        "granules": granules,
        "blocks": blocks,
        "shares": shares,
        "panels": panels,
        "source": source,
        "weights": weights,
        "scratch": View.new((emitter.threads, size), arithmetic.word),
        "scratch.size": size,
        "scratch.inputs": 0,
        "scratch.products": products,
        "scratch.results": results,
        "channels": channels,
        "depth": depth,
        "columns": columns,
        "block": block,
        "point": point,
        "piece": piece * block,
        "prefetch": smaller(ceil_div(width, ceil_div(granules, blocks)), LINE),
    }
    row_steps, steps = (slides[1].places, 1), _steps(source, slides)
    for axis, slide, each, rows, step in zip("yx", slides, filter, row_steps, steps, strict=True):
        arguments |= {
            f"{axis}.taps": slide.kernel,
            f"{axis}.pieces": _count_pieces(slide, each),
            f"{axis}.stride": slide.stride,
            f"{axis}.dilation": slide.dilation,
            f"{axis}.source": step * slide.dilation,
            f"{axis}.rows": rows * slide.dilation,
        }
    code = emitter.epilogue_code(corrected(emitter, task), task.head, arguments)
    raggedness = channels % lanes > 0, columns % width > 0
    pairs = zip(slides, filter, strict=True)
    is_plain = all(s.kernel == each.taps and s.stride == s.dilation == 1 for s, each in pairs)
    run = math.gcd(piece, _LONGEST_RUN)
    kernel = Winograd(filter, arithmetic, tile, run, source.dtype, is_plain, *raggedness, code)
    emitter.launch(kernel, arguments, blocks * shares, tiles * (weights.size // lanes))


def _steps(windows: View, slides: Sequence[Slide]) -> list[int]:
    """Between neighbours in the source. A view has no stride along an axis of length 1."""
    places, taps = windows.strides[1:3], windows.strides[3:5]
    return [
        t // s.dilation if s.kernel > 1 else p for s, p, t in zip(slides, places, taps, strict=True)
    ]


def _register_tile(target: Target, columns: int) -> Tile:
    """Narrow, so that a point's weights stay in the first-level cache from one tile to the next."""
    if target.registers == 16:
        return Tile(4, 3) if columns % (3 * target.lanes) == 0 else Tile(6, 2)
    vectors = ceil_div(columns, target.lanes)
    return Tile(8, 2) if vectors % 2 == 0 else Tile(9, 3) if vectors % 3 == 0 else Tile(16, 1)


def _transformed(
    filter: SquareFilter,
    slides: Sequence[Slide],
    arithmetic: Arithmetic,
    taps: np.ndarray,
    lanes: int,
    width: int,
) -> View:
    """In float64, so that each weight is rounded just once. `taps` are [y, x, channel, column]."""
    height, length, channels, columns = taps.shape
    matrix = np.kron(filter.down.weights_matrix(), filter.across.weights_matrix())
    ys, xs = map(_taps_of_pieces, slides, filter)
    whole = ys.max() + 1, xs.max() + 1, round_up(channels, lanes)
    depth = len(ys) * len(xs) * whole[2]
    shape = ceil_div(columns, width), filter.points, depth // arithmetic.elements, width
    packed = allocate(shape, arithmetic.word.numpy)
    for panel, first in zip(packed, range(0, columns, width), strict=True):
        part = np.zeros((*whole, width))
        part[:height, :length, :channels, : columns - first] = taps[..., first : first + width]
        pieces = part[ys[:, :, None, None], xs]
        by_depth = pieces.transpose(0, 2, 4, 1, 3, 5).reshape(depth, -1, width)
        with np.errstate(all="ignore"):  # the kernel does a tile again if it is not finite
            # Many small products: one large one would leave BLAS's threads spinning beside ours.
            by_point = (matrix @ by_depth).swapaxes(0, 1)
            panel[...] = arithmetic.words(by_point, depth).reshape(panel.shape)
    return View.of(packed)


def _taps_of_pieces(slide: Slide, filter: MinimalFilter) -> np.ndarray:
    """Their places in the window, as [piece, tap]. The last may lie beyond its end."""
    firsts = filter.first_tap(np.arange(_count_pieces(slide, filter)), slide.stride)
    return np.asarray(firsts[:, None] + slide.stride * np.arange(filter.taps))


def _squares(
    emitter: CpuEmitter, filter: SquareFilter, slides: Sequence[Slide], windows: View
) -> dict[str, View]:
    """The tables that describe each tile of the image.

    Along an axis, each stretch of `dilation * outputs` places has `dilation` interleaved tiles.
    """
    stretches = [s.dilation * each.outputs for s, each in zip(slides, filter, strict=True)]
    shape = [windows.shape[0]]
    for slide, stretch in zip(slides, stretches, strict=True):
        shape += [ceil_div(slide.places, stretch), slide.dilation]

    def table(item: int, line: int, pixel: int, start: int = 0) -> View:
        strides = item, stretches[0] * line, line, stretches[1] * pixel, pixel
        return offsets(emitter, shape, strides, start=start)

    height, width = (slide.places for slide in slides)
    steps = (step * s.stride for step, s in zip(_steps(windows, slides), slides, strict=True))
    return {
        "square.inputs": table(windows.strides[0], *steps),
        "square.rows": table(height * width, width, 1),
        "y.left": table(0, -1, 0, start=height),
        "x.left": table(0, 0, -1, start=width),
    }


def _count_units(
    threads: int, tile: Tile, tiles: int, weights: View, words_per_tile: int
) -> tuple[int, int]:
    """The blocks of tiles, and the shares into which each block's panels are divided.

    A block's scratch fits the cache. Weights that do not fit it are read anew for each block, which
    only a large block can hide; threads then share out the panels instead.
    """
    is_cached = weights.size * 4 <= cache_share()
    most = max(min(cache_share() // 2 // (4 * words_per_tile), 32), 16) if is_cached else 56
    granules = ceil_div(tiles, tile.rows)
    blocks = ceil_div(granules, max(most // tile.rows, 1))
    # Once there are as many blocks as threads, every thread gets the same number.
    has_enough = smaller(blocks // threads, 1)
    blocks = larger(blocks, has_enough * smaller(round_up(blocks, threads), granules))
    return blocks, smaller(ceil_div(threads, blocks), weights.shape[0])
