"""Which names ONNX nodes read, counting those that their subgraphs capture."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

from onnx import GraphProto, NodeProto, TensorProto

from ...framework.errors import FormatError


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def graphs_of(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def names_read(node: NodeProto) -> set[str]:
    names = set(node.input)
    for graph in graphs_of(node):
        read = {port.name for port in graph.output}.union(*map(names_read, graph.node))
        defined = {each.name for each in (*graph.input, *graph.initializer)}
        names |= read - defined.union(*(inner.output for inner in graph.node))
    return names - {""}


def unread_strings(graph: GraphProto) -> set[str]:
    """The initializers and Constant nodes of strings that nothing reads, such as class labels."""
    names = {tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.STRING}
    for node in (node for node in graph.node if node.op_type == "Constant"):
        for each in node.attribute:
            if each.name.startswith("value_string") or each.t.data_type == TensorProto.STRING:
                names.update(node.output)
    if names:
        names -= {port.name for port in graph.output}.union(*map(names_read, graph.node))
    return names


def in_running_order(nodes: Sequence[NodeProto]) -> Sequence[NodeProto]:
    """`nodes` as they are if each comes after those that it reads, and else sorted."""
    makers = {name: i for i, node in enumerate(nodes) for name in node.output}
    needs = {
        i: sorted(makers[name] for name in names_read(node) if name in makers)
        for i, node in enumerate(nodes)
    }
    if all(j < i for i, earlier in needs.items() for j in earlier):
        return nodes
    try:
        return [nodes[i] for i in TopologicalSorter(needs).static_order()]
    except CycleError as error:
        listed = " -> ".join(repr(node_name(nodes[i])) for i in error.args[1])
        raise FormatError(f"the nodes {listed} form a cycle") from None


def node_name(node: NodeProto) -> str:
    return node.name or next(filter(None, node.output), "")
