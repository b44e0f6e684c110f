"""Gives the graphs inside If, Loop and Scan the backend's kernels, not only the definitions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from ..framework import (
    Array,
    Builder,
    Executable,
    Graph,
    Namespace,
    Node,
    Op,
    Session,
    TensorType,
    Trait,
    Type,
    Value,
)
from ..framework.deadline import check_deadline
from ..framework.graph import subgraphs
from ..ops.structure import If, Loop, Scan

Compiled: TypeAlias = Callable[[Namespace, Sequence[Array]], Sequence[Array]]


@dataclass(frozen=True, kw_only=True)
class CompiledBody(Op):
    """A whole graph as one node. It exists only while a model runs, so it is not registered."""

    run: object
    types: tuple[object, ...]

    traits = Trait.DYNAMIC | Trait.CONTAINERS | Trait.MOVES_DATA

    @property
    def name(self) -> str:
        """For errors that arise in no node of the body, as when time is up."""
        return "the body of a loop or branch"

    def infer(self, *operands: Type) -> Any:
        return self.types

    def compute(self, xp: Namespace, *operands: Array) -> tuple[Array, ...]:
        check_deadline()
        run: Any = self.run
        return tuple(run(xp, operands))


def with_compiled_bodies(graph: Graph, compile: Callable[[Graph], Compiled]) -> Graph:
    """`graph`, in which each op that holds graphs runs them as `compile` makes them."""
    nodes = []
    for node in graph.nodes:
        wrapped: Any = {
            name: _wrapped(body, compile(_with_constants(body, _captured(node))))
            for name, body in subgraphs(node.op).items()
        }
        nodes.append(replace(node, op=replace(node.op, **wrapped)) if wrapped else node)
    return replace(graph, nodes=tuple(nodes))


def _captured(node: Node) -> Sequence[Value | None]:
    """The last operands of control flow, which its body gets unchanged."""
    match node.op:
        case If():
            return node.inputs[1:]
        case Loop(carried=carried):
            return node.inputs[2 + carried :]
        case Scan(carried=carried, scanned=scanned):
            return node.inputs[carried + scanned :]
    return ()


def _with_constants(body: Graph, captured: Sequence[Value | None]) -> Graph:
    """`body`, which holds the constants that it captures, so that they are packed as weights."""
    build = Builder()
    build.inputs, inputs = list(body.inputs), list(body.inputs)
    for i, outer in enumerate(captured, start=len(inputs) - len(captured)):
        if outer and outer.producer and outer.constant is not None and outer.type == inputs[i].type:
            inputs[i] = build(outer.producer.op)
    if not build.nodes:
        return body
    return build.finish(dict(zip(body.outputs, build.inline(body, inputs), strict=True)), body.name)


def has_compiled_bodies(op: Op) -> bool:
    bodies = subgraphs(op).values()
    return any(isinstance(node.op, CompiledBody) for body in bodies for node in body.nodes)


class Branching(Executable):
    """An If that goes straight to the compiled body of one branch, with nothing interpreted."""

    def __init__(self, session: Session, graph: Graph, op: If) -> None:
        super().__init__(session, graph)
        (node,) = graph.nodes
        bodies: Any = (branch.nodes[0].op for branch in (op.else_branch, op.then_branch))
        self._branches: list[Compiled] = [body.run for body in bodies]
        self._condition, *self._captured = map(graph.inputs.index, node.operands)
        self._results = [node.outputs.index(value) for value in graph.outputs.values()]

    @staticmethod
    def of(session: Session, graph: Graph) -> Branching | None:
        """None unless `graph` is one such If, whose operands are sure to fit both branches."""
        node, *others = graph.nodes
        if others or not isinstance(op := node.op, If) or If in session.backend.overrides:
            return None
        for branch in op.then_branch, op.else_branch:
            pairs = zip(branch.inputs, node.operands[1:], strict=True)
            if not all(_admits(inner.type, outer.type) for inner, outer in pairs):
                return None
        return Branching(session, graph, op)

    def __call__(self, inputs: Sequence[Array]) -> Sequence[Array]:
        xp = self.session.xp
        branch = self._branches[xp.to_host(inputs[self._condition]).item()]
        results = branch(xp, [inputs[i] for i in self._captured])
        return [results[i] for i in self._results]


def _admits(wanted: Type, given: Type) -> bool:
    """Whether every value of type `given` is sure to be of type `wanted`."""
    if not (isinstance(wanted, TensorType) and isinstance(given, TensorType)):
        return wanted == given
    if wanted.shape is None or given.shape is None:
        return wanted.shape is None
    pairs = zip(wanted.shape, given.shape, strict=False)
    return wanted.rank == given.rank and all(a == b for a, b in pairs if isinstance(a, int))


def _wrapped(body: Graph, run: Compiled) -> Graph:
    types = tuple(value.type for value in body.outputs.values())
    node = Node.create(CompiledBody(run=run, types=types), body.inputs, types, ())
    return Graph(body.inputs, (node,), dict(zip(body.outputs, node.outputs, strict=True)))
