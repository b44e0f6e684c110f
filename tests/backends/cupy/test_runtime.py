"""Streams, graphs, memory and refusals, as the emulated device sees them."""

import numpy as np
import pytest

import anyop
from anyop import ops
from anyop.backends.cupy.kernels.arguments import size
from anyop.backends.cupy.kernels.source import Kernel
from anyop.backends.cupy.session import CupySession
from anyop.framework.errors import UnsupportedError
from anyop.framework.registry import get_backend
from anyop.passes.specialization import specialize
from tests.backends.cupy.arrays import on_device
from tests.backends.cupy.emulator import DEVICE, build_kernels, scheduler
from tests.backends.cupy.workloads import WORKLOADS, real
from tests.backends.samples import assert_agree, load

pytestmark = pytest.mark.usefixtures("emulated")
UNET, IMAGE, _ = WORKLOADS["float model"]


def logged(function, *arguments):
    """The result of a call on a stream of its own, and what that stream was asked to do."""
    with DEVICE.cupy.cuda.Stream() as stream:
        return function(*map(on_device, arguments)), stream.log


def test_a_repeated_call_replays_a_graph_on_the_callers_stream():
    model, default = anyop.compile(UNET, "emulated"), DEVICE.stream.log
    before = len(default)
    _, first = logged(model, IMAGE)
    assert "upload" in first and "graph" not in first
    for x in IMAGE, -IMAGE:
        y, log = logged(model, x)
        assert log == ["wait", "kernel", "graph", "kernel", "record"]
        assert_agree(y["mask"], anyop.compile(UNET, "portable")(x)["mask"])
    assert len(default) == before


def test_a_larger_size_compiles_nothing_and_outdates_the_graphs(monkeypatch):
    model = anyop.compile(UNET, "emulated")
    first, _ = model(IMAGE), model(IMAGE)
    monkeypatch.setattr("tests.backends.cupy.emulator.build_kernels", None)
    model(real(3, 3, 14, 20))
    again, log = logged(model, IMAGE)
    assert "graph" not in log and "upload" not in log
    np.testing.assert_array_equal(again["mask"], first["mask"])


def test_a_portable_step_splits_the_graph_and_uploads_its_constants_once():
    graph = load(
        """g (float[2, 8] x) => (float[2, 18] y) {
            a = Softmax (x)  b = Softmax (a)  c = Softmax (b)  d = Softmax (c)
            e = Pad <mode = "reflect"> (d, pads)
            f = Softmax (e)  g = Softmax (f)  h = Softmax (g)  y = Softmax (h)
        }""",
        pads=np.int64([0, 9, 0, 1]),  # longer than the axis, which no kernel takes
    )
    model, x = anyop.compile(graph, "emulated"), real(2, 8)
    model(x)
    y, log = logged(model, x)
    assert log == ["wait", "kernel", "graph", "graph", "kernel", "record"]
    assert_agree(y["y"], anyop.compile(graph, "portable")(x)["y"])


@pytest.mark.parametrize("x", [real(17)[1:], real(32)[::-2]], ids=["misaligned", "strided"])
def test_an_eager_call_takes_any_view_and_is_one_launch(x):
    y, log = logged(lambda x: ops.relu(x, backend="emulated"), x)
    assert log == ["kernel"]
    np.testing.assert_array_equal(y, np.maximum(x, 0))


def plan_of(graph):
    session = CupySession(get_backend("emulated"), DEVICE)
    with DEVICE.collecting():
        return session.prepare(specialize(graph, [value.type for value in graph.inputs], {}))


def test_a_large_product_is_left_to_cublas():
    graph = load("g (float[1024, 1024] a) => (float[1024, 1024] y) { y = MatMul (a, a) }")
    assert [step.kernel for step in plan_of(graph).reports()] == ["portable"]


def test_arrays_past_32_bit_indices_are_refused():
    graph = load(
        "g (int8[65536, 1] a, int8[1, 32768] b) => (int8[65536, 32768] y) { y = Add (a, b) }"
    )
    with pytest.raises(UnsupportedError, match="2,147,483,648 elements is too large"):
        plan_of(graph)


def test_the_callers_own_capture_is_refused():
    with DEVICE.cupy.cuda.Stream() as stream:
        stream.begin_capture()
        with pytest.raises(UnsupportedError, match="inside a stream capture"):
            ops.relu(real(16), backend="emulated")


@pytest.mark.parametrize("divisor", [1, 2, 3, 7, 224, 65537, 2**30 + 1, 2**31 - 1])
def test_division_by_multiplication_is_exact(divisor):
    _, multiplier, shift = size(divisor).integers
    last = (2**31 - 1) // divisor * divisor
    assert multiplier < 2**32
    for n in 0, divisor - 1, divisor, last - 1, last, 2**31 - 1:
        assert ((n * multiplier >> 32) + n) % 2**32 >> shift == n // divisor


def test_the_emulator_finds_what_a_gpu_would_not_forgive():
    bodies = {
        "race": "__shared__ int s; if (threadIdx.x == 0) s = k.x[1]; k.x[0] |= s != k.x[1];",
        "barrier": "if (threadIdx.x) __syncthreads();",
        "misaligned": "Pack<int, 2>::at(k.x + 1)[0] = 0;",
        "outside": "Pack<int, 1>::at(k.x + 4)[0] = 0;",
    }
    template = "struct {0} {{ int* x; }}; void {1}({0} k) {{ {2} }}"
    kernels = [Kernel(n, template.format(n.capitalize(), n, body)) for n, body in bodies.items()]
    entries = {kernel.name: entry for kernel, (entry, _) in build_kernels(kernels).items()}

    def run(name, value=0, reverse=False):
        x = DEVICE.upload(np.int32([0, value, 0, 0]))
        span = np.uint64([x.ctypes.data, x.ctypes.data + x.nbytes, 0, 0])
        return scheduler()(entries[name], span.ctypes, span.ctypes, 1, reverse), x[0]

    assert run("barrier")[0] > 0
    assert (run("misaligned")[0], run("outside")[0]) == (-1, -2)
    assert (run("race", 1), run("race", 2, reverse=True)) == ((0, 0), (0, 1))
