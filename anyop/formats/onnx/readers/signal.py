"""Fourier transforms and mel filter banks."""

from __future__ import annotations

from ....framework import DType, Value
from ....framework.errors import ShapeError
from ....ops import elementwise as ew
from ....ops.creation import Range
from ....ops.fourier import Fourier
from ....ops.indexing import Gather
from ....ops.shape import Reshape, Unsqueeze
from ....ops.support.terms import GraphTerm, Term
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
    if window and (stated := node.optional(3)):
        _require_window_of(stated, window)
    limit = node.apply(ew.Add(), node.build(ew.Subtract(), total, width), 1)
    starts = node.build(column, node.hosted(Range, limit=limit, delta=node.input(1)))
    places = node.build(ew.Add(), starts, node.hosted(Range, limit=width))
    frames = node.build(Gather(axis=1), signal, places)
    if window:
        frames = node.build(ew.Multiply(), frames, node.build(column, window))
    return node.build(Fourier(axis=2, onesided=node.attribute("onesided", 1)), frames)


def _require_window_of(frame_length: Value, window: Value) -> None:
    """Beside a window, frame_length has to repeat its length."""
    length = (window.shape or (None,))[0]
    stated = frame_length.constant
    if stated is not None and isinstance(length, int) and (stated != length).any():
        raise ShapeError(f"frame_length is {stated}, but the window has {length} elements")


@reads("MelWeightMatrix", since=17)
def mel_weight_matrix(node: SourceNode) -> Term:
    """Triangular filters, as [frequency bins, filters].

    Their corners are evenly spaced on the mel scale, log(1 + hertz / 700), and are then rounded
    down to whole bins. Filter i rises from corner i to corner i + 1, and falls to corner i + 2.
    """
    count, length, rate, low, high = (
        GraphTerm(_scalar(node, i, DType.float64), node.build) for i in range(5)
    )

    def up_to(limit: Term) -> Term:
        return limit.hosted(Range, limit=limit, dtype=DType.float64)

    low_mel, high_mel = ((f / 700).apply(ew.Elementary(function="log1p")) for f in (low, high))
    corner_count = count + 2
    mels = up_to(corner_count) * ((high_mel - low_mel) / corner_count) + low_mel
    hertz = mels.apply(ew.Elementary(function="expm1")) * 700
    corners = hertz * (length + 1) // rate
    left, peak, right = corners.slice(0, 0, -2), corners.slice(0, 1, -1), corners.slice(0, 2)

    bins = up_to(length // 2 + 1).unsqueeze(1)
    foot = left.where(bins < peak, right)
    width = (foot - peak).apply(ew.Abs()).apply(ew.Maximum(), 1)
    weights = (1 - (bins - peak).apply(ew.Abs()) / width).apply(ew.Maximum(), 0)
    return weights.cast(read_dtype(node.attribute("output_datatype", 1)))
