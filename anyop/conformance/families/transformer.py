"""Layer normalisation, log-softmax, attention, and the rest of linear algebra."""

from __future__ import annotations

from itertools import permutations
from typing import Any

import numpy as np

from ...framework import DType, Kind
from ...ops.einsum import Einsum
from ...ops.fourier import Fourier
from ...ops.linear import Attention, Determinant
from ...ops.normalization import LayerNorm, LogSoftmax
from . import Call, Data, Draw, Near, cases, edges, oracle, summed

_EQUATIONS = (
    "ij,jk->ik", "bij,bjk", "ii->i", "ii", "ij->", "ji", "...ij,...jk->...ik", "i,j", "i,i",
    "bhqd,bhkd->bhqk", "ij,jk,kl->li", "iij,jk->ki", "i...->...", "ab, Ab -> A",
)  # fmt: skip


@oracle(LayerNorm)
def standardize(op: LayerNorm, x: np.ndarray, gamma: Any = None, beta: Any = None) -> Near:
    gamma, beta = 1.0 if gamma is None else gamma, 0.0 if beta is None else beta
    y, magnitude = np.empty_like(x), np.empty_like(x)
    for index in np.ndindex(x.shape[: op.begin_norm_axis]) if x.size else ():
        part = x[index]
        spread = np.sqrt(part.var() + op.epsilon)
        y[index] = (part - part.mean()) / spread
        magnitude[index] = (abs(part) + abs(part).mean()) / spread
    depth = np.prod(x.shape[op.begin_norm_axis :])
    return summed(y * gamma + beta, magnitude * abs(gamma) + abs(beta), depth)


@cases(LayerNorm, share=2)
def small(draw: Draw) -> Call:
    shape = draw.shape(1)
    op = draw.op(LayerNorm, len(shape))
    parameters = (draw.weights(draw.stretchable(shape[op.begin_norm_axis :])) for _ in range(2))
    return Call(op, draw.terms(shape), *map(draw.maybe, parameters))


@edges(LayerNorm)
def rows(data: Data) -> dict[str, Call]:
    parameters = data.weights((389,)), data.weights((389,))
    return {
        "long": Call(LayerNorm(), data.weights((2, 67, 389)), *parameters),
        "far_from_zero": Call(LayerNorm(), data.uniform((3, 389), 999, 1001), *parameters),
        "constant": Call(LayerNorm(), np.ones((2, 389), np.float32), *parameters),
    }


@oracle(LogSoftmax)
def log_share(op: LogSoftmax, x: np.ndarray) -> Near:
    rows = np.moveaxis(x, op.axis, -1)
    y = np.empty_like(rows)
    for index in np.ndindex(rows.shape[:-1]) if x.size else ():
        gaps = rows[index] - rows[index].max()
        *others, one = np.sort(np.exp(gaps))  # NaN, if there is one, comes last
        y[index] = gaps - np.log1p(sum(others) * one)
    y = np.moveaxis(y, -1, op.axis)
    # exp magnifies the rounding of each gap to the row's largest element.
    widest = np.abs(np.where(np.isfinite(y), y, 0)).max(op.axis, keepdims=True, initial=0)
    return summed(y, abs(y) * (2 + widest / 4), rows.shape[-1])


@cases(LogSoftmax)
def logits(draw: Draw) -> Call:
    shape = draw.shape(1)
    return Call(draw.op(LogSoftmax, len(shape)), draw.terms(shape))


@edges(LogSoftmax)
def certain(data: Data) -> dict[str, Call]:
    return {"next_to_zero": Call(LogSoftmax(), np.array([[0, -20, -25], [3, 3, -40]], np.float32))}


@oracle(Attention)
def attend(op: Attention, query: Any, key: Any, value: Any, mask: Any = 0.0) -> Near:
    scores = op.scale * np.einsum("...qd,...kd->...qk", query, key) + mask
    sizes = abs(op.scale) * np.einsum("...qd,...kd->...qk", abs(query), abs(key))
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
    weights /= weights.sum(-1, keepdims=True)
    # A score's rounding error is a relative error in its weight, and in the row's sum.
    sizes = 2 + np.where(weights > 0, sizes + abs(mask), 0).max(-1, keepdims=True, initial=0)
    y, magnitude = (np.einsum("...qk,...kd->...qd", weights, v) for v in (value, abs(value)))
    return summed(y, magnitude * sizes, key.shape[-1] + key.shape[-2])


@cases(Attention, share=2)
def heads(draw: Draw) -> Call:
    batch, (queries, keys, depth, width) = draw.shape(0, 2), (draw.length() for _ in range(4))
    shapes = ((queries, depth), (keys, depth), (keys, width))
    operands = [draw.weights((*draw.stretchable(batch), *shape)) for shape in shapes]
    mask = draw.weights(draw.stretchable((*batch, queries, keys)))
    return Call(draw.op(Attention), *operands, draw.maybe(mask))


@edges(Attention)
def masks(data: Data) -> dict[str, Call]:
    op, operands = Attention(scale=0.125), [data.weights((2, 3, 67, 32)) for _ in range(3)]
    causal = np.triu(np.full((67, 67), -np.inf, np.float32), 1)
    padding = np.where(np.arange(67) < [[[[60]]], [[[9]]]], 0, np.finfo("f4").min).astype("f4")
    return {"causal": Call(op, *operands, causal), "padded": Call(op, *operands, padding)}


@oracle(Einsum)
def contract(op: Einsum, *operands: np.ndarray) -> Near:
    value, magnitude = (np.einsum(op.equation, *each) for each in (operands, map(abs, operands)))
    return summed(value, magnitude, np.einsum(op.equation, *map(np.ones_like, operands)).real * 2.0)


@cases(Einsum, [DType.float32, DType.float16, DType.float64, DType.int32])
def equations(draw: Draw) -> Call:
    equation = draw.choice(_EQUATIONS)
    terms = equation.replace(" ", "").replace("...", "yz").partition("->")[0].split(",")
    sizes = {label: min(draw.length(), 5) for label in sorted(set("".join(terms)))}
    return Call(Einsum(equation=equation), *(draw.weights([sizes[k] for k in t]) for t in terms))


@oracle(Determinant)
def leibniz(op: Determinant, x: np.ndarray) -> Near:
    size, total = x.shape[-1], np.zeros(x.shape[:-2])
    for order in permutations(range(size)):
        swaps = sum(a > b for i, a in enumerate(order) for b in order[i:])
        total += (-1) ** swaps * x[..., range(size), order].prod(-1)
    return Near(total, 16 * size, np.linalg.norm(x, axis=-1).prod(-1))


@cases(Determinant, share=0.5)
def matrices(draw: Draw) -> Call:
    size = draw.integer(1, 4)
    return Call(Determinant(), draw.weights((*draw.shape(0, 2), size, size)))


@oracle(Fourier)
def transform(op: Fourier, x: np.ndarray) -> Near:
    axis, is_folded = op.axis % x.ndim, op.inverse and op.onesided
    z = np.moveaxis(x @ np.array([1, 1j][: x.shape[-1]]), axis, -1)
    n = op.length or (2 * z.shape[-1] - 2 if is_folded else z.shape[-1])
    z = z[..., : n // 2 + 1 if is_folded else n]
    given = np.arange(z.shape[-1])
    if is_folded:  # each frequency also stands for its mirror image
        z = z * np.where(2 * given % n, 2, 1)
    made = np.arange(n // 2 + 1 if op.onesided and not op.inverse else n)
    turns = np.outer(given, made) % n / n
    waves = np.exp(2j * np.pi * turns) / n if op.inverse else np.exp(-2j * np.pi * turns)
    y, magnitude = (np.moveaxis(each, -1, axis) for each in (z @ waves, abs(z) @ abs(waves)))
    return summed(np.stack([y.real, y.imag][: 2 - is_folded], -1), magnitude[..., None], n)


@cases(Fourier, Kind.FLOAT)
def signals(draw: Draw) -> Call:
    shape = draw.shape(1, 3, empty=False)
    op = draw.op(
        Fourier, axis=draw.integer(0, len(shape) - 1), length=draw.maybe(draw.integer(1, 9))
    )
    return Call(
        op, draw.weights((*shape, 1 if op.onesided and not op.inverse else draw.integer(1, 2)))
    )
