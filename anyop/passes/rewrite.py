"""The rewrite driver. It owns traversal, use counts, dead nodes and the fixed point."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeAlias

from ..framework import Builder, Graph, Node, Op, Trait, Type, Value
from ..framework.errors import GraphError
from ..framework.graph import subgraphs
from ..framework.types import TensorType, differ
from ..framework.variables import expose_variables, hide_variables
from ..ops.structure import MISFITS, Fused
from .journal import permits
from .rebuild import Rebuilder
from .sensitivity import Sensitivity

Replacement: TypeAlias = Value | Sequence[Value] | None
RuleFunction: TypeAlias = Callable[[Any, Node, "Rewriter"], Replacement]

_MAX_SWEEPS = 100  # real graphs settle in under ten


@dataclass(frozen=True)
class Rule:
    """`function(op, node, build)` returns what replaces the node's results, or None to decline."""

    function: RuleFunction
    root: type[Op] | tuple[type[Op], ...] | Trait
    #: Whether results stay the same bit for bit. If not, the driver keeps the rule away from the
    #: arithmetic that leads to a size, an index or a whole number.
    exact: bool

    @property
    def name(self) -> str:
        return self.function.__name__

    def starts_at(self, op: Op) -> bool:
        if isinstance(self.root, Trait):
            return bool(self.root & op.traits)
        return isinstance(op, self.root)


def rule(
    root: type[Op] | tuple[type[Op], ...] | Trait, *, exact: bool
) -> Callable[[RuleFunction], Rule]:
    """Declare a rule for some op classes, or for a trait. Its docstring says why it holds."""
    return lambda function: Rule(function, root, exact)


class Rewriter(Builder):
    """The graph that one sweep is building. A rule sees operands that are already rewritten."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        super().__init__()
        self.rules = rules
        self.applied: Counter[str] = Counter()
        self.growth = 0  # the bytes by which folding has enlarged the constants
        self._uses: Counter[Value] = Counter()  # by nodes built so far, and by those still to come
        self._rules_by_kind: dict[tuple[type[Op], Trait], list[Rule]] = {}

    def uses(self, value: Value) -> int:
        """How often nodes read `value`. Being an output counts as a read."""
        return self._uses[value]

    def is_sole_use(self, value: Value) -> bool:
        """Whether just one node reads `value`, and it is not an output."""
        return self._uses[value] == 1

    def absorbing(self, *nodes: Node) -> Rewriter:
        """Let what the rule builds next stand for `nodes` as well as for its root."""
        earlier = (name for node in nodes for name in node.sources)
        self.sources = tuple(dict.fromkeys((*earlier, *self.sources)))
        return self

    def sweep(self, graph: Graph, types: Sequence[Type] | None = None) -> Graph:
        """Try the rules once on each node, in order. `types` gives the inputs new types."""
        renamed = {}
        for i, old in enumerate(graph.inputs):
            renamed[old] = old if types is None else Value(types[i], old.name)
        self.inputs = list(renamed.values())
        uses = graph.uses()
        self._uses.update({new: uses[old] for old, new in renamed.items()})
        sensitivity = cache(lambda: Sensitivity(graph))  # most sweeps never ask
        for old_node in graph.nodes:
            node = self.copy(old_node, renamed)
            results = self._rewrite(node, lambda old=old_node: sensitivity().protects(old))
            for old, new in zip(old_node.outputs, results or node.outputs, strict=True):
                renamed[old] = new
                self._uses[new] += uses[old]
            if results:
                self._release(node)
        swept = self.finish({k: renamed[v] for k, v in graph.outputs.items()}, graph.name)
        return replace(swept, description=graph.description)

    def _rewrite(self, node: Node, is_protected: Callable[..., bool]) -> Sequence[Value] | None:
        kind = type(node.op), node.op.traits  # attributes may change an op's traits
        if kind not in self._rules_by_kind:
            self._rules_by_kind[kind] = [each for each in self.rules if each.starts_at(node.op)]
        mark = len(self.nodes)
        for each in self._rules_by_kind[kind]:
            self.sources = node.sources
            result = each.function(node.op, node, self)
            is_usable = result is not None and (each.exact or not is_protected())
            if result is None or not (is_usable and permits(each.name, node)):
                del self.nodes[mark:]
                continue
            self.applied[each.name] += 1
            results = [result] if isinstance(result, Value) else result
            self._adopt(each, node, self.nodes[mark:], results)
            return results
        return None

    def _adopt(self, used: Rule, root: Node, built: list[Node], results: Sequence[Value]) -> None:
        for node in built:
            self._uses.update(node.operands)
        for old, new in zip(root.outputs, results, strict=True):
            if _conflict(old.type, new.type):
                fact = f"the rule {used.name} turned {old.type} into {new.type}"
                raise GraphError(fact).at(root.label)
            if not new.name and new.producer in built:
                new.name = old.name

    def _release(self, root: Node) -> None:
        """Take back the uses of a replaced node, and of whatever only it kept alive."""
        dead = [root]
        while dead:
            for value in dead.pop().operands:
                self._uses[value] -= 1
                if value.producer and not any(self._uses[v] for v in value.producer.outputs):
                    dead.append(value.producer)


def _conflict(old: Type, new: Type) -> bool:
    if not (isinstance(old, TensorType) and isinstance(new, TensorType)):
        return False
    if old.shape is None or new.shape is None:
        return old.dtype is not new.dtype
    return (
        old.dtype is not new.dtype or old.rank != new.rank or any(map(differ, old.shape, new.shape))
    )


class Pass:
    """Takes a graph and returns a new one that means the same."""

    def __call__(self, graph: Graph) -> Graph:
        """Run on `graph`, and first on the bodies of its control flow."""
        if graph.variables:  # their initial values must not be folded
            exposed, ports = expose_variables(graph)
            return hide_variables(self(exposed), ports)
        has_branches = any(branches(node.op) for node in graph.nodes)
        return self.run(self._run_inside(graph) if has_branches else graph)

    def run(self, graph: Graph) -> Graph:
        raise NotImplementedError

    def _run_inside(self, graph: Graph) -> Graph:
        build, sensitivity = Rebuilder(graph), Sensitivity(graph)
        for node in graph.nodes:
            if bodies := branches(node.op):
                with sensitivity.inside(node):
                    inner: dict[str, Any] = {k: self._run_on_body(v) for k, v in bodies.items()}
                copy = build.node(replace(node.op, **inner), build.inputs_of(node), node.sources)
                build.substitute(node, copy.outputs)
            else:
                build.keep(node)
        return build.rebuilt()

    def _run_on_body(self, body: Graph) -> Graph:
        try:
            return self(body)
        except MISFITS:  # folding has met a fault, which is raised again if the body ever runs
            return body


def branches(op: Op) -> dict[str, Graph]:
    """The bodies of control flow. That of a Fused node is part of the graph around it."""
    return {} if isinstance(op, Fused) else subgraphs(op)


class RulePass(Pass):
    """Applies rules until none matches."""

    def rules(self) -> Sequence[Rule]:
        raise NotImplementedError

    def run(self, graph: Graph) -> Graph:
        rules = self.rules()
        for _ in range(_MAX_SWEEPS):
            rewriter = Rewriter(rules)
            graph = rewriter.sweep(graph)
            if not rewriter.applied:
                return graph
        fact = f"the rules {', '.join(rewriter.applied)} never settle"
        raise GraphError(fact).at(type(self).__name__)
