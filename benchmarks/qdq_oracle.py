"""The exact result of a statically quantised ONNX network. It shares no code with anyop.

Sums are integers and are scaled once, in float32, as in ONNX Runtime's QLinearConv. Every other op
is dequantise, op, quantise in float32, just as the file says. It knows the ops of the zoo's CNNs.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view


class Scaled(NamedTuple):
    """The real values `count * scale / divisor`, with `count` a whole number held in float64."""

    count: np.ndarray
    scale: np.ndarray
    divisor: int = 1

    def real(self) -> np.ndarray:
        return self.count.astype(np.float32) * self.scale


def first_output(path: str, feeds: dict[str, np.ndarray]) -> np.ndarray:
    """One item of the batch at a time, since every tensor is kept."""
    graph = onnx.load(path).graph
    items = zip(*(np.split(x, len(x)) for x in feeds.values()), strict=True)
    return np.concatenate([_evaluate(graph, dict(zip(feeds, item, strict=True))) for item in items])


def _evaluate(graph: onnx.GraphProto, feeds: dict[str, np.ndarray]) -> np.ndarray:
    values: dict[str, Any] = {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
    values |= feeds
    for node in graph.node:
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        match node.op_type, [values[name] for name in node.input]:
            case "QuantizeLinear", [x, scale, zero]:
                y = _quantize(x, scale, zero)
            case "DequantizeLinear", [codes, scale, zero]:  # per tensor, or along axis 0
                y = Scaled((codes.T.astype(float) - zero).T, scale)
            case "Conv", [x, weight, bias]:
                y = _convolve(x, weight, bias, attributes)
            case "Gemm", [x, weight, bias] if attributes.get("transB"):
                y = Scaled(x.count @ weight.count.T + bias.count, x.scale * weight.scale)
            case "GlobalAveragePool", [x]:
                y = Scaled(x.count.sum((2, 3), keepdims=True), x.scale, x.count[0, 0].size)
            case "Add", [a, b]:
                y = a.real() + b.real()
            case "MaxPool", [x]:
                y = _windows(x.real(), attributes, -np.inf).max((4, 5))
            case "Flatten", [x]:
                y = x.real().reshape(len(x.count), -1)
            case _:
                raise NotImplementedError(f"the oracle does not know this form of {node.op_type}")
        values[node.output[0]] = y
    return values[graph.output[0].name].real()


def _windows(x: np.ndarray, attributes: dict[str, Any], fill: float) -> np.ndarray:
    top, left, bottom, right = attributes["pads"]
    x = np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)], constant_values=fill)
    down, across = attributes["strides"]
    return sliding_window_view(x, attributes["kernel_shape"], (2, 3))[:, :, ::down, ::across]


def _convolve(x: Scaled, weight: Scaled, bias: Scaled, attributes: dict[str, Any]) -> Scaled:
    taps, groups = _windows(x.count, attributes, 0), attributes["group"]
    taps = taps.reshape(len(taps), groups, -1, *taps.shape[2:])
    filters = weight.count.reshape(groups, -1, *weight.count.shape[1:])
    sums = np.einsum("ngchwij,gocij->ngohw", taps, filters, optimize=True)
    sums = sums.reshape(len(sums), -1, *sums.shape[3:]) + bias.count[:, None, None]
    return Scaled(sums, (x.scale * weight.scale)[:, None, None])


def _quantize(x: Scaled | np.ndarray, scale: np.ndarray, zero: np.ndarray) -> np.ndarray:
    if isinstance(x, Scaled):
        steps = x.count.astype(np.float32) * (x.scale / (scale * np.float32(x.divisor)))
    else:
        steps = x / scale
    limits = np.iinfo(zero.dtype)
    return np.clip(np.round(steps) + zero, limits.min, limits.max).astype(zero.dtype)
