"""Attention over heads, rotary embeddings and the update of a cache."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...framework import DType, Kind
from ...ops.attention import MultiHeadAttention, RotaryEmbedding, UpdateCache
from . import Call, Data, Draw, Near, Sized, cases, edges, oracle, sized, summed
from .linear import mask_for_last_key


@oracle(MultiHeadAttention)
def attend_head_by_head(
    op: MultiHeadAttention,
    query: np.ndarray,
    key: np.ndarray,
    value: np.ndarray,
    mask: Any = None,
    offsets: Any = None,
    lengths: Any = None,
    sinks: Any = None,
) -> Near | tuple[Near, Near]:
    (batch,) = np.broadcast_shapes(len(query), len(key))
    query, key, value = (np.broadcast_to(x, (batch, *x.shape[1:])) for x in (query, key, value))
    (_, heads, queries, depth), keys = query.shape, key.shape[2]
    shape = (batch, heads, queries, keys)
    scale = max(depth, 1) ** -0.5 if op.scale is None else op.scale
    if mask is not None and mask.dtype == bool:
        mask = np.where(mask, 0.0, -np.inf)
    mask = np.broadcast_to(0.0 if mask is None else mask, shape)
    offsets = np.broadcast_to(0 if offsets is None else offsets, batch)
    lengths = np.broadcast_to(keys if lengths is None else lengths, batch)

    shared = np.arange(heads) * key.shape[1] // max(heads, 1)
    columns, value = key[:, shared].swapaxes(-1, -2), value[:, shared]
    scaled, size = scale * query @ columns, abs(scale) * abs(query) @ abs(columns)
    capped = op.softcap * np.tanh(scaled / op.softcap) if op.softcap else scaled
    masked = np.where(_is_seen(op, queries, keys, offsets, lengths), capped + mask, -np.inf)
    sink = np.array(-np.inf) if sinks is None else sinks[:, None, None]
    weights = _shares(masked, sink)
    if op.blind_queries == "nan" and sinks is None:
        weights[(masked == -np.inf).all(-1)] = np.nan
    # A score's rounding error is a relative error in its weight, and in the row's sum.
    size = np.where(masked > -np.inf, size + abs(mask), size)
    spread = 2 + np.where(weights > 0, size, 0).max(-1, keepdims=True, initial=0)
    spread = spread + (0 if sinks is None else abs(sink))
    y, y_size = weights @ value, weights @ abs(value) * spread
    stages = {"scaled": scaled, "capped": capped, "masked": masked, "weights": weights}
    scores = stages.get(op.scores, 0)
    scores_size = weights * (spread + size) if op.scores == "weights" else 2 * size
    result = summed(y, y_size, depth + keys)
    return result if op.scores == "none" else (result, summed(scores, scores_size, depth + keys))


def _is_seen(op: MultiHeadAttention, queries: int, keys: int, offsets: Any, lengths: Any) -> Any:
    """As [batch, 1, queries, keys]."""
    position = (offsets[:, None] + np.arange(queries))[:, None, :, None]
    ahead = np.arange(keys) - position
    left, right = (np.inf if n is None else n for n in (op.left_window, op.right_window))
    return (ahead >= -left) & (ahead <= right) & (np.arange(keys) < lengths[:, None, None, None])


def _shares(scores: np.ndarray, sink: np.ndarray) -> np.ndarray:
    """The softmax, with a sink. A row that sees no key gets weights of zero."""
    best = scores.max(-1, keepdims=True, initial=-np.inf)
    top = np.maximum(best, sink)
    terms = np.exp(scores - top)
    return np.where(best > -np.inf, terms / (terms.sum(-1, keepdims=True) + np.exp(sink - top)), 0)


def _per_item(draw: Draw, batch: int, low: int, high: int) -> np.ndarray:
    shape = draw.choice([(batch,), (1,), ()])
    return draw.uniform(shape, low, high, draw.choice((DType.int64, DType.int32)))


@cases(MultiHeadAttention, share=4)
def grouped(draw: Draw) -> Call:
    op = MultiHeadAttention.of(
        scale=draw.maybe(draw.choice((0.5, 1.0, -0.75))),
        softcap=draw.choice((0, 0, 0, 2.5)),
        left_window=draw.choice((None, None, 0, 1, 3)),
        right_window=draw.choice((None, 0, 0, 2)),
        scores=draw.choice((*["none"] * 6, "scaled", "capped", "masked", "weights")),
        blind_queries=draw.choice(("zeros", "zeros", "nan", "nan_to_zero")),
    )
    batch, shared_heads, members = draw.integer(1, 2), draw.integer(1, 3), draw.integer(1, 3)
    heads = shared_heads * members
    queries, keys, depth, width = (draw.length() for _ in range(4))
    query = draw.weights((batch, heads, queries, depth))
    shared_batch = 1 if draw.one_in(5) else batch
    key, value = (draw.weights((shared_batch, shared_heads, keys, n)) for n in (depth, width))
    mask = draw.weights(draw.stretchable((batch, heads, queries, keys)))
    if draw.one_in(2):
        is_seen = np.asarray(draw.rng.random(mask.shape) < 0.7)
        hidden = np.where(is_seen, mask, np.array(-np.inf, mask.dtype))
        mask = is_seen if draw.one_in(2) else hidden
    offsets, lengths = _per_item(draw, batch, -2, keys), _per_item(draw, batch, 0, keys)
    sinks = draw.weights((heads,)) if draw.one_in(5) else None
    return Call(op, query, key, value, *map(draw.maybe, (mask, offsets, lengths)), sinks)


@sized(MultiHeadAttention, between=2, elements=200_000)
def any_size(draw: Sized) -> Call:
    """As in a decoder, the queries are the last positions, and attention is sometimes causal."""
    window = draw.long("window")
    batch, heads = draw.long("batch") or draw.few(1, 2), draw.long("heads") or draw.few(1, 2, 6)
    shared_heads = heads // 2 if heads in (2, 6) else heads
    queries, keys, depth, width = draw.sizes("queries", "keys", "depth", "width")
    keys = window + 9 if window else max(keys, 2)
    is_causal = not draw.stretch.is_longest and queries <= keys and draw.one_in(2)
    op = MultiHeadAttention(
        scale=min(depth**-0.5, 8 / depth),
        left_window=window,
        right_window=window or (0 if is_causal else None),
    )
    query = draw.weights((batch, heads, queries, depth))
    key, value = (draw.weights((batch, shared_heads, keys, n)) for n in (depth, width))
    mask = draw.maybe(mask_for_last_key(draw, (batch, heads, queries, keys)))
    offsets, lengths = np.full(batch, max(keys - queries, 0)), draw.maybe(np.full(batch, keys))
    sinks = draw.weights((heads,)) if draw.stretch.dimension == "heads" else None
    return Call(op, query, key, value, mask, offsets, lengths, sinks)


@edges(MultiHeadAttention)
def decoder(data: Data) -> dict[str, Call]:
    def step(op: MultiHeadAttention, queries: int, keys: int, *others: Any) -> Call:
        cached = (data.weights((1, 3, keys, 64)) for _ in range(2))
        return Call(op, data.weights((1, 9, queries, 64)), *cached, *others)

    causal = MultiHeadAttention(right_window=0)
    local = MultiHeadAttention(left_window=127, right_window=0, softcap=30.0)
    lowest = np.full((5, 7), np.finfo(np.float32).min)  # equal for all keys, so it hides none
    return {
        "prompt": step(causal, 131, 131),
        "token": step(causal, 1, 901, None, np.array([900])),
        "token_in_a_buffer": step(causal, 1, 1024, None, np.array([300]), np.array([301])),
        "window": step(local, 35, 301, None, np.array([266])),
        "no_key_seen": step(MultiHeadAttention(), 5, 7, np.zeros((5, 7), bool)),
        "lowest_mask": step(MultiHeadAttention(), 5, 7, lowest),
    }


@oracle(RotaryEmbedding)
def rotate(op: RotaryEmbedding, x: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> Near:
    y, magnitude, pairs = x.copy(), np.zeros_like(x), cos.shape[-1]
    pair = np.arange(pairs)
    i, j = (2 * pair, 2 * pair + 1) if op.interleaved else (pair, pair + pairs)
    point, turn = x[..., i] + 1j * x[..., j], cos + 1j * sin
    y[..., i], y[..., j] = (point * turn).real, (point * turn).imag
    magnitude[..., i] = magnitude[..., j] = abs(point) * abs(turn)
    return summed(y, magnitude, 2, exact_if_whole=True)


@cases(RotaryEmbedding, share=2)
def pairs(draw: Draw) -> Call:
    leading, count, left_over = draw.shape(0, 3), draw.length(empty=False), draw.choice((0, 0, 3))
    rotary_dim = 2 * count if left_over or draw.one_in(2) else None
    table = (*draw.stretchable(leading), count)
    x = draw.weights((*leading, 2 * count + left_over))
    op = draw.op(RotaryEmbedding, rotary_dim=rotary_dim)
    return Call(op, x, draw.weights(table), draw.weights(table))


@sized(RotaryEmbedding)
def many_pairs(draw: Sized) -> Call:
    *leading, count = draw.sizes("batch", "heads", "positions", "pairs")
    table, x = (*draw.stretchable(leading), count), draw.weights((*leading, 2 * count))
    op = draw.op(RotaryEmbedding, rotary_dim=draw.maybe(2 * count))
    return Call(op, x, draw.weights(table), draw.weights(table))


@edges(RotaryEmbedding)
def prompt(data: Data) -> dict[str, Call]:
    angles = np.outer(np.arange(131), 1e4 ** -np.linspace(0, 1, 32)).astype(np.float32)
    operands = data.weights((1, 9, 131, 64)), np.cos(angles), np.sin(angles)
    return {
        "halves": Call(RotaryEmbedding(), *operands),
        "interleaved": Call(RotaryEmbedding(interleaved=True), *operands),
    }


@oracle(UpdateCache)
def overwrite(op: UpdateCache, cache: np.ndarray, rows: np.ndarray, offsets: Any) -> np.ndarray:
    updated = cache.copy()
    for item, first in enumerate(np.broadcast_to(offsets, len(cache))):
        updated[item, :, first : first + rows.shape[2]] = rows[item]
    return updated


@cases(UpdateCache)
def appended(draw: Draw) -> Call:
    batch, heads, room = draw.integer(1, 3), draw.integer(1, 3), draw.integer(0, 9)
    count, depth = draw.length(), draw.length()
    cache, rows = (draw.array((batch, heads, n, depth)) for n in (count + room, count))
    return Call(UpdateCache(), cache, rows, _per_item(draw, batch, 0, room))


@sized(UpdateCache, Kind.REAL)
def long_caches(draw: Sized) -> Call:
    length = draw.long("length")
    batch, heads, count, depth = draw.sizes("batch", "heads", "rows", "depth")
    length = length or count + draw.few(1, 5)
    cache, rows = (draw.array((batch, heads, n, depth)) for n in (max(length, count), count))
    return Call(UpdateCache(), cache, rows, np.full(batch, max(length - count, 0)))


@edges(UpdateCache)
def buffer(data: Data) -> dict[str, Call]:
    cache, token = data.weights((2, 3, 1024, 64)), data.weights((2, 3, 1, 64))
    return {"first_and_last": Call(UpdateCache(), cache, token, np.array([0, 1023]))}
