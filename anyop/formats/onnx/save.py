"""Writes a graph as an ONNX model."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import GraphProto, ModelProto, NodeProto, helper

from ...framework import Constant, Deferred, DType, Graph, Node, Value
from ...framework.errors import AnyopError, UnsupportedError
from . import native as native_domain
from . import writers  # noqa: F401  (fills the table)
from .target import WRITERS, TargetNode
from .tensors import write_tensor, write_type

OPSET = 21  # has every op that the writers use, and today's runtimes accept it
_MAX_BYTES = 2**31 - 1


def write_model(graph: Graph, *, native: bool = False) -> ModelProto:
    out = Writer(native, set())
    proto = out.closed_graph(graph)
    opsets = [helper.make_opsetid("", out.opset)]
    ir_version = helper.find_min_ir_version_for(opsets)
    if native:
        opsets.append(helper.make_opsetid(native_domain.DOMAIN, native_domain.VERSION))
    return helper.make_model(
        proto,
        opset_imports=opsets,
        ir_version=ir_version,
        producer_name="anyop",
        producer_version=version("anyop"),
    )


class Writer:
    """Collects the nodes of one ONNX graph. Values keep their names where those are unique."""

    def __init__(self, native: bool, taken: set[str], root: Writer | None = None) -> None:
        self.native = native
        self.opset = OPSET
        self.root = root or self
        self.taken = taken  # shared with enclosing graphs, whose names are in scope
        self.names: dict[Value, str] = {}
        self.proto = GraphProto()
        self.label = ""  # names the nodes that are added from now on
        self._node_names: set[str] = set()
        self._bytes = 0

    def closed_graph(self, graph: Graph) -> GraphProto:
        """`graph` with inputs and outputs of its own, under their own names."""
        inner = Writer(self.native, {*(v.name for v in graph.inputs if v.name)}, self.root)
        inputs = [value.name or inner.fresh("input") for value in graph.inputs]
        for name, value in zip(inputs, graph.inputs, strict=True):
            inner.proto.input.add(name=name, type=write_type(value.type))
        return inner._finish(graph, inputs, list(graph.outputs))

    def branch(self, graph: Graph, captured: Sequence[str]) -> GraphProto:
        """`graph` as ONNX's control flow has it, reading the enclosing graph's names."""
        inner = Writer(self.native, self.taken, self.root)
        return inner._finish(graph, captured, [_unused(name, self.taken) for name in graph.outputs])

    def _finish(self, graph: Graph, inputs: Sequence[str], outputs: Sequence[str]) -> GraphProto:
        self.taken.update(outputs)
        ports = dict(zip(outputs, graph.outputs.values(), strict=True))
        results = self.inline(graph, inputs, {value: name for name, value in ports.items()})
        for (name, value), result in zip(ports.items(), results, strict=True):
            if result != name:
                self.label = name
                self.node("Identity", [result], 1).output[0] = name
            self.proto.output.add(name=name, type=write_type(value.type))
        self.proto.name = graph.name or "graph"
        return self.proto

    def inline(
        self, graph: Graph, inputs: Sequence[str], reserved: dict[Value, str] | None = None
    ) -> list[str]:
        """Add the nodes of `graph`, and return the names of its outputs."""
        self.names.update(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            first = len(self.proto.node)
            try:
                results = self._write(node)
            except AnyopError as error:
                raise error.at(node.label) from None
            for value, result in zip(node.outputs, results, strict=True):
                wanted = (reserved or {}).get(value) or (
                    value.name and _unused(value.name, self.taken)
                )
                self.names[value] = self._rename(result, wanted, first)
        return [self.names[value] for value in graph.outputs.values()]

    def _write(self, node: Node) -> Sequence[str]:
        op = node.op
        self.label = node.sources[0] if node.sources else op.name
        if isinstance(op, Constant):
            return [self.constant(op.value, name=node.output.name)]
        if self.native:
            return native_domain.write_node(node, self)
        writer = WRITERS.get(op.kind if isinstance(op, Deferred) else type(op))
        if writer is None:
            raise UnsupportedError("ONNX has no such op", hint="Save it with native=True.")
        results = writer(TargetNode(node, self))
        return [results] if isinstance(results, str) else results

    def _rename(self, old: str, new: str, first: int) -> str:
        """Give a result of the nodes from `first` on the name that its value has."""
        recent = self.proto.node[first:]
        if not new or not any(old in proto.output for proto in recent):
            return old
        for names in (field for proto in recent for field in (proto.input, proto.output)):
            names[:] = [new if name == old else name for name in names]
        return new

    def fresh(self, stem: str) -> str:
        return _unused(f"{stem}~{len(self.taken)}", self.taken)

    def operands(self, node: Node) -> list[str]:
        return [self.names[value] if value else "" for value in node.inputs]

    def constant(self, values: ArrayLike, dtype: DType | None = None, name: str = "") -> str:
        array = np.asarray(values, dtype.numpy if dtype else None)
        self.root._bytes += array.nbytes
        if self.root._bytes > _MAX_BYTES:
            raise UnsupportedError("the weights exceed the 2 GB that one ONNX file can hold")
        name = _unused(name, self.taken) if name else self.fresh("constant")
        self.proto.initializer.append(write_tensor(array, name))
        return name

    def node(
        self, op_type: str, inputs: Sequence[str], outputs: int, /, **attributes: Any
    ) -> NodeProto:
        results = [self.fresh(op_type) for _ in range(outputs)]
        name = _unused(self.label, self._node_names)
        self.proto.node.append(helper.make_node(op_type, inputs, results, name, **attributes))
        proto: NodeProto = self.proto.node[-1]
        return proto

    def require_opset(self, version: int) -> None:
        self.root.opset = max(self.root.opset, version)


def _unused(name: str, taken: set[str]) -> str:
    """`name`, or one like it that is not in `taken`, which gains it."""
    candidate, suffix = name, len(taken)
    while candidate in taken:
        candidate, suffix = f"{name}~{suffix}", suffix + 1
    taken.add(candidate)
    return candidate
