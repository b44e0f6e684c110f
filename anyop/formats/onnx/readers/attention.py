"""Attention and rotary embeddings."""

from __future__ import annotations

import math

from ....framework import DType
from ....framework.errors import FormatError
from ....ops.attention import MultiHeadAttention, RotaryEmbedding
from ....ops.indexing import Concat, Gather, Pad
from ....ops.shape import Identity, ShapeOf
from ....ops.support.terms import Length, Term
from ..source import Results, SourceNode, reads
from ..tensors import read_dtype

_SCORES = {0: "scaled", 1: "capped", 2: "masked", 3: "weights"}


def of_rank(x: Term, rank: int) -> Term:
    """Check that x has `rank`. If its rank is unknown, declare that it has."""
    if x.type.rank not in (None, rank):
        raise FormatError(f"{x.type} is given where an array of rank {rank} is needed")
    return x if x.type.rank == rank else x.apply(Identity(symbols=("",) * rank))


def split_heads(x: Term, heads: int) -> Term:
    """[batch, length, heads * depth] as [batch, heads, length, depth]."""
    x = of_rank(x, 3)
    width = x.length(2)
    if heads < 1 or (isinstance(width, int) and width % heads):
        raise FormatError(f"{x.type} cannot be split into {heads} heads")
    return x.regroup(2, 3, heads, width // heads).transpose(0, 2, 1, 3)


def merge_heads(x: Term) -> Term:
    """The reverse of `split_heads`."""
    return x.transpose(0, 2, 1, 3).regroup(2, 4, x.length(1) * x.length(3))


def after_past(past: Term | None, new: Term) -> Term:
    """The cached keys or values, if there are any, followed by the new ones."""
    return past.apply(Concat(axis=2), new) if past else new


@reads("Attention", since=23)
def attention(node: SourceNode) -> Results:
    query, key, value = (node.term(i) for i in range(3))
    dtype = query.dtype
    softmax_type = read_dtype(code) if (code := node.attribute("softmax_precision", 0)) else dtype
    if softmax_type.is_narrow and softmax_type is not dtype:
        # The model asks for a rounding inside the op, which only the standard's own body has.
        return node.scope.expand(node, node.opset)
    # Inputs of rank 3 have their heads merged, and need these attributes to split them.
    is_merged = node.has("q_num_heads") and query.type.rank != 4
    heads, shared_heads = node.attribute("q_num_heads", 0), node.attribute("kv_num_heads", 0)
    if is_merged:
        query = split_heads(query, heads)
        key, value = split_heads(key, shared_heads), split_heads(value, shared_heads)
    query, key, value = (of_rank(each, 4) for each in (query, key, value))
    if not is_merged and (heads or shared_heads):
        _require_heads(query, heads)
        _require_heads(key, shared_heads)

    mask, past_key, past_value, lengths = (node.optional_term(i) for i in range(3, 7))
    if bool(past_key) != bool(past_value) or (past_key and lengths):
        raise FormatError("past_key and past_value go together, and not with nonpad_kv_seqlen")
    key, value = after_past(past_key, key), after_past(past_value, value)
    offsets = None
    if past_key:
        offsets = key.index(of_rank(past_key, 4).length(2))
    elif lengths:
        offsets = lengths - query.length(2)

    op = _attention_op(node)
    if op.left_window is None and op.right_window is None:
        offsets = None
    if mask and node.opset >= 24:
        mask = _padded_mask(mask, key)
    working = dtype  # the op takes a single dtype, whereas ONNX lets the values have their own
    if softmax_type is DType.float64:
        working = DType.float64
    elif value.dtype is not dtype:
        working = max(dtype.carrier, value.dtype.carrier, key=lambda each: each.bits)
    if mask and mask.dtype is not DType.bool:
        mask = mask.cast(working)
    operands = key.cast(working), value.cast(working), mask, offsets, lengths
    y, *scores = (each.cast(dtype) for each in query.cast(working).apply_all(op, *operands))
    return [merge_heads(y) if is_merged else y, key, value, *scores]


def _attention_op(node: SourceNode) -> MultiHeadAttention:
    left, right = (node.attribute(f"{side}_window_size", -1) for side in ("left", "right"))
    scores = node.choice("qk_matmul_output_mode", 0, _SCORES)
    return MultiHeadAttention(
        scale=node.attribute("scale", None),
        softcap=node.attribute("softcap", 0.0),
        left_window=None if left == -1 else left,
        right_window=0 if node.attribute("is_causal", 0) else None if right == -1 else right,
        scores=scores if node.wants(3) else "none",
    )


def _require_heads(x: Term, heads: int) -> None:
    if heads and isinstance(x.shape[1], int) and x.shape[1] != heads:
        raise FormatError(f"{x.type} does not have the {heads} heads that the attributes say")


def _padded_mask(mask: Term, key: Term) -> Term:
    """A mask may be shorter than the keys. Pad it so that it hides the remaining ones."""
    if mask.type.rank == 0:
        return mask
    if mask.type.rank is None:
        covered: Length = mask.apply(ShapeOf()).apply(Gather(), key.index(-1))
    else:
        covered = mask.length(-1)
    missing = key.length(2) - covered
    if isinstance(missing, int) and missing <= 0:
        return mask  # the op refuses one that is too long
    fill = mask.constant(False if mask.dtype is DType.bool else -math.inf)
    return mask.hosted(Pad, mask, fill, pads_begin=0, pads_end=missing, axes=(-1,))


def rotated(node: SourceNode, x: Term, cos: Term, sin: Term) -> Term:
    """Rotate x, which is [batch, heads, length, depth], by tables of [batch, length, pairs]."""
    op = RotaryEmbedding(
        rotary_dim=node.attribute("rotary_embedding_dim", 0) or None,
        interleaved=bool(node.attribute("interleaved", 0)),
    )
    return x.apply(op, cos.unsqueeze(-3), sin.unsqueeze(-3))


@reads("RotaryEmbedding", since=23)
def rotary_embedding(node: SourceNode) -> Term:
    x, cos, sin = (node.term(i) for i in range(3))
    if positions := node.optional_term(3):
        cos, sin = cos.apply(Gather(), positions), sin.apply(Gather(), positions)
    heads = node.attribute("num_heads", 0)
    if x.type.rank == 3 or (x.type.rank is None and heads and node.rank() == 3):
        return merge_heads(rotated(node, split_heads(x, heads), cos, sin))
    x = of_rank(x, 4)
    _require_heads(x, heads)
    return rotated(node, x, cos, sin)
