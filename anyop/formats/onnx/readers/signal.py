"""Fourier transforms and mel filter banks."""

from __future__ import annotations

from ....framework import DType, Value
from ....ops import elementwise as ew
from ....ops.creation import Range
from ....ops.fourier import Fourier
from ....ops.indexing import Gather, Slice
from ....ops.shape import Reshape, Unsqueeze
from ..source import SourceNode, reads
from ..tensors import read_dtype
from .elementwise import cast_to
from .indexing import length_of


@reads("DFT", since=17)
def dft(node: SourceNode) -> Value:
    axis = (node.optional(2) or -2) if node.opset >= 20 else node.attribute("axis", 1)
    flags = {name: node.attribute(name, 0) for name in ("inverse", "onesided")}
    return node.hosted(Fourier, node.input(0), length=node.optional(1), axis=axis, **flags)


def _scalar(node: SourceNode, index: int, dtype: DType) -> Value:
    return node.build(Reshape(shape=()), cast_to(node, node.input(index), dtype))


@reads("STFT", since=17)
def stft(node: SourceNode) -> Value:
    signal, window, column = node.input(0), node.optional(2), Unsqueeze(axes=(1,))
    if node.rank() == 2:  # as torch exports a real signal
        signal = node.build(Unsqueeze(axes=(2,)), signal)
    width = total = length_of(node, signal, 1)
    if window or node.optional(3):
        width = length_of(node, window, 0) if window else _scalar(node, 3, DType.int64)
    node.optional(3)  # beside a window it must be the window's length
    limit = node.apply(ew.Add(), node.build(ew.Subtract(), total, width), 1)
    starts = node.build(column, node.hosted(Range, limit=limit, delta=node.input(1)))
    places = node.build(ew.Add(), starts, node.hosted(Range, limit=width))
    frames = node.build(Gather(axis=1), signal, places)
    if window:
        frames = node.build(ew.Multiply(), frames, node.build(column, window))
    return node.build(Fourier(axis=2, onesided=node.attribute("onesided", 1)), frames)


@reads("MelWeightMatrix", since=17)
def mel_weight_matrix(node: SourceNode) -> Value:
    """Triangles whose corners are evenly spaced in log(1 + hertz / 700), at whole bins."""
    do, wide = node.apply, DType.float64
    count, length, rate, low, high = (_scalar(node, i, wide) for i in range(5))
    low, high = (do(ew.Elementary(function="log1p"), do(ew.Divide(), f, 700)) for f in (low, high))
    count = do(ew.Add(), count, 2)
    step = do(ew.Divide(), do(ew.Subtract(), high, low), count)
    mels = do(ew.Add(), do(ew.Multiply(), node.hosted(Range, limit=count, dtype=wide), step), low)
    hertz = do(ew.Multiply(), do(ew.Elementary(function="expm1"), mels), 700)
    corners = do(ew.FloorDivide(), do(ew.Multiply(), hertz, do(ew.Add(), length, 1)), rate)
    left, peak, right = (
        do(Slice(starts=(start,), ends=(end,)), corners)
        for start, end in ((0, -2), (1, -1), (2, 2**31))
    )
    limit = do(ew.Add(), do(ew.FloorDivide(), length, 2), 1)
    bins = do(Unsqueeze(axes=(1,)), node.hosted(Range, limit=limit, dtype=wide))
    foot = do(ew.Select(), do(ew.Less(), bins, peak), left, right)
    width = do(ew.Maximum(), do(ew.Abs(), do(ew.Subtract(), foot, peak)), 1)
    drop = do(ew.Divide(), do(ew.Abs(), do(ew.Subtract(), bins, peak)), width)
    weights = do(ew.Maximum(), do(ew.Subtract(), 1, drop), 0)
    return cast_to(node, weights, read_dtype(node.attribute("output_datatype", 1)))
