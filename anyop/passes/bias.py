"""Joins a matrix product and its bias, for a graph that is saved rather than run."""

from __future__ import annotations

from collections.abc import Sequence

from ..framework import Kind, Node
from ..framework.builder import extract
from ..framework.graph import produced_by
from ..ops.elementwise import Add
from ..ops.linear import MatMul
from ..ops.structure import Fused
from .rewrite import Replacement, Rewriter, Rule, RulePass, rule


@rule(Add, exact=True)
def join_matmul_and_add(op: Add, node: Node, build: Rewriter) -> Replacement:
    """The product of two matrices and a term that does not stretch it are one Gemm."""
    for product, bias in (node.operands, node.operands[::-1]):
        found = produced_by(product, MatMul)
        if not (found and build.is_sole_use(product) and product.dtype.kind is Kind.FLOAT):
            continue
        a, b = found[1].operands
        if a.rank == b.rank == 2 and product.type == node.output.type and bias.tensor.is_static:
            operands = list(dict.fromkeys((a, b, bias)))
            body = extract([found[1], node], operands, node.outputs)
            return build.absorbing(found[1])(Fused(body=body), *operands)
    return None


class JoinBias(RulePass):
    """Makes one node of a MatMul and the Add after it, which ONNX writes as Gemm."""

    def rules(self) -> Sequence[Rule]:
        return (join_matmul_and_add,)
