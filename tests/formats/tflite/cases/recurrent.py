"""Layers with state, in float32, with int8 weights, and on codes."""

import numpy as np

from tests.formats.tflite.cases.draw import FLOAT, NONE, RELU, RELU6, SIGNED, Draw, case
from tests.formats.tflite.models import Tensor, constant, options

TANH = 4


def variable(dtype, *shape, **others):
    return Tensor(dtype, shape, fields={"isVariable": True}, **others)


def weights(draw, dtype, *shape, size=0.4, scale=None):
    """Random values of about `size`, as floats or as symmetric codes."""
    values = draw.rng.normal(0, size, shape)
    if dtype == "float32":
        return constant(values, dtype)
    scale = np.float32(scale or np.abs(values).max() / np.iinfo(dtype).max)
    return constant(np.round(values / scale), dtype, scale=scale)


def lstm_operands(draw, shape, batch, parts="", hybrid=False):
    """`parts` names the optional ones: coupled, peephole, projection, norm, diagonal."""
    cells, outputs = 8, 5 if "projection" in parts else 8
    matrix = "int8" if hybrid or draw.is_codes else "float32"
    vector, bias = ("int16", "int32") if draw.is_codes else (matrix, "float32")
    x = draw.x(*shape, about=0.01)

    def each_gate(make):
        return [None if i == 0 and "coupled" in parts else make() for i in range(4)]

    def optional(part, make):
        return make() if part in parts else None

    def recurrent():
        if "diagonal" in parts:
            return weights(draw, "float32", cells)
        return weights(draw, matrix, cells, outputs)

    def norm():
        return weights(draw, "int16" if draw.is_codes else "float32", cells, size=1)

    state = {"scale": draw.scale(0.01), "zp": 3} if draw.is_codes else {}
    cell = variable("int16", batch, cells, scale=2.0**-11) if draw.is_codes else None
    inputs = [
        x,
        *each_gate(lambda: weights(draw, matrix, cells, shape[-1])),
        *each_gate(recurrent),
        *each_gate(lambda: optional("peephole", lambda: weights(draw, vector, cells)))[:3],
        *each_gate(lambda: weights(draw, bias, cells, scale=1e-4)),
        optional("projection", lambda: weights(draw, matrix, outputs, cells)),
        optional("projection", lambda: weights(draw, bias, outputs, scale=1e-4)),
        variable(draw.dtype, batch, outputs, **state),
        cell or variable("float32", batch, cells),
        *each_gate(lambda: optional("norm", norm)),
    ]
    hidden = {"scale": draw.scale(0.008), "zp": -4} if "projection" in parts else state
    gates = [Tensor("int16", scale=draw.scale(5e-4)) for _ in range(4)]
    intermediates = [*gates, Tensor("int8", **hidden)] if draw.is_codes else []
    return inputs, Tensor(draw.dtype, **state), intermediates


LSTMS = {
    "plain": {},
    "time_major": {"timeMajor": True, "cellClip": 0.7},
    "coupled_peephole": {"parts": "coupled peephole"},
    "projected": {"parts": "peephole projection", "projClip": 0.5},
    "normalised": {"parts": "norm projection"},
}
HYBRID = {f"int8_weights_{name}": each | {"hybrid": True} for name, each in LSTMS.items()}


@case("UNIDIRECTIONAL_SEQUENCE_LSTM", SIGNED, **LSTMS)
@case(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    FLOAT,
    **HYBRID,
    relu6={"fusedActivationFunction": RELU6},
    diagonal={"parts": "diagonal", "diagonalRecurrentTensors": True},
    int8_weights_centred={"hybrid": True, "parts": "projection", "asymmetricQuantizeInputs": True},
)
def sequence_lstm(draw, parts="", hybrid=False, **fields):
    batch = 3 if fields.get("timeMajor") else 2
    inputs, y, intermediates = lstm_operands(draw, (2, 3, 6), batch, parts, hybrid)
    table = options("UnidirectionalSequenceLSTM", **{"fusedActivationFunction": TANH} | fields)
    return inputs, y, table, intermediates


@case("LSTM", SIGNED, plain={}, complete={"parts": "peephole projection norm"})
def lstm(draw, parts=""):
    inputs, y, intermediates = lstm_operands(draw, (2, 6), 2, parts)
    return inputs, y, options("LSTM", fusedActivationFunction=TANH), intermediates


@case("SVDF", SIGNED, plain={}, rank_2={"rank": 2})
@case(
    "SVDF",
    FLOAT,
    unbiased={"has_bias": False, "fusedActivationFunction": NONE},
    tanh={"fusedActivationFunction": TANH},
    int8_weights={"hybrid": True},
    int8_weights_centred={"hybrid": True, "asymmetricQuantizeInputs": True},
)
def svdf(draw, rank=1, hybrid=False, has_bias=True, **fields):
    batch, filters, memory = 4, 32, 3
    matrix = "int8" if hybrid or draw.is_codes else "float32"
    time, bias = ("int16", "int32") if draw.is_codes else (matrix, "float32")
    state = variable("float32", batch, filters * memory)
    if draw.is_codes:
        state = variable("int16", *state.shape, scale=Draw("int16", draw.rng).scale(0.3))
    inputs = [
        draw.x(batch, 5),
        weights(draw, matrix, filters, 5),
        weights(draw, time, filters, memory),
        weights(draw, bias, filters // rank, scale=1e-7) if has_bias else None,
        state,
    ]
    table = options("SVDF", rank=rank, **{"fusedActivationFunction": RELU} | fields)
    return inputs, draw.y(), table
