"""The attention ops of ONNX Runtime, and its rotary embedding."""

from __future__ import annotations

from collections.abc import Sequence

from ....framework import DType
from ....framework.errors import FormatError, UnsupportedError
from ....framework.types import differ
from ....ops.attention import MultiHeadAttention, RotaryEmbedding, UpdateCache
from ....ops.elementwise import Maximum
from ....ops.indexing import Concat, Gather, Pad, Split
from ....ops.linear import Gemm
from ....ops.normalization import RMSNorm
from ....ops.shape import Expand, Squeeze
from ....ops.support.terms import Term
from ..readers.attention import after_past, merge_heads, of_rank, rotated, split_heads
from ..source import Results, SourceNode
from .domain import positive, reads_contrib
from .quantized import real_product

_SHARED_BUFFER = "Export the model without past_present_share_buffer."


@reads_contrib("Attention")
def attention(node: SourceNode) -> Results:
    x, weights, bias = node.term(0), of_rank(node.term(1), 2), node.optional_term(2)
    widths = node.attribute("qkv_hidden_sizes", ())
    if len(widths) not in (0, 3):
        raise FormatError(f"qkv_hidden_sizes must have three entries, not {widths}")
    projected = x.apply(Gemm(), weights, bias)
    mask, past, added = (node.optional_term(i) for i in (3, 4, 5))
    return _self_attention(node, projected, widths, mask, past, added)


@reads_contrib("QAttention")
def quantized_attention(node: SourceNode) -> Results:
    x, weights, bias, x_scale, weight_scale = (node.term(i) for i in range(5))
    mask, x_zp, weight_zp, past = (node.optional_term(i) for i in range(5, 9))
    projected = real_product((x, x_scale, x_zp), (weights, weight_scale, weight_zp), bias)
    return _self_attention(node, projected, (), mask, past, None)


def _self_attention(
    node: SourceNode,
    projected: Term,
    widths: Sequence[int],
    mask: Term | None,
    past: Term | None,
    added: Term | None,
) -> Results:
    """`projected` has the queries, keys and values side by side. `past` stacks keys and values."""
    if node.attribute("past_present_share_buffer", 0):
        raise UnsupportedError(f"{node.op_type} with a shared buffer", hint=_SHARED_BUFFER)
    node.choice("do_rotary", 0, [0])
    node.ignore("rotary_embedding_dim")  # it goes with do_rotary
    parts = projected.apply_all(Split.of(parts=3, sizes=widths, axis=-1))
    query, key, value = (split_heads(each, positive(node, "num_heads")) for each in parts)
    past_key = past_value = None
    if past:
        past_key, past_value = _unstacked(of_rank(past, 5), 2, axis=0)
    key, value = after_past(past_key, key), after_past(past_value, value)
    (y,) = _attend(node, query, key, value, _bias(node, mask, added, key))
    present = key.unsqueeze(0).apply(Concat(), value.unsqueeze(0)) if node.wants(1) else None
    return [merge_heads(y), present]


@reads_contrib("MultiHeadAttention")
def multi_head_attention(node: SourceNode) -> Results:
    if node.optional(8) or node.optional(9):
        raise UnsupportedError("MultiHeadAttention with a shared buffer", hint=_SHARED_BUFFER)
    query, key, value = _projections(node)
    mask, added, past_key, past_value = (node.optional_term(i) for i in range(4, 8))
    if bool(past_key) != bool(past_value):
        raise FormatError("past_key and past_value go together")
    queries, keys = query.shape[2], key.shape[2]
    if node.attribute("unidirectional", 0) and queries != 1 and differ(queries, keys):
        raise UnsupportedError("MultiHeadAttention that is unidirectional across two sequences")
    key, value = after_past(past_key, key), after_past(past_value, value)
    bias = _bias(node, mask, added, key)
    y, *scores = _attend(node, query, key, value, bias, wants_scores=node.wants(3))
    return [merge_heads(y), key, value, *scores]


def _projections(node: SourceNode) -> list[Term]:
    """The queries, keys and values as [batch, heads, length, depth], with their biases added."""
    heads = positive(node, "num_heads")
    query, key, value, bias = node.term(0), *(node.optional_term(i) for i in (1, 2, 3))
    if key and value:
        parts = [query, key, value]
    else:  # packed as [batch, length, heads, 2 or 3, depth]
        packed = _unstacked(of_rank(key or query, 5), 2 if key else 3, axis=3)
        merged = [each.regroup(2, 4, each.length(2) * each.length(3)) for each in packed]
        parts = [query, *merged] if key else merged
    if bias:
        width = of_rank(parts[0], 3).length(2)
        biases = bias.slice(0, 0, width), bias.slice(0, width, 2 * width), bias.slice(0, 2 * width)
        # Keys and values of rank 4 come from a cache, and already include their biases.
        parts = [x if x.type.rank == 4 else x + b for x, b in zip(parts, biases, strict=True)]
    return [each if each.type.rank == 4 else split_heads(each, heads) for each in parts]


def _unstacked(x: Term, count: int, axis: int) -> list[Term]:
    parts = x.apply_all(Split(parts=count, sizes=(1,) * count, axis=axis))
    return [each.apply(Squeeze(axes=(axis,))) for each in parts]


def _attend(
    node: SourceNode,
    query: Term,
    key: Term,
    value: Term,
    bias: Term | None,
    wants_scores: bool = False,
) -> Sequence[Term]:
    is_causal = node.choice("unidirectional", 0, [0, 1])
    op = MultiHeadAttention(
        scale=node.attribute("scale", 0.0) or None,
        right_window=0 if is_causal else None,
        scores="masked" if wants_scores else "none",
        blind_queries="nan",  # the masks are finite, so no query is ever blind
    )
    # The queries are the last tokens of the sequence.
    offsets = key.index(key.length(2) - query.length(2)) if is_causal else None
    return query.apply_all(op, key, value, bias, offsets)


def _bias(node: SourceNode, mask: Term | None, added: Term | None, key: Term) -> Term | None:
    """What is added to the scores. A masked key gets a penalty that is large but finite."""
    penalty = max(node.attribute("mask_filter_value", -10000.0), key.dtype.limits[0])
    if not mask:
        return added
    bias = key.constant(0).where(_is_seen(node, mask, key), penalty)
    return bias + added if added else bias


def _is_seen(node: SourceNode, mask: Term, key: Term) -> Term:
    if mask.rank == 2:  # [batch, keys]
        return (mask > 0).unsqueeze(1, 2)
    if mask.rank == 3:  # [batch, queries, keys]
        return (mask > 0).unsqueeze(1)
    if mask.rank != 1:
        raise UnsupportedError(f"{node.op_type} with a mask of rank {mask.rank}")
    # A vector holds the end of each item's keys, optionally followed by the start of each.
    batch, count = key.length(0), mask.length(0)
    if isinstance(batch, int) and isinstance(count, int) and count not in (batch, 2 * batch):
        raise UnsupportedError(f"{node.op_type} with a mask of {count} lengths for {batch} items")
    missing = key.index(2 * batch - count).apply(Maximum(), 0)
    bounds = mask.hosted(Pad, mask, pads_begin=0, pads_end=missing).reshape((2, batch))
    ends, starts = _unstacked(bounds.cast(DType.int64), 2, axis=0)
    places = key.positions(2).matrix_transpose()
    return (places < ends.unsqueeze(1, 2, 3)) & (places >= starts.unsqueeze(1, 2, 3))


@reads_contrib("GroupQueryAttention")
def group_query_attention(node: SourceNode) -> Results:
    """Here the cache is a buffer, of which each item of the batch fills its own length.

    The buffer grows to `total_sequence_length` if it is shorter, and otherwise keeps its size.
    """
    op = _grouped_op(node)
    query, key, value = _grouped_projections(node)
    lengths = node.term(5).reshape((-1,)).cast(DType.int64) + 1
    # A first prompt may be padded on the right, and so be longer than its item's length.
    offsets = (lengths - query.length(2)).apply(Maximum(), 0)
    query, key = _normalized(node, query, "q", 14), _normalized(node, key, "k", 15)
    query, key = _with_rotary(node, query, key, offsets)

    total = node.term(6).reshape((1,)).cast(DType.int64)
    key = _cached(node.optional_term(3), key, offsets, total)
    value = _cached(node.optional_term(4), value, offsets, total)
    if bias := node.optional_term(10):  # it has `total` columns, and the buffer may have more
        missing = key.length(2) - of_rank(bias, 4).length(3)
        bias = bias.hosted(Pad, bias, pads_begin=0, pads_end=missing, axes=-1)
    sinks, is_smooth = node.optional_term(11), node.attribute("smooth_softmax", 0) == 1
    if is_smooth and not sinks:
        sinks = query.hosted(Expand, query.constant(0), shape=query.length(1))
    y = query.apply(op, key, value, bias, offsets, lengths, sinks)
    return [merge_heads(y), key, value]


def _grouped_op(node: SourceNode) -> MultiHeadAttention:
    if any(node.attribute(f"{each}_quant_type", "NONE") != "NONE" for each in "kv"):
        hint = "Build the model again with a cache of floats."
        raise UnsupportedError("GroupQueryAttention with a quantised cache", hint=hint)
    node.ignore("kv_cache_bit_width")  # it goes with a quantised cache
    node.choice("sliding_window_cache", 0, [0])
    node.choice("qk_output", 0, [0])
    window = node.attribute("local_window_size", -1)  # it includes the query's own position
    return MultiHeadAttention(
        scale=node.attribute("scale", 0.0) or None,
        softcap=node.attribute("softcap", 0.0),
        left_window=window - 1 if window != -1 else None,
        right_window=node.choice("causal", 1, {0: None, 1: 0}),
        # A query can see no key only if a window or a bias hides them all, as for padding.
        blind_queries="zeros" if window != -1 or node.optional(10) else "nan",
    )


def _grouped_projections(node: SourceNode) -> list[Term]:
    heads, shared = positive(node, "num_heads"), positive(node, "kv_num_heads")
    if node.optional(1) or node.optional(2):
        return [split_heads(node.term(i), n) for i, n in enumerate((heads, shared, shared))]
    packed = split_heads(node.term(0), heads + 2 * shared)
    return packed.apply_all(Split(parts=3, sizes=(heads, shared, shared), axis=1))


def _normalized(node: SourceNode, x: Term, letter: str, index: int) -> Term:
    epsilon = node.attribute(f"{letter}_norm_epsilon", node.attribute("qk_norm_epsilon", 1e-6))
    gamma = node.optional_term(index)
    return x.apply(RMSNorm(epsilon=epsilon), gamma) if gamma else x


def _with_rotary(node: SourceNode, query: Term, key: Term, offsets: Term) -> tuple[Term, Term]:
    cos, sin, positions = (node.optional_term(i) for i in (7, 8, 9))
    is_interleaved = bool(node.attribute("rotary_interleaved", 0))
    if not node.attribute("do_rotary", 0):
        return query, key
    if not (cos and sin):
        raise FormatError("do_rotary needs cos_cache and sin_cache")
    positions = positions or offsets.unsqueeze(1) + query.positions(2).matrix_transpose()
    op = RotaryEmbedding(rotary_dim=2 * _pairs(node, cos), interleaved=is_interleaved)
    tables = [each.apply(Gather(), positions).unsqueeze(1) for each in (cos, sin)]
    return query.apply(op, *tables), key.apply(op, *tables)


def _pairs(node: SourceNode, table: Term) -> int:
    """How many pairs of elements a table of [positions, pairs] rotates."""
    pairs = of_rank(table, 2).length(1)
    if isinstance(pairs, Term):
        hint = "Declare the shape of cos_cache."
        raise UnsupportedError(f"{node.op_type} with a cos_cache of unknown width", hint=hint)
    return pairs


def _cached(past: Term | None, new: Term, offsets: Term, total: Term) -> Term:
    buffer = of_rank(past, 4) if past else new.slice(2, 0, 0)
    growth = (total - buffer.length(2)).apply(Maximum(), 0)
    buffer = buffer.hosted(Pad, buffer, pads_begin=0, pads_end=growth, axes=2)
    return buffer.apply(UpdateCache(), new, offsets)


@reads_contrib("RotaryEmbedding")
def rotary_embedding(node: SourceNode) -> Term:
    node.choice("is_packed_batching", 0, [0])
    node.choice("scale", 1.0, [1.0])
    x, positions, cos, sin = (node.term(i) for i in range(4))
    heads, is_merged = node.attribute("num_heads", 0), x.type.rank != 4
    if is_merged and heads:
        x = split_heads(x, heads)
    elif is_merged:  # without num_heads, whole heads are rotated, so the tables give their depth
        depth, x = 2 * max(_pairs(node, cos), 1), of_rank(x, 3)
        x = x.regroup(2, 3, x.length(2) // depth, depth).transpose(0, 2, 1, 3)
    elif heads and differ(x.shape[1], heads):
        raise FormatError(f"{x.type} does not have the {heads} heads that num_heads says")
    if positions.rank < 2:  # only the first is given
        positions = positions.reshape((1, 1)) + x.positions(2).matrix_transpose()
    y = rotated(node, x, cos.apply(Gather(), positions), sin.apply(Gather(), positions))
    return merge_heads(y) if is_merged else y
