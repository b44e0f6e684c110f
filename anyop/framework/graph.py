"""The graph: nodes in an order in which they can run. Graphs are never edited, only rebuilt."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from .deferred import kind_of
from .description import Description
from .dtypes import DType
from .errors import DTypeError
from .op import Constant, Op, OpT, Trait
from .types import Shape, TensorType, Type


@dataclass(eq=False, slots=True, repr=False)
class Value:
    """A graph input, or one result of a node. `name` is the tensor's name in the source file."""

    type: Type
    name: str = ""
    producer: Node | None = None

    @property
    def tensor(self) -> TensorType:
        if not isinstance(self.type, TensorType):
            raise DTypeError(f"{self.name or 'the value'} is a {self.type}, not a tensor")
        return self.type

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    @property
    def shape(self) -> Shape | None:
        return self.tensor.shape

    @property
    def rank(self) -> int | None:
        return self.tensor.rank

    @property
    def constant(self) -> np.ndarray | None:
        """The elements, if a Constant produces them."""
        op = self.producer.op if self.producer else None
        return op.value if isinstance(op, Constant) else None

    def __repr__(self) -> str:
        return f"Value({self.name!r}: {self.type})"


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """One use of an op. `sources` names the nodes of the source file that it stands for."""

    op: Op
    inputs: tuple[Value | None, ...]  # None for an omitted operand; never None at the end
    outputs: tuple[Value, ...]
    sources: tuple[str, ...] = ()

    @classmethod
    def create(
        cls,
        op: Op,
        inputs: Sequence[Value | None],
        types: Iterable[Type],
        sources: tuple[str, ...],
    ) -> Node:
        node = cls(op, tuple(inputs), (), sources)
        node.outputs = tuple(Value(each, producer=node) for each in types)
        return node

    def input(self, index: int) -> Value:
        """An operand that the op requires."""
        value = self.inputs[index]
        assert value is not None, f"{self.label} lacks operand {index}"
        return value

    def optional(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    @property
    def operands(self) -> list[Value]:
        """The inputs that are not omitted."""
        return [value for value in self.inputs if value is not None]

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def label(self) -> str:
        return label(self.op, self.sources)

    def __repr__(self) -> str:
        return f"Node({self.label})"


class Variable(NamedTuple):
    """State that a model keeps between calls. A stream carries it, and a plain call does not."""

    type: TensorType  # admits all that it may come to hold
    initial: Value  # the constant that the graph reads in its place
    final: Value  # what it holds at the end of a call


class Defaults(Protocol):
    """Inputs that a file gives a value. The graph holds them as constants, so that they fold."""

    @property
    def values(self) -> Mapping[str, np.ndarray]: ...

    @property
    def weights(self) -> Mapping[str, np.ndarray]:
        """All the file's initializers, whether or not they are inputs."""

    def as_inputs(self, names: Collection[str]) -> Graph:
        """The graph as it was loaded, but with these as its last inputs."""

    def serialized(self) -> bytes:
        """The file without `weights`, from which `as_inputs` can work in another process."""


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Inputs, nodes and named outputs.

    A graph is closed. One that is an op's attribute gets what it captures from the enclosing graph
    as inputs of its own, which are that op's operands.
    """

    inputs: tuple[Value, ...]
    nodes: tuple[Node, ...]
    outputs: Mapping[str, Value]
    name: str = "graph"
    variables: Mapping[str, Variable] = field(default_factory=dict)
    #: The `doc_string`, `metadata`, `version` and `domain` of the model. Passes keep them.
    description: Description = field(default_factory=Description, kw_only=True)
    #: The inputs that have a value in the file, and that a call may name. A pass drops them.
    defaults: Defaults | None = field(default=None, kw_only=True)

    @property
    def metadata(self) -> Mapping[str, str]:
        """The named texts that the model's file holds, such as its labels or its licence."""
        return self.description.metadata

    def values(self) -> Iterator[Value]:
        yield from self.inputs
        for node in self.nodes:
            yield from node.outputs

    def uses(self) -> Counter[Value]:
        """How often each value is read. Being an output counts as a read."""
        counts = Counter(value for node in self.nodes for value in node.inputs if value is not None)
        counts.update(self.outputs.values())
        return counts

    def pruned(self) -> Graph:
        """This graph without the nodes that no output or variable depends on."""
        live: set[Value | None] = set(self.outputs.values())
        live.update(
            value for each in self.variables.values() for value in (each.initial, each.final)
        )
        kept = []
        for node in reversed(self.nodes):
            if not live.isdisjoint(node.outputs):
                kept.append(node)
                live.update(node.inputs)
        return self if len(kept) == len(self.nodes) else replace(self, nodes=tuple(kept[::-1]))

    def __str__(self) -> str:
        from .printing import format_graph

        return format_graph(self)

    def __repr__(self) -> str:
        return f"<Graph {self.name!r}: {len(self.nodes)} nodes>"

    def flattened(self) -> dict[str, Any]:
        """The arguments of `assembled`, in which a value goes by its place in `values`.

        Following each value to its producer instead would pass the recursion limit in a deep graph.
        """
        values = dict.fromkeys([*self.values(), *self.outputs.values()])
        place: dict[Value | None, int] = {value: i for i, value in enumerate(values)}
        return {
            "name": self.name,
            "values": tuple((value.type, value.name) for value in values),
            "input_count": len(self.inputs),
            "nodes": tuple(
                (n.op, tuple(map(place.get, n.inputs)), tuple(map(place.get, n.outputs)), n.sources)
                for n in self.nodes
            ),
            "outputs": tuple((name, place[value]) for name, value in self.outputs.items()),
            "variables": tuple(
                (name, each.type, place[each.initial], place[each.final])
                for name, each in self.variables.items()
            ),
            "description": self.description,
            "defaults": self.defaults,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return assembled, (self.flattened(),)


def assembled(parts: Mapping[str, Any]) -> Graph:
    """The reverse of `Graph.flattened`. Saved models hold these parts, so they cannot change."""
    values = [Value(*each) for each in parts["values"]]
    nodes = []
    for op, read, made, sources in parts["nodes"]:
        inputs = tuple(None if i is None else values[i] for i in read)
        nodes.append(Node(op, inputs, tuple(values[i] for i in made), sources))
        for value in nodes[-1].outputs:
            value.producer = nodes[-1]
    return Graph(
        tuple(values[: parts["input_count"]]),
        tuple(nodes),
        {name: values[i] for name, i in parts["outputs"]},
        parts["name"],
        {name: Variable(type, values[a], values[b]) for name, type, a, b in parts["variables"]},
        description=parts.get("description") or Description(),
        defaults=parts["defaults"],
    )


def label(op: Op, sources: Sequence[str]) -> str:
    """How messages refer to a node."""
    return f"{op.name} {sources[0]!r}" if sources else op.name


def produced_by(value: Value | None, op_class: type[OpT]) -> tuple[OpT, Node] | None:
    """The op and node behind `value`, if the op is an `op_class`."""
    node = value.producer if value else None
    return (node.op, node) if node and isinstance(node.op, op_class) else None


def subgraphs(op: Op) -> dict[str, Graph]:
    """The attributes of `op` that are graphs."""
    return {name: value for name, value in vars(op).items() if isinstance(value, Graph)}


def is_pure(op: Op) -> bool:
    """Whether `op` gives the same results each time, as all the ops inside it must."""
    inner = (node.op for graph in subgraphs(op).values() for node in graph.nodes)
    return Trait.IMPURE not in kind_of(op).traits and all(map(is_pure, inner))
