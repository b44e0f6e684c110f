"""What the recurrent layers share: their state, their activations, and steps through time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from .....framework import Builder, Constant, Node, Value
from .....framework.errors import FormatError
from .....ops.activation import Tanh
from .....ops.shape import Expand, Reshape
from .....ops.structure import Scan
from ... import codes
from ...source import SourceNode

#: Takes the state and one item of a sequence, and gives the next state.
Step = Callable[[Sequence[Value], Value], Sequence[Value]]


def read_state(node: SourceNode, index: int, batch: Value, *row: int) -> Value:
    """What the variable tensor that is input `index` holds, as [batch, *row]."""
    tensor, scope = node.tensor(index), node.scope
    if not tensor.is_variable:
        raise FormatError(f"its state {tensor.name!r} is not a variable tensor")
    if tensor not in scope.state and tensor not in scope.values:
        # The file's shape is for one batch size. All rows start with the same value, so for an
        # unknown batch a single row is declared, and broadcast below.
        rows = 1 if batch.constant is None else int(batch.constant[0])
        scope.declare_tensor(tensor, (rows, math.prod(row)))
    state = node(Reshape(shape=(-1, *row)), node.input(index))
    shape = node.vector(batch, *row)
    if batch.constant is None:
        state = node.hosted(Expand, state, shape=shape)
    # This reshape fails if the state has more rows than the batch.
    return node.hosted(Reshape, state, shape=shape)


def write_state(node: SourceNode, index: int, state: Value) -> None:
    node.scope.define(node.tensor(index), state)


def activation(node: SourceNode) -> Callable[[Value], Value]:
    """The layer's fused activation, on floats. Unlike other ops, these layers also allow tanh."""
    clips = [partial(codes.clipped, node, limits=each) for each in codes.ACTIVATIONS.values()]
    choices: list[Callable[[Value], Value]] = [*clips, partial(node, Tanh())]
    return node.choice("fused_activation_function", choices)


def scan(node: SourceNode, step: Step, state: Sequence[Value], items: Value) -> Sequence[Value]:
    """Run `step` for each of `items`. Returns the final state, then every step's state[0] stacked.

    The step is read once, into the node's own graph. What depends on its arguments then moves into
    the body of a Scan, and the rest stays outside, where it is computed only once.
    """
    build, first = node.build, len(node.build.nodes)
    shape = items.shape and items.shape[1:]
    arguments = [*(Value(each.type) for each in state), Value(items.tensor.reshaped(shape))]
    results = step(arguments[:-1], arguments[-1])
    added, varying = build.nodes[first:], set(arguments)
    inside: list[Node] = []
    del build.nodes[first:]
    for each in added:
        is_varying = not varying.isdisjoint(each.inputs)
        (inside if is_varying else build.nodes).append(each)
        varying.update(each.outputs if is_varying else ())

    body, captured = Builder(), []
    renamed = {value: body.input("", value.type) for value in arguments}
    for value in (v for each in inside for v in each.operands if v not in varying):
        if value in renamed:
            continue
        if value.producer and isinstance(value.producer.op, Constant) and not value.name:
            renamed[value] = body(value.producer.op)
        else:
            renamed[value] = body.input("", value.type)
            captured.append(value)
    body.extend(inside, renamed)
    graph = body.finish({str(i): renamed[y] for i, y in enumerate([*results, results[0]])})
    return build.node(Scan(body=graph, carried=len(state)), [*state, items, *captured]).outputs
