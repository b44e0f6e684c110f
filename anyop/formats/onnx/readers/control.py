"""Control flow: If, Loop and Scan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ....framework import Builder, DType, Graph, Op, TensorType, Type, Value
from ....framework.errors import AnyopError, FormatError, UnsupportedError
from ....framework.graph import produced_by
from ....framework.op import normalize_axis
from ....framework.types import Shape, either
from ....ops.elementwise import Equal, Maximum, Select
from ....ops.indexing import Slice
from ....ops.logic import Not
from ....ops.shape import Identity, Reshape, ShapeOf, Transpose, inverse
from ....ops.structure import MISFITS, If, Loop, Require, Scan
from ....ops.support.vocabulary import per_axis
from ..frame import Frame, close
from ..ranks import read_for_each_rank
from ..source import SourceNode, reads
from ..tensors import read_shape
from .indexing import length_of

_BACKWARDS = Slice(starts=(-1,), ends=(-(2**63),), steps=(-1,))


@reads("If")
def if_(node: SourceNode) -> Sequence[Value]:
    names, known = ("then_branch", "else_branch"), node.build.known(node.input(0))
    if known is not None and known.size == 1:
        node.ignore(*names)  # the other one never runs, and need not fit these shapes
        return node.inline(names[0 if known.item() else 1], node.build)
    readings, faults = [], {}
    for name in names:
        frame = Frame(node.build)
        try:
            readings.append((name, frame, node.inline(name, frame)))
        except MISFITS as fault:
            faults[name] = fault
    graphs, captured = close(readings)
    if faults:
        return _sound_branch(node, graphs, captured, *faults.popitem())
    op = If(then_branch=graphs[0], else_branch=graphs[1])
    return node.build.node(op, [node.input(0), *captured]).outputs


def _sound_branch(
    node: SourceNode, sound: list[Graph], captured: list[Value], name: str, fault: AnyopError
) -> list[Value]:
    """Replace an If whose branch `name` cannot run by its other branch, `sound`.

    A Require on the results raises the original error if the broken branch is ever taken.
    """
    # If the graph has more inputs than it captures, they are placeholders for unsupported nodes.
    is_whole = bool(sound) and len(sound[0].inputs) == len(captured)
    results = node.build.inline(sound[0], captured) if is_whole else []
    if not any(isinstance(value.type, TensorType) for value in results):
        raise fault
    condition = node.input(0) if name == "else_branch" else node.build(Not(), node.input(0))
    check = Require(fault=f"its {name} is taken, but cannot run: {fault}")
    return [
        node.build(check, value, condition) if isinstance(value.type, TensorType) else value
        for value in results
    ]


def _body(
    node: SourceNode, types: list[Type], inputs: slice, outputs: slice
) -> tuple[Graph, list[Value]]:
    """Read the body, and return it with the values that it captures.

    `inputs` and `outputs` select the carried values among the body's. If an iteration changes the
    shape of one, its entry in `types` is widened to cover both, and the body is read again.
    """
    while True:
        (body,), captured = node.branches("body", types=types)
        given, made = types[inputs], [value.type for value in body.outputs.values()][outputs]
        if len(made) != len(given):
            raise FormatError(f"its body gives {len(made)} of the {len(given)} values it carries")
        types[inputs] = map(either, given, made)
        if types[inputs] == given:
            return body, captured


@reads("Loop")
def loop(node: SourceNode) -> Sequence[Value]:
    initial, types = node.inputs(2), []
    for port, dtype in zip(node.attribute("body").input, (DType.int64, DType.bool), strict=False):
        types.append(TensorType(dtype, (1,) * len(read_shape(port.type.tensor_type) or ())))
    all_types: list[Type] = [*types, *(value.type for value in initial)]
    body, captured = _body(node, all_types, slice(2, None), slice(1, 1 + len(initial)))
    condition = node.optional(1)
    if not condition and _may_stop(body):
        # Without a condition input, the specification ignores the body's condition. But ONNX
        # Runtime obeys it, and this is how exporters write a counted loop with a break.
        condition = node.constant(True, DType.bool)
    ports = node.attribute("body").output[1 + len(initial) :]
    declared = [read_shape(port.type.tensor_type) for port in ports]
    op = Loop(body=_with_ranks(body, declared), carried=len(initial))
    results = node.build.node(op, [node.optional(0), condition, *initial, *captured]).outputs
    stacks = zip(results[len(initial) :], declared, strict=True)
    return [*results[: len(initial)], *(_with_lengths_if_empty(node, *each) for each in stacks)]


def _may_stop(body: Graph) -> bool:
    """Whether the body can end the loop: its condition is neither true nor just passed on."""
    condition = next(iter(body.outputs.values()), None)
    while found := produced_by(condition, Identity):
        condition = found[1].input(0)
    if condition is None or condition in body.inputs[1:2]:
        return False
    return condition.constant is None or not condition.constant.all()


def _with_ranks(body: Graph, declared: Sequence[Shape | None]) -> Graph:
    """`body`, with the ranks of `declared` on those of its last results whose rank is unknown."""
    build, outputs = Builder(), dict(body.outputs)
    for name, shape in zip(reversed(list(outputs)), reversed(declared), strict=False):
        if shape and outputs[name].rank is None:
            outputs[name] = build(Identity(symbols=("",) * len(shape)), outputs[name])
    return replace(body, nodes=(*body.nodes, *build.nodes), outputs=outputs)


def _with_lengths_if_empty(node: SourceNode, stack: Value, declared: Shape | None) -> Value:
    """Give a stacked result the lengths that the file declares, in case the loop never ran.

    Without an iteration, the Loop op cannot know those lengths, and makes them 0.
    """
    if stack.shape is None or declared is None or len(declared) + 1 != stack.rank:
        return stack
    pairs = zip(stack.shape[1:], declared, strict=True)
    declared_lengths = [
        0,
        *(d if isinstance(d, int) and not isinstance(own, int) else 0 for own, d in pairs),
    ]
    if not any(declared_lengths):
        return stack
    is_empty = node.apply(Equal(), length_of(node, stack, 0), 0)
    missing = node.apply(Select(), is_empty, node.constant(declared_lengths, DType.int64), 0)
    shape = node.build(Maximum(), node.build(ShapeOf(), stack), missing)
    return node.hosted(Reshape, stack, shape=shape)


def _item(value: Value) -> TensorType:
    return value.tensor.reshaped(value.shape and value.shape[1:])


def _scan(
    node: SourceNode, build: Builder, state: Sequence[Value], sequences: Sequence[Value], name: str
) -> tuple[Op, list[Value], list[Value]]:
    """Make a Scan op. Returns it, its own operands, and the values that it captures.

    `name` is the attribute that says which sequences are scanned backwards.
    """
    directions = per_axis(name, node.attribute(name, ()), len(sequences), 0)
    sequences = [
        build(_BACKWARDS, x) if back else x for x, back in zip(sequences, directions, strict=True)
    ]
    types: list[Type] = [*(value.type for value in state), *map(_item, sequences)]
    body, captured = _body(node, types, slice(len(state)), slice(len(state)))
    return (
        Scan(body=body, carried=len(state), scanned=len(sequences)),
        [*state, *sequences],
        captured,
    )


def _count_carried(node: SourceNode, operands: Sequence[Value]) -> int:
    if not 1 <= (scanned := node.attribute("num_scan_inputs")) <= len(operands):
        raise FormatError(f"it cannot scan {scanned} of its {len(operands)} inputs")
    return int(len(operands) - scanned)


@reads("Scan", since=8)
def scan_of_batches(node: SourceNode) -> Sequence[Value]:
    """In opset 8 every operand has a batch axis. So this is a Scan nested in a Scan over it."""
    if node.optional(0):
        raise UnsupportedError("Scan with sequence_lens")
    operands, inner = node.inputs(1), Builder()
    items, carried = [inner.input("", _item(x)) for x in operands], _count_carried(node, operands)
    op, own, captured = _scan(node, inner, items[:carried], items[carried:], "directions")
    results = inner.node(op, [*own, *(inner.input(v.name, v.type) for v in captured)]).outputs
    body = inner.finish({str(i): value for i, value in enumerate(results)})
    return node.build.node(Scan(body=body, scanned=len(operands)), [*operands, *captured]).outputs


@reads("Scan", since=9)
def scan(node: SourceNode) -> Sequence[Value]:
    operands = node.inputs()
    carried = _count_carried(node, operands)

    def each(name: str, values: Sequence[Value]) -> list[tuple[Value, int]]:
        return list(
            zip(values, per_axis(name, node.attribute(name, ()), len(values), 0), strict=True)
        )

    def move(x: Value, axis: int, *, to_front: bool) -> Value:
        if axis == 0:
            return x

        def transpose(build: Frame, x: Value) -> list[Value]:
            moved = normalize_axis(axis, x.rank or 0)
            order = (moved, *(i for i in range(x.rank or 0) if i != moved))
            return [build(Transpose(order=order if to_front else inverse(order)), x)]

        if x.rank is None:
            return read_for_each_rank(node.build, x, transpose)[0]
        return transpose(node.build, x)[0]

    sequences = [
        move(x, axis, to_front=True) for x, axis in each("scan_input_axes", operands[carried:])
    ]
    op, own, captured = _scan(
        node, node.build, operands[:carried], sequences, "scan_input_directions"
    )
    results = node.build.node(op, [*own, *captured]).outputs
    stacked = each("scan_output_directions", results[carried:])
    ordered = [node.build(_BACKWARDS, y) if back else y for y, back in stacked]
    moved = (move(y, axis, to_front=False) for y, axis in each("scan_output_axes", ordered))
    return [*results[:carried], *moved]
