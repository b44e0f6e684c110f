"""Finds the casts to float32 that need no kernel, because their readers widen as they load.

Attention in a half type decomposes into float32 attention on widened keys and values. Doing those
casts would copy a decoder's whole cache for every token.
"""

from __future__ import annotations

from ..framework import DType, Graph, Node, Value
from ..ops.elementwise import Cast
from ..ops.linear import Attention
from ..ops.shape import Reshaping, Transpose

_KEY_AND_VALUE = 1, 2  # among Attention's operands


def needless_casts(graph: Graph) -> set[Node]:
    must_be_wide: set[Value] = set(graph.outputs.values())
    for node in reversed(graph.nodes):
        if isinstance(node.op, Reshaping | Transpose) and node.output not in must_be_wide:
            continue
        spared = _KEY_AND_VALUE if isinstance(node.op, Attention) else ()
        must_be_wide.update(v for i, v in enumerate(node.inputs) if v and i not in spared)
    return {
        node
        for node in graph.nodes
        if node.op == Cast(dtype=DType.float32)
        and node.input(0).dtype.is_half
        and node.output not in must_be_wide
    }
