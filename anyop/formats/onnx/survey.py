"""What is checked of a whole model before any node is read: its text, its depth and its size."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TypeProto

from ...framework.errors import FormatError
from ...framework.limits import Limit
from .names import domain_of, graphs_of

#: A model's own functions, by domain, name and overload.
Functions: TypeAlias = Mapping[tuple[str, str, str], FunctionProto]

_NEVER_READ = {"doc_string", "metadata_props", "producer_name", "producer_version", "string_data"}
_READ_TWICE = ("Loop", "Scan")  # to find the types of what they carry


def survey(model: ModelProto, functions: Functions) -> None:
    _check_messages(model)
    size = _Counter(functions).size(model.graph.node, 0)
    Limit.expanded_nodes.require(size.nodes, "the model, with its functions expanded,")


def _check_messages(model: ModelProto) -> None:
    """Protobuf gives bytes for a name that is not UTF-8, and lets a ModelProto nest at will."""
    pending: list[tuple[Any, int]] = [(model, -2)]  # the main graph and its types are at level 0
    while pending:
        message, depth = pending.pop()
        if isinstance(message, GraphProto | FunctionProto | TypeProto) and (depth := depth + 1) > 0:
            Limit.nesting_depth.require(depth, "the graphs and types inside each other")
        for field, value in _present(message):
            items = value if hasattr(value, "extend") else (value,)
            if field.message_type:
                pending += ((each, depth) for each in items)
            elif bytes in map(type, items):
                raise FormatError(f"this ONNX model is damaged: a {field.name} is not UTF-8 text")


def _present(message: Any) -> Iterable[tuple[Any, Any]]:
    wanted = _text_and_messages(message.DESCRIPTOR)
    if hasattr(message, "raw_data"):  # which ListFields would copy
        return [(f, getattr(message, f.name)) for f in wanted if f.name != "segment"]
    return [(field, value) for field, value in message.ListFields() if field in wanted]


@cache
def _text_and_messages(descriptor: Any) -> frozenset[Any]:
    fields = (field for field in descriptor.fields if field.name not in _NEVER_READ)
    return frozenset(f for f in fields if f.type in (f.TYPE_STRING, f.TYPE_MESSAGE))


class _Size(NamedTuple):
    """So many nodes, and so many copies of the graphs that the enclosing function is given."""

    nodes: int = 0
    copies: int = 0


class _Counter:
    """Counts what functions expand to, going through each of them only once."""

    def __init__(self, functions: Functions) -> None:
        self.functions = functions
        self._sizes: dict[tuple[str, str, str], _Size | None] = {}  # None while it is counted

    def size(self, nodes: Iterable[NodeProto], depth: int) -> _Size:
        Limit.nesting_depth.require(depth, "the functions and graphs inside each other")
        total = copies = 0
        for node in nodes:
            given = self._graphs(node, depth + 1)
            key = domain_of(node.domain), node.op_type, node.overload
            body = _Size(0, 2 if node.op_type in _READ_TWICE else 1)
            body = self._function(key, depth + 1) if key in self.functions else body
            total += 1 + body.nodes + body.copies * given.nodes
            copies += body.copies * given.copies
        return _Size(total, copies)

    def _graphs(self, node: NodeProto, depth: int) -> _Size:
        sizes = [self.size(graph.node, depth) for graph in graphs_of(node)]
        passed_on = sum(a.type == AttributeProto.GRAPH for a in node.attribute if a.ref_attr_name)
        return _Size(sum(each.nodes for each in sizes), passed_on + sum(s.copies for s in sizes))

    def _function(self, key: tuple[str, str, str], depth: int) -> _Size:
        if key not in self._sizes:
            self._sizes[key] = None
            self._sizes[key] = self.size(self.functions[key].node, depth)
        if (size := self._sizes[key]) is None:
            raise FormatError(f"the function {key[1]} calls itself")
        return size
