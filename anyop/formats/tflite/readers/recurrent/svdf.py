"""SVDF: a dense layer, each of whose outputs is then filtered over the most recent calls."""

from __future__ import annotations

from .....framework import DType, Value
from .....framework.errors import FormatError
from .....framework.types import require_shape
from .....ops import elementwise as ew
from .....ops.indexing import Concat, Slice
from .....ops.integer import IntegerMatMul, Requantize
from .....ops.linear import MatMul
from .....ops.reduction import ReduceSum
from .....ops.shape import Reshape, Transpose, Unsqueeze
from ... import codes
from ...products import hybrid_input
from ...source import SourceNode, reads
from .state import activation, read_state, write_state

_INPUT, _FEATURE_WEIGHTS, _TIME_WEIGHTS, _BIAS, _STATE = range(5)


@reads("SVDF")
def svdf(node: SourceNode) -> Value:
    require_shape("the input", node.input(_INPUT).tensor, (None, None))
    require_shape("the time weights", node.input(_TIME_WEIGHTS).tensor, (None, None))
    rank, filters, memory = node.option("rank"), *(node.size(_TIME_WEIGHTS, i) for i in (0, 1))
    if rank < 1 or not filters * memory or filters % rank:
        raise FormatError(f"{filters} filters of length {memory} do not make units of rank {rank}")
    activate, asymmetric = activation(node), node.option("asymmetric_quantize_inputs")

    features = _integer_features(node) if node.is_quantized else _real_features(node, asymmetric)
    past = read_state(node, _STATE, node.length(_INPUT, 0), filters, memory)
    kept = node(Slice(starts=(1,), ends=(memory,), axes=(2,)), past)
    history = node(Concat(axis=2), kept, node(Unsqueeze(axes=(2,)), features))
    write_state(node, _STATE, node(Reshape(shape=(-1, filters * memory)), history))

    if node.is_quantized:
        history = node(
            ew.Subtract(), node.cast(history, DType.int32), codes.coding(node, _STATE).zp
        )
        weights = node.cast(node.input(_TIME_WEIGHTS), DType.int32)
    else:
        weights = codes.real(node, _TIME_WEIGHTS)
    by_unit = Reshape(shape=(-1, filters // rank, rank * memory))
    y = node(ReduceSum(axes=(2,)), node(by_unit, node(ew.Multiply(), history, weights)))
    y = node(ew.Add(), y, node.input(_BIAS)) if node.has(_BIAS) else y
    if not node.is_quantized:
        return activate(y)
    # The integer kernel applies no activation. Only the range of the result's codes clips it.
    scale = _ratio(node, _STATE, _TIME_WEIGHTS, None)
    return codes.requantized(node, y, scale, "double", codes.UNBOUNDED)


def _real_features(node: SourceNode, asymmetric: bool) -> Value:
    x = hybrid_input(node, node.input(_INPUT), _FEATURE_WEIGHTS, asymmetric=asymmetric)
    return node(MatMul(), x, node(Transpose(), codes.real(node, _FEATURE_WEIGHTS)))


def _integer_features(node: SourceNode) -> Value:
    """The newest entries of the state, in its codes."""
    weights = node(Transpose(), node.input(_FEATURE_WEIGHTS))
    sums = node(IntegerMatMul(), node.input(_INPUT), weights, codes.zero_point(node, _INPUT))
    scale = _ratio(node, _INPUT, _FEATURE_WEIGHTS, _STATE)
    multiplier, shift, _ = codes.scale_operands(node, scale, "double")
    op = Requantize(rounding="double", dtype=codes.coding(node, _STATE).dtype)
    return node(op, sums, multiplier, shift, codes.zero_point(node, _STATE))


def _ratio(node: SourceNode, a: int, b: int, over: int | None) -> float:
    """scale(a) * scale(b) / scale(over) in float32, for inputs by index. None is the result."""
    first, second, divisor = (codes.coding(node, i).scale for i in (a, b, over))
    return float(first * second / divisor)
