"""Subjects with a fault planted in them."""

import os
import signal
import time
from dataclasses import replace

import numpy as np

import anyop
from anyop.conformance import Adapter, Subject
from anyop.conformance.subjects import OnBackend
from anyop.framework import Builder, DType
from anyop.framework.errors import UnsupportedError
from anyop.framework.evaluate import apply, evaluate
from anyop.framework.namespace import HOST

#: For each fault: the op that has it, and `fault(right, op, *arrays)`. `right` is the definition.
FAULTS = {}


class Planted(Subject):
    """The definitions, but for one op."""

    def __init__(self, op_name="Round", fault=None):
        self.op_name = op_name
        self.fault = fault or FAULTS["round_ties_away_from_zero"][1]

    def prepare(self, graph):
        def run_op(op, xp, inputs, types):
            if op.name != self.op_name:
                return apply(op, xp, inputs, types)

            def right(op, *arrays):
                return op.compute(xp, *arrays)

            return apply(op, xp, inputs, types, lambda xp, *arrays: self.fault(right, op, *arrays))

        def run(feeds):
            given = [feeds[value.name] for value in graph.inputs]
            return [np.array(y) for y in evaluate(graph, HOST, given, run_op)]

        return run


def planted(op_name):
    def register(function):
        FAULTS[function.__name__] = op_name, function
        return function

    return register


def ignoring(op_name, **attributes):
    """The fault of reading attributes as if they had other values."""
    name = "_".join((op_name, "ignores", *attributes))
    FAULTS[name] = op_name, lambda right, op, *arrays: right(replace(op, **attributes), *arrays)


ignoring("AvgPool", exclude_pad=False)
ignoring("MaxPool", rounding_type="floor")
ignoring("BatchNorm", epsilon=0.0)
ignoring("Gelu", mode="gelu_tanh")
ignoring("ArgMax", last=False)
ignoring("Cast", saturate=False)
ignoring("Quantize", ties="away")
ignoring("Resample", antialias=False)
ignoring("Resample", nearest_mode="round_prefer_floor")


def tf32(x):
    if x.dtype != np.float32:
        return x
    return ((x.copy().view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


@planted("Conv")
def pad_off_by_one(right, op, *arrays):
    if op.pads_end[0]:
        begin, end = (
            (op.pads_begin[0] + 1, *op.pads_begin[1:]),
            (op.pads_end[0] - 1, *op.pads_end[1:]),
        )
        op = replace(op, pads_begin=begin, pads_end=end)
    return right(op, *arrays)


@planted("Conv")
def flipped_kernel(right, op, x, weight, *bias):
    return right(op, x, np.flip(weight, op.weights_format.index("X")), *bias)


@planted("Conv")
def odd_padding_at_the_wrong_end(right, op, *arrays):
    return right(replace(op, auto_pad=op.auto_pad.replace("lower", "upper")), *arrays)


@planted("Conv")
def conv_in_tf32(right, op, x, weight, *bias):
    return right(op, tf32(x), tf32(weight), *bias)


@planted("Conv")
def ragged_last_tile_of_channels(right, op, *arrays):
    y = right(op, *arrays).copy()
    channels = np.moveaxis(y, 1 if op.data_format == "NCX" else -1, 0)
    if len(channels) > 64:
        channels[len(channels) // 16 * 16 :] = 0
    return y


@planted("Conv")
def depthwise_drops_its_bias(right, op, x, weight, *bias):
    return right(op, x, weight, *(bias if op.groups < 8 else ()))


@planted("ConvTranspose")
def output_padding_at_the_start(right, op, *arrays):
    first = op.data_format.index("X")
    return np.roll(right(op, *arrays), op.output_padding[0], first)


@planted("MatMul")
def matmul_in_tf32(right, op, a, b):
    return right(op, tf32(a), tf32(b))


@planted("MatMul")
def ragged_last_tile_of_depth(right, op, a, b):
    if a.shape[-1] > 128:
        a = np.where(np.arange(a.shape[-1]) < a.shape[-1] // 8 * 8, a, 0)
    return right(op, a, b)


@planted("ReduceSum")
def accumulates_in_float16(right, op, x):
    if x.dtype != np.float32 or not np.array_equal(x.astype(np.float16), x):
        return right(op, x)
    return np.sum(x, op.axes, np.float16, keepdims=op.keep_dims).astype(x.dtype)


@planted("MaxPool")
def padding_wins(right, op, x):
    return op.reduce_windows(HOST, x, np.maximum, 0)


@planted("MaxPool")
def nan_loses(right, op, x):
    return op.reduce_windows(HOST, x, np.fmax, HOST.lowest(x))


@planted("AvgPool")
def overhang_counts(right, op, x):
    if op.exclude_pad:
        return right(op, x)
    return op.reduce_windows(HOST, x, np.add, 0) / int(np.prod(op.kernel))


@planted("Resample")
def half_pixel_shift(right, op, x):
    if op.coordinate_transformation_mode == "half_pixel":
        op = replace(op, coordinate_transformation_mode="asymmetric")
    return right(op, x)


@planted("Quantize")
def multiplies_by_the_reciprocal(right, op, x, scales, *zps):
    return right(op, x * (1 / scales), np.ones_like(scales), *zps)


@planted("Quantize")
def zero_point_before_rounding(right, op, x, scales, zps=None):
    if zps is None or op.dtype not in (DType.int8, DType.uint8) or op.precision:
        return right(op, x, scales, zps)
    return right(op, x / scales + zps.astype(x.dtype), np.ones_like(scales))


@planted("Dequantize")
def dropped_zero_point(right, op, codes, scales, *zps):
    return right(op, codes, scales)


@planted("IntegerMatMul")
def pairs_saturate_in_16_bits(right, op, a, b, *zps):
    if a.ndim != 2 or b.ndim != 2 or len(b) % 2 or zps:
        return right(op, a, b, *zps)
    products = a.astype(np.int32)[:, :, None] * b.astype(np.int32)
    return np.clip(products[:, ::2] + products[:, 1::2], -(2**15), 2**15 - 1).sum(1, np.int32)


@planted("IntegerConv")
def sums_in_float32(right, op, *arrays):
    return right(op, *arrays).astype(np.float32).astype(np.int32)


@planted("Round")
def round_ties_away_from_zero(right, op, x):
    return np.where(abs(x) % 1 == 0.5, x + np.copysign(0.5, x), right(op, x))


@planted("Cast")
def bfloat16_truncates(right, op, x):
    if op.dtype is DType.bfloat16 and x.dtype == np.float32:
        x = (x.copy().view(np.uint32) & 0xFFFF0000).view(np.float32)
    return right(op, x)


@planted("Divide")
def integer_quotient_is_floored(right, op, a, b):
    return a // b if a.dtype.kind == "i" else right(op, a, b)


@planted("Add")
def int64_by_way_of_float64(right, op, a, b):
    return (a.astype(float) + b).astype(a.dtype) if a.dtype == np.int64 else right(op, a, b)


@planted("Multiply")
def flushes_subnormals_unasked(right, op, a, b):
    y = right(op, a, b)
    return np.where(abs(y) < np.finfo(np.float32).tiny, 0, y) if y.dtype == np.float32 else y


@planted("Exp")
def exp_is_slightly_off(right, op, x):
    return right(op, x) * (1 + 3e-6 * (x.dtype == np.float32))


@planted("Softmax")
def softmax_overflows(right, op, x):
    return np.exp(x) / np.exp(x).sum(op.axis, keepdims=True)


@planted("Pad")
def reflection_repeats_the_edge(right, op, *arrays):
    return right(replace(op, mode=op.mode.replace("reflect", "symmetric")), *arrays)


@planted("Relu")
def writes_to_its_input(right, op, x):
    return np.maximum(x, 0, out=x) if x.flags.writeable else right(op, x)


@planted("Abs")
def ignores_strides(right, op, x):
    return right(op, x.ravel("K").reshape(x.shape))


@planted("ReduceMax")
def fails_on_no_elements(right, op, x):
    return np.max(x, op.axes, keepdims=op.keep_dims)


# Faults of real size. Unlike the generated ones they misread an operand, so only a case whose
# result depends on that part of it can show them.


def without_tail(x, axis, fill):
    """`x`, but `fill` for what is left over of a long axis after its last vector of 16."""
    lines = np.moveaxis(x, axis, -1).copy()
    if lines.shape[-1] > 4096:
        lines[..., lines.shape[-1] // 16 * 16 :] = fill
    return np.moveaxis(lines, -1, axis)


@planted("ReduceMax")
def maximum_misses_a_long_tail(right, op, x):
    return right(op, without_tail(x, op.axes[-1], HOST.lowest(x)) if op.axes else x)


@planted("ReduceMean")
def mean_misses_a_long_tail(right, op, x):
    return right(op, without_tail(x, op.axes[-1], 0) if op.axes else x)


@planted("TopK")
def top_k_misses_a_long_tail(right, op, x):
    return right(op, without_tail(x, op.axis, 0))


@planted("MatMul")
def product_misses_a_long_tail(right, op, a, b):
    return right(op, without_tail(a, -1, 0), b)


@planted("MatMul")
def float64_product_in_float32(right, op, a, b):
    return right(op, a.astype(np.float32).astype(a.dtype) if a.dtype == np.float64 else a, b)


@planted("Conv")
def deep_conv_misses_a_tail(right, op, x, *others):
    return right(op, without_tail(x, 1 if op.data_format == "NCX" else -1, 0), *others)


@planted("Gather")
def indices_have_16_bits(right, op, x, indices):
    return right(op, x, indices.astype(np.int16))


@planted("Concat")
def operands_past_64_are_reversed(right, op, *parts):
    return right(op, *parts[:64], *parts[:63:-1])


@planted("IntegerConv")
def wide_strided_depthwise_pads_with_zero(right, op, x, weight, *others):
    if op.groups < 256 or max(op.strides) == 1 or len(others) < 2:
        return right(op, x, weight, *others)
    pads = list(zip(op.pads_begin, op.pads_end, strict=True))
    pads = [(0, 0), (0, 0), *pads] if op.data_format == "NCX" else [(0, 0), *pads, (0, 0)]
    none = (0,) * len(op.strides)
    return right(replace(op, pads_begin=none, pads_end=none), np.pad(x, pads), weight, *others)


@planted("Elementary")
def sine_reduces_its_argument_in_float32(right, op, x):
    is_far = (abs(x) > 1e5) & (abs(x) < 1e7) & (op.function == "sin")
    return right(op, np.where(is_far, x % np.float32(2 * np.pi), x))


@planted("Random")
def normal_draws_are_too_narrow(right, op):
    return right(op) * (0.9 if op.distribution == "normal" else 1)


@planted("Random")
def draws_repeat_after_4096(right, op):
    return np.resize(np.ravel(right(op))[:4096], op.shape)


@planted("Random")
def unseeded_ops_share_their_draws(right, op):
    return right(replace(op, seed=op.seed or 1))


class Moody(Planted):
    """Dies on Floor, hangs on Ceil, raises on Abs, declines Exp, and is wrong on Round."""

    def prepare(self, graph):
        match graph.nodes[-1].op.name:
            case "Floor":
                os.kill(os.getpid(), signal.SIGKILL)
            case "Ceil":
                time.sleep(600)
            case "Abs":
                raise RuntimeError("<b>no</b> \x1b")
            case "Exp":
                raise UnsupportedError("no Exp")
        return super().prepare(graph)


class Reloaded(Adapter):
    """anyop as another runtime, which shows whether the ONNX that adapters get is right."""

    def load(self, model):
        compiled = anyop.compile(anyop.load(model), "portable")
        return lambda feeds: list(compiled(**feeds).values())


class Miscompiled(Subject):
    """The numpy backend, after the first constant of the node `name` has been scaled a little."""

    def __init__(self, name="second"):
        self.name = name

    def prepare(self, graph):
        build = Builder()
        renamed = {value: build.input(value.name, value.type) for value in graph.inputs}
        for node in graph.nodes:
            operands = dict(renamed)
            if self.name in node.sources and node.operands:
                weight = next(value for value in node.operands if value.constant is not None)
                operands[weight] = build.constant(weight.constant * np.float32(1.01))
            renamed.update(zip(node.outputs, build.copy(node, operands).outputs, strict=True))
        outputs = {name: renamed[value] for name, value in graph.outputs.items()}
        return OnBackend("numpy").prepare(build.finish(outputs))
