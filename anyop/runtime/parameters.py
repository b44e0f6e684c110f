"""The constants of a graph that fine-tuning may replace, and what each of them is for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, TypeAlias

from ..framework import Builder, Constant, Graph, Kind, Value
from ..framework.op import operand_names
from ..passes.straight_through import StraightThrough
from .segments import decides_shapes

Role: TypeAlias = Literal["weight", "statistic", "scale", "constant"]

#: By the name of the operand that a parameter ends up as. Any other makes it a weight.
_ROLES: dict[str, Role] = {
    "mean": "statistic",
    "variance": "statistic",
    "scales": "scale",
    "zps": "scale",
    "multiplier": "scale",
    "low": "constant",
    "high": "constant",
}


def parameters_of(graph: Graph) -> dict[str, Value]:
    fixed = decides_shapes(graph.nodes) | {each.initial for each in graph.variables.values()}
    return {v.name: v for v in graph.values() if _is_parameter(v) and v not in fixed}


def _is_parameter(value: Value) -> bool:
    """A scalar that a node of the file makes is part of a formula: an epsilon, an exponent."""
    if not (value.name and value.producer and value.constant is not None):
        return False
    return value.dtype.kind in Kind.INEXACT and bool(value.rank or not value.producer.sources)


def roles_of(graph: Graph) -> dict[str, Role]:
    """What each parameter is read as, once it has been through any arithmetic on constants."""
    derived: set[Value] = set()
    for node in graph.nodes:
        if isinstance(node.op, Constant) or (node.operands and derived.issuperset(node.operands)):
            derived.update(node.outputs)
    uses: defaultdict[Value | None, set[Role]] = defaultdict(set)
    for node in reversed(graph.nodes):
        inherited = {role for value in node.outputs if value in derived for role in uses[value]}
        for name, value in zip(operand_names(node.op, len(node.inputs)), node.inputs, strict=True):
            uses[value] |= {_ROLES[name]} if name in _ROLES else inherited or {"weight"}

    def role(value: Value) -> Role:
        usual: Role = "weight" if value.rank else "constant"
        return min(uses[value] - {"weight"}, default=usual)

    return {name: role(value) for name, value in parameters_of(graph).items()}


def with_inputs(graph: Graph, parameters: Iterable[Value]) -> Graph:
    """`graph` as a differentiable function of its own inputs, and then of `parameters`."""
    build = Builder()
    renamed = {value: build.input(value.name, value.type) for value in (*graph.inputs, *parameters)}
    build.extend([node for node in graph.nodes if node.output not in renamed], renamed)
    outputs = {name: renamed[value] for name, value in graph.outputs.items()}
    return StraightThrough()(build.finish(outputs, graph.name))
