"""A model in a long-lived process: threads, forks, interrupts, limits, and the end of its life."""

import gc
import os
import signal
import subprocess
import sys
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import anyop
from anyop.backends.numpy.native import pool
from anyop.framework import Builder, DType, TensorType
from anyop.framework.errors import LimitError
from anyop.framework.registry import get_backend
from anyop.ops.convolution import Conv
from anyop.ops.indexing import Pad
from tests.backends.numpy.network import network, normal


def test_concurrent_calls_give_the_serial_results():
    model = anyop.compile(network(), "numpy", threads=2)
    inputs = [normal(1, 3, 24 + i % 3, 40) for i in range(64)]
    with ThreadPoolExecutor(8) as threads:
        together = list(threads.map(model, inputs))
    for x, got in zip(inputs, together, strict=True):
        np.testing.assert_array_equal(got["y"], model(x)["y"])


def test_a_model_runs_in_a_spawned_process():
    model, x = anyop.compile(network(), "numpy"), normal(1, 3, 40, 40)
    want = model(x)["y"]
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        np.testing.assert_array_equal(child.submit(model, x).result()["y"], want)


def test_an_interrupt_ends_a_long_run_early_and_the_model_still_works(monkeypatch):
    graph, x = network(), normal(4, 3, 64, 64)
    want = anyop.compile(graph, "numpy", threads=2)(x)["y"]
    monkeypatch.setattr(pool, "UNINTERRUPTED_WORK", 20_000)
    model, turns, entry = anyop.compile(graph, "numpy", threads=2), [], pool._entry

    def counted(*arguments):
        turns.append(arguments)
        if len(turns) == 5:
            signal.raise_signal(signal.SIGINT)
        entry(pool.CALLER_LOOP)(*arguments)

    monkeypatch.setattr(pool, "_entry", lambda g: counted if g is pool.CALLER_LOOP else entry(g))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        model(x)
    signal.signal(signal.SIGINT, previous)
    np.testing.assert_array_equal(model(x)["y"], want)
    assert len(turns) > 5 + 3 * len(graph.nodes), "single layers are cut up too"


BUSY = """
import itertools, os, signal, threading, numpy as np, anyop
from tests.backends.numpy.network import network, normal

model, x = anyop.compile(network(), "numpy", threads=2), normal(1, 3, 50, 50)
want = anyop.compile(model.graph, "numpy", threads=1)(x)["y"]

def serve():
    for side in itertools.count(60):
        model(normal(1, 3, 60, 60 + side % 200))

for _ in range(3):
    threading.Thread(target=serve, daemon=True).start()
for _ in range(20):
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(int(not np.array_equal(model(x)["y"], want)))
    assert os.wait()[1] == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_process_forks_and_exits_while_other_threads_plan_and_run(pytestconfig):
    subprocess.run([sys.executable, "-c", BUSY], cwd=pytestconfig.rootpath, check=True, timeout=300)


def test_dropping_a_model_frees_its_arena_and_packed_weights_at_once():
    model = anyop.compile(network(), "numpy")
    model(normal(1, 3, 40, 40))
    (session,) = map(weakref.ref, model.program(get_backend("numpy"))._sessions.values())
    gc.disable()
    try:
        del model
        assert session() is None
    finally:
        gc.enable()


def test_an_arena_over_the_limit_is_refused_and_the_model_still_works():
    model, x = anyop.compile(network(), "numpy"), normal(1, 3, 64, 64)
    largest = 32 * 64 * 64 * 4
    with anyop.use_limits(arena_bytes=largest), pytest.raises(LimitError, match="arrays between"):
        model(x)
    assert model(x)["y"].shape == (1, 32, 32, 32)


@pytest.mark.parametrize("backend", ["numpy", "portable", "jax"])
@pytest.mark.parametrize("amount", [1 << 20, 1 << 28])
def test_a_result_over_the_limit_is_refused_by_name(backend, amount):
    build = Builder()
    x = build.input("x", TensorType(DType.float32, (1, 1)))
    graph = build.finish({"y": build(Pad(pads_begin=(amount, amount), axes=(0, 1)), x)})
    with pytest.raises(LimitError, match=r"(?s)that Pad.* makes would take .*ARENA_BYTES"):
        anyop.compile(graph, backend)(normal(1, 1))


@pytest.mark.parametrize("backend", ["numpy", "portable"])
def test_padding_that_no_machine_could_hold_is_refused(backend):
    build = Builder()
    x = build.input("x", TensorType(DType.float32, (1, 1, "d", "h", "w")))
    op = Conv(pads_begin=(1 << 15,), strides=(1 << 15,))
    graph = build.finish({"y": build(op, x, build.constant(normal(2, 1, 1, 1, 1)))})
    with pytest.raises(LimitError, match="padd"):
        anyop.compile(graph, backend)(normal(1, 1, 1, 1, 1))
