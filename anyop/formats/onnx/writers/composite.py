"""Composite ops: ONNX's own op where one means the same, and the decomposition elsewhere."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ....framework import Builder, DType, Kind
from ....framework.errors import UnsupportedError
from ....ops.attention import MultiHeadAttention, RotaryEmbedding, UpdateCache
from ....ops.blocked import BlockGather, BlockMatMul, UnpackCodes
from ....ops.linear import Attention, Gemm, MatMul
from ....ops.normalization import LocalResponseNorm, RMSNorm
from ....ops.reduction import Mean, Sum
from ....ops.support.composite import decomposition
from ....ops.support.terms import GraphTerm, Term, UnknownRankError
from ..target import TargetNode, writes


@writes(Attention, BlockGather, BlockMatMul, UnpackCodes, RotaryEmbedding, UpdateCache)
def decomposed(node: TargetNode) -> Sequence[str]:
    types = [value.type if value else None for value in node.node.inputs]
    try:
        body = decomposition(node.op, types, node.node.sources)
    except UnknownRankError:
        raise UnsupportedError("it cannot be written without the ranks of its inputs") from None
    return node.out.inline(body, list(filter(None, node.inputs)))


def spelt_as(node: TargetNode, formula: Callable[..., Term]) -> Sequence[str]:
    """Write the nodes that `formula` makes of the op and its operands."""
    build = Builder()
    operands = [GraphTerm(build.input("", value.type), build) for value in node.node.operands]
    return node.out.inline(build.finish({"y": formula(node.op, *operands).value}), node.inputs)


@writes(Gemm)
def gemm(node: TargetNode) -> str | Sequence[str]:
    op, (a, b, *_), result = node.op, node.node.operands, node.node.output
    product = MatMul().infer(*op.factors(a.tensor, b.tensor))
    if not (a.rank == b.rank == 2 and product == result.type and result.dtype.kind is Kind.FLOAT):
        return decomposed(node)
    flags = {"transA": int(op.transpose_a), "transB": int(op.transpose_b)}
    return node("Gemm", *node.inputs[: 3 if op.beta else 2], alpha=op.alpha, beta=op.beta, **flags)


@writes(Sum, Mean)
def across_operands(node: TargetNode) -> str | Sequence[str]:
    is_float = node.node.output.dtype.kind is Kind.FLOAT
    return node(node.op.name, *node.inputs) if is_float else decomposed(node)


@writes(RMSNorm)
def rms_norm(node: TargetNode) -> str | Sequence[str]:
    x, gamma = node.node.input(0), node.node.optional(1)
    # ONNX's op needs a scale, and runtimes take its statistics in float32 whatever the type.
    if not gamma or gamma.dtype is not x.dtype or x.dtype is DType.float64:
        return decomposed(node)
    node.out.require_opset(23)
    op = node.op
    return node("RMSNormalization", *node.inputs, axis=op.begin_norm_axis, epsilon=op.epsilon)


@writes(LocalResponseNorm)
def local_response_norm(node: TargetNode) -> str | Sequence[str]:
    op, x = node.op, node.node.input(0)
    # ONNX Runtime takes no other form of LRN.
    is_image = x.rank == 4 and x.dtype is DType.float32 and op.data_format == "NCX"
    if not (is_image and op.size % 2 and op.alpha > 0 and op.beta > 0):
        return decomposed(node)
    return node("LRN", *node.inputs, size=op.size, alpha=op.alpha, beta=op.beta, bias=op.bias)


@writes(MultiHeadAttention)
def multi_head_attention(node: TargetNode) -> str | Sequence[str]:
    op, (query, key, *_), mask = node.op, node.node.operands, node.node.optional(3)
    is_plain = op.left_window is None and op.right_window in (None, 0) and op.scores == "none"
    if not is_plain or len(node.inputs) > 4 or (op.scale is not None and op.scale <= 0):
        return decomposed(node)
    batches = {each.tensor.dims(4)[0] for each in node.node.operands[:3]}
    if op.blind_queries != "zeros" or len(batches) > 1:
        return decomposed(node)
    # ONNX's mask does not broadcast along the keys, and ONNX Runtime's not along the queries.
    lengths = query.tensor.dims(4)[2], key.tensor.dims(4)[2]
    if mask and (None in lengths or (mask.shape or ())[-2:] != lengths):
        return decomposed(node)
    node.out.require_opset(23)
    is_causal = int(op.right_window == 0)
    return node("Attention", *node.inputs, scale=op.scale, softcap=op.softcap, is_causal=is_causal)
