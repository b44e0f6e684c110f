"""What surrounds the kernels: plans, the thread pool, eager calls and the disk cache."""

import os
import subprocess
import sys

import numpy as np
import pytest

import anyop
from anyop import ops
from anyop.backends.numpy.native.loader import compile_kernel
from anyop.codegen import code_cache
from anyop.framework import Builder, DType, TensorType
from anyop.ops.addressing import ScatterND
from anyop.ops.convolution import Conv
from anyop.ops.elementwise import Cast, Elementary, Exp, Log
from anyop.ops.linear import Attention, MatMul
from tests.backends.numpy.network import network, normal


def kernels(graph, x):
    return [step.kernel for step in anyop.compile(graph, "numpy").reports({"x": x})]


def test_a_new_size_compiles_nothing():
    model = anyop.compile(network(), "numpy")
    for batch in 1, 2:
        model(normal(batch, 3, 40, 40))
    before = compile_kernel.cache_info().misses
    for shape in (1, 3, 57, 33), (3, 3, 64, 90):
        model(normal(*shape))
    assert compile_kernel.cache_info().misses == before


def test_attention_of_a_new_length_compiles_nothing():
    build = Builder()
    x = build.input("x", TensorType(DType.float32, (1, 4, "length", 32)))
    model = anyop.compile(build.finish({"y": build(Attention(scale=0.2), x, x, x)}), "numpy")
    model(normal(1, 4, 21, 32))
    before = compile_kernel.cache_info().misses
    for length in 26, 32, 36, 53, 98, 144:
        model(normal(1, 4, length, 32))
    assert compile_kernel.cache_info().misses == before


@pytest.mark.parametrize("columns", [8, 16, 24, 64])
def test_every_number_of_rows_is_covered_by_whole_and_short_tiles(columns):
    build, weights = Builder(), normal(5, columns)
    x = build.input("x", TensorType(DType.float32, ("rows", 5)))
    model = anyop.compile(build.finish({"y": build(MatMul(), x, build.constant(weights))}), "numpy")
    for rows in range(60, 0, -1):
        given = normal(rows, 5) + rows  # so that a stale result would show
        np.testing.assert_allclose(model(given)["y"], given @ weights, rtol=1e-4, atol=1e-3)


def scatter_of_means(build, y):
    corner, update = build.constant([[0] * 4]), build.constant([1], DType.float32)
    return build(ScatterND(reduction="mean"), y, corner, update)


def sine_in_float64(build, y):
    sine = build(Elementary(function="sin"), build(Cast(dtype=DType.float64), y))
    return build(Cast(dtype=y.dtype), sine)


@pytest.mark.parametrize("middle", [scatter_of_means, sine_in_float64])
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
        lambda x: np.rec.fromarrays([x.astype("u1"), x])["f1"],
        lambda x: np.broadcast_to(x[:1], x.shape),
    ],
    ids=["fortran", "negative stride", "byte-swapped", "unaligned, read-only", "field", "repeated"],
)
def test_any_array_gives_the_result_of_a_plain_one(disguise):
    x, weight = disguise(normal(2, 3, 100, 120)), disguise(normal(8, 3, 3, 3))
    plain, plain_weight = (np.array(each, np.float32, order="C") for each in (x, weight))
    model = anyop.compile(network(), "numpy")
    np.testing.assert_array_equal(model(x)["y"], model(plain)["y"])
    want = ops.conv(plain, plain_weight)
    np.testing.assert_array_equal(ops.conv(x, weight), want)

    def with_constant(array):
        build = Builder()
        y = build(Conv(), build.input("x", TensorType.of(plain)), build.constant(array))
        return anyop.compile(build.finish({"y": y}), "numpy")(plain)["y"]

    np.testing.assert_array_equal(with_constant(weight), with_constant(plain_weight))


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
assert ops.clip(x, 0, 1e6).sum() == np.maximum(x, 0).sum()
if hasattr(os, "fork") and os.fork() == 0:
    os._exit(int(ops.clip(x, 0, 1e6).sum() != np.maximum(x, 0).sum()))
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
