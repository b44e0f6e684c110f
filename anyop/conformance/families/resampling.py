"""Resampling. The oracle fills a matrix for each axis, one exact fraction at a time."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ...framework import DType, Kind
from ...ops.resampling import Resample
from . import (
    FLOATS,
    Call,
    Data,
    Draw,
    Near,
    Sized,
    cases,
    edges,
    judged_places,
    large,
    oracle,
    sized,
)
from ._chains import with_epilogue
from ._window import laid_out

HALF = Fraction(1, 2)
IMAGES = (DType.uint8, DType.int8, DType.uint8, DType.int16, DType.uint16, DType.int32)


class Line(NamedTuple):
    """An axis of `n` samples that becomes `m`, from `start` to `end` of the way along it."""

    axis: int
    n: int
    m: int
    scale: Fraction
    start: Fraction
    end: Fraction

    @property
    def is_unchanged(self) -> bool:
        return self.m == self.n and self.scale == 1 and self.start == 0 and self.end == 1


def lines(op: Resample, shape: tuple[int, ...]) -> list[Line]:
    """A Line for each axis that changes. Factors are short decimals, and are read exactly."""
    axes = [axis % len(shape) for axis in op.axes or range(len(shape))]
    sizes, count = [shape[axis] for axis in axes], len(axes)
    wanted = np.broadcast_to(op.sizes or op.factors, count).tolist()
    if op.factors:
        kind = np.float32 if op.length_rounding == "floor_float32" else np.float64
        products = np.array(sizes, kind) * np.array(wanted, kind)
        whole = np.rint(products) if op.length_rounding == "round" else products
        lengths = [int(each) for each in whole]
        scales = [Fraction(str(factor)) for factor in wanted]
    else:
        scales = [Fraction(m, n) for m, n in zip(wanted, sizes, strict=True)]
        if op.keep_aspect_ratio_policy != "stretch":
            choose = max if op.keep_aspect_ratio_policy == "not_smaller" else min
            scales = [choose(scales)] * count
        lengths = [int(n * scale + HALF) for n, scale in zip(sizes, scales, strict=True)]
    if op.recompute_scale:
        scales = [Fraction(m, n) for m, n in zip(lengths, sizes, strict=True)]
    roi = [Fraction(str(bound)) for bound in op.roi or [0] * count + [1] * count]
    found = map(Line, axes, sizes, lengths, scales, roi[:count], roi[count:])
    return [line for line in found if not line.is_unchanged]


def position(op: Resample, line: Line, o: Fraction) -> Fraction:
    _, n, m, scale, start, end = line
    centre = (o + HALF) / scale
    along = o / (m - 1) if m > 1 else None
    return {
        "half_pixel": centre - HALF,
        "half_pixel_symmetric": HALF * n * (1 - m / (n * scale)) + centre - HALF,
        "pytorch_half_pixel": Fraction(0) if m == 1 else centre - HALF,
        "align_corners": Fraction(along or 0) * (n - 1),
        "asymmetric": o / scale,
        "tf_half_pixel_for_nn": centre,
        "tf_crop_and_resize": (start + (end - start) * (HALF if along is None else along))
        * (n - 1),
    }[op.coordinate_transformation_mode]


def rough_position(op: Resample, line: Line, o: int) -> Fraction:
    """An output's position in a library's float arithmetic. Only half_pixel and asymmetric."""
    single, step = np.float32, 1 / line.scale
    shift = 0.5 if op.coordinate_transformation_mode == "half_pixel" else 0.0
    running = shift * float(step)
    for _ in range(o):
        running += float(step)
    found: Any = {
        "float32": single(o + shift) * single(step),
        "float32_reciprocal": single(o + shift) * (single(step * line.m) * single(1 / line.m)),
        "float64": (o + shift) * (1 / float(line.scale)),
        "float64_running_sum": running,
    }[op.nearest_arithmetic]
    return Fraction(float(found) - shift)


def pick(op: Resample, line: Line, o: int) -> int:
    is_exact = op.nearest_arithmetic == "exact"
    at = position(op, line, Fraction(o)) if is_exact else rough_position(op, line, o)
    index = {
        "round_prefer_floor": math.ceil(at - HALF),
        "round_prefer_ceil": math.floor(at + HALF),
        "floor": math.floor(at),
        "ceil": math.ceil(at),
        "simple": math.ceil(at) if line.scale < 1 else math.floor(at),
    }[op.nearest_mode]
    return min(max(index, 0), line.n - 1)


def windowed_sinc(op: Resample, d: Fraction, lobes: int) -> Fraction:
    def sinc(t: Fraction) -> float:
        return math.sin(math.pi * (t % 2)) / (math.pi * t) if t % 1 else float(t == 0)

    if d >= lobes:
        return Fraction(0)
    if op.mode == "lanczos":
        return Fraction(sinc(d) * sinc(d / lobes))
    quarter = op.kaiser_beta**2 * float(1 - (d / lobes) ** 2) / 4
    return Fraction(sinc(d) * sum(quarter**k / math.factorial(k) ** 2 for k in range(30)))


def kernel_shares(op: Resample, line: Line, o: int) -> dict[int, Fraction]:
    radius = {"lanczos": op.lobes or 3, "sinc": op.lobes or 10}.get(op.mode, 2)

    def kernel(d: Fraction) -> Fraction:
        if op.mode == "linear":
            return max(1 - d, Fraction(0))
        if op.mode != "cubic":
            return windowed_sinc(op, d, radius)
        a = Fraction(op.cubic_coeff_a)
        if d < 1:
            return (a + 2) * d**3 - (a + 3) * d**2 + 1
        return a * (d**3 - 5 * d**2 + 8 * d - 4) * (d < 2)

    at = position(op, line, Fraction(o))
    shrink = min(line.scale, Fraction(1)) if op.antialias else Fraction(1)
    near = range(math.floor(at - radius / shrink), math.ceil(at + radius / shrink) + 1)
    return {j: kernel(abs(j - at) * shrink) for j in near}


def area_shares(op: Resample, line: Line, o: int) -> dict[int, Fraction]:
    low, high, step = o / line.scale, (o + 1) / line.scale, float(1 / line.scale)
    touched = range(math.floor(low), math.ceil(high))
    if op.area_mode == "overlap":
        return {j: min(high, Fraction(j + 1)) - max(low, Fraction(j)) for j in touched}
    if op.area_mode == "adaptive":
        return dict.fromkeys(touched, Fraction(1))
    if op.area_mode == "box":
        centre, width = (o + 0.5) * step, max(step, 1)
        near = range(int(centre - width / 2 + 0.5), int(centre + width / 2 + 0.5))
        covered = [j for j in near if -0.5 < (j - centre + 0.5) * (1 / width) <= 0.5]
        return dict.fromkeys(covered, Fraction(1))
    first = int(o * (1 / float(line.scale)))
    rest = np.float32(max(o + 1 - (first + 1) * float(line.scale), 0)) % 1
    return {first: Fraction(float(1 - rest)), first + 1: Fraction(float(rest))}


def matrix(op: Resample, line: Line, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The samples that any of `outputs` reads, and their weights, as [output, sample]."""
    weights: dict[tuple[int, int], Fraction] = defaultdict(Fraction)
    for row, o in enumerate(outputs.tolist()):
        if op.mode == "nearest":
            shares = {pick(op, line, o): Fraction(1)}
        else:
            shares = (area_shares if op.mode == "area" else kernel_shares)(op, line, o)
        inside = {j: share for j, share in shares.items() if 0 <= j < line.n}
        if (op.exclude_outside or op.mode == "area") and sum(inside.values()) != 0:
            shares = inside
        total = sum(shares.values())
        for j, share in shares.items():
            weights[row, min(max(j, 0), line.n - 1)] += share / total
    samples = np.unique([0, *(j for _, j in weights)])
    dense = np.zeros((len(outputs), len(samples)))
    for (row, j), weight in weights.items():
        dense[row, samples.searchsorted(j)] = weight
    return samples, dense


def times(weights: np.ndarray, x: np.ndarray, axis: int) -> np.ndarray:
    """A matrix applied along `axis` in the dtype of `x`, one sample after another."""
    lines, weights = np.moveaxis(x, axis, 0), weights.astype(x.dtype)
    y = np.zeros((len(weights), *lines.shape[1:]), x.dtype)
    for output, sample in zip(*np.nonzero(weights), strict=True):
        y[output] += weights[output, sample] * lines[sample]
    return np.moveaxis(y, 0, axis)


def filtered(matrices: dict[int, np.ndarray], x: np.ndarray) -> np.ndarray:
    for axis, weights in matrices.items():
        x = times(weights, x, axis)
    return x


def in_fixed_point(op: Resample, matrices: dict[int, np.ndarray], x: np.ndarray) -> np.ndarray:
    y, limits = x.astype(np.int64), np.iinfo(x.dtype)
    for axis, weights in matrices.items():
        fitting = [b for b in range(23) if int(weights.max(initial=0) * 2**b + 0.5) < 2**15]
        one = 2 ** (22 if op.byte_arithmetic == "fixed_point_22" else max(fitting))
        codes = np.sign(weights) * np.floor(abs(weights) * one + 0.5)
        y = np.clip((times(codes, y, axis) + one // 2) // one, limits.min, limits.max)
    return y


def interpolated(op: Resample, matrices: dict[int, np.ndarray], x: np.ndarray, reach: int) -> Near:
    """The filtered values and their tolerance. `reach` is a bound on the positions."""
    dtype = DType.of(x.dtype)
    if x.dtype.kind in "iu":
        if dtype.bits == 8 and op.byte_arithmetic != "float":
            return Near(in_fixed_point(op, matrices, x), steps=0)
        y = filtered(matrices, x.astype(np.float32 if dtype.bits <= 16 else float))
        is_tie = (dtype.bits > 16) & (abs(y % 1 - 0.5) < 1e-4)
        return Near(np.clip(np.rint(y), *dtype.limits), steps=0, slack=is_tie * 1.0)
    # An infinity may become NaN, but neither may reach an output that gives it no weight.
    is_finite, sizes = np.isfinite(x), {axis: abs(each) for axis, each in matrices.items()}
    slack = np.where(filtered(sizes, ~is_finite * 1.0) > 0, np.inf, 0.0)
    x = np.where(is_finite, x, 0).astype(complex if x.dtype.kind == "c" else float)
    if op.fenced and dtype is DType.float32:
        return Near(filtered(matrices, x.astype(np.float32)), steps=0, slack=slack)
    slack += np.finfo(float).eps * reach * abs(x).max(initial=0)  # weights are float64
    steps = sum(3 + np.sqrt(np.count_nonzero(each, 1).max(initial=0)) for each in sizes.values())
    return Near(filtered(matrices, x), steps, filtered(sizes, abs(x)), slack)


@oracle(Resample, raw=True)
def resampled(op: Resample, x: np.ndarray) -> Near | np.ndarray:
    changed, fill = lines(op, x.shape), op.extrapolation_value
    if x.dtype.kind in "iu":
        fill = int(np.clip(round(fill), *DType.of(x.dtype).limits))

    outputs = {line.axis: judged_places(line.m) for line in changed}

    def filled(y: Any, value: Any) -> np.ndarray:
        y = np.array(y)
        for line in changed if op.roi else ():
            places = (position(op, line, Fraction(o)) for o in outputs[line.axis].tolist())
            outside = [i for i, at in enumerate(places) if not 0 <= at <= line.n - 1]
            np.moveaxis(y, line.axis, 0)[outside] = value
        return np.asarray(y)

    def completed(y: Any, others: float) -> np.ndarray:
        """`y`, with `others` for the outputs that are not judged."""
        for line in changed:
            whole = np.full(
                (*y.shape[: line.axis], line.m, *y.shape[line.axis + 1 :]), others, y.dtype
            )
            np.moveaxis(whole, line.axis, 0)[outputs[line.axis]] = np.moveaxis(y, line.axis, 0)
            y = whole
        return np.asarray(y)

    reach, matrices = sum(x.shape), {}
    for line in changed:
        if op.mode == "nearest":
            samples = np.array([pick(op, line, o) for o in outputs[line.axis].tolist()], int)
        else:
            samples, matrices[line.axis] = matrix(op, line, outputs[line.axis])
        x = np.take(x, samples, line.axis)
    near = Near(x, steps=0) if op.mode == "nearest" else interpolated(op, matrices, x, reach)
    value = filled(near.value, fill)
    slack = completed(np.broadcast_to(np.asarray(near.slack, float), value.shape), np.inf)
    if op.mode == "nearest" and not slack.any():
        return value
    magnitude = None if near.magnitude is None else completed(near.magnitude, 0)
    return Near(completed(value, 0), near.steps, magnitude, slack)


def draw_resample(draw: Draw, mode: str, **given: Any) -> Call:
    shape = draw.shape(1, empty=False)
    axes = None if len(shape) < 3 and draw.one_in(4) else draw.axes(len(shape))[:3]
    count = len(axes or shape)
    entries = 1 if draw.one_in(4) else count
    given = {"sizes": (), "factors": (), "roi": (), "extrapolation_value": 0} | given
    if draw.one_in(2):
        factors = (2, 0.5, 1.5, 1, 0.7, 1.2, 3, 0.3, 1.1)
        given["factors"] = [draw.choice(factors) for _ in range(entries)]
        given["keep_aspect_ratio_policy"] = "stretch"
    else:
        given["sizes"] = [draw.length() for _ in range(entries)]
        if count > 2 or draw.one_in(2):  # "not_smaller" may make every axis long
            given["keep_aspect_ratio_policy"] = "stretch"
    if given.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        given["roi"] = [draw.choice((0, 1, 0.4, 0.75, -0.2, 1.3)) for _ in range(2 * count)]
        given["extrapolation_value"] = draw.choice((0, 2.5, -300))
    given["cubic_coeff_a"] = draw.choice((-0.75, -0.5, -1))
    usual = {"nearest_arithmetic": "exact", "lobes": None, "kaiser_beta": 5.0}
    op = draw.op(Resample, axes=axes, mode=mode, **usual | given)
    hosted = [name for name in Resample.host if getattr(op, name) and draw.one_in(4)]
    return Call(op, draw.array(shape) if mode == "nearest" else draw.terms(shape), hosted=hosted)


@cases(Resample, (*FLOATS, DType.uint8, DType.int64, DType.bool))
def nearest(draw: Draw) -> Call:
    return draw_resample(draw, "nearest")


@cases(Resample, [DType.float32], share=0.25)
def rough_ties(draw: Draw) -> Call:
    """Sizes at which some library breaks a tie the other way."""
    n, m, arithmetic, is_centred = draw.in_turn(
        [
            (26, 22, "float32", False),
            (2, 41, "float32_reciprocal", True),
            (6, 34, "float64", False),
            (2, 7, "float64_running_sum", True),
        ],
        "arithmetic",
    )
    op = Resample.of(
        sizes=m,
        nearest_arithmetic=arithmetic,
        coordinate_transformation_mode="half_pixel" if is_centred else "asymmetric",
        nearest_mode="round_prefer_ceil" if is_centred else "floor",
    )
    return Call(op, draw.weights((n,)))


@cases(Resample, (*FLOATS, DType.float32, DType.complex64, *IMAGES), share=2)
def interpolating(draw: Draw) -> Call:
    return draw_resample(draw, draw.choice(("linear", "cubic")))


@cases(Resample, (DType.float32, DType.float16), share=0.5)
def with_a_sinc(draw: Draw) -> Call:
    window = {"lobes": draw.choice((None, 2, 4)), "kaiser_beta": draw.choice((5.0, 8.6))}
    mode = draw.in_turn(("lanczos", "sinc"), "mode")
    return draw_resample(draw, mode, **window, coordinate_transformation_mode="half_pixel")


@cases(Resample, (DType.float32, DType.uint8, DType.float64), share=0.5)
def area(draw: Draw) -> Call:
    return draw_resample(draw, "area", coordinate_transformation_mode="half_pixel")


@cases(Resample, (DType.float32, DType.uint8, DType.int16), share=0.5)
def crop(draw: Draw) -> Call:
    mode = draw.choice(("linear", "nearest", "cubic"))
    return draw_resample(draw, mode, coordinate_transformation_mode="tf_crop_and_resize")


@cases(Resample, (DType.float32, DType.uint8), share=0.5)
def layer(draw: Draw) -> Call:
    channels, sizes = draw.choice((3, 40, 67)), draw.choice([(7, 7), (19, 26)])
    is_channels_last = draw.one_in(2)
    op = Resample.of(
        factors=draw.choice((2, 0.5, 0.3)),
        axes=(1, 2) if is_channels_last else (2, 3),
        mode=draw.choice(("linear", "nearest", "cubic", "area")),
        antialias=draw.one_in(2),
    )
    shape = (2, *sizes, channels) if is_channels_last else (2, channels, *sizes)
    y = Call(op, draw.weights(shape))
    return with_epilogue(draw, y) if draw.dtype is DType.float32 and draw.one_in(2) else y


def _resize(draw: Sized, shape: Sequence[int], mode: str, **given: Any) -> Call:
    """The height and width of an NCX `shape`, in either layout."""
    data_format = "NCX" if draw.stretch.is_longest else draw.choice(("NCX", "NXC"))
    axes = (2, 3) if data_format == "NCX" else (1, 2)
    modes = ("half_pixel", "half_pixel", "asymmetric", "align_corners")
    given["coordinate_transformation_mode"] = draw.choice(modes[: 1 if mode == "area" else None])
    op = Resample.of(axes=axes, mode=mode, **given)
    return Call(op, draw.weights(laid_out(shape, "NCX", data_format)))


@sized(Resample, Kind.ANY, between=4, elements=40_000)
def any_size(draw: Sized) -> Call:
    """The dimension "ratio" is the inputs for each output, and so an antialiased kernel's width."""
    wanted, ratio = draw.long("output"), draw.long("ratio", 256)
    shape = draw.sizes("batch", "channels", "height", "width")
    sizes = [max(int(n * draw.choice((2, 0.5, 1.5, 0.7))), 1) for n in shape[2:]]
    axis, mode = draw.axis(2), draw.in_turn(("linear", "nearest", "cubic", "area"), "mode")
    if draw.dtype in (DType.bool, DType.int64, DType.uint32, DType.uint64):
        mode = "nearest"  # no float type has the digits to interpolate these
    if wanted:
        shape[2 + axis % 2], sizes[axis] = wanted // 2 + 1, wanted
    if ratio:
        shape[2 + axis % 2], sizes[axis] = 3 * ratio, 3
    is_smooth = mode in ("linear", "cubic") and bool(ratio or draw.one_in(3))
    return _resize(draw, shape, mode, sizes=sizes, antialias=is_smooth)


# The shape as NCX, the new height and width, and the mode.
_NETWORK_RESIZES = {
    "pyramid": ((1, 256, 20, 20), (40, 40), "nearest"),
    "decoder": ((1, 64, 28, 28), (56, 56), "linear"),
    "segmentation": ((1, 5, 33, 33), (257, 257), "linear"),
    "photograph": ((1, 3, 240, 320), (112, 112), "cubic"),
}


@large(Resample, _NETWORK_RESIZES)
def network(draw: Sized, row: tuple[Any, ...]) -> Call:
    shape, sizes, mode = row
    return _resize(draw, shape, mode, sizes=sizes)


@edges(Resample)
def reported_elsewhere(data: Data) -> dict[str, Call]:
    def call(height: int, width: int, **attributes: Any) -> Call:
        return Call(Resample.of(axes=(2, 3), **attributes), data.weights((1, 2, height, width)))

    smooth = {"antialias": True, "exclude_outside": True, "cubic_coeff_a": -0.5}
    return {
        "nearest_exact_tie": call(26, 36, sizes=(7, 10), nearest_mode="round_prefer_ceil"),
        "nearest_exact_tie_small": call(20, 14, sizes=(6, 7), nearest_mode="round_prefer_ceil"),
        "cubic_antialias": call(13, 10, sizes=(5, 4), mode="cubic", **smooth),
        "linear_twice": call(5, 6, factors=2, mode="linear"),
    }
