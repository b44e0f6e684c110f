"""Turns DequantizeLinear, op, QuantizeLinear groups into ops on codes.

Dequantize sinks through whatever only moves elements, until it meets a sum or a Quantize.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..framework import Array, Deferred, Graph, Kind, Namespace, Node, Op, Trait, Type, Value
from ..framework.builder import extract
from ..framework.deferred import kind_of, traits_of
from ..framework.evaluate import apply, evaluate
from ..framework.graph import is_pure, produced_by
from ..framework.namespace import HOST
from ..ops.activation import Clip, Relu
from ..ops.elementwise import Cast
from ..ops.indexing import Concat, Pad
from ..ops.linear import Gemm
from ..ops.quantization import Dequantize, Quantize
from ..ops.reduction import Sum
from ..ops.resampling import Resample
from ..ops.shape import Transpose
from ..ops.tables import Lookup
from . import integer_sums
from .coded import BYTES, Coded, dequantized, folded
from .composites import expand_composite
from .folding import fold_constant_operands
from .rewrite import Replacement, Rewriter, Rule, RulePass, rule
from .simplify import Simplify

_LONGEST_CHAIN = 32  # nodes, constants included, that one table stands for


@rule(Op, exact=True)
def fold_all_but_dequantize(op: Op, node: Node, build: Rewriter) -> Replacement:
    """The codes of a weight must still be there when its reader is rewritten."""
    return None if isinstance(op, Dequantize) else fold_constant_operands.function(op, node, build)


@rule((Gemm, Sum), exact=True)
def expand_on_codes(op: Op, node: Node, build: Rewriter) -> Replacement:
    """The rules for sums of codes work on the pieces."""
    reads_codes = any(map(dequantized, node.inputs))
    return expand_composite.function(op, node, build) if reads_codes else None


@rule(Dequantize, exact=True)
def widen_codes_to_bytes(op: Dequantize, node: Node, build: Rewriter) -> Replacement:
    """A byte holds any code of two or four bits."""
    codes, scales, *zps = node.operands
    if codes.dtype.kind not in Kind.INTEGER or not codes.dtype.is_narrow or scales.constant is None:
        return None
    codes, *zps = (folded(build, Cast(dtype=v.dtype.carrier), v) for v in (codes, *zps))
    return build(op, codes, scales, *zps)


@rule(Transpose, exact=True)
def transpose_codes(op: Transpose, node: Node, build: Rewriter) -> Replacement:
    """The parameters are transposed with the codes."""
    x = dequantized(node.input(0))
    if not x or not (order := op.order):
        return None
    scale, zp = (
        values[(None,) * (len(order) - values.ndim)].transpose(order) if values.ndim else values
        for values in (x.scale, x.zp)
    )
    return x._replace(scale=scale, zp=zp).dequantize(build, folded(build, op, x.codes))


@rule(Op, exact=True)
def select_codes(op: Op, node: Node, build: Rewriter) -> Replacement:
    """With one positive scale, picking among real values is picking among their codes."""
    x = dequantized(node.inputs[0]) if Trait.PICKS in traits_of(op) else None
    if not (x and x.is_per_tensor):
        return None
    return [x.dequantize(build, y) for y in build.node(op, (x.codes, *node.inputs[1:])).outputs]


@rule(Pad, exact=True)
def pad_codes(op: Pad, node: Node, build: Rewriter) -> Replacement:
    """The code of zero is the zero point."""
    x, fill = dequantized(node.input(0)), node.optional(1)
    if not (x and x.is_per_tensor) or (fill and (fill.constant is None or fill.constant.any())):
        return None
    zp = x.zero_point(build) if op.mode == "constant" else None
    return x.dequantize(build, build(op, x.codes, zp))


@rule(Concat, exact=True)
def join_codes(op: Concat, node: Node, build: Rewriter) -> Replacement:
    """Parts that share their parameters can be joined as codes."""
    parts = [x for value in node.operands if (x := dequantized(value)) and x.is_per_tensor]
    codings = {(x.codes.dtype, x.scale.item(), x.zp.item()) for x in parts}
    if len(parts) < len(node.operands) or len(codings) > 1:
        return None
    return parts[0].dequantize(build, build(op, *(x.codes for x in parts)))


@rule(Quantize, exact=True)
def quantize_before_joining(op: Quantize, node: Node, build: Rewriter) -> Replacement:
    """With one scale, each part can be quantised by itself, and no real value is ever stored."""
    y, joined = Coded.of(node, op.dtype), produced_by(node.input(0), Concat)
    if not (y and joined and y.is_per_tensor and op.dtype in BYTES):
        return None
    parameters = build.constant(y.scale), y.zero_point(build)
    parts = [build(op, part, *parameters) for part in joined[1].operands]
    return build.absorbing(joined[1])(joined[0], *parts)


@rule(Quantize, exact=False)
def fence_resampling(op: Quantize, node: Node, build: Rewriter) -> Replacement:
    """Filter weights are not whole numbers, so here the order and roundings are fixed instead."""
    inner = node.input(0).producer
    if not (inner and kind_of(inner.op) is Resample and dequantized(inner.input(0))):
        return None
    if inner.op.attributes.get("fenced") or Trait.PICKS in traits_of(inner.op):
        return None
    attributes = inner.op.attributes | {"fenced": True}
    if isinstance(inner.op, Deferred):
        attributes |= zip(inner.op.hosted, inner.op.split(inner.inputs)[1], strict=True)
    resampled = build.absorbing(inner).hosted(Resample, inner.input(0), **attributes).output
    return build(op, resampled, *node.inputs[1:])


@rule(Quantize, exact=False)
def tabulate(op: Quantize, node: Node, build: Rewriter) -> Replacement:
    """Any function of a single byte is a table, and a table is the same on every backend."""
    found = _function_of_one_code(node) if op.dtype in BYTES else None
    if not found:
        return None
    source, chain = found
    low, high = source.dtype.limits
    codes = np.arange(low, high + 1).astype(source.dtype.numpy)
    (table,) = evaluate(extract(chain, [source], node.outputs), HOST, [codes], _correctly_rounded)
    if source.dtype is op.dtype and np.array_equal(table.reshape(-1), codes):
        return source
    steps = [each for each in chain if each.inputs]
    if all(isinstance(each.op, Dequantize | Relu | Clip | Quantize) for each in steps):
        return None  # as exact already, and faster
    return build.absorbing(*steps)(Lookup.of(table=table.reshape(-1), dtype=op.dtype), source)


def _function_of_one_code(root: Node) -> tuple[Value, list[Node]] | None:
    """The one array that `root` depends on, through elementwise nodes, and those nodes in order."""
    sources: set[Value] = set()
    chain: dict[Node, None] = {}

    def visit(value: Value, depth: int) -> bool:
        node = value.producer
        if value.constant is None and value.dtype in BYTES and node is not root:
            sources.add(value)
            return len(sources) == 1
        if node is None or node in chain or max(depth, len(chain)) > _LONGEST_CHAIN:
            return node in chain
        is_scalar = value.constant is not None and value.constant.size == 1
        if not (is_scalar or (Trait.ELEMENTWISE in node.op.traits and is_pure(node.op))):
            return False
        is_closed = all(visit(operand, depth + 1) for operand in node.operands)
        chain[node] = None
        return is_closed

    source = sources.pop() if visit(root.output, 0) and sources else None
    return (source, list(chain)) if source and source.shape == root.output.shape else None


def _correctly_rounded(
    op: Op, xp: Namespace, operands: Sequence[Array], types: Sequence[Type]
) -> tuple[Array, ...]:
    """Work in float64, since NumPy's float32 functions vary with the CPU."""
    if not isinstance(op, Quantize):
        operands = [
            x.astype(np.float64) if x is not None and x.dtype == np.float32 else x for x in operands
        ]
    return apply(op, xp, operands, types)


class QdqToIntegers(RulePass):
    """Computes on codes wherever a model dequantises them only to quantise the result again."""

    def run(self, graph: Graph) -> Graph:
        is_quantized = any(isinstance(node.op, Dequantize) for node in graph.nodes)
        return super().run(graph) if is_quantized else graph

    def rules(self) -> Sequence[Rule]:
        return (
            *(each for each in Simplify().rules() if each is not fold_constant_operands),
            fold_all_but_dequantize,
            expand_on_codes,
            widen_codes_to_bytes,
            transpose_codes,
            select_codes,
            pad_codes,
            join_codes,
            integer_sums.convolve_codes,
            integer_sums.multiply_codes,
            integer_sums.add_bias_to_sums,
            integer_sums.average_codes,
            integer_sums.pool_codes,
            integer_sums.requantize_sums,
            quantize_before_joining,
            fence_resampling,
            tabulate,
        )
