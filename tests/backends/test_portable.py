"""Every plain function, and a model, on libraries that have no backend of their own."""

import inspect
from functools import partial
from itertools import product

import array_api_strict as strict
import dask.array
import mlx.core as mlx
import ndonnx
import numpy as np
import onnxruntime
import pytest
import torch

import anyop
from anyop import ops
from anyop.framework import Namespace
from tests.backends.samples import (
    CALLS,
    assert_agree,
    real,
    results,
    unet,
)

CPU = strict.Device("CPU_DEVICE")
#: How an array gets into each library, and out again.
LIBRARIES = {
    "torch": (torch.asarray, np.asarray),
    "mlx": (mlx.array, np.asarray),
    "ndonnx": (ndonnx.asarray, ndonnx.Array.unwrap_numpy),
    "dask": (partial(dask.array.from_array, chunks=4), lambda y: y.compute(scheduler="sync")),
}
#: ndonnx starts a runtime for every operation.
QUICK_ON_NDONNX = ("add", "cast", "clip", "matmul", "min_pool, booleans", "pad", "softmax")


@pytest.fixture
def no_host_copies(monkeypatch):
    monkeypatch.setattr(Namespace, "to_host", lambda *_: pytest.fail("an array went to the host"))


def test_every_function_on_arrays_has_a_sample():
    functions = (name for name in ops.__all__ if inspect.isfunction(getattr(ops, name)))
    on_arrays = {f for f in functions if "backend" in inspect.signature(getattr(ops, f)).parameters}
    assert {name.partition(",")[0] for name in CALLS} == on_arrays


@pytest.mark.parametrize("name", CALLS)
def test_inputs_are_neither_written_nor_returned(name):
    function, arrays = CALLS[name]
    frozen = [np.broadcast_to(x, x.shape) for x in arrays]  # read-only views
    for y in results(function(*frozen)):
        assert type(y) is np.ndarray and y.flags.writeable
        assert not any(np.shares_memory(y, x) for x in arrays)


@pytest.mark.parametrize("device", ["device1", "no_x64"])
@pytest.mark.parametrize("name", CALLS)
def test_results_stay_on_a_strict_device(name, device, no_host_copies):
    function, arrays = CALLS[name]
    got = function(*(strict.asarray(x, device=strict.Device(device)) for x in arrays))
    for y, want in zip(results(got), results(function(*arrays)), strict=True):
        assert y.device == strict.Device(device)
        assert_agree(y.to_device(CPU), want)


@pytest.mark.parametrize(
    ("name", "library"),
    [*product(CALLS, ["torch", "mlx", "dask"]), *product(QUICK_ON_NDONNX, ["ndonnx"])],
)
def test_other_libraries_get_their_own_arrays(name, library):
    (function, arrays), (put, get) = CALLS[name], LIBRARIES[library]
    given = list(map(put, arrays))
    eager = dask.config.set(scheduler=lambda *_, **__: pytest.fail("it was not lazy"))
    with anyop.use_backend("portable"), eager:
        got = function(*given)
    for y, want in zip(results(got), results(function(*arrays)), strict=True):
        assert type(y) is type(given[0])
        assert_agree(get(y), want)


def test_ndonnx_makes_a_model_of_calls_on_arrays_that_have_no_elements_yet():
    def blurred(x):
        return ops.conv(ops.pad(x, 1, 1, axes=(2, 3), mode="edge"), weight, backend="portable")

    x, weight = real(1, 2, 5, 6), real(3, 2, 1, 2)
    argument = ndonnx.argument(shape=x.shape, dtype=ndonnx.float32)
    built = ndonnx.build({"x": argument}, {"y": blurred(argument)})
    session = onnxruntime.InferenceSession(built.SerializeToString())
    assert_agree(session.run(None, {"x": x})[0], blurred(x))


def test_mlx_differentiates_as_the_backward_ops_do():
    x = mlx.array([-1.0, 0, 0.26, 900])
    assert mlx.grad(lambda x: ops.relu(x).sum())(x).tolist() == [0, 0, 1, 1]
    assert mlx.grad(lambda x: ops.fake_quantize(x, 0.5).sum())(x).tolist() == [1, 1, 1, 0]


def test_dask_keeps_its_chunks_through_a_filter():
    def filtered(x):
        padded = ops.pad(x, 2, 2, axes=(2, 3), mode="symmetric")
        return ops.max_pool(ops.conv(padded, weight, backend="portable"), 3, pads=1)

    x, weight = real(2, 1, 20, 30), real(1, 1, 5, 5)
    lazy = dask.array.from_array(x, ((1, 1), (1,), (7, 13), (10, 1, 19)))
    assert filtered(lazy).chunks == lazy.chunks
    assert_agree(filtered(lazy).compute(), filtered(x))
    doubled = ops.resample(lazy, factors=2, mode="linear")
    assert doubled.chunks == ((1, 1), (1,), (14, 26), (20, 2, 38))


@pytest.mark.parametrize("seed", range(30))
def test_dask_windows_do_not_depend_on_the_chunks(seed):
    rng = np.random.default_rng(seed)
    kernel, strides, dilations, chunk = rng.integers(1, 5, 4).tolist()
    window = {"strides": strides, "dilations": dilations, "rounding_type": "ceil"}
    window |= {"pads_begin": int(rng.integers(5)), "pads_end": int(rng.integers(5))}
    x = rng.integers(0, 256, (1, 2, 17), np.uint8)
    for pool in ops.min_pool, partial(ops.avg_pool, exclude_pad=False):
        lazy = pool(dask.array.from_array(x, chunk), kernel, **window)
        assert_agree(lazy.compute(scheduler="sync"), pool(x, kernel, **window))


def test_lengths_that_are_not_known_are_refused():
    x = dask.array.ones(4)
    with pytest.raises(anyop.AnyopError, match="compute_chunk_sizes"):
        ops.pad(x[x > 0], 1, 1)


def test_a_masked_array_is_refused():
    x = np.ma.masked_less(real(2, 3, 4, 6), 0)
    for run in ops.relu, partial(ops.relu, backend="jax"), anyop.compile(unet()):
        with pytest.raises(anyop.AnyopError, match="would lose its mask"):
            run(x)


def test_complex_convolution_agrees_with_torch():
    function, arrays = CALLS["conv, complex"]
    want = torch.nn.functional.conv2d(*map(torch.asarray, arrays), padding=1)
    assert_agree(function(*arrays), want.numpy())


@pytest.mark.parametrize("device", ["device1", "no_x64"])
def test_a_model_runs_on_a_strict_device(device, no_host_copies):
    model, x = anyop.compile(unet()), real(2, 3, 4, 6)
    y = model(strict.asarray(x, device=strict.Device(device)))["mask"]
    assert y.device == strict.Device(device)
    assert_agree(y.to_device(CPU), model(x)["mask"])
