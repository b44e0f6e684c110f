"""The taps of a resampled axis: which input samples make up each output, and with what weights.

Positions are measured in input samples. Sample `j` is at `j`, and covers `j - 1/2` to `j + 1/2`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple, TypeAlias

import numpy as np

from ...framework import AtLeast, Op
from ...framework.errors import InvalidAttributeError

HALF = Fraction(1, 2)
#: The start and end of a region of interest that is the whole axis.
WHOLE = (Fraction(0), Fraction(1))

Mode: TypeAlias = Literal["nearest", "linear", "cubic", "area", "lanczos", "sinc"]
Coordinates: TypeAlias = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
NearestMode: TypeAlias = Literal[
    "round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"
]

#: How many samples each kernel reaches to either side, before it is stretched.
_RADII = {"linear": 1, "cubic": 2, "lanczos": 3, "sinc": 10}
_MOST_LOBES = 1024
_LARGEST_BETA = 100.0

#: Consecutive indices for each output, and their weights.
Taps: TypeAlias = tuple[np.ndarray, np.ndarray]


class Span(NamedTuple):
    """One axis, which is resampled from `size` samples to `length` samples."""

    size: int
    length: int
    scale: Fraction  # differs from length / size where a length was rounded
    roi: tuple[Fraction, Fraction] = WHOLE

    @property
    def is_identity(self) -> bool:
        return self.size == self.length and self.scale == 1 and self.roi == WHOLE


class Placement(NamedTuple):
    """Output `o` is at `(o + shift) * step + offset`."""

    step: Fraction
    shift: Fraction = Fraction(0)
    offset: Fraction = Fraction(0)

    def fractions(self, count: int) -> tuple[np.ndarray, int]:
        """The first `count` positions as (numerators, common divisor), exact up to 2**53."""
        start = self.shift * self.step + self.offset
        divisor = min(math.lcm(start.denominator, self.step.denominator), 2**53)
        return np.arange(count) * float(self.step * divisor) + float(start * divisor), divisor

    def positions(self, count: int) -> np.ndarray:
        """The first `count` positions. Each is rounded only once, so an exact tie stays a tie."""
        numerators, divisor = self.fractions(count)
        return np.asarray(numerators / divisor)


@dataclass(frozen=True, kw_only=True)
class Sampling(Op):
    """The attributes that turn a `Span` into weights. Names and defaults are ONNX's."""

    mode: Mode = "nearest"
    coordinate_transformation_mode: Coordinates = "half_pixel"
    #: "simple" is ceil on an axis that shrinks and floor on one that grows.
    nearest_mode: NearestMode = "round_prefer_floor"
    #: Libraries find positions in floating point, and so break some ties the other way.
    nearest_arithmetic: Literal[
        "exact", "float32", "float32_reciprocal", "float64", "float64_running_sum"
    ] = "exact"
    #: How the mode "area" weights the samples that an output covers:
    #: overlap   by how much of each it covers
    #: adaptive  equally, for all that it touches (torch)
    #: box       equally, for all whose centres it covers (Pillow)
    #: two_taps  the first by its overlap, and the next by what is left (OpenCV, when enlarging)
    area_mode: Literal["overlap", "adaptive", "box", "two_taps"] = "overlap"
    cubic_coeff_a: float = -0.75
    #: Stretch the kernel over an axis that shrinks.
    antialias: bool = False
    #: Share the weight that falls beyond an edge among the rest, instead of repeating the edge.
    exclude_outside: bool = False
    #: The lobes of a sinc on each side: by default 3 for "lanczos", and 10 for "sinc".
    lobes: Annotated[int, AtLeast(1)] | None = None
    #: The shape of the Kaiser window of "sinc". A larger one damps more, and cuts off less sharply.
    kaiser_beta: Annotated[float, AtLeast(0)] = 5.0

    @property
    def is_windowed_sinc(self) -> bool:
        return self.mode in ("lanczos", "sinc")

    @property
    def radius(self) -> int:
        return self.lobes if self.lobes and self.is_windowed_sinc else _RADII[self.mode]

    def validate(self) -> None:
        coordinates = self.coordinate_transformation_mode
        if self.mode == "area" and coordinates != "half_pixel":
            raise InvalidAttributeError(f"an area needs half_pixel coordinates, not {coordinates}")
        if not math.isfinite(self.cubic_coeff_a):
            raise InvalidAttributeError(f"cubic_coeff_a must be finite, not {self.cubic_coeff_a}")
        if (self.lobes or 0) > _MOST_LOBES or self.kaiser_beta > _LARGEST_BETA:
            limits = f"lobes can be up to {_MOST_LOBES}, and kaiser_beta up to {_LARGEST_BETA:g}"
            raise InvalidAttributeError(limits)

    def place(self, span: Span) -> Placement:
        size, length, scale, (start, end) = span
        match self.coordinate_transformation_mode:
            case "align_corners":
                return Placement(Fraction(size - 1, max(length - 1, 1)))
            case "asymmetric":
                return Placement(1 / scale)
            case "tf_half_pixel_for_nn":
                return Placement(1 / scale, HALF)
            case "tf_crop_and_resize" if length == 1:
                return Placement(Fraction(0), offset=(start + end) * (size - 1) / 2)
            case "tf_crop_and_resize":
                extent = (end - start) * (size - 1)
                return Placement(extent / (length - 1), offset=start * (size - 1))
            case "pytorch_half_pixel" if length == 1:
                return Placement(Fraction(0))
            case "half_pixel_symmetric":
                return Placement(1 / scale, HALF, (size - length / scale) / 2 - HALF)
            case _:
                return Placement(1 / scale, HALF, -HALF)


@lru_cache(maxsize=64)
def build_taps(sampling: Sampling, span: Span) -> tuple[np.ndarray, np.ndarray | None]:
    """Indices and weights, a row for each output. With a single tap there are no weights."""
    if span.length == 0:
        return _shared(np.zeros((0, 1), np.int64)), None
    if sampling.mode == "nearest":
        return _shared(_in_range(_nearest(sampling, span)[:, None], span)), None

    indices, weights = (_area if sampling.mode == "area" else _interpolate)(sampling, span)
    if sampling.exclude_outside or sampling.mode == "area":
        inside = np.where((indices >= 0) & (indices < span.size), weights, 0.0)
        # An output that has no weight inside the axis keeps its weights, and so repeats the edge.
        has_weight = inside.sum(axis=1, keepdims=True) != 0
        weights = np.where(has_weight, inside, weights)
    indices, weights = _fold_edges(indices, weights / weights.sum(axis=1, keepdims=True), span)

    # 0 * NaN is NaN. So a tap of weight 0 is pointed at the heaviest tap's sample, which the output
    # depends on anyway.
    heaviest = np.take_along_axis(indices, weights.argmax(axis=1, keepdims=True), axis=1)
    indices = np.where(weights == 0, heaviest, indices)
    used = weights.any(axis=0)
    return _shared(indices[:, used]), _shared(weights[:, used]) if used.sum() > 1 else None


def _nearest(sampling: Sampling, span: Span) -> np.ndarray:
    positions = _nearest_positions(sampling, span)
    whole = np.floor(positions)
    part = positions - whole
    rounds_up = {
        "round_prefer_floor": part > 0.5,
        "round_prefer_ceil": part >= 0.5,
        "floor": False,
        "ceil": part > 0,
        "simple": (part > 0) & (span.scale < 1),
    }
    return np.asarray(whole + rounds_up[sampling.nearest_mode])


def _nearest_positions(sampling: Sampling, span: Span) -> np.ndarray:
    step, shift, offset = placement = sampling.place(span)
    if sampling.nearest_arithmetic == "exact" or not step:
        return placement.positions(span.length)
    outputs = np.arange(span.length) + float(shift)
    match sampling.nearest_arithmetic:
        case "float32":
            scaled = outputs.astype(np.float32) * np.float32(step)
        case "float32_reciprocal":
            stride = np.float32(step * span.length) * (1 / np.float32(span.length))
            scaled = outputs.astype(np.float32) * stride
        case "float64":
            scaled = outputs * (1 / float(1 / step))
        case _:
            scaled = np.cumsum(np.diff(outputs, prepend=0) * float(step))
    return np.asarray(scaled, np.float64) + float(offset)


def _interpolate(sampling: Sampling, span: Span) -> Taps:
    """The taps of the modes that have a kernel: linear, cubic and the windowed sincs."""
    stretch = 1 / span.scale if sampling.antialias and span.scale < 1 else Fraction(1)
    radius = sampling.radius * stretch
    numerators, divisor = sampling.place(span).fractions(span.length)
    # Only a crop reaches further out, and those outputs are filled in afterwards.
    numerators = np.clip(numerators, -divisor, float(span.size * divisor))[:, None]
    first = np.floor(numerators / divisor - float(radius)) + 1
    indices = first + np.arange(math.ceil(2 * radius))
    gaps = np.abs(indices * divisor - numerators)
    distances = gaps * float(stretch.denominator) / float(stretch.numerator * divisor)
    if sampling.mode == "linear":
        return indices, np.maximum(1 - distances, 0)
    if sampling.mode == "cubic":
        return indices, _keys_cubic(distances, sampling.cubic_coeff_a)
    # A long signal repeats the same few phases, and a window is slow to evaluate.
    _, firsts, phases = np.unique(
        first[:, 0] * divisor - numerators[:, 0], return_index=True, return_inverse=True
    )
    return indices, _windowed_sinc(distances[firsts], sampling)[phases]


def _windowed_sinc(d: np.ndarray, sampling: Sampling) -> np.ndarray:
    reach = np.minimum(d / sampling.radius, 1)
    if sampling.mode == "lanczos":
        window = np.sinc(reach)
    else:
        window = np.i0(sampling.kaiser_beta * np.sqrt(1 - reach * reach))
    is_zero = (reach == 1) | ((d % 1 == 0) & (d > 0))  # np.sinc only comes close to 0 there
    return np.where(is_zero, 0.0, np.sinc(d) * window)


def _keys_cubic(d: np.ndarray, a: float) -> np.ndarray:
    """Keys's cubic convolution kernel, factored so that it is exactly zero at 1 and at 2."""
    near = (d - 1) * (((a + 2) * d - 1) * d - 1)
    far = a * (d - 1) * (d - 2) ** 2
    return np.where(d < 1, near, np.where(d < 2, far, 0.0))


def _area(sampling: Sampling, span: Span) -> Taps:
    """The taps of the mode "area". Here sample `j` covers `j` to `j + 1`."""
    if sampling.area_mode == "two_taps":
        return _two_taps(span)
    step = 1 / span.scale
    edges = Placement(step).positions(span.length + 1)[:, None]
    low, high = edges[:-1], edges[1:]
    indices = np.floor(low) + np.arange(math.ceil(step) + 1)
    if sampling.area_mode == "box":
        return indices, _box(indices, float(step))
    overlaps = np.maximum(np.minimum(high, indices + 1) - np.maximum(low, indices), 0)
    return indices, overlaps if sampling.area_mode == "overlap" else np.sign(overlaps)


def _box(indices: np.ndarray, step: float) -> np.ndarray:
    """Weights of 1 for the samples whose centres an output covers.

    For a centre on the very edge to fall as in Pillow, this makes both of Pillow's float64 tests.
    """
    centres = (np.arange(len(indices))[:, None] + 0.5) * step
    width = max(step, 1.0)
    first, stop = (np.floor(centres + side * width / 2 + 0.5) for side in (-1, 1))
    distances = (indices - centres + 0.5) * (1 / width)
    is_inside = (first <= indices) & (indices < stop) & (distances > -0.5) & (distances <= 0.5)
    return np.where(is_inside, 1.0, 0.0)


def _two_taps(span: Span) -> Taps:
    """OpenCV's "area" taps for an axis that grows, with its float64 arithmetic for the edges."""
    outputs, scale = np.arange(span.length)[:, None], float(span.scale)
    first = np.floor(outputs * (1 / scale))
    rest = np.maximum(outputs + 1 - (first + 1) * scale, 0).astype(np.float32) % 1
    return first + np.arange(2), np.hstack([1 - rest, rest], dtype=np.float64)


def _fold_edges(indices: np.ndarray, weights: np.ndarray, span: Span) -> Taps:
    """Add the weights of taps beyond an edge to the weight of the sample on that edge."""
    indices = _in_range(indices, span)
    rows, taps = indices.shape
    slots = indices - indices[:, :1] + taps * np.arange(rows)[:, None]
    folded = np.bincount(slots.ravel(), weights.ravel(), rows * taps)
    return indices[:, :1] + np.arange(taps), folded.reshape(rows, taps)


def _in_range(indices: np.ndarray, span: Span) -> np.ndarray:
    return np.asarray(np.clip(indices, 0, span.size - 1), np.int64)


def _shared(table: np.ndarray) -> np.ndarray:
    """`table` made read-only, since the cache gives the same array to every caller."""
    table = np.ascontiguousarray(table)
    table.flags.writeable = False
    return table
