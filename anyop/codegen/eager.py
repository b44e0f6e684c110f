"""An eager call is a model of one node."""

from __future__ import annotations

from collections.abc import Sequence

from ..framework import Builder, Graph, Op, TensorType


def one_node(op: Op, operands: Sequence[TensorType | None]) -> Graph:
    """The graph whose inputs are the operands that are not omitted."""
    build = Builder()
    node = build.node(op, [build.input("", type) if type else None for type in operands])
    return build.finish({str(i): value for i, value in enumerate(node.outputs)})
