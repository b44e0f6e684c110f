"""Layer and RMS normalisation, alone or fused with the sums before them."""

from __future__ import annotations

import numpy as np

from ....framework import DType
from ....framework.errors import FormatError
from ....ops.elementwise import Equal
from ....ops.indexing import Gather
from ....ops.normalization import LayerNorm, RMSNorm
from ....ops.reduction import ReduceSum
from ....ops.shape import Expand
from ....ops.support.terms import Term
from ..readers import normalization as standard
from ..readers.attention import of_rank
from ..source import Results, SourceNode
from .domain import reads_contrib

_FUSED_EPSILON = 1e-12


@reads_contrib("LayerNormalization", domain="")
def layer_norm_before_opset_17(node: SourceNode) -> Results:
    # Early optimisers wrote "epsion" for "epsilon", which runtimes ignored. Accept it only if it
    # equals the epsilon that is used, since otherwise it is unclear what the file means.
    if np.float32(node.attribute("epsilon", 1e-5)) == _peek(node, "epsion"):
        node.ignore("epsion")
    return standard.layer_norm(node)


def _peek(node: SourceNode, name: str) -> object:
    return node.attributes[name].attribute.value if node.has(name) else None


@reads_contrib("SimplifiedLayerNormalization", domain="")
def simplified_layer_norm(node: SourceNode) -> Results:
    op, x = standard.rms_norm_op(node), node.term(0)
    stash = standard.stash_type(node)
    inverse = (1 / op.root_mean_square(x.wide)).cast(stash) if node.wants(1) else None
    return [standard.rms_norm(node), inverse]


@reads_contrib("SkipLayerNormalization")
def skip_layer_norm(node: SourceNode) -> Results:
    op, dtype = LayerNorm(epsilon=node.attribute("epsilon", _FUSED_EPSILON)), node.input(0).dtype
    total = _with_skip(node, bias=node.optional_term(4))
    y = total.apply(op, node.term(2), node.optional_term(3))
    statistics = standard.statistics(op, total) if node.wants(1) or node.wants(2) else (None, None)
    return [y.cast(dtype), *statistics, total.cast(dtype)]


@reads_contrib("SkipSimplifiedLayerNormalization")
def skip_rms_norm(node: SourceNode) -> Results:
    op, dtype = RMSNorm(epsilon=node.attribute("epsilon", _FUSED_EPSILON)), node.input(0).dtype
    total = _with_skip(node, bias=node.optional_term(3))
    mean = inverse = None
    if node.wants(1) or node.wants(2):
        inverse = 1 / op.root_mean_square(total)
        mean = total.hosted(Expand, total.constant(0), shape=total.vector(inverse.lengths()))
    return [total.apply(op, node.term(2)).cast(dtype), mean, inverse, total.cast(dtype)]


def _with_skip(node: SourceNode, bias: Term | None) -> Term:
    """The sum that is normalised. In a half type it is not rounded first."""
    x = node.term(0).wide
    # x is usually a matrix product. Adding the bias first lets it be fused into that product.
    return (x + bias.wide if bias else x) + node.term(1).wide


@reads_contrib("EmbedLayerNormalization")
def embed_layer_norm(node: SourceNode) -> Results:
    ids, words = of_rank(node.term(0), 2), node.term(2)
    positions = node.optional_term(8) or ids.positions(1)
    total = words.apply(Gather(), ids).wide + node.term(3).apply(Gather(), positions).wide
    segment_ids, segments = node.optional_term(1), node.optional_term(4)
    if bool(segment_ids) != bool(segments):
        raise FormatError("segment_ids and segment_embedding go together")
    if segments:
        total = total + segments.apply(Gather(), segment_ids).wide
    op = LayerNorm(epsilon=node.attribute("epsilon", _FUSED_EPSILON))
    y = total.apply(op, node.term(5), node.term(6))

    node.choice("mask_index_type", 1, [0, 1])  # 0 says that the second output is not used
    if mask := node.optional_term(7):
        lengths = mask.apply(Equal(), 1).cast(DType.int32).apply(ReduceSum(axes=(1,)))
    else:
        lengths = ids.hosted(Expand, ids.constant(0, DType.int32), shape=ids.length(0))
    return [y.cast(words.dtype), lengths, total.cast(words.dtype)]
