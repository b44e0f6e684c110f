"""Control flow and recurrent layers."""

from __future__ import annotations

from collections.abc import Sequence

from ....framework import Builder, DType, Graph, Op, TensorType, Type, Value
from ....framework.errors import FormatError, UnsupportedError
from ....framework.op import normalize_axis
from ....framework.types import differ, either
from ....ops.indexing import Slice
from ....ops.recurrent import ACTIVATIONS, Recurrent
from ....ops.shape import Transpose, inverse
from ....ops.structure import If, Loop, Scan
from ....ops.support.vocabulary import per_axis
from ..source import SourceNode, reads
from ..tensors import read_shape

#: The activations that take an alpha, and those that take a beta, with their defaults.
ALPHAS = {
    "Affine": 1.0,
    "Elu": 1.0,
    "HardSigmoid": 0.2,
    "LeakyRelu": 0.01,
    "ScaledTanh": 1.0,
    "ThresholdedRelu": 1.0,
}
BETAS = {"Affine": 0.0, "HardSigmoid": 0.5, "ScaledTanh": 1.0}

_BACKWARDS = Slice(starts=(-1,), ends=(-(2**63),), steps=(-1,))


@reads("If")
def if_(node: SourceNode) -> Sequence[Value]:
    names, known = ("then_branch", "else_branch"), node.build.known(node.input(0))
    if known is not None and known.size == 1:
        node.ignore(*names)  # the other one never runs, and need not fit these shapes
        return node.inline(names[0 if known.item() else 1], node.build)
    (then_branch, else_branch), captured = node.branches(*names, types=())
    op = If(then_branch=then_branch, else_branch=else_branch)
    return node.build.node(op, [node.input(0), *captured]).outputs


def _body(
    node: SourceNode, types: list[Type], inputs: slice, outputs: slice
) -> tuple[Graph, list[Value]]:
    """The body, read again until the `types` of its carried inputs admit its carried outputs."""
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
    operands = [node.optional(0), node.optional(1), *initial, *captured]
    return node.build.node(Loop(body=body, carried=len(initial)), operands).outputs


def _item(value: Value) -> TensorType:
    return value.tensor.reshaped(value.shape and value.shape[1:])


def _scan(
    node: SourceNode, build: Builder, state: Sequence[Value], sequences: Sequence[Value], name: str
) -> tuple[Op, list[Value], list[Value]]:
    """A Scan, its own operands, and what it captures. The attribute `name` gives directions."""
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
    """Opset 8 gave every operand a batch axis, so this is a scan over that axis of a scan."""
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
        if x.rank is None:
            raise UnsupportedError("Scan along a later axis of a value of unknown rank")
        axis = normalize_axis(axis, x.rank)
        order = (axis, *(i for i in range(x.rank) if i != axis))
        return node.build(Transpose(order=order if to_front else inverse(order)), x)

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


@reads("RNN", "GRU", "LSTM", since=7)
def recurrent(node: SourceNode) -> Sequence[Value]:
    spellings = {name.lower(): name for name in ACTIVATIONS}
    names = [spellings.get(name.lower(), name) for name in node.attribute("activations", ())]
    if unknown := set(names) - set(ACTIVATIONS):
        raise UnsupportedError(f"{node.op_type} with the activation {unknown.pop()!r}")
    direction = node.choice("direction", "forward", ["forward", "reverse", "bidirectional"])
    if node.op_type == "RNN" and direction != "bidirectional":
        names = names[:1]  # the schema's default lists two whatever the direction

    def parameters(attribute: str, defaults: dict[str, float]) -> list[float]:
        """The file lists values only for the activations that take one."""
        given = iter(node.attribute(attribute, ()))
        return [next(given, defaults[name]) if name in defaults else 0.0 for name in names]

    op = Recurrent.of(
        cell=node.op_type,
        direction=direction,
        activations=names,
        alphas=parameters("activation_alpha", ALPHAS),
        betas=parameters("activation_beta", BETAS),
        clip=node.attribute("clip", None),
        linear_before_reset=bool(node.attribute("linear_before_reset", 0)),
        input_forget=bool(node.attribute("input_forget", 0)),
    )
    if differ(node.attribute("hidden_size", None), (node.input(2).shape or [None])[-1]):
        raise FormatError(f"hidden_size does not fit its recurrence, {node.input(2).type}")
    if not node.choice("layout", 0, [0, 1]):
        return node.build.node(op, node.optionals()).outputs
    swap = Transpose(order=(1, 0, 2))  # batch first to time first, or directions first
    operands = [
        node.build(swap, v) if v and i in (0, 5, 6) else v for i, v in enumerate(node.optionals())
    ]
    every, *last = node.build.node(op, operands).outputs
    return [node.build(Transpose(order=(2, 0, 1, 3)), every), *(node.build(swap, v) for v in last)]
