"""What a reader sees of one ONNX node, and the table of readers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from onnx import AttributeProto, GraphProto, NodeProto

from ...framework import DType, Graph, Op, Type, Value
from ...framework.errors import FormatError, UnsupportedError
from ...ops.support.terms import GraphTerm, Term
from .attributes import Attribute, kind_name
from .frame import Frame, close
from .functions import NEWEST_OPSET, attribute_kinds, find_schema
from .tensors import Sparse

Results: TypeAlias = Sequence[Value | Term | None]  # None for one that the node omits
Reader: TypeAlias = Callable[["SourceNode"], Value | Term | Results]
ReaderT = TypeVar("ReaderT", bound=Reader)

#: For each op type, its reader from each opset version at which its meaning changed. An op of
#: another domain is "domain.type", and "domain.*" reads every op of that domain.
READERS: dict[str, dict[int, Reader]] = {}

_REQUIRED: Any = object()


def reads(*op_types: str, since: int = 1) -> Callable[[ReaderT], ReaderT]:
    """Enter a reader in the table, for opsets from `since` until the next entry."""

    def register(reader: ReaderT) -> ReaderT:
        for op_type in op_types:
            READERS.setdefault(op_type, {})[since] = reader
        return reader

    return register


def find_reader(op_type: str, opset: int = NEWEST_OPSET) -> Reader | None:
    versions = READERS.get(op_type) or READERS.get(f"{op_type.rpartition('.')[0]}.*", {})
    usable = [since for since in versions if since <= opset]
    return versions[max(usable)] if usable else None


class RankNeeded(Exception):
    """A reader cannot go on without the rank of the input at `index`."""

    def __init__(self, index: int) -> None:
        self.index = index


class Surroundings(Protocol):
    """What a node needs of the graph or function that it stands in. `Scope` supplies it."""

    @property
    def frame(self) -> Frame: ...
    @property
    def opsets(self) -> Mapping[str, int]: ...
    @property
    def arguments(self) -> Mapping[str, Bound] | None: ...
    @property
    def depth(self) -> int: ...

    def lookup(self, name: str) -> Value | None: ...
    def read_attributes(self, protos: Sequence[AttributeProto]) -> dict[str, Attribute]: ...
    def nested(self, frame: Frame, depth: int) -> Surroundings: ...
    def read_graph(self, graph: GraphProto, types: Sequence[Type] | None) -> list[Value]: ...
    def expand(self, node: SourceNode, version: int) -> Results: ...


class Bound(NamedTuple):
    """An attribute that has a value, and the scope whose names a graph in it may read."""

    attribute: Attribute
    scope: Surroundings


class SourceNode:
    """A node of the file. It notes what its reader looks at, so that nothing is ever ignored."""

    def __init__(self, proto: NodeProto, scope: Surroundings, name: str, domain: str) -> None:
        self.proto = proto
        self.scope = scope
        self.name = name
        self.domain = domain
        self.op_type: str = proto.op_type
        self.full_type = f"{domain}.{proto.op_type}" if domain else proto.op_type
        self.opset = scope.opsets.get("", 0)
        self.build = scope.frame
        self.attributes = self._resolve_attributes()
        self._inputs = [scope.lookup(each) if each else None for each in proto.input]
        self._unread_attributes = set(self.attributes)
        self._unread_inputs = {i for i, value in enumerate(self._inputs) if value}

    # Inputs and outputs

    def optional(self, index: int) -> Value | None:
        self._unread_inputs.discard(index)
        return self._inputs[index] if index < len(self._inputs) else None

    def optionals(self) -> list[Value | None]:
        return [self.optional(i) for i in range(len(self._inputs))]

    def input(self, index: int) -> Value:
        value = self.optional(index)
        if value is None:
            raise FormatError(f"its input {index} is missing")
        return value

    def inputs(self, first: int = 0) -> list[Value]:
        return [self.input(i) for i in range(first, len(self._inputs))]

    def term(self, index: int) -> Term:
        """An input, for a reader that composes several ops."""
        return GraphTerm(self.input(index), self.build)

    def optional_term(self, index: int) -> Term | None:
        return self.term(index) if self.optional(index) else None

    def rank(self, index: int = 0) -> int:
        """The rank of an input. If it is not known, the node is read again for each rank."""
        rank = self.input(index).rank
        if rank is None:
            raise RankNeeded(index)
        return rank

    def wants(self, output: int) -> bool:
        return any(self.proto.output[output : output + 1])

    # Attributes

    def has(self, name: str) -> bool:
        return name in self.attributes

    def attribute(self, name: str, default: Any = _REQUIRED) -> Any:
        """An attribute as a Python value: strings decoded, lists as tuples, tensors as arrays."""
        self._unread_attributes.discard(name)
        if name in self.attributes:
            value = self.attributes[name].attribute.value
            return value.dense() if isinstance(value, Sparse) else value
        if default is _REQUIRED:
            raise FormatError(f"its attribute {name} is missing")
        return default

    def choice(self, name: str, default: Any, options: dict[Any, Any] | Sequence[Any]) -> Any:
        """An attribute that must be one of `options`, translated by them if they are a dict."""
        value = self.attribute(name, default)
        if value not in options:
            raise UnsupportedError(f"{self.op_type} with {name}={value!r}")
        return options[value] if isinstance(options, dict) else value

    def ignore(self, *attributes: str) -> None:
        """Pass over attributes that have no effect on the result. The caller says why."""
        self._unread_attributes.difference_update(attributes)

    def branches(
        self, *names: str, types: Sequence[Type] | None = None
    ) -> tuple[list[Graph], list[Value]]:
        """Graph attributes, and the outer values that they all take after their own inputs."""
        frames = [Frame(self.build) for _ in names]
        pairs = zip(names, frames, strict=True)
        return close([(name, frame, self.inline(name, frame, types)) for name, frame in pairs])

    def inline(self, name: str, frame: Frame, types: Sequence[Type] | None = ()) -> list[Value]:
        """Add a graph attribute's nodes to `frame`, and return its outputs."""
        if not isinstance(proto := self.attribute(name), GraphProto):
            raise FormatError(f"its attribute {name} must be a graph")
        inner = self.attributes[name].scope.nested(frame, self.scope.depth + 1)
        return inner.read_graph(proto, types)

    # Building

    def constant(self, values: ArrayLike, dtype: DType) -> Value:
        with np.errstate(over="ignore"):  # a bound beyond a narrow type's range is infinite
            return self.build.constant(np.asarray(values).astype(dtype.numpy))

    def apply(self, op: Op, *operands: Value | float | Sequence[int]) -> Value:
        """Add `op`. Numbers become constants of the dtype of its last operand that is a value."""
        dtype = next(each.dtype for each in reversed(operands) if isinstance(each, Value))
        values = (
            each if isinstance(each, Value) else self.constant(each, dtype) for each in operands
        )
        return self.build(op, *values)

    def hosted(self, kind: type[Op], *inputs: Value | None, **attributes: Any) -> Value:
        return self.build.hosted(kind, *inputs, **attributes).output

    def check_all_read(self, results: int) -> None:
        left = [f"the attribute {name}" for name in sorted(self._unread_attributes)]
        left += [f"input {i}" for i in sorted(self._unread_inputs)]
        left += [f"output {i}" for i, name in enumerate(self.proto.output) if name and i >= results]
        if left:
            raise UnsupportedError(f"{self.op_type} with {' and '.join(left)}")

    def _resolve_attributes(self) -> dict[str, Bound]:
        """A reference takes the caller's value or the function's default, or else is dropped."""
        scope, resolved = self.scope, {}
        schema = find_schema(self.op_type, scope.opsets.get(self.domain, 1), self.domain)
        given = scope.read_attributes(self.proto.attribute)
        for name, attribute in given.items():
            bound = Bound(attribute, scope)
            if attribute.reference:
                if scope.arguments is None:
                    fact = (
                        f"its attribute {name} refers to {attribute.reference} outside a function"
                    )
                    raise FormatError(fact)
                if attribute.reference not in scope.arguments:
                    continue
                passed, origin = scope.arguments[attribute.reference]
                bound = Bound(passed._replace(name=name), origin)
            wanted = attribute_kinds(schema).get(name, attribute.kind) if schema else attribute.kind
            if bound.attribute.kind != wanted:
                found = kind_name(bound.attribute.kind)
                raise FormatError(f"its attribute {name} must be {kind_name(wanted)}, not {found}")
            resolved[name] = bound
        return resolved
