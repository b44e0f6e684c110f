"""Collects the ONNX nodes that a graph is written as, and names them and their results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from onnx import GraphProto, NodeProto, TensorProto, helper

from ...framework import Constant, DType, Graph, Node, Value
from ...framework.errors import AnyopError
from .names import names_read
from .tensors import write_dtype, write_tensor, write_type

#: It has nearly all that the writers use. From 21 on, ONNX Runtime's optimiser refuses an int8
#: DequantizeLinear before a Transpose, Reshape or pool, and so a file that it ran as it was loaded.
OPSET = 20
_LARGEST_INLINE = 1024  # bytes; larger tensors are held back until the model has been checked

#: Adds the ONNX nodes for one of ours, in standard or in native form, and names its results.
NodeWriter: TypeAlias = Callable[[Node, "Writer"], Sequence[str]]


class Writer:
    """Collects the nodes of one ONNX graph. Values keep their names where those are unique."""

    def __init__(self, write_node: NodeWriter, taken: set[str], root: Writer | None = None) -> None:
        self.write_node = write_node
        self.opset = OPSET
        self.root = root or self
        self.taken = taken  # shared with enclosing graphs, whose names are in scope
        self.names: dict[Value, str] = {}
        self.proto = GraphProto()
        self.label = ""  # names the nodes that are added from now on
        self._node_names: set[str] = set()
        # Of the root only:
        self.domains: dict[str, int] = {}
        self.weights: list[np.ndarray] = []

    def closed_graph(self, graph: Graph, *, is_main: bool) -> GraphProto:
        """`graph` with names of its own. The main graph's inputs and outputs keep theirs."""
        inner = Writer(self.write_node, set(), self.root)
        inputs = inner._declare(graph.inputs)
        outputs = [name if is_main else _unused(name, inner.taken) for name in graph.outputs]
        inner.taken.update(outputs)
        return inner._finish(graph, inputs, outputs)

    def branch(self, graph: Graph, captured: Sequence[str]) -> GraphProto:
        """`graph` as ONNX's control flow has it: its last inputs are names in the outer graph."""
        inner = Writer(self.write_node, self.taken, self.root)
        inputs = inner._declare(graph.inputs[: len(graph.inputs) - len(captured)])
        outputs = [self.fresh("result") for _ in graph.outputs]
        return inner._finish(graph, [*inputs, *captured], outputs)

    def _declare(self, inputs: Sequence[Value]) -> list[str]:
        for value in inputs:
            name = _unused(value.name or "input", self.taken)
            self.proto.input.add(name=name, type=write_type(value.type))
        return [port.name for port in self.proto.input]

    def _finish(self, graph: Graph, inputs: Sequence[str], outputs: Sequence[str]) -> GraphProto:
        ports = dict(zip(outputs, graph.outputs.values(), strict=True))
        results = self.inline(graph, inputs, {value: name for name, value in ports.items()})
        for (name, value), result in zip(ports.items(), results, strict=True):
            if result != name:
                self.label = name
                self.node("Identity", [result], 1).output[0] = name
            self.proto.output.add(name=name, type=write_type(value.type))
        self.proto.name = graph.name or "graph"
        self._prune(set(outputs))
        return self.proto

    def _prune(self, live: set[str]) -> None:
        """Drop what a writer made needless by looking through an operand to its producer."""
        nodes, tensors = self.proto.node, self.proto.initializer
        for i in reversed(range(len(nodes))):
            if live.isdisjoint(nodes[i].output):
                del nodes[i]
            else:
                live |= names_read(nodes[i])
        for i in reversed(range(len(tensors))):
            if tensors[i].name not in live:
                del tensors[i]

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
        return self.write_node(node, self)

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
        name = _unused(name, self.taken) if name else self.fresh("constant")
        if array.nbytes <= _LARGEST_INLINE:
            self.proto.initializer.append(write_tensor(array, name))
            return name
        tensor = self.proto.initializer.add(name=name, dims=array.shape)
        tensor.data_type = write_dtype(DType.of(array.dtype))
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="index", value=str(len(self.root.weights)))
        self.root.weights.append(array)
        return name

    def node(
        self, op_type: str, inputs: Sequence[str], outputs: int, /, **attributes: Any
    ) -> NodeProto:
        results = [self.fresh(op_type) for _ in range(outputs)]
        while inputs and not inputs[-1]:
            inputs = inputs[:-1]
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
