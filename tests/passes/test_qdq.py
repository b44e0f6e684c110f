"""Each group is checked for the ops that it becomes, and against the graph as it was written."""

import numpy as np
import onnx
import onnxruntime
import pytest

import anyop
from anyop.framework import Builder, DType, Preferences, TensorType
from anyop.framework.evaluate import evaluate
from anyop.framework.namespace import HOST
from anyop.ops.activation import Clip, Relu, Sigmoid
from anyop.ops.convolution import Conv, ConvTranspose
from anyop.ops.elementwise import Add, Multiply
from anyop.ops.indexing import Concat, Pad
from anyop.ops.linear import MatMul
from anyop.ops.pooling import AvgPool, MaxPool
from anyop.ops.quantization import Dequantize, Quantize
from anyop.ops.reduction import ReduceMean
from anyop.ops.resampling import Resample
from anyop.ops.shape import Flatten, Transpose
from anyop.passes import QdqToIntegers, default_pipeline
from tests.formats.onnx.models import (
    assert_same,
    parse,
    run,
    run_peer,
    run_peer_unsaturated,
)

SHAPE = (2, 4, 7, 6)
CODES = np.random.default_rng(0).integers(0, 256, SHAPE, np.uint8)
SCALE = np.float32(0.0213)


class Group(Builder):
    """A graph from the codes "x" to the codes "y"."""

    def __init__(self, shape=SHAPE):
        super().__init__()
        self.rng = np.random.default_rng(1)
        self.codes = self.input("x", TensorType(DType.uint8, shape))
        self.x = self.real(self.codes)

    def real(self, codes, scale=SCALE, zp=101):
        return self(Dequantize(), codes, self.float(scale), self.constant(zp, codes.dtype))

    def float(self, values):
        return self.constant(values, DType.float32)

    def weight(self, shape, axis=None, dtype=DType.int8, zp=0):
        """A weight with a scale for each index of `axis`, and those scales."""
        along = [n if i == axis else 1 for i, n in enumerate(shape)]
        scales = np.float32(self.rng.uniform(0.1, 0.3, along) / dtype.limits[1])
        codes = self.constant(self.rng.integers(*dtype.limits, shape).astype(dtype.numpy))
        return self.real(codes, scales, zp), scales.reshape(-1)

    def bias(self, scales):
        counts = self.constant(self.rng.integers(-5000, 5000, scales.shape), DType.int32)
        return self.real(counts, scales, 0)

    def finished(self, y, scale=0.0317, zp=120):
        parameters = self.float(scale), self.constant(zp, DType.uint8)
        return self.finish({"y": self(Quantize(dtype=DType.uint8), y, *parameters)})


def conv(g, x=None, bias_scale=SCALE, **weight):
    w, scales = g.weight((6, 2, 3, 3), 0, **weight)
    return g(Conv(groups=2, pads_begin=(1,)), x or g.x, w, g.bias(scales * bias_scale))


def conv_transpose(g):
    w, scales = g.weight((4, 3, 3, 3), 1, DType.uint8, zp=[[[[120]], [[128]], [[131]]]])
    return g(ConvTranspose(groups=2, strides=(2,)), g.x, w, g.bias(np.tile(scales, 2) * SCALE))


def gemm(g):
    w, scales = g.weight((5, 168), 0)
    product = g(MatMul(), g(Flatten(), g.x), g(Transpose(), w))
    return g(Add(), product, g.bias(scales * SCALE))


def lone(op, **given):
    return lambda g: g(op(**given), g.x)


POOL = "Cast Subtract AvgPool Multiply Round Cast Requantize"
GROUPS = {
    "conv": (conv, "IntegerConv Requantize"),
    "conv_relu": (lambda g: g(Relu(), conv(g)), "IntegerConv Requantize"),
    "conv_clip": (lambda g: g(Clip(), conv(g), g.float(-1), g.float(2)), "IntegerConv Requantize"),
    "int4_weight": (lambda g: conv(g, dtype=DType.int4), "IntegerConv Requantize"),
    "other_bias_scale": (lambda g: conv(g, bias_scale=0.05), "IntegerConv Dequantize Add Quantize"),
    "pad_conv": (
        lambda g: conv(g, g(Pad(pads_end=(0, 0, 1, 2)), g.x)),
        "Pad IntegerConv Requantize",
    ),
    "conv_transpose": (conv_transpose, "IntegerConvTranspose Requantize"),
    "gemm": (gemm, "Flatten IntegerMatMul Add Requantize"),
    "two_activations": (
        lambda g: g(MatMul(), g.x, g(Transpose(order=(0, 1, 3, 2)), g.real(g.codes, 0.004, 128))),
        "Transpose IntegerMatMul Requantize",
    ),
    "mean": (lone(ReduceMean, axes=(2, 3)), "Cast Subtract ReduceSum Requantize"),
    "avg_pool": (lone(AvgPool, kernel=(3,), pads_begin=(1,), pads_end=(1,)), POOL),
    "ceil_pool": (lone(AvgPool, kernel=(2,), strides=(2,), rounding_type="ceil"), POOL),
    "max_pool": (lone(MaxPool, kernel=(3,), pads_end=(1,)), "MaxPool Dequantize Quantize"),
    "nearest": (lone(Resample, factors=(2,), axes=(2, 3)), "Resample Dequantize Quantize"),
    "swish": (lambda g: g(Multiply(), g.x, g(Sigmoid(), g.x)), "Lookup"),
    "concat": (
        lambda g: g(Concat(axis=1), g.x, g.real(g.codes, 0.0317, 120)),
        "Dequantize Quantize Concat",
    ),
    "weight_by_input_channel": (
        lambda g: g(Conv(), g.x, g.weight((6, 4, 1, 1), 1)[0]),
        "Dequantize Conv Quantize",
    ),
    "window_all_in_padding": (
        lone(MaxPool, kernel=(2,), pads_begin=(2,)),
        "Dequantize MaxPool Quantize",
    ),
    "negative_scale": (
        lambda g: g(MaxPool(kernel=(2,)), g.real(g.codes, -0.02)),
        "Dequantize MaxPool Quantize",
    ),
}


def op_names(graph):
    return " ".join(node.op.name for node in graph.nodes if node.inputs)


def assert_nearly_as_written(graph, got):
    """Regrouping may move a value that is all but a tie, and no other."""
    (want,) = evaluate(graph, HOST, [CODES])
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert len(np.unique(want)) > 4
    assert abs(got.astype(int) - want).max() <= 1 and np.mean(got != want) < 0.003


@pytest.mark.parametrize("name", GROUPS)
def test_group(name):
    make, ops = GROUPS[name]
    g = Group()
    graph = g.finished(make(g))
    optimised = default_pipeline()(graph)
    assert op_names(optimised) == ops
    (got,) = evaluate(optimised, HOST, [CODES])
    assert_nearly_as_written(graph, got)
    for backend in "numpy", "jax":
        np.testing.assert_array_equal(anyop.compile(graph, backend)(CODES)["y"], got)


@pytest.mark.parametrize("name", GROUPS)
def test_an_optimised_group_keeps_its_bits_in_standard_onnx(name, tmp_path):
    g = Group()
    graph = g.finished(GROUPS[name][0](g))
    anyop.save(default_pipeline()(graph), tmp_path / "model.onnx")
    want = anyop.compile(graph)(CODES)["y"]
    got = anyop.compile(anyop.load(tmp_path / "model.onnx"))(CODES)["y"]
    np.testing.assert_array_equal(got, want)
    if name != "window_all_in_padding":  # which ONNX Runtime refuses
        peer = run_peer_unsaturated(onnx.load(tmp_path / "model.onnx"), CODES)
        np.testing.assert_array_equal(peer, want)


@pytest.mark.parametrize("name", ["int4_weight", "avg_pool", "ceil_pool", "nearest"])
def test_a_group_saved_as_written_runs_under_the_optimiser_of_onnx_runtime(name, tmp_path):
    g = Group()
    graph = g.finished(GROUPS[name][0](g))
    anyop.save(graph, tmp_path / "model.onnx")
    (got,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": CODES})
    assert_nearly_as_written(graph, got)


@pytest.mark.parametrize("name", ["conv", "mean", "avg_pool", "ceil_pool", "nearest"])
def test_sizes_may_be_open(name):
    g = Group(("batch", 4, "height", "width"))
    graph = g.finished(GROUPS[name][0](g))
    assert op_names(QdqToIntegers()(graph)).endswith(GROUPS[name][1].split()[-1])
    assert_nearly_as_written(graph, anyop.compile(graph)(CODES)["y"])


@pytest.mark.parametrize("is_hosted", [False, True])
def test_a_linear_resize_gives_one_result_though_many_values_are_ties(is_hosted):
    g = Group()
    sizes = g.input("sizes", TensorType(DType.int64, (2,))) if is_hosted else (21, 12)
    y = g.hosted(Resample, g.x, sizes=sizes, axes=(2, 3), mode="linear").output
    graph, inputs = g.finished(y, SCALE, 101), [CODES, np.array([21, 12])][: 1 + is_hosted]
    (want,) = evaluate(graph, HOST, inputs)
    for backend in "numpy", "jax":
        np.testing.assert_array_equal(anyop.compile(graph, backend)(*inputs)["y"], want)


def test_the_same_parameters_on_both_sides_cancel():
    g = Group()
    graph = g.finished(g(Flatten(), g(MaxPool(kernel=(2,)), g.x)), SCALE, 101)
    assert op_names(QdqToIntegers()(graph)) == "MaxPool Flatten"


def test_watching_a_real_value_changes_no_code():
    g = Group()
    real = conv(g)
    real.name = "real"
    graph = g.finished(real)
    watched = anyop.compile(graph, outputs=["real", "y"])(CODES)
    np.testing.assert_array_equal(watched["y"], anyop.compile(graph)(CODES)["y"])


@pytest.mark.parametrize("is_conv", [True, False])
def test_a_bias_at_the_limit_of_int32_does_not_wrap(is_conv):
    g = Group()
    weight = g.real(g.constant(np.full((2, 4, 1, 1) if is_conv else (6, 2), 127, np.int8)), 1e-8, 0)
    bias = g.real(g.constant([2**31 - 9, 9 - 2**31], DType.int32), SCALE * np.float32(1e-8), 0)
    y = g(Conv(), g.x, weight, bias) if is_conv else g(Add(), g(MatMul(), g.x, weight), bias)
    graph = g.finished(y)
    assert "Requantize" in op_names(QdqToIntegers()(graph))
    assert np.unique(anyop.compile(graph)(CODES)["y"]).tolist() == [106, 134]


def test_sums_that_could_overflow_stay_real():
    g = Group((1, 70_000))
    weight = g.real(g.constant(np.full((70_000, 1), 127, np.int8)), 1e-6, 0)
    assert "Integer" not in op_names(QdqToIntegers()(g.finished(g(MatMul(), g.x, weight))))


def test_a_large_weight_in_blocks_is_dequantised_once():
    g = Group((1, 512))
    scales = g.float(g.rng.uniform(1, 2, (16, 256)))
    weight = g(Dequantize(group_shape=(32, 1)), g.constant(np.ones((512, 256)), DType.int4), scales)
    graph = g.finish({"y": g(MatMul(), g.x, weight)})
    assert op_names(default_pipeline(Preferences())(graph)) == "Dequantize MatMul"


@pytest.mark.parametrize("batch", [2, "batch"])
@pytest.mark.parametrize("is_joined", [False, True])
@pytest.mark.parametrize("clip", ["Relu(sums)", "Clip(sums, low, high)"])
def test_a_clip_merges_into_a_quantize_that_has_no_zero_point(clip, is_joined, batch):
    tail = "both = Concat<axis = 1>(kept, real) y = QuantizeLinear(both, scale, zero)"
    model = parse(f"""g (int8[{batch},2,3] x) => (y) <float scale = {{0.5}}, int8 zero = {{0}},
        int8[2,2,1] w = {{2,-4,6,2}}, float low = {{-3}}, float high = {{6}}> {{
        real = DequantizeLinear(x, scale) weight = DequantizeLinear(w, scale)
        sums = Conv(real, weight) kept = {clip}
        {tail if is_joined else "y = QuantizeLinear(kept, scale)"} }}""")
    x = np.arange(-6, 6, dtype=np.int8).reshape(2, 2, 3)
    assert "Requantize" in op_names(QdqToIntegers()(anyop.load(model)))
    assert_same(run(model, x, backend="portable"), run_peer(model, x))
