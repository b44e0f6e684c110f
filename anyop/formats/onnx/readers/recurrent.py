"""The recurrent layers: RNN, GRU and LSTM."""

from __future__ import annotations

from collections.abc import Sequence

from ....framework import Value
from ....framework.errors import FormatError, UnsupportedError
from ....framework.types import differ
from ....ops.recurrent import ACTIVATIONS, Recurrent
from ....ops.shape import Transpose
from ..source import SourceNode, reads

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


@reads("RNN", "GRU", "LSTM", since=7)
def recurrent(node: SourceNode) -> Sequence[Value]:
    return recurrent_layer(node, node.op_type, node.optionals())


def recurrent_layer(node: SourceNode, cell: str, given: Sequence[Value | None]) -> Sequence[Value]:
    spellings = {name.lower(): name for name in ACTIVATIONS}
    names = [spellings.get(name.lower(), name) for name in node.attribute("activations", ())]
    if unknown := set(names) - set(ACTIVATIONS):
        raise UnsupportedError(f"{node.op_type} with the activation {unknown.pop()!r}")
    direction = node.choice("direction", "forward", ["forward", "reverse", "bidirectional"])
    if cell == "RNN" and direction != "bidirectional":
        names = names[:1]  # the schema's default lists two whatever the direction

    def parameters(attribute: str, defaults: dict[str, float]) -> list[float]:
        """The file lists values only for the activations that take one."""
        given = iter(node.attribute(attribute, ()))
        return [next(given, defaults[name]) if name in defaults else 0.0 for name in names]

    op = Recurrent.of(
        cell=cell,
        direction=direction,
        activations=names,
        alphas=parameters("activation_alpha", ALPHAS),
        betas=parameters("activation_beta", BETAS),
        clip=node.attribute("clip", None),
        linear_before_reset=bool(node.attribute("linear_before_reset", 0)),
        input_forget=bool(node.attribute("input_forget", 0)),
    )
    recurrence = given[2] if any(given[2:3]) else None
    hidden = recurrence.shape[-1] if recurrence and recurrence.shape else None
    if differ(node.attribute("hidden_size", None), hidden):
        raise FormatError(f"hidden_size does not fit its recurrence, {node.input(2).type}")
    if not node.choice("layout", 0, [0, 1]):
        return node.build.node(op, given).outputs
    # With layout 1 the batch comes first, in x (input 0) and in the initial states (5 and 6).
    swap = Transpose(order=(1, 0, 2))
    operands = [node.build(swap, v) if v and i in (0, 5, 6) else v for i, v in enumerate(given)]
    every, *last = node.build.node(op, operands).outputs
    return [node.build(Transpose(order=(2, 0, 1, 3)), every), *(node.build(swap, v) for v in last)]
