"""Finds the codes that a quantiser may round either way.

A backend sums a quantised layer's codes as integers and scales the sums in float32, while the
float64 reference does what the model spells out. Both are right, but a value that lies next to a
tie may get the code on either side of it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..framework import Graph, Node, Value
from ..ops.elementwise import Abs, Add, Less, Multiply, Select
from ..ops.quantization import Quantize
from ..ops.reduction import ReduceMax
from ..passes.rebuild import Rebuilder
from .case import flatten
from .subjects import Float64
from .tolerance import distance, divergence_limit, widen


def slack_at_ties(graph: Graph, feeds: Mapping[str, Any]) -> Sequence[np.ndarray] | None:
    """How far each result moves when what is quantised errs by as much as one kernel may."""
    if not any(map(_quantizes_a_result, graph.nodes)):
        return None
    below, above = (flatten(Float64().prepare(_nudged(graph, sign))(feeds)) for sign in (-1, 1))
    return [distance(widen(a), widen(b)) for a, b in zip(below, above, strict=True)]


def _quantizes_a_result(node: Node) -> bool:
    """An input or a weight is the same for both sides, and so must its codes be."""
    if not isinstance(node.op, Quantize):
        return False
    return node.input(0).producer is not None and node.input(0).constant is None


def _nudged(graph: Graph, sign: int) -> Graph:
    build = Rebuilder(graph)
    for node in graph.nodes:
        operands = list(build.inputs_of(node))
        if _quantizes_a_result(node) and (x := operands[0]):
            share = build.constant(sign * divergence_limit(x.dtype), x.dtype)
            operands[0] = build(Add(), x, build(Multiply(), _largest_finite(build, x), share))
        build.substitute(node, build.node(node.op, operands).outputs)
    return build.rebuilt()


def _largest_finite(build: Rebuilder, x: Value) -> Value:
    size = build(Abs(), x)
    is_finite = build(Less(), size, build.constant(math.inf, x.dtype))
    return build(ReduceMax(), build(Select(), is_finite, size, build.constant(0, x.dtype)))
