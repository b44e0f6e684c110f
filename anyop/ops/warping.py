"""Ops that read an NCX array at places that another operand gives."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Annotated, Literal, TypeAlias

import numpy as np

from ..framework import Array, AtLeast, DType, Kind, Namespace, Op, TensorType, Trait, op
from ..framework.eager import call
from ..framework.errors import InputError, ShapeError
from ..framework.limits import Limit
from ..framework.types import ArrayT, common_dtype, require_shape
from ..framework.types import product as product_of_dims
from .addressing import wrapped
from .convolution import Conv
from .elementwise import clamp, filtering_type, to_integer
from .support.slicing import along
from .support.vocabulary import Amounts, Count, Counts

GridMode: TypeAlias = Literal["linear", "nearest", "cubic"]
PaddingMode: TypeAlias = Literal["zeros", "border", "reflection"]
#: What is put round each product that is added to: `Namespace.rounded`, or nothing.
_Fence: TypeAlias = Callable[[Array], Array]

_CUBIC = -0.75  # the slope of the cubic kernel at 1


def _unfenced(x: Array) -> Array:
    return x


@op
class GridSample(Op):
    """x at each point of `grid`, which is [batch, *places, coordinates], last axis of x first.

    -1 and 1 are the outer edges of x, or with `align_corners` the centres of its outer elements.
    `padding_mode` says what lies beyond them. Integers are interpolated as floats, then rounded,
    ties to even, and saturated. "nearest" copies them, and booleans too.
    """

    mode: GridMode = "linear"
    padding_mode: PaddingMode = "zeros"
    align_corners: bool = False

    def infer(self, x: TensorType, grid: TensorType) -> TensorType:
        common_dtype(x, kind=Kind.REAL | Kind.BOOL if self.mode == "nearest" else Kind.REAL)
        common_dtype(grid, kind=Kind.FLOAT)
        if x.shape is None:
            return x
        if len(x.shape) < 3 or 0 in x.shape[2:]:
            raise ShapeError("x needs a batch, channels and spatial axes that are not empty")
        places = (None,) * (len(x.shape) - 2)
        require_shape("the grid", grid, (x.shape[0], *places, len(places)))
        return x.reshaped((*x.shape[:2], *grid.dims(len(x.shape))[1:-1]))

    def compute(self, xp: Namespace, x: Array, grid: Array) -> Array:
        dtype = DType.of(x.dtype)
        is_float = dtype.kind is Kind.FLOAT
        is_rounded = not is_float and self.mode != "nearest"
        fence = _unfenced if is_float else xp.rounded  # integers have the same bits everywhere
        x = xp.astype(x, filtering_type(xp, dtype)) if is_rounded else x
        points = xp.reshape(grid, (grid.shape[0], math.prod(grid.shape[1:-1]), grid.shape[-1]))
        points = (xp.astype(points, x.dtype) if is_float or is_rounded else points) + 1
        coordinates = [
            fence(points[..., i] / 2 * (size - 1))
            if self.align_corners
            else (fence(points[..., i] * size) - 1) / 2
            for i, size in enumerate(reversed(x.shape[2:]))
        ]
        y = reduce(xp.add, self.terms(xp, x, coordinates[::-1], fence))
        y = to_integer(xp, xp.round(y), dtype) if is_rounded else y
        return xp.reshape(y, (*x.shape[:2], *grid.shape[1:-1]))

    def terms(
        self, xp: Namespace, x: Array, coordinates: Sequence[Array], fence: _Fence = _unfenced
    ) -> Iterator[Array]:
        """The weighted neighbours, [batch, channels, points], of points given as [batch, points].

        There is one array of coordinates for each spatial axis, counted in elements.
        """
        sizes = x.shape[2:]
        flat = xp.reshape(x, (*x.shape[:2], math.prod(sizes)))
        places = zip(coordinates, sizes, strict=True)
        for taps in product(*(list(self._taps(xp, place, n, fence)) for place, n in places)):
            offset, weight, is_inside = taps[0]
            for (index, share, fits), size in zip(taps[1:], sizes[1:], strict=True):
                offset, weight, is_inside = offset * size + index, weight * share, is_inside & fits
            indices = xp.broadcast_to(offset[:, None, :], (*x.shape[:2], offset.shape[1]))
            term = xp.take_along_axis(flat, indices, axis=2)
            if DType.of(x.dtype).kind is Kind.FLOAT:
                term = fence(term * weight[:, None, :])
            if self.padding_mode == "zeros":
                term = xp.where(is_inside[:, None, :], term, xp.filled((), 0, term))
            yield term

    def _taps(
        self, xp: Namespace, place: Array, size: int, fence: _Fence
    ) -> Iterator[tuple[Array, Array, Array]]:
        """The index and weight of each neighbour along one axis, and whether it lies inside."""
        below = xp.floor(place)
        t = place - below
        if self.mode == "nearest":
            weighted = [(xp.round(place), xp.ones_like(place))]
        elif self.mode == "linear":
            weighted = [(below, 1 - t), (below + 1, t)]
        else:
            near = [fence((fence((_CUBIC + 2) * d) - (_CUBIC + 3)) * d * d) + 1 for d in (t, 1 - t)]
            far = [_CUBIC * (fence((fence((d - 5) * d) + 8) * d) - 4) for d in (1 + t, 2 - t)]
            weighted = [(below + k, w) for k, w in enumerate((far[0], *near, far[1]), start=-1)]
        for index, weight in weighted:
            if self.padding_mode == "reflection":
                period = max(2 * (size - self.align_corners), 1)
                phase = xp.remainder(index, float(period))
                index = xp.minimum(phase, period - (not self.align_corners) - phase)
            inside = clamp(xp, index, 0.0, size - 1.0)
            yield to_integer(xp, inside, DType.int64), weight, inside == index


@op
class DeformConv(Op):
    """A convolution whose every tap reads x, interpolated, at an `offset` from its usual place.

    `offset` is [batch, offset_groups * taps * spatial axes, *places]. `mask`, which weights what
    each tap reads, is [batch, offset_groups * taps, *places].
    """

    strides: Counts = ()
    dilations: Counts = ()
    pads_begin: Amounts = ()
    pads_end: Amounts = ()
    groups: Count = 1
    offset_groups: Count = 1

    def rigid(self, x: TensorType) -> Conv:
        """The same convolution without offsets."""
        attributes = self.attributes
        del attributes["offset_groups"]
        return Conv(**attributes).canonical(x)

    def infer(
        self,
        x: TensorType,
        weight: TensorType,
        offset: TensorType,
        bias: TensorType | None = None,
        mask: TensorType | None = None,
    ) -> TensorType:
        common_dtype(x, weight, offset, bias, mask, kind=Kind.FLOAT)
        y = self.rigid(x).infer(x, weight, bias)
        if x.shape is not None and y.shape is not None:
            if isinstance(x.shape[1], int) and x.shape[1] % self.offset_groups:
                raise ShapeError(f"{x.shape[1]} channels do not make {self.offset_groups} groups")
            batch, _, *places = y.shape
            taps = product_of_dims((self.offset_groups, *weight.dims(len(x.shape))[2:]))
            require_shape("offset", offset, (batch, product_of_dims((taps, len(places))), *places))
            require_shape("mask", mask, (batch, taps, *places))
        return y

    def compute(
        self,
        xp: Namespace,
        x: Array,
        weight: Array,
        offset: Array,
        bias: Array | None = None,
        mask: Array | None = None,
    ) -> Array:
        conv, (batch, channels, *sizes) = self.rigid(TensorType.of(x)), x.shape
        kernel, places = weight.shape[2:], offset.shape[2:]
        items, taps, count = batch * self.offset_groups, math.prod(kernel), math.prod(places)
        offset = xp.reshape(offset, (items, taps, len(sizes), count))
        tap, place = (np.indices(each).reshape(len(sizes), -1) for each in (kernel, places))
        coordinates = []
        for i, slide in enumerate(conv.slides(x.shape, kernel)):
            usual = xp.constant(slide.position(place[i], tap[i, :, None]), DType.of(x.dtype))
            coordinates.append(xp.reshape(offset[:, :, i, :] + usual, (items, taps * count)))
        grouped = xp.reshape(x, (items, channels // self.offset_groups, *sizes))
        read = reduce(xp.add, GridSample().terms(xp, grouped, coordinates))
        read = read if mask is None else read * xp.reshape(mask, (items, 1, taps * count))
        depth = channels // self.groups * taps
        matrices = xp.reshape(weight, (self.groups, weight.shape[0] // self.groups, depth))
        y = xp.matmul(matrices, xp.reshape(read, (batch, self.groups, depth, count)))
        return conv.add_bias(xp, xp.reshape(y, (batch, weight.shape[0], *places)), bias)


@dataclass(frozen=True, kw_only=True)
class RegionPool(Op):
    """Pools regions of images, each into `height` by `width` bins.

    A row of `regions` is (left, top, right, bottom), which `spatial_scale` turns into elements of
    x. `items` says which image each region lies in.
    """

    height: Count = 1
    width: Count = 1
    spatial_scale: float = 1.0

    traits = Trait.DYNAMIC

    def infer(self, x: TensorType, regions: TensorType, items: TensorType) -> TensorType:
        common_dtype(x, regions, kind=Kind.FLOAT)
        common_dtype(items, kind=Kind.INTEGER)
        require_shape("x", x, (None,) * 4)
        if 0 in x.dims(4)[2:]:
            raise ShapeError("the images are empty")
        require_shape("regions", regions, (None, 4))
        require_shape("items", items, regions.dims(2)[:1])
        return x.reshaped((regions.dims(2)[0], x.dims(4)[1], self.height, self.width))

    def compute(self, xp: Namespace, x: Array, regions: Array, items: Array) -> Array:
        corners = xp.to_host(regions).reshape(-1, 2, 2)[..., ::-1] * self.spatial_scale
        if not np.all(np.abs(corners) < 2**31):
            raise InputError("a corner of a region is NaN, or far outside any image")
        images = xp.to_host(wrapped(xp, items, 0, x.shape[0])).tolist()
        pooled = (self.pool(xp, x[i, ...], *box) for i, box in zip(images, corners, strict=True))
        nothing = xp.filled((0, x.shape[1], self.height, self.width), 0, x)
        return xp.concat([nothing, *(each[None, ...] for each in pooled)], axis=0)

    def pool(self, xp: Namespace, image: Array, start: np.ndarray, end: np.ndarray) -> Array:
        """The bins of one region, whose corners are (row, column)."""
        raise NotImplementedError


@op
class RoiAlign(RegionPool):
    """Each bin is the mean of interpolated samples, or the largest weighted neighbour of any.

    A bin has `sampling_ratio` samples along each axis, or if that is 0 one for each element. With
    `half_pixel` whole coordinates are the elements' corners; without, a region is at least 1 wide.
    """

    mode: Literal["avg", "max"] = "avg"
    sampling_ratio: Annotated[int, AtLeast(0)] = 0
    half_pixel: bool = True

    def pool(self, xp: Namespace, image: Array, start: np.ndarray, end: np.ndarray) -> Array:
        bins = np.array([self.height, self.width])
        extent = end - start if self.half_pixel else np.maximum(end - start, 1)
        samples = [self.sampling_ratio or math.ceil(n) for n in extent / bins.astype(extent.dtype)]
        if min(samples) <= 0:
            return xp.filled((image.shape[0], self.height, self.width), 0, image)
        count = self.height * self.width * math.prod(samples)
        Limit.arena_bytes.require(16 * count * (image.shape[0] + 1), "the samples of one region")
        spans = zip(start - 0.5 * self.half_pixel, extent, bins * samples, strict=True)
        lines = (first + (np.arange(n) + 0.5) * length / n for first, length, n in spans)
        points = np.reshape(np.meshgrid(*lines, indexing="ij"), (2, -1))
        sizes = np.array(image.shape[1:])[:, None]
        is_near = xp.constant(((points >= -1) & (points <= sizes)).all(axis=0))
        inside = [xp.constant(p[None], DType.of(image.dtype)) for p in points.clip(0, sizes - 1)]
        terms = GridSample(padding_mode="border").terms(xp, image[None, ...], inside)
        combine, summarize = (xp.add, xp.mean) if self.mode == "avg" else (xp.maximum, xp.max)
        shape = (image.shape[0], self.height, samples[0], self.width, samples[1])
        read = xp.where(is_near, reduce(combine, terms), 0.0)
        return summarize(xp.reshape(read, shape), axis=(2, 4))


@op
class RoiMaxPool(RegionPool):
    """Each bin is the largest element that it touches, or 0. Corners round to whole elements."""

    def pool(self, xp: Namespace, image: Array, start: np.ndarray, end: np.ndarray) -> Array:
        first, last = (np.trunc(each + np.copysign(0.5, each)).astype(int) for each in (start, end))
        is_filled = np.ones((1, 1, 1), bool)
        for axis, bins in enumerate((self.height, self.width), start=1):
            step = np.float32(max(last[axis - 1] - first[axis - 1] + 1, 1)) / np.float32(bins)
            edges = np.arange(bins + 1, dtype=np.float32) * step
            low, high = (
                (each.astype(int) + first[axis - 1]).clip(0, image.shape[axis])
                for each in (np.floor(edges[:-1]), np.ceil(edges[1:]))
            )
            # A bin that is shorter than the longest repeats its last element.
            taps = (np.minimum(low + k, high - 1).clip(0) for k in range(max(*high - low, 1)))
            taken = [xp.take(image, xp.constant(each, DType.int64), axis=axis) for each in taps]
            image = reduce(xp.maximum, taken)
            is_filled = is_filled & (high > low).reshape(along(axis, 3))
        return xp.where(xp.constant(is_filled), image, 0.0)


def grid_sample(
    x: ArrayT,
    grid: Array,
    *,
    mode: GridMode = "linear",
    padding_mode: PaddingMode = "zeros",
    align_corners: bool = False,
    backend: str | None = None,
) -> ArrayT:
    """`x` read at the points of `grid`: a warp. The conventions are torch's and ONNX's.

    Args:
        x: [batch, channels, *spatial]. Integers are interpolated as floats, then rounded, ties to
            even, and saturated. "nearest" also takes booleans.
        grid: Floats, as [batch, *places, coordinates]. A point names the last axis of `x` first,
            so for an image it is (column, row). Each axis reaches from -1 to 1.
        mode: How to interpolate. "linear" is bilinear in an image, and trilinear in a volume.
        padding_mode: What lies outside `x`.
        align_corners: Whether -1 and 1 are the centres of the outer elements, or their edges.

    >>> grid = np.float32([[[-1], [0], [0.5]]])
    >>> ops.grid_sample(np.uint8([[[0, 100]]]), grid, align_corners=True)
    array([[[ 0, 50, 75]]], dtype=uint8)
    """
    op = GridSample.of(mode=mode, padding_mode=padding_mode, align_corners=align_corners)
    return call(op, x, grid, backend=backend)
