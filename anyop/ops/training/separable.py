"""The gradients of pooling and resampling, which treat one axis after another.

Along an axis each output reads a few inputs. Read the other way, that table says which outputs
each input collects its gradient from, so nothing has to be scattered.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...framework import DType, TensorType
from ...framework.errors import UnsupportedError
from ...framework.types import require_shape
from ..elementwise import Equal
from ..indexing import Gather, Pad
from ..pooling import AvgPool, Pool
from ..reduction import ReduceMax, ReduceMin, ReduceSum
from ..resampling import Resample
from ..resampling.function import resample_op
from ..support.terms import Term, formula
from ..support.vocabulary import Ints
from ..support.window import Slide
from .convolution import shaped, with_padding


class _Readers(NamedTuple):
    """For each input along `axis`, the outputs that read it and the taps by which they do.

    Both tables are [slot, input]. An input fills one slot for each read of it, and the rest of its
    slots are idle.
    """

    axis: int
    outputs: np.ndarray  # an idle slot names the output after the last
    taps: np.ndarray

    @staticmethod
    def of(axis: int, size: int, read: np.ndarray) -> _Readers:
        """Invert `read`, the index that each [output, tap] reads. One out of range is padding."""
        outputs, taps = np.nonzero((read >= 0) & (read < size))
        order = np.argsort(read[outputs, taps], kind="stable")
        outputs, taps = outputs[order], taps[order]
        inputs = read[outputs, taps]
        # The reads are sorted by input, so a read's slot is its distance from its input's first.
        slots = np.arange(len(inputs)) - np.searchsorted(inputs, inputs)
        tables = np.zeros((2, slots.max(initial=0) + 1, size), np.int64)
        tables[0] = len(read)
        tables[:, slots, inputs] = outputs, taps
        return _Readers(axis, *tables)

    def collect(self, y: Term) -> Term:
        """`y` with its axis replaced by [slot, input]. An idle slot holds zero, never a NaN."""
        padded = y.apply(Pad(pads_end=(1,), axes=(self.axis,)))
        return padded.apply(Gather(axis=self.axis), y.constant(self.outputs, DType.int64))


def _aligned(table: np.ndarray, axis: int, like: Term) -> Term:
    """A table of two axes that broadcasts along `axis` of `like` and the next."""
    return like.constant(table.reshape(table.shape + (1,) * (like.rank - axis - 2)))


def _unfilter(dy: Term, axis: int, size: int, read: np.ndarray, weights: np.ndarray | None) -> Term:
    """The adjoint of the sum over taps of `weights * x[read]`."""
    readers = _Readers.of(axis, size, read if weights is None else np.where(weights, read, -1))
    terms = readers.collect(dy)
    if weights is not None:
        shares = np.pad(weights, ((0, 1), (0, 0)))[readers.outputs, readers.taps]
        terms = terms * _aligned(shares, axis, terms)
    return terms.apply(ReduceSum(axes=(axis,)))


def _slides(op: Pool, x: TensorType, dy: Term) -> list[tuple[int, Slide]]:
    op = op.canonical(x)
    require_shape("dy", dy.type, op.infer(x).shape)
    return list(enumerate(op.slides(x.sizes, op.kernel), start=op.data_format.index("X")))


@formula
def avg_pool_backward(dy: Term, *, src_shape: Ints, kernel: Ints, **attributes: Any) -> Term:
    """The gradient of `avg_pool` with these keyword arguments, whose input had `src_shape`."""
    op = AvgPool.of(kernel=kernel, **with_padding(**attributes))
    for axis, slide in _slides(op, shaped(dy, src_shape), dy):
        shares = np.outer(1 / np.maximum(op.counts_along(slide), 1), np.ones(slide.kernel))
        dy = _unfilter(dy, axis, slide.size, slide.positions(), shares)
    return dy


@formula
def max_pool_backward(x: Term, dy: Term, *, kernel: Ints, **attributes: Any) -> Term:
    """The gradient of `max_pool` with these keyword arguments. Of equals, the first takes all."""
    slides = _slides(Pool.of(kernel=kernel, **with_padding(**attributes)), x.type, dy)
    winners = {}
    for axis, slide in reversed(slides):  # so that "first" is in row-major order
        x, winners[axis] = _first_maximum(x, axis, slide)
    for axis, slide in slides:
        readers = _Readers.of(axis, slide.size, slide.positions())
        chosen = readers.collect(winners[axis])
        has_won = chosen.apply(Equal(), _aligned(readers.taps, axis, chosen))
        dy = readers.collect(dy).where(has_won, 0).apply(ReduceSum(axes=(axis,)))
    return dy


def _first_maximum(x: Term, axis: int, slide: Slide) -> tuple[Term, Term]:
    """The largest element of each window along `axis`, and the first tap that meets it."""
    positions = slide.positions().T
    is_inside = (positions >= 0) & (positions < slide.size)
    padded = x.apply(Pad(pads_end=(1,), axes=(axis,)), -np.inf)
    indices = x.constant(np.where(is_inside, positions, slide.size), DType.int64)
    met = padded.apply(Gather(axis=axis), indices)
    peak = met.apply(ReduceMax(axes=(axis,), keep_dims=True))
    taps = _aligned(np.where(is_inside, np.arange(slide.kernel)[:, None], slide.kernel), axis, met)
    first = met.constant(slide.kernel).where(met < peak, taps).apply(ReduceMin(axes=(axis,)))
    return peak.reshape(first.sizes), first


def unresample(dy: Term, op: Resample, x: TensorType) -> Term:
    """The adjoint of `op` on an input of type `x`."""
    op = op.canonical(x)
    require_shape("dy", dy.type, op.infer(x).shape)
    if not op.is_plain(dy.dtype):
        raise UnsupportedError("the gradient of a roi that reaches outside x")
    terms = dy.apply(ReduceSum(axes=()))  # a copy, even if no axis changes
    for axis, read, weights in op.filters(x.sizes):
        terms = _unfilter(terms, axis, x.sizes[axis], read, weights)
    return terms


@formula
def resample_backward(dy: Term, *, src_shape: Ints, **attributes: Any) -> Term:
    """The gradient of `resample` with these keyword arguments, whose input had `src_shape`."""
    x = shaped(dy, src_shape)
    return unresample(dy, resample_op(x, **attributes), x)
