"""Long sums, values that are not finite, and weights that are stored in half the bytes."""

import subprocess
import sys

import numpy as np
import pytest

import anyop
from anyop import ops
from anyop.codegen.session import Plans
from anyop.framework import Builder, DType, TensorType
from anyop.framework.namespace import HOST
from anyop.framework.registry import get_backend
from anyop.ops.convolution import Conv
from anyop.ops.linear import MatMul
from tests.backends.numpy.network import normal
from tests.backends.samples import assert_agree, load

DEEP = 3_000_000
TENTH = np.float32(0.1)


def tenths(*shape):
    return np.full(shape, TENTH)


def one_node(op, x, *weights, shape=None):
    build = Builder()
    given = build.input("x", TensorType(DType.float32, shape or x.shape))
    return build.finish({"y": build(op, given, *map(build.constant, weights))})


@pytest.mark.parametrize(
    "mean",
    [
        lambda: ops.matmul(tenths(2, DEEP), np.ones((DEEP, 4), np.float32)) / DEEP,
        lambda: ops.matmul(tenths(5, DEEP), np.ones((DEEP, 1), np.float32)) / DEEP,
        lambda: ops.conv(tenths(1, 3000, 1000), np.ones((2, 3000, 1000), np.float32)) / DEEP,
        lambda: ops.avg_pool(tenths(1, 1, 1500, 2000), (1500, 2000)),
        lambda: ops.reduce_mean(tenths(10 * DEEP + 1)),
        lambda: ops.reduce_mean(tenths(DEEP, 2), 0),
        lambda: ops.softmax(tenths(10 * DEEP))[:1] * DEEP,
    ],
    ids=["few rows", "matmul", "conv", "pool", "row", "columns", "softmax"],
)
def test_a_long_sum_does_not_drift(mean):
    np.testing.assert_allclose(mean(), TENTH, rtol=1e-5)


def test_a_long_sum_has_the_same_bits_on_any_number_of_threads():
    x = normal(7, 50_001)
    graph = one_node(MatMul(), x, normal(50_001, 70))
    alone, shared = (anyop.compile(graph, "numpy", threads=n)(x)["y"] for n in (1, 3))
    np.testing.assert_array_equal(alone, shared)


@pytest.mark.parametrize("pads", [0, 1])
@pytest.mark.parametrize("size", [7, 30], ids=["F2", "F4"])
def test_winograd_leaves_nan_and_infinity_where_direct_convolution_does(size, pads):
    x = normal(2, 40, size, size + 1)
    x[0, 3, 2, 5], x[0, 39, -1, -1], x[1, 0, 4, 0] = np.nan, np.inf, -np.inf
    graph = one_node(Conv(pads_begin=(pads,), pads_end=(pads,)), x, normal(35, 40, 3, 3))
    model = anyop.compile(graph, "numpy")
    assert "winograd" in {report.kernel for report in model.reports({"x": x})}
    want = anyop.compile(graph, "portable")(x)["y"]
    np.testing.assert_allclose(model(x)["y"], want, atol=1e-3)


@pytest.mark.parametrize(("taps", "stride"), [(2, 1), (3, 2), (5, 1), (7, 1), (11, 1), (16, 4)])
def test_winograd_along_a_signal_keeps_the_bound_of_a_sum_and_leaves_nan_in_place(taps, stride):
    x, weight = normal(2, 256, 301), normal(256, 256, taps)
    x[0, 3, 100], x[1, -1, -1] = np.nan, np.inf
    model = anyop.compile(one_node(Conv(strides=(stride,)), x, weight), "numpy")
    assert "winograd" in {report.kernel for report in model.reports({"x": x})}

    windows = np.lib.stride_tricks.sliding_window_view(np.float64(x), taps, -1)[:, :, ::stride]
    with np.errstate(invalid="ignore"):
        want = np.einsum("ncpt,oct->nop", windows, np.float64(weight), optimize=True)
        magnitude = np.einsum("ncpt,oct->nop", abs(windows), abs(weight), optimize=True)
    got, is_finite = model(x)["y"], np.isfinite(want)
    np.testing.assert_array_equal(got[~is_finite], want[~is_finite])
    bound = (4 + np.sqrt(256 * taps)) * np.finfo(np.float32).eps * magnitude[is_finite]
    assert np.all(abs(got[is_finite] - want[is_finite]) <= bound)


@pytest.mark.parametrize("rows", [1, 3, 20])
def test_weights_that_are_exactly_bfloat16_take_half_the_bytes_and_give_the_same_bits(rows):
    exact = (normal(600, 500).view(np.uint32) & 0xFFFF0000).view(np.float32)
    inexact, x, results, sizes = exact.copy(), normal(rows, 600), [], []
    inexact[-1, -1] = 0.1
    for weights in exact, inexact:
        graph = one_node(MatMul(), x, weights)
        results.append(anyop.compile(graph, "numpy")(x)["y"][:, :-1])
        plan, _ = Plans(get_backend("numpy").session(HOST, 1), graph).make((x.shape,))
        sizes.append(max(blob.data.nbytes for blob in plan.blobs))
    np.testing.assert_array_equal(*results)
    assert sizes[0] <= 0.55 * sizes[1]


@pytest.mark.parametrize(
    "node", ["Softmax (wide)", "LayerNormalization (wide, gamma)", "ReduceSum (wide)"]
)
def test_a_row_that_expand_made_is_read_where_it_lies(node):
    text = f"g (float[3, 1] x) => (y) {{ wide = Expand (x, shape)  y = {node} }}"
    graph, x = load(text, shape=np.int64([3, 40]), gamma=normal(40)), np.float32([[1], [2], [4]])
    assert_agree(*(anyop.compile(graph, name)(x)["y"] for name in ("numpy", "portable")))


CAPPED = """
import resource, numpy as np, anyop
from anyop.framework import Builder, DType, TensorType
from anyop.ops.pooling import MaxPool

build = Builder()
y = build.input("x", TensorType(DType.float32, (1, "h", "w", 16)))
for _ in range(20):
    y = build(MaxPool(kernel=(2,), data_format="NXC"), y)
model = anyop.compile(build.finish({"y": y}), "numpy", threads=1)
x = np.ones((1, 500, 500, 16), np.float32)
model(x[:, :40, :40])
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 6 * x.nbytes, resource.RLIM_INFINITY))
model(x)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the address space from /proc")
def test_a_model_maps_little_more_than_the_arrays_that_it_needs_at_once():
    subprocess.run([sys.executable, "-c", CAPPED], check=True, timeout=120)


def test_padding_that_varies_with_a_free_size_takes_little_room():
    x, weight = normal(1, 3, 224, 224), normal(8, 3, 3, 3)
    got, want = (
        anyop.ops.conv(x, weight, strides=2, auto_pad="same_upper", backend=backend)
        for backend in ("numpy", "portable")
    )
    np.testing.assert_allclose(got, want, atol=1e-4)
