"""Ops that call other subgraphs."""

from __future__ import annotations

from collections.abc import Sequence

from ....framework import Builder, DType, Graph, TensorType, Value
from ....ops.structure import If, Loop
from ..source import SourceNode, reads


@reads("STABLEHLO_COMPOSITE")
def composite(node: SourceNode) -> Sequence[Value]:
    # These let an accelerator recognise the op. Its meaning is the subgraph.
    node.ignore("name", "version", "composite_attributes", "composite_attributes_format")
    return node.scope.call(node.option("decomposition_subgraph_index"), node.inputs(), node.build)


@reads("IF")
def branch(node: SourceNode) -> Sequence[Value]:
    graphs = []
    for index in node.option("then_subgraph_index"), node.option("else_subgraph_index"):
        build = node.scope.start(index, node.inputs()[1:])
        graphs.append(_finish(build, node.scope.call(index, build.inputs, build)))
    return node.build.node(If(then_branch=graphs[0], else_branch=graphs[1]), node.inputs()).outputs


@reads("WHILE")
def loop(node: SourceNode) -> Sequence[Value]:
    test, step = node.option("cond_subgraph_index"), node.option("body_subgraph_index")
    build = node.scope.start(step, node.inputs())
    state = node.scope.call(step, build.inputs, build)
    results = [*node.scope.call(test, state, build), *state]
    build.inputs[:0] = (Value(TensorType(dtype, ())) for dtype in (DType.int64, DType.bool))
    enters = node.scope.call(test, node.inputs(), node.build)
    op = Loop(body=_finish(build, results), carried=len(state))
    return node.build.node(op, [None, *enters, *node.inputs()]).outputs


def _finish(build: Builder, results: Sequence[Value]) -> Graph:
    return build.finish({str(i): value for i, value in enumerate(results)})
