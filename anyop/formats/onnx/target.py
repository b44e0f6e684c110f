"""What a writer sees of one node, and the table of writers for standard ONNX."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from ...framework import Deferred, DType, Node, Op, TensorType
from ...framework.attributes import attributes_of
from ...framework.deferred import kind_of
from ...framework.errors import UnsupportedError
from ...framework.graph import subgraphs
from ...ops.support.vocabulary import layout_order
from .ranks import node_for_each_rank
from .tensors import write_dtype
from .writer import Writer

WriterFunction: TypeAlias = Callable[["TargetNode"], str | Sequence[str]]

#: How each op class becomes standard ONNX. An op that cannot has an entry that says why.
WRITERS: dict[type[Op], WriterFunction] = {}


def writes(*op_classes: type[Op]) -> Callable[[WriterFunction], WriterFunction]:
    def register(writer: WriterFunction) -> WriterFunction:
        WRITERS.update(dict.fromkeys(op_classes, writer))
        return writer

    return register


def write_node(node: Node, out: Writer) -> Sequence[str]:
    """Add the standard nodes that `node` becomes, and return the names of its results."""
    writer = WRITERS.get(kind_of(node.op))
    if writer is None:
        raise UnsupportedError("ONNX has no such op", hint="Save it with native=True.")
    try:
        results = writer(TargetNode(node, out))
    except UnsupportedError:
        unranked = [v for v in node.operands if isinstance(v.type, TensorType) and v.rank is None]
        if not unranked or subgraphs(node.op):
            raise
        graph, operands = node_for_each_rank(node, unranked[0])
        return out.inline(graph, [out.names[value] for value in operands])
    return [results] if isinstance(results, str) else results


class TargetNode:
    """A node being written. A Deferred op looks like the plain one, with some attributes hosted."""

    def __init__(self, node: Node, out: Writer) -> None:
        self.node = node
        self.out = out
        self.op: Any = node.op
        self.kind = type(node.op)
        self.inputs: Sequence[str] = out.operands(node)
        self.hosted: dict[str, str] = {}
        if isinstance(node.op, Deferred):
            self.kind = node.op.kind
            self.inputs, host = node.op.split(self.inputs)
            self.hosted = dict(zip(node.op.hosted, host, strict=True))

    def optional(self, index: int) -> str:
        return self.inputs[index] if index < len(self.inputs) else ""

    def rank(self, index: int = 0) -> int:
        rank = self.node.input(index).rank
        if rank is None:
            raise UnsupportedError("it cannot be written without the rank of its input")
        return rank

    def attribute(self, name: str) -> Any:
        """An attribute that is not hosted."""
        return self.node.op.attributes.get(name, attributes_of(self.kind)[name].default)

    def operand(self, name: str, dtype: DType = DType.int64) -> str:
        """An attribute that ONNX takes as an input; the empty name if it is None."""
        if name in self.hosted:
            hosted = self.node.operands[-len(self.hosted) :]
            given, result = hosted[list(self.hosted).index(name)], self.hosted[name]
            result = result if given.dtype is dtype else self.cast(result, dtype)
            shape = [-1] if attributes_of(self.kind)[name].is_tuple else []
            is_right = given.rank in (None, len(shape))
            return result if is_right else self("Reshape", result, self.constant(shape))
        value = self.attribute(name)
        return "" if value is None else self.constant(value, dtype)

    def constant(self, values: ArrayLike, dtype: DType = DType.int64) -> str:
        return self.out.constant(values, dtype)

    def __call__(self, op_type: str, /, *inputs: str, **attributes: Any) -> str:
        """Add an ONNX node with one output. Attributes that are None are left out."""
        name: str = self.out.node(op_type, inputs, 1, **attributes).output[0]
        return name

    def several(self, op_type: str, /, *inputs: str, **attributes: Any) -> list[str]:
        """Add an ONNX node that has as many outputs as this node."""
        return list(self.out.node(op_type, inputs, len(self.node.outputs), **attributes).output)

    def input_as(self, index: int, dtype: DType) -> str:
        is_right = self.node.input(index).dtype is dtype
        return self.inputs[index] if is_right else self.cast(self.inputs[index], dtype)

    def cast(self, name: str, dtype: DType) -> str:
        return self("Cast", name, to=write_dtype(dtype))

    def convert_layout(self, name: str, source: str, target: str) -> str:
        """An array of the first operand's rank in another format."""
        if source == target:
            return name
        return self("Transpose", name, perm=layout_order(source, target, self.rank()))
