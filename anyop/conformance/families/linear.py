"""Matrix products, attention and determinants."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...framework import DType, Kind
from ...ops.linear import Attention, Determinant, Gemm, MatMul
from . import (
    FLOATS,
    Call,
    Data,
    Draw,
    Near,
    Sized,
    cases,
    edges,
    large,
    oracle,
    sized,
    stored,
    summed,
)


@oracle(MatMul)
def multiply(op: MatMul, a: np.ndarray, b: np.ndarray) -> Near | np.ndarray:
    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        left, right = "...mk" if a.ndim > 1 else "k", "...kn" if b.ndim > 1 else "k"
        result = "..." + "m" * (a.ndim > 1) + "n" * (b.ndim > 1)
        return np.asarray(np.einsum(f"{left},{right}->{result}", a, b))

    if a.dtype.kind not in "fc":
        return product(a, b)
    return summed(product(a, b), product(abs(a), abs(b)), a.shape[-1], exact_if_whole=True)


@cases(MatMul, Kind.NUMBER, share=2)
def small(draw: Draw) -> Call:
    batch, depth = draw.shape(0, 2), draw.length()
    a = (depth,) if draw.one_in(8) else (*draw.stretchable(batch), draw.length(), depth)
    b = (depth,) if draw.one_in(8) else (*draw.stretchable(batch), depth, draw.length())
    return Call(MatMul(), draw.terms(a), draw.terms(b))


@cases(MatMul, [DType.float32], share=0.5)
def tiled(draw: Draw) -> Call:
    rows, depth, columns = (draw.choice((1, 13, 64, 67, 130, 259)) for _ in range(3))
    batch = draw.choice([(), (2,)])
    b = (*draw.choice([(), batch]), depth, columns)
    return Call(MatMul(), draw.terms((*batch, rows, depth)), draw.weights(b))


def sized_factors(draw: Sized) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shapes of two matrices, or of stacks of them, that can be multiplied."""
    batch, heads = draw.long("batch"), draw.long("heads")
    rows, depth, columns = draw.sizes("rows", "depth", "columns")
    stack: tuple[int, ...] = (batch,) if batch else (draw.few(1, 2), heads) if heads else ()
    if stack:
        return (*stack, rows, depth), (*draw.stretchable(stack), depth, columns)
    if draw.stretch.is_longest:
        return (rows, depth), (depth, columns)
    stack = draw.choice([(), (), (2,)])
    # A single row, as in a decoder, has kernels of its own.
    is_other_long = draw.stretch.length > 100 and rows != draw.stretch.length
    if rows < 8 or (is_other_long and draw.one_in(4)):
        rows = 1
    return (*stack, rows, depth), (*draw.stretchable(stack), depth, columns)


@sized(MatMul, Kind.NUMBER, between=8, elements=600_000)
def any_size(draw: Sized) -> Call:
    a, b = sized_factors(draw)
    return Call(MatMul(), draw.terms(a), draw.weights(b))


NETWORK_PRODUCTS = {
    "bert_projection": ((1, 64, 768), (768, 768)),
    "bert_contraction": ((1, 37, 3072), (3072, 256)),
    "bert_scores": ((1, 12, 128, 64), (1, 12, 64, 128)),
    "vit_expansion": ((1, 197, 192), (192, 768)),
    "classifier": ((4, 1280), (1280, 1000)),
    "decoder_step": ((1, 1, 576), (576, 1536)),
    "decoder_cache": ((1, 9, 1, 901), (1, 9, 901, 64)),
    "square": ((269, 541), (541, 259)),
}


@large(MatMul, NETWORK_PRODUCTS)
def layer(draw: Sized, shapes: tuple[tuple[int, ...], ...]) -> Call:
    return Call(MatMul(), *map(draw.weights, shapes))


@edges(MatMul)
def probes(data: Data) -> dict[str, Call]:
    just_over_one = np.full((64, 64), 1 + 2**-12, np.float32)  # which TF32 reads as 1
    ones = np.ones((2, 4096), np.float16)  # a sum in float16 stops growing at 2048
    return {
        "tf32_probe": Call(MatMul(), just_over_one, just_over_one.copy()),
        "half_accumulates_in_float32": Call(MatMul(), ones, ones.T.copy()),
        "no_depth": Call(MatMul(), data.weights((3, 0)), data.weights((0, 5))),
    }


@oracle(Gemm)
def multiply_and_add(op: Gemm, a: np.ndarray, b: np.ndarray, c: Any = None) -> Near | np.ndarray:
    equation = f"...{'km' if op.transpose_a else 'mk'},...{'nk' if op.transpose_b else 'kn'}->...mn"
    c = c if op.beta and c is not None else 0
    if a.dtype.kind not in "fc":
        return np.asarray(int(op.alpha) * np.einsum(equation, a, b) + int(op.beta) * c)
    value = op.alpha * np.einsum(equation, a, b) + op.beta * c
    magnitude = abs(op.alpha) * np.einsum(equation, abs(a), abs(b)) + abs(op.beta * c)
    return summed(value, magnitude, a.shape[-2 if op.transpose_a else -1] + 3)


@cases(Gemm, [*FLOATS, DType.int32], share=2)
def affine(draw: Draw) -> Call:
    factors = (1, 2, -3, 0) if draw.dtype is DType.int32 else (1, 0.5, -2.5, 0)
    op = draw.op(Gemm, alpha=draw.choice(factors[:3]), beta=draw.choice(factors))
    batch, (rows, depth, columns) = draw.shape(0, 1), (draw.length() for _ in range(3))
    a = (*batch, depth, rows) if op.transpose_a else (*batch, rows, depth)
    b = (*draw.stretchable(batch), *((columns, depth) if op.transpose_b else (depth, columns)))
    c = draw.weights(draw.stretchable((rows, columns)))
    return Call(op, draw.terms(a), draw.weights(b), draw.maybe(c))


@sized(Gemm, Kind.NUMBER, between=2, elements=200_000)
def sized_affine(draw: Sized) -> Call:
    shapes = sized_factors(draw)
    c = draw.weights(draw.stretchable((*shapes[0][:-1], shapes[1][-1])))
    transposes = not draw.stretch.is_longest and draw.one_in(2)
    op = Gemm(alpha=draw.choice((1, 2)), beta=draw.choice((1, 3)), transpose_b=transposes)
    a, b = map(draw.weights, shapes)
    return Call(op, a, b.swapaxes(-1, -2).copy() if transposes else b, draw.maybe(c))


@edges(Gemm)
def rounded_once(data: Data) -> dict[str, Call]:
    large = np.full((2, 64), 100, np.float16)  # whose products add up to more than float16 holds
    return {"half_overflows_inside": Call(Gemm(alpha=2**-8, transpose_b=True), large, large.copy())}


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


def mask_for_last_key(draw: Sized, scores: tuple[int, ...]) -> np.ndarray:
    """A mask that gives the last key the weight of all the others, so that omitting it shows."""
    mask = draw.weights((*draw.stretchable(scores[:-1]), scores[-1]))
    mask[..., -1] = math.log(scores[-1])
    return mask


@sized(Attention, between=3, elements=300_000)
def sized_heads(draw: Sized) -> Call:
    batch, heads = draw.long("batch") or draw.few(1, 2), draw.long("heads") or draw.few(1, 2)
    queries, keys, depth, width = draw.sizes("queries", "keys", "depth", "width")
    keys = max(keys, 2)  # a lone key has all the weight, whatever its score
    shapes = ((queries, depth), (keys, depth), (keys, width))
    operands = [draw.weights((batch, heads, *shape)) for shape in shapes]
    mask = mask_for_last_key(draw, (batch, heads, queries, keys))
    # The scale keeps the scores moderate, and for deep products their rounding errors too.
    return Call(Attention(scale=min(depth**-0.5, 8 / depth)), *operands, draw.maybe(mask))


@edges(Attention)
def masks(data: Data) -> dict[str, Call]:
    op, operands = Attention(scale=0.125), [data.weights((2, 3, 67, 32)) for _ in range(3)]
    causal = np.triu(np.full((67, 67), -np.inf, np.float32), 1)
    padding = np.where(np.arange(67) < [[[[60]]], [[[9]]]], 0, np.finfo("f4").min).astype("f4")
    return {"causal": Call(op, *operands, causal), "padded": Call(op, *operands, padding)}


@oracle(Determinant)
def eliminate(op: Determinant, x: np.ndarray) -> Near:
    """Gaussian elimination with row exchanges, on all matrices at once."""
    size, count = x.shape[-1], math.prod(x.shape[:-2])
    rows, total, each = x.reshape(count, size, size).copy(), np.ones(count), np.arange(count)
    for k in range(size):
        best = k + abs(rows[:, k:, k]).argmax(1)
        rows[each, best], rows[each, k] = rows[each, k], rows[each, best]
        pivots = rows[:, k, k]
        total *= np.where(best == k, pivots, -pivots)
        factors = rows[:, k + 1 :, k] / np.where(pivots == 0, 1, pivots)[:, None]
        rows[:, k + 1 :, k:] -= factors[:, :, None] * rows[:, None, k, k:]
    return Near(total.reshape(x.shape[:-2]), 16 * size, np.linalg.norm(x, axis=-1).prod(-1))


@sized(Determinant)
def nearly_orthogonal(draw: Sized) -> Call:
    """Nearly orthogonal, since other large determinants overflow or are below their tolerance."""
    size, stack = draw.long("size", 512), [draw.long("batch"), draw.long("matrices")]
    size = size or draw.few(2, 3, 9)
    shape = (*(n or draw.few(1, 2) for n in stack), size, size)
    x = np.eye(size) + draw.rng.standard_normal(shape) / (4 * size)
    return Call(Determinant(), stored(draw.rng.permutation(x, axis=-1), draw.dtype))


@cases(Determinant, share=0.5)
def matrices(draw: Draw) -> Call:
    size = draw.integer(1, 4)
    return Call(Determinant(), draw.weights((*draw.shape(0, 2), size, size)))
