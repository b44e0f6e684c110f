"""Ops that hold graphs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

from ..framework import Array, Graph, Kind, Namespace, Op, TensorType, Trait, Type, op
from ..framework.builder import retype
from ..framework.errors import DTypeError, GraphError, ShapeError
from ..framework.evaluate import evaluate
from ..framework.types import common_dtype, differ
from .shape import vector_length


@op
class Fused(Op):
    """Nodes that a backend would like to run as one kernel. It means just what its body means.

    The body has one output. Its first node may be of any kind; all the others are elementwise.
    """

    body: Graph

    @property
    def name(self) -> str:
        return "+".join(node.op.name for node in self.body.nodes)

    def canonical(self, *operands: Type) -> Self:
        body = retype(self.body, operands)
        return self if body is self.body else replace(self, body=body)

    def infer(self, *operands: Type) -> tuple[Type, ...]:
        return tuple(value.type for value in self.body.outputs.values())

    def compute(self, xp: Namespace, *operands: Array) -> tuple[Array, ...]:
        return evaluate(self.body, xp, operands)

    def flops(self, *operands: Type) -> int:
        first = self.body.nodes[0]
        return first.op.flops(*(value and value.type for value in first.inputs))


@op
class If(Op):
    """The outputs of one of two graphs. Both take all the captured values as their inputs."""

    then_branch: Graph
    else_branch: Graph

    traits = Trait.DYNAMIC | Trait.CONTAINERS

    def infer(self, condition: TensorType, *captured: Type) -> tuple[Type, ...]:
        common_dtype(condition, kind=Kind.BOOL)
        if differ(vector_length(condition), 1):
            raise ShapeError("the condition must be a single element")
        first, second = self.then_branch.outputs.values(), self.else_branch.outputs.values()
        counts = {len(captured), len(self.then_branch.inputs), len(self.else_branch.inputs)}
        if len(first) != len(second) or len(counts) > 1:
            raise GraphError(
                "both branches must take every captured value and give as many results"
            )
        # The branches keep their own types: the one not taken need not fit these operands.
        return tuple(_either(a.type, b.type) for a, b in zip(first, second, strict=True))

    def compute(self, xp: Namespace, condition: Array, *captured: Array) -> tuple[Array, ...]:
        branch = self.then_branch if xp.to_host(condition).item() else self.else_branch
        return evaluate(branch, xp, captured)


def _either(a: Any, b: Any) -> Any:
    """The most exact type that admits both `a` and `b`."""
    if type(a) is type(b) and not isinstance(a, TensorType):
        return type(a)(_either(a.element, b.element))
    if type(a) is not type(b) or a.dtype is not b.dtype:
        raise DTypeError(f"one branch gives {a} and the other {b}")
    if a.shape is None or a.rank != b.rank:
        return a.reshaped(None)
    return a.reshaped(x if x == y else None for x, y in zip(a.shape, b.shape, strict=True))
