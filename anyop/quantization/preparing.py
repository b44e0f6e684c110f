"""Brings a float graph from any format into the one form that the quantiser works on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..framework import Graph, Node, Value
from ..framework.deferred import kind_of
from ..framework.errors import InputError
from ..framework.graph import subgraphs
from ..ops.blocked import BlockGather, BlockMatMul
from ..ops.convolution import Conv, ConvTranspose
from ..ops.integer import IntegerConvolution, IntegerMatMul, Saturating
from ..ops.quantization import Dequantize, FakeQuantize, Quantize
from ..ops.shape import Transpose
from ..ops.structure import If, Loop, Scan
from ..ops.support.vocabulary import layout_order
from ..ops.support.window import Windowed
from ..passes import default_pipeline, layout
from ..passes.coded import folded
from ..passes.rebuild import Rebuilder
from ..passes.rewrite import Replacement, Rewriter, Rule, RulePass, rule
from ..passes.simplify import Simplify

_ON_CODES = (IntegerConvolution, IntegerMatMul, Saturating, BlockMatMul, BlockGather)


def prepared(graph: Graph) -> Graph:
    """`graph` with its norms folded, and its convolutions laid out as ONNX has them."""
    _refuse_quantized(graph)
    pipeline = default_pipeline().without("QdqToIntegers")
    return pipeline.adding(Simplify(), _AsOnnxHasIt(), before="Simplify")(graph)


def all_nodes(graph: Graph) -> Iterator[Node]:
    """The nodes of `graph`, and those in the bodies of its control flow."""
    for node in graph.nodes:
        yield node
        for body in subgraphs(node.op).values():
            yield from all_nodes(body)


def _refuse_quantized(graph: Graph) -> None:
    for node in all_nodes(graph):
        kind = kind_of(node.op)
        # A float model may take its pixels as codes.
        converts = issubclass(kind, Dequantize) and node.input(0) not in graph.inputs
        if converts or issubclass(kind, (Quantize, FakeQuantize, *_ON_CODES)):
            hint = "Start from the float model that it was made from."
            raise InputError(f"the model is already quantised: it has {node.label}", hint=hint)


@rule(Windowed, exact=True)
def to_channels_first(op: Windowed, node: Node, build: Rewriter) -> Replacement:
    """Written as it is, an NXC op would have transposes between it and its DequantizeLinear."""
    return layout.in_data_format("NCX", op, node, build)


@rule((Conv, ConvTranspose), exact=True)
def to_usual_weights(op: Conv | ConvTranspose, node: Node, build: Rewriter) -> Replacement:
    """The format of the weights only says which axis is which."""
    weight, usual = node.input(1), type(op).weights_format
    if op.weights_format == usual or weight.rank is None:
        return None
    order = layout_order(op.weights_format, usual, weight.rank)
    weight = folded(build, Transpose(order=order), weight)
    return build(replace(op, weights_format=usual), node.input(0), weight, *node.inputs[2:])


@rule((If, Loop, Scan), exact=True)
def move_constants_into_bodies(op: If | Loop | Scan, node: Node, build: Rewriter) -> Replacement:
    """A weight that a body captures is one of its inputs, and would not be seen as a weight."""
    own = 1  # operands that are not captured: an If has its condition
    if not isinstance(op, If):
        own = op.carried + (2 if isinstance(op, Loop) else op.scanned)
    captured = node.inputs[own:]
    variable = [value for value in captured if not value or value.constant is None]
    if len(variable) == len(captured):
        return None
    bodies: dict[str, Any] = {
        name: _with_constants(body, captured) for name, body in subgraphs(op).items()
    }
    return build.node(replace(op, **bodies), (*node.inputs[:own], *variable)).outputs


def _with_constants(body: Graph, captured: Sequence[Value | None]) -> Graph:
    build = Rebuilder(body)
    for inner, outer in zip(body.inputs[::-1], captured[::-1], strict=False):
        if outer and outer.constant is not None:
            build.inputs.remove(inner)
            build.renamed[inner] = build.constant(outer.constant)
    for node in body.nodes:
        build.keep(node)
    return _AsOnnxHasIt()(build.rebuilt())


class _AsOnnxHasIt(RulePass):
    def rules(self) -> Sequence[Rule]:
        return (move_constants_into_bodies, to_usual_weights)

    def run(self, graph: Graph) -> Graph:
        graph = super().run(graph)
        windows = (node.op for node in graph.nodes if isinstance(node.op, Windowed))
        return _ChannelsFirst()(graph) if any(op.data_format == "NXC" for op in windows) else graph


class _ChannelsFirst(RulePass):
    def rules(self) -> Sequence[Rule]:
        return (
            to_channels_first,
            layout.merge_transposes,
            layout.read_shape_before_transpose,
            layout.sink_through_elementwise,
            layout.sink_through_reduction,
            layout.sink_through_axiswise,
        )
