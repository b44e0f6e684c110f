"""What surrounds the kernels: plans, the thread pool, eager calls and the disk cache."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import anyop
from anyop import ops
from anyop.backends.numpy import eager
from anyop.backends.numpy.native.compiler import compile_kernel
from anyop.backends.planning import code_cache
from anyop.backends.planning.layout import Layout, Lifetime
from anyop.framework import Builder, DType, TensorType
from anyop.ops.activation import Relu
from anyop.ops.convolution import Conv
from anyop.ops.elementwise import Exp, Log, Pow
from anyop.ops.indexing import Pad
from anyop.ops.pooling import MaxPool

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def network(middle=None):
    build = Builder()
    y = build.input("x", TensorType(DType.float32, ("n", 3, "h", "w")))
    for inputs, outputs in (3, 32), (32, 32):
        op = Conv(pads_begin=(1,), pads_end=(1,))
        y = build(Relu(), build(op, y, build.constant(normal(outputs, inputs, 3, 3) / inputs)))
        y = middle(build, y) if middle else y
    return build.finish({"y": build(MaxPool(kernel=(2,), strides=(2,)), y)})


def kernels(graph, x):
    return [step.kernel for step in anyop.compile(graph, "numpy").steps({"x": x})]


def test_a_new_size_compiles_nothing():
    model = anyop.compile(network(), "numpy")
    for batch in 1, 2:
        model(normal(batch, 3, 40, 40))
    before = compile_kernel.cache_info().misses
    for shape in (1, 3, 57, 33), (3, 3, 64, 90):
        model(normal(*shape))
    assert compile_kernel.cache_info().misses == before


@pytest.mark.parametrize(
    "middle",
    [
        lambda build, y: build(Pad(pads_begin=(1,), axes=(2,), mode="reflect"), y),
        lambda build, y: build(Pow(), y, build.constant(1.5, DType.float32)),
    ],
)
def test_an_op_without_a_kernel_runs_its_portable_body_between_native_steps(middle):
    graph, x = network(middle), normal(2, 3, 9, 11)
    assert kernels(graph, x).count("portable") == 2
    got, want = (anyop.compile(graph, name)(x)["y"] for name in ("numpy", "portable"))
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def test_winograd_can_be_switched_off(monkeypatch):
    graph, x = network(), normal(1, 3, 32, 32)
    assert "winograd" in kernels(graph, x)
    monkeypatch.setenv("ANYOP_WINOGRAD", "0")
    assert "winograd" not in kernels(graph, x)


def test_a_target_that_this_cpu_lacks_is_refused(monkeypatch):
    monkeypatch.setenv("ANYOP_TARGET", "z80")
    with pytest.raises(anyop.AnyopError, match=r"cannot run ANYOP_TARGET=z80\s+It can run: "):
        anyop.compile(network(), "numpy")(normal(1, 3, 8, 8))


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        lambda x: x[..., ::-1].copy()[..., ::-1],
        lambda x: x.astype(">f4"),
        lambda x: np.frombuffer(b"?" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    ],
    ids=["fortran", "negative stride", "byte-swapped", "unaligned and read-only"],
)
def test_any_array_gives_the_result_of_a_plain_one(disguise):
    model, x = anyop.compile(network(), "numpy"), normal(2, 3, 10, 12)
    np.testing.assert_array_equal(model(disguise(x))["y"], model(x)["y"])


def test_concurrent_calls_give_the_serial_results():
    model = anyop.compile(network(), "numpy", threads=2)
    inputs = [normal(1, 3, 24 + i % 3, 40) for i in range(64)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(model, inputs))
    for x, got in zip(inputs, together, strict=True):
        np.testing.assert_array_equal(got["y"], model(x)["y"])


def test_buffers_alive_together_do_not_overlap_and_the_others_are_reused():
    chain = Layout([Lifetime(1024, i, i + 1) for i in range(10)])
    assert chain.size == 2048
    firsts = rng.integers(0, 30, 60)
    lives = [Lifetime(int(rng.integers(1, 5000)), a, a + int(rng.integers(9))) for a in firsts]
    starts = Layout(lives).offsets
    for i, a in enumerate(lives):
        for j, b in enumerate(lives[:i]):
            if a.first <= b.last and b.first <= a.last:
                assert starts[i] + a.size <= starts[j] or starts[j] + b.size <= starts[i]


def test_eager_calls_use_kernels_by_size_alone():
    weight, before = normal(8, 8, 3, 3), eager._plan.cache_info().misses
    ops.conv(normal(1, 8, 9, 9), weight)
    assert eager._plan.cache_info().misses == before
    x = normal(1, 8, 90, 91)
    np.testing.assert_allclose(
        ops.conv(x, weight), ops.conv(x, weight, backend="portable"), atol=1e-4
    )
    assert eager._plan.cache_info().misses == before + 1


@pytest.mark.parametrize(("op", "oracle"), [(Exp(), np.exp), (Log(), np.log)])
def test_transcendentals_are_within_three_ulps_over_all_magnitudes(op, oracle):
    x = np.arange(0, 2**32, 8191, np.uint64).astype(np.uint32).view(np.float32)
    build = Builder()
    graph = build.finish({"y": build(op, build.input("x", TensorType.of(x)))})
    got = anyop.compile(graph, "numpy")(x)["y"]
    with np.errstate(all="ignore"):
        want = oracle(x.astype(np.float64)).astype(np.float32)
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    np.testing.assert_array_max_ulp(got[finite], want[finite], 3)


PROGRAM = """
import os, numpy as np
from anyop import ops
x = np.arange(400_000, dtype=np.float32) - 9
assert ops.relu(x).sum() == np.maximum(x, 0).sum()
if hasattr(os, "fork") and os.fork() == 0:
    os._exit(int(ops.relu(x).sum() != np.maximum(x, 0).sum()))
assert os.wait()[1] == 0
"""


def test_a_process_forks_and_exits_cleanly_and_rebuilds_a_damaged_cache(tmp_path):
    def run():
        environment = os.environ | {"ANYOP_CACHE": str(tmp_path)}
        subprocess.run([sys.executable, "-c", PROGRAM], env=environment, check=True, timeout=120)
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "kernels").iterdir()}

    written = run()
    assert written and run() == written
    for path in written:
        path.write_bytes(path.read_bytes()[:-100])
    rebuilt = run()
    assert rebuilt.keys() == written.keys()
    assert all(rebuilt[path] != written[path] for path in written)


def test_a_cache_that_others_can_write_or_nobody_can_is_not_used(tmp_path, monkeypatch):
    (tmp_path / "open" / "kernels").mkdir(parents=True)
    (tmp_path / "open" / "kernels").chmod(0o777)
    (tmp_path / "file").touch()
    for name in "open", "file":
        monkeypatch.setenv("ANYOP_CACHE", str(tmp_path / name))
        code_cache.write("key", b"code")
        assert code_cache.read("key") is None


def test_the_cache_keeps_its_newest_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYOP_CACHE", str(tmp_path))
    monkeypatch.setattr(code_cache, "_MOST_BYTES", 2500)
    for age, key in enumerate("abc"):
        code_cache.write(key, bytes(1000))
        os.utime(code_cache.folder() / code_cache._name(key), (9 - age, 9 - age))
    code_cache._opened.cache_clear()
    assert [code_cache.read(key) is not None for key in "abc"] == [True, True, False]
