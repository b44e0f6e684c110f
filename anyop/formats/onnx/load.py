"""Reads an ONNX model into a graph. One error lists everything in it that anyop cannot do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto

from ...framework import Builder, DType, Graph, TensorType, Value
from ...framework.errors import AnyopError, FormatError, InputError, UnsupportedError
from . import native, readers  # noqa: F401  (readers fills the table)
from .source import SourceNode, find_reader
from .tensors import read_tensor, read_type

_DEFAULT_DOMAINS = ("", "ai.onnx")
_NODES_NAMED = 3  # for each thing that is unsupported


def parse_model(source: object) -> ModelProto:
    if isinstance(source, bytes | bytearray | memoryview):
        try:
            source = ModelProto.FromString(bytes(source))
        except DecodeError:
            raise FormatError("this is not an ONNX model, or not all of one") from None
    if not isinstance(source, ModelProto):
        raise InputError(f"expected a path, bytes or a ModelProto, not {type(source).__name__}")
    if not source.graph.output:
        raise FormatError("this is not an ONNX model: it has no graph with outputs")
    return source


def read_model(model: ModelProto, folder: Path | None) -> Graph:
    opsets = {
        "" if o.domain in _DEFAULT_DOMAINS else o.domain: o.version for o in model.opset_import
    }
    if opsets.get("", 0) > onnx.defs.onnx_opset_version():
        raise UnsupportedError(
            f"the model uses opset {opsets['']}, but the newest known is "
            f"{onnx.defs.onnx_opset_version()}"
        )
    scope = Scope(opsets, folder)
    outputs = scope.read(model.graph)
    if scope.unsupported:
        lines = [f"{what}: {_listed(nodes)}" for what, nodes in scope.unsupported.items()]
        raise UnsupportedError("\n  ".join(["the model needs what anyop does not have:", *lines]))
    return scope.build.finish(outputs, model.graph.name)


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NODES_NAMED} more" if len(names) > _NODES_NAMED else ""
    return ", ".join(map(repr, names[:_NODES_NAMED])) + more


@dataclass
class Scope:
    """One graph being read: the main one, or a branch that may capture values from its parent."""

    opsets: dict[str, int]
    folder: Path | None
    parent: Scope | None = None
    unsupported: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    build: Builder = field(default_factory=Builder)
    values: dict[str, Value] = field(default_factory=dict)
    captured: dict[str, Value] = field(default_factory=dict)  # the inputs that stand for them

    def lookup(self, name: str) -> Value:
        if name not in self.values:
            if self.parent is None:
                raise FormatError(f"nothing defines the tensor {name!r} before it is used")
            outer = self.parent.lookup(name)
            if outer.producer and outer.constant is not None:
                self.values[name] = self.build.node(outer.producer.op, (), ()).output
            else:
                self.values[name] = self.captured[name] = Value(outer.type, name)
        return self.values[name]

    def read(self, graph: GraphProto) -> dict[str, Value]:
        """Add the whole of `graph`, and return its outputs."""
        if graph.sparse_initializer:
            self.unsupported["sparse initializers"].append(graph.name)
        for tensor in graph.initializer:
            with self._noting(tensor.name, [tensor.name]):
                array = read_tensor(tensor, self.folder)
                self.values[tensor.name] = self.build.constant(array, name=tensor.name)
        for port in graph.input:
            if port.name not in self.values:  # old files list their weights as inputs too
                with self._noting(port.name, [port.name]):
                    self.values[port.name] = self.build.input(port.name, read_type(port.type))
        for node in graph.node:
            self._read_node(node)
        return {port.name: self.lookup(port.name) for port in graph.output}

    def read_branches(self, protos: Sequence[GraphProto]) -> tuple[list[Graph], list[Value]]:
        """Closed graphs that all take, after their own inputs, whatever any of them captures."""
        scopes = [Scope(self.opsets, self.folder, self, self.unsupported) for _ in protos]
        outputs = [scope.read(proto) for scope, proto in zip(scopes, protos, strict=True)]
        names = list(dict.fromkeys(name for scope in scopes for name in scope.captured))
        graphs = []
        for scope, proto, results in zip(scopes, protos, outputs, strict=True):
            for name in names:
                unread = Value(self.lookup(name).type, name)
                scope.build.inputs.append(scope.captured.get(name, unread))
            graphs.append(scope.build.finish(results, proto.name))
        return graphs, [self.lookup(name) for name in names]

    def _read_node(self, proto: NodeProto) -> None:
        name = proto.name or next(iter(proto.output), "")
        with self._noting(name, proto.output, f"{proto.op_type} {name!r}"):
            node, first = SourceNode(proto, self), len(self.build.nodes)
            self.build.sources = (name,)
            result: Value | Sequence[Value]
            if proto.domain == native.DOMAIN:
                result = native.read_node(node)
            elif proto.domain in _DEFAULT_DOMAINS:
                result = find_reader(proto.op_type, node.opset)(node)
            else:
                raise UnsupportedError(f"the op {proto.domain}.{proto.op_type}")
            results = [result] if isinstance(result, Value) else result
            node.check_all_read(len(results))
            for output, value in zip(proto.output, results, strict=False):
                self.values[output] = value
                if not value.name and value.producer in self.build.nodes[first:]:
                    value.name = output

    @contextmanager
    def _noting(self, name: str, outputs: Sequence[str], where: str = "") -> Iterator[None]:
        """Record what is unsupported and go on with stand-ins, so that the rest is found too."""
        try:
            yield
        except AnyopError as error:
            if isinstance(error, UnsupportedError):
                self.unsupported[error.args[0]].append(name)
            elif not self.unsupported:  # else it may be only the stand-ins' fault
                error.where = where or error.where
                raise
            self.values.update({each: Value(TensorType(DType.float32, None)) for each in outputs})
