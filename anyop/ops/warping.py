"""Ops that read an NCX array at places that another operand gives."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ..framework import Array, AtLeast, DType, Kind, Namespace, Op, TensorType, Trait, op
from ..framework.eager import call
from ..framework.errors import InputError, ShapeError
from ..framework.limits import Limit
from ..framework.namespace import HOST
from ..framework.opaque import opaque
from ..framework.types import ArrayT, common_dtype, require_shape
from ..framework.types import product as product_of_dims
from .addressing import wrapped
from .convolution import Conv
from .elementwise import clamp, filtering_type, to_integer
from .support.slicing import along
from .support.vocabulary import Amounts, Count, Counts

GridMode: TypeAlias = Literal["linear", "nearest", "cubic"]
PaddingMode: TypeAlias = Literal["zeros", "border", "reflection"]
#: Applied to each product before it is added to something. `Namespace.rounded` keeps the two from
#: becoming a fused multiply-add, so that all backends give the same bits; `_unfenced` allows it.
_Fence: TypeAlias = Callable[[Array], Array]

FAR_REGION = "a corner of a region is NaN, or far outside any image"
_CUBIC = -0.75  # the slope of the cubic kernel at 1


def _unfenced(x: Array) -> Array:
    return x


class Image:
    """How interpolation reads an NCX array. Kernel generators pass a subclass that traces it."""

    def __init__(self, xp: Namespace, x: Array) -> None:
        self.xp, self.dtype, self._shape = xp, DType.of(x.dtype), x.shape
        self._flat = xp.reshape(x, (*x.shape[:2], math.prod(x.shape[2:])))

    def size(self, axis: int, like: Array) -> Any:
        """The length of a spatial axis, as something that can be added to `like`."""
        return self._shape[2 + axis]

    def offset(self, axis: int, index: Array) -> Array:
        """The flat offset of `index` along a spatial axis: whole floats, in range or NaN."""
        return to_integer(self.xp, index, DType.int64) * math.prod(self._shape[3 + axis :])

    def read(self, offset: Array) -> Array:
        """The elements at flat offsets of [batch, 1, points], as [batch, channels, points]."""
        indices = self.xp.broadcast_to(offset, (*self._shape[:2], offset.shape[2]))
        return self.xp.take_along_axis(self._flat, indices, axis=2)


@op
class GridSample(Op):
    """x sampled at each point of `grid`, which is [batch, *places, coordinates].

    A point's first coordinate is for the last axis of x. -1 and 1 are the outer edges of x, or with
    `align_corners` the centres of its outer elements. `padding_mode` says what lies beyond them.
    Integers are interpolated as floats, then rounded, ties to even, and saturated. "nearest" copies
    elements unchanged, and also takes booleans.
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
        points = xp.reshape(grid, (grid.shape[0], 1, math.prod(grid.shape[1:-1]), grid.shape[-1]))
        y = self.sample(xp, Image(xp, x), [points[..., i] for i in range(grid.shape[-1])])
        return xp.reshape(y, (*x.shape[:2], *grid.shape[1:-1]))

    def sample(self, xp: Namespace, image: Image, point: Sequence[Array]) -> Array:
        """The image at points of the grid, with an array for each of their coordinates."""
        is_float = image.dtype.kind is Kind.FLOAT
        is_rounded = not is_float and self.mode != "nearest"
        fence = _unfenced if is_float else xp.rounded  # integers have the same bits everywhere
        if is_float or is_rounded:
            real = xp.storage(image.dtype) if is_float else filtering_type(xp, image.dtype)
            point = [xp.astype(each, real) for each in point]
        coordinates = []
        for axis, each in enumerate(reversed(point)):
            size = image.size(axis, each)
            if self.align_corners:
                coordinates.append(fence((each + 1) / 2 * (size - 1)))
            else:
                coordinates.append((fence((each + 1) * size) - 1) / 2)
        y = reduce(xp.add, self.terms(xp, image, coordinates, fence))
        return to_integer(xp, xp.round(y), image.dtype) if is_rounded else y

    def terms(
        self, xp: Namespace, image: Image, coordinates: Sequence[Array], fence: _Fence = _unfenced
    ) -> Iterator[Array]:
        """The weighted neighbours of points, whose `coordinates` are counted in elements."""
        along_axes = (self._taps(xp, image, *each, fence) for each in enumerate(coordinates))
        for taps in product(*along_axes):
            offset, weight, is_inside = taps[0]
            for step, share, fits in taps[1:]:
                offset, weight, is_inside = offset + step, weight * share, is_inside & fits
            term = image.read(offset)
            if image.dtype.kind is Kind.FLOAT or self.mode != "nearest":
                term = fence(xp.astype(term, weight.dtype, copy=False) * weight)
            if self.padding_mode == "zeros":
                term = xp.where(is_inside, term, xp.filled((), 0, term))
            yield term

    def _taps(
        self, xp: Namespace, image: Image, axis: int, place: Array, fence: _Fence
    ) -> Iterator[tuple[Array, Array, Array]]:
        """The offset and weight of each neighbour along one axis, and whether it lies inside."""
        size, below, one = image.size(axis, place), xp.floor(place), xp.filled((), 1, place)
        t = place - below
        if self.mode == "nearest":
            weighted = [(xp.round(place), one)]
        elif self.mode == "linear":
            weighted = [(below, 1 - t), (below + 1, t)]
        else:
            # Keys's cubic kernel in Horner form, at a distance d and with a = _CUBIC:
            #   near (d <= 1):  (a + 2) d**3 - (a + 3) d**2 + 1
            #   far  (d <= 2):  a (d**3 - 5 d**2 + 8 d - 4)
            near = [fence((fence((_CUBIC + 2) * d) - (_CUBIC + 3)) * d * d) + 1 for d in (t, 1 - t)]
            far = [_CUBIC * (fence((fence((d - 5) * d) + 8) * d) - 4) for d in (1 + t, 2 - t)]
            weighted = [(below + k, w) for k, w in enumerate((far[0], *near, far[1]), start=-1)]
        for index, weight in weighted:
            if self.padding_mode == "reflection":
                # The reflected axis repeats every period, whose second half runs backwards.
                period = xp.maximum(one * 2 * (size - float(self.align_corners)), one)
                phase = index - fence(xp.floor(xp.divide(index, period)) * period)
                index = xp.minimum(phase, period - float(not self.align_corners) - phase)
            inside = clamp(xp, index, 0.0, size - 1.0)
            yield image.offset(axis, inside), weight, inside == index


@op
class DeformConv(Op):
    """A deformable convolution: each tap reads x, interpolated, at an `offset` from its place.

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
            coordinates.append(xp.reshape(offset[:, :, i, :] + usual, (items, 1, taps * count)))
        grouped = xp.reshape(x, (items, channels // self.offset_groups, *sizes))
        read = reduce(xp.add, GridSample().terms(xp, Image(xp, grouped), coordinates))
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
            raise InputError(FAR_REGION)
        images = xp.to_host(wrapped(xp, items, 0, x.shape[0])).tolist()
        pooled = (self.pool(xp, x[i, ...], *box) for i, box in zip(images, corners, strict=True))
        nothing = xp.filled((0, x.shape[1], self.height, self.width), 0, x)
        return xp.concat([nothing, *(each[None, ...] for each in pooled)], axis=0)

    def pool(self, xp: Namespace, image: Array, start: np.ndarray, end: np.ndarray) -> Array:
        """The bins of one region, whose corners are (row, column)."""
        raise NotImplementedError


class Span(NamedTuple):
    """A region along one axis."""

    first: Array
    extent: Array
    samples: Array  # how many in each bin; zero or less means none


@op
class RoiAlign(RegionPool):
    """Pools each bin from interpolated samples.

    "avg" gives their mean. "max" gives the largest of the weighted neighbours that any sample is
    interpolated from, as in ONNX. A bin has `sampling_ratio` samples along each axis, or one for
    each element if that is 0. With `half_pixel`, whole coordinates are the corners of elements.
    Without it, a region is at least 1 wide.
    """

    mode: Literal["avg", "max"] = "avg"
    sampling_ratio: Annotated[int, AtLeast(0)] = 0
    half_pixel: bool = True

    def pool(self, xp: Namespace, image: Array, start: np.ndarray, end: np.ndarray) -> Array:
        spans = [self.span(HOST, axis, start[axis], end[axis]) for axis in (0, 1)]
        rows, columns = (int(span.samples) for span in spans)
        if min(rows, columns) <= 0:
            return xp.filled((image.shape[0], self.height, self.width), 0, image)
        shape = (image.shape[0], self.height, rows, self.width, columns)
        nbytes = 16 * math.prod(shape[1:]) * (shape[0] + 1)
        Limit.arena_bytes.require(nbytes, "the samples of one region")
        numbers = np.indices((self.height * rows, self.width * columns), float).reshape(2, 1, 1, -1)
        places = [self.place(HOST, i, spans[i], numbers[i], image.shape[1 + i]) for i in (0, 1)]
        point = [xp.constant(inside, DType.of(image.dtype)) for inside, _ in places]
        is_near = xp.constant(places[0][1] & places[1][1])
        read = self.sample(xp, Image(xp, image[None, ...]), point, is_near)
        return (xp.mean if self.mode == "avg" else xp.max)(xp.reshape(read, shape), axis=(2, 4))

    def span(self, xp: Namespace, axis: int, start: Array, end: Array) -> Span:
        extent = end - start if self.half_pixel else xp.maximum(end - start, 1)
        samples = xp.ceil(extent / (self.height, self.width)[axis])
        if self.sampling_ratio:
            samples = xp.constant(self.sampling_ratio, DType.float64)
        return Span(start - 0.5 * self.half_pixel, extent, samples)

    def place(
        self, xp: Namespace, axis: int, span: Span, number: Array, size: Array
    ) -> tuple[Array, Array]:
        """The position of sample `number` on an axis, and whether it is within 1 of the image."""
        first, extent, samples = (xp.astype(each, xp.float64) for each in span)
        place = first + (number + 0.5) * extent / (samples * (self.height, self.width)[axis])
        return clamp(xp, place, 0, size - 1), (place >= -1) & (place <= size)

    def sample(self, xp: Namespace, image: Image, point: Sequence[Array], is_near: Array) -> Array:
        terms = GridSample(padding_mode="border").terms(xp, image, point)
        return xp.where(is_near, reduce(xp.add if self.mode == "avg" else xp.maximum, terms), 0.0)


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


@opaque
def grid_sample(
    x: ArrayT,
    grid: Array,
    *,
    mode: GridMode = "linear",
    padding_mode: PaddingMode = "zeros",
    align_corners: bool = False,
    backend: str | None = None,
) -> ArrayT:
    """Warp `x` by sampling it at the points of `grid`. The conventions are torch's and ONNX's.

    Args:
        x: The images, as [batch, channels, *spatial]. Integers are interpolated as floats, then
            rounded, ties to even, and saturated. The mode "nearest" also takes booleans.
        grid: The points, as floats of [batch, *output shape, coordinates]. The first coordinate is
            for the last axis of `x`, so a point in an image is (column, row). Each axis of `x` runs
            from -1 to 1.
        mode: How to interpolate. "linear" is bilinear in an image, and trilinear in a volume.
        padding_mode: What a point outside `x` reads: zeros, the nearest border, or a reflection.
        align_corners: If true, -1 and 1 are the centres of the outermost elements. If false, they
            are the outer edges of those elements.

    >>> grid = np.float32([[[-1], [0], [0.5]]])
    >>> ops.grid_sample(np.uint8([[[0, 100]]]), grid, align_corners=True)
    array([[[ 0, 50, 75]]], dtype=uint8)
    """
    op = GridSample.of(mode=mode, padding_mode=padding_mode, align_corners=align_corners)
    return call(op, x, grid, backend=backend)
