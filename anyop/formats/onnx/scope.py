"""Reads graphs and function bodies node by node, and keeps track of what their names mean."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, OperatorSetIdProto

from ...framework import DType, TensorType, Type, Value
from ...framework.errors import FormatError, UnsupportedError
from ...framework.limits import Limit
from ...ops.shape import Identity
from ...ops.support.terms import Term, UnknownRankError
from ..shapes import Shapes, with_shape
from ..unsupported import Unsupported
from .attributes import Attribute, read_attributes
from .frame import Frame
from .functions import find_schema, has_body, schema_body
from .names import domain_of, in_running_order, node_name, unread_strings
from .ranks import read_for_each_rank
from .refusals import reason_for
from .source import Bound, RankNeeded, Results, SourceNode, find_reader
from .survey import Functions
from .tensors import TensorReader, read_shape, read_type


def read_opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    opsets = {domain_of(each.domain): each.version for each in imports}
    for domain, version in opsets.items():
        if not 0 <= version < 2**31:
            raise FormatError(f"the domain {domain!r} cannot have the version {version}")
    return opsets


@dataclass(frozen=True)
class File:
    """What all the scopes of one model share."""

    ir_version: int
    functions: Functions
    tensors: TensorReader
    unsupported: Unsupported = field(default_factory=Unsupported)


@dataclass(frozen=True)
class Scope:
    """The names of one graph, or of one call of a function. Calls are inlined into `frame`."""

    file: File
    frame: Frame
    opsets: Mapping[str, int]
    outer: Scope | None = None
    arguments: Mapping[str, Bound] | None = None  # the attributes of the enclosing call
    depth: int = 0  # of graphs and calls
    caller: str = ""  # the file's node that these nodes are a part of
    is_named: bool = True  # whether the nodes are the file's, rather than a schema's
    values: dict[str, Value | None] = field(default_factory=dict)  # None for an omitted input
    ranks: dict[str, int] = field(default_factory=dict)  # as the file declares them

    def lookup(self, name: str) -> Value | None:
        scope: Scope | None = self
        while scope and name not in scope.values:
            scope = scope.outer
        if scope is None:
            raise FormatError(f"nothing defines the tensor {name!r}")
        value = scope.values[name]
        return value and self.frame.reach(value, scope.frame)

    def read_attributes(self, protos: Sequence[AttributeProto]) -> dict[str, Attribute]:
        return read_attributes(protos, self.file.tensors, self.file.ir_version)

    def nested(self, frame: Frame, depth: int) -> Scope:
        """The scope of a graph that is an attribute of one of this scope's nodes."""
        return replace(self, frame=frame, outer=self, depth=depth, values={}, ranks={})

    def read_graph(
        self, graph: GraphProto, types: Sequence[Type] | None = None, shapes: Shapes | None = None
    ) -> list[Value]:
        """Add all of `graph` and return its outputs. `types` or `shapes` replace its inputs'."""
        tensors, build = self.file.tensors, self.frame
        unread = unread_strings(graph)
        for tensor in (each for each in graph.initializer if each.name not in unread):
            with self._noting(tensor.name, [tensor.name]):
                self._define(tensor.name, build.constant(tensors.dense(tensor), name=tensor.name))
        for sparse in graph.sparse_initializer:
            with self._noting(name := sparse.values.name, [name]):
                self._define(name, build.constant(tensors.sparse(sparse).dense(), name=name))
        weights = {*self.values, *unread}
        ports = [port for port in graph.input if port.name not in weights]
        if types is not None and len(types) != len(ports):
            raise FormatError(f"its graph takes {len(ports)} inputs, but is given {len(types)}")
        for i, port in enumerate(ports):
            with self._noting(port.name, [port.name], f"input {port.name!r}"):
                owner = "" if self.outer else port.name
                type = read_type(port.type, owner) if types is None else types[i]
                type = with_shape(shapes or {}, port.name, type)
                self._define(port.name, build.input(port.name, type))
        for info in graph.value_info:
            if (shape := read_shape(info.type.tensor_type)) is not None:
                self.ranks[info.name] = len(shape)
        self._read_nodes([node for node in graph.node if unread.isdisjoint(node.output)])
        return [self._result(port.name) for port in graph.output]

    def call(self, function: FunctionProto, node: SourceNode, *, is_local: bool) -> Results:
        """Inline `function` for `node`. One that is not local is the body from a schema."""
        Limit.constant_bytes.spend(function.ByteSize(), "the copies of functions")
        inputs = node.optionals()
        if any(inputs[len(function.input) :]):
            raise FormatError(f"it has {len(inputs)} inputs, but takes {len(function.input)}")
        defaults = self.read_attributes(function.attribute_proto)
        declared = {*function.attribute, *defaults}
        arguments: dict[str, Bound] = {}
        inner = Scope(
            self.file,
            self.frame,
            {**self.opsets, **read_opsets(function.opset_import)},
            outer=None if is_local else self,  # a schema copies the node's graphs into the body
            arguments=arguments,
            depth=self.depth + 1,
            caller=node.name,
            is_named=is_local and self.is_named,
            values=dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False)),
        )
        arguments |= {name: Bound(default, inner) for name, default in defaults.items()}
        arguments |= {name: node.attributes[name] for name in declared if node.has(name)}
        node.ignore(*declared)  # what they mean is up to the body
        inner._read_nodes(function.node)
        # A schema's body leaves out the results that the node does not ask for.
        return [
            inner._result(name) if node.wants(i) else None for i, name in enumerate(function.output)
        ]

    def expand(self, node: SourceNode, version: int) -> Results:
        """Inline the body that the schema of `node`'s op has at opset `version`."""
        schema = find_schema(node.op_type, version, node.domain)
        if not (schema and has_body(schema)):
            at = f" at opset {version}" if find_reader(node.full_type) else ""
            raise UnsupportedError(
                f"the op {node.full_type}{at}{reason_for(node.domain, node.op_type)}"
            )
        attributes = [bound.attribute for bound in node.attributes.values()]
        types = [value.type if value else None for value in node.optionals()]
        try:
            body = schema_body(schema, node.proto, attributes, types)
        except UnsupportedError:  # some bodies are made from the ranks of the inputs
            for index in _unranked(node)[:1]:
                raise RankNeeded(index) from None
            raise
        return self.call(body, node, is_local=False)

    def _read_nodes(self, nodes: Sequence[NodeProto]) -> None:
        # The survey cannot count the bodies that schemas give, nor a function's default graphs.
        Limit.nesting_depth.require(self.depth, "the functions and graphs inside each other")
        Limit.expanded_nodes.spend(len(nodes), "the model, with its functions expanded,")
        sources = self.frame.sources
        for proto in in_running_order(nodes):
            own = [node_name(proto)] if self.is_named else []
            name = "/".join(filter(None, (self.caller, *own)))
            with self._noting(name, proto.output, f"{proto.op_type} {name!r}"):
                self.frame.sources = (name,)
                self._read_node(SourceNode(proto, self, name, domain_of(proto.domain)))
        self.frame.sources = sources

    def _result(self, name: str) -> Value:
        if (value := self.lookup(name)) is None:
            raise FormatError(f"its output {name!r} is an omitted input")
        return value

    def _translate(self, node: SourceNode) -> Sequence[Value | None]:
        version = self.opsets.get(node.domain, 1)
        function = self.file.functions.get((node.domain, node.op_type, node.proto.overload))
        result: Value | Term | Results
        try:
            if function:
                result = self.call(function, node, is_local=True)
            elif reader := find_reader(node.full_type, version):
                result = reader(node)
            else:
                result = self.expand(node, version)
        except RankNeeded as need:
            return self._translate_for_each_rank(node, need.index)
        except UnknownRankError:  # of a term, which cannot tell from which input it comes
            for index in _unranked(node)[:1]:
                return self._translate_for_each_rank(node, index)
            raise
        listed = [result] if isinstance(result, Value | Term) else result
        node.check_all_read(len(listed))
        return [each.value if isinstance(each, Term) else each for each in listed]

    def _translate_for_each_rank(self, node: SourceNode, index: int) -> Sequence[Value | None]:
        def read(frame: Frame, ranked: Value) -> list[Value]:
            Limit.expanded_nodes.spend(1, "the model, with a node for each rank,")
            inner = self.nested(frame, self.depth)
            inner.values[node.proto.input[index]] = ranked
            results = inner._translate(SourceNode(node.proto, inner, node.name, node.domain))
            return [value for i, value in enumerate(results) if value and node.wants(i)]

        found = iter(read_for_each_rank(self.frame, node.input(index), read))
        return [next(found, None) if name else None for name in node.proto.output]

    def _read_node(self, node: SourceNode) -> None:
        first = len(self.frame.nodes)
        results = self._translate(node)
        for name, value in zip(node.proto.output, results, strict=False):
            if not (name and value):
                continue
            if name in self.ranks and isinstance(value.type, TensorType) and value.rank is None:
                value = self.frame(Identity(symbols=("",) * self.ranks[name]), value)
            self._define(name, value)
            is_own = self.arguments is None and not value.name
            if is_own and value.producer in self.frame.nodes[first:]:
                value.name = name

    def _define(self, name: str, value: Value) -> None:
        if name in self.values:
            raise FormatError(f"the tensor {name!r} is defined twice")
        self.values[name] = value

    def _noting(
        self, name: str, outputs: Sequence[str], where: str = ""
    ) -> AbstractContextManager[None]:
        def stand_in() -> None:
            anything = TensorType(DType.float32, None)
            self.values.update({each: self.frame.input(each, anything) for each in outputs})

        return self.file.unsupported.noting(name, stand_in, where)


def _unranked(node: SourceNode) -> list[int]:
    """The inputs that are tensors of unknown rank."""
    types = (value.type if value else None for value in node.optionals())
    return [i for i, type in enumerate(types) if isinstance(type, TensorType) and type.rank is None]
