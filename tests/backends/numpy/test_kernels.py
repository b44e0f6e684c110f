"""Every generated kernel against the portable body, on each target that this CPU can run."""

from collections import Counter
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import anyop
from anyop.backends.numpy import session
from anyop.backends.numpy.native import pool
from anyop.backends.numpy.native.compiler import KernelFunction, generate_ir
from anyop.backends.numpy.native.emit import parsed
from anyop.backends.numpy.native.machines import cpu_of
from anyop.backends.numpy.native.parallel import machine
from anyop.backends.numpy.native.step_loop import CallerLoop, WorkerLoop
from anyop.backends.numpy.native.target import TARGETS, runnable
from anyop.backends.numpy.session import NumpySession
from anyop.codegen.plan import KernelStep
from anyop.codegen.session import Plans
from anyop.framework import Builder, TensorType
from anyop.framework.registry import get_backend
from anyop.ops.convolution import Conv
from tests.backends.numpy.graphs import FAMILIES, block, graphs
from tests.backends.numpy.guards import guarded_copy, guards

each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)


def assert_agrees(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want)
    else:  # only the order of sums differs
        scale = np.abs(want[np.isfinite(want)]).max(initial=1)
        tolerance = 1e-13 if want.dtype == np.float64 else 1e-5
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale)


@each_family
@pytest.mark.parametrize("target", runnable(), ids=lambda target: target.name)
def test_kernel_equals_the_definition_and_stays_inside_its_buffers(family, target, monkeypatch):
    monkeypatch.setenv("ANYOP_TARGET", target.name)
    kernels = Counter()

    @settings(max_examples=60 if target is runnable()[0] or target.name == "avx2" else 15)
    @given(graphs(family), st.sampled_from(["start", "end"]), st.sampled_from([1, 3]))
    def check(case, side, threads):
        graph, feeds = case
        want = anyop.compile(graph, "portable")(**feeds)["y"]
        with guards(side):
            model = anyop.compile(graph, "numpy", threads=threads)
            got = model(**{name: guarded_copy(x, side) for name, x in feeds.items()})["y"]
            kernels.update(step.kernel for step in model.reports(feeds))
        assert_agrees(got, want)

    check()
    assert kernels[FAMILIES[family]]


@each_family
def test_arena_reuse_and_thread_count_change_no_bit(family):
    @settings(max_examples=15)
    @given(graphs(family))
    def check(case):
        graph, feeds = case
        with guards("end"):
            apart = anyop.compile(graph, "numpy", threads=1)(**feeds)["y"]
        with mock.patch.object(pool, "CALLER_LOOP", CallerLoop(least_shared_work=1)):
            shared = anyop.compile(graph, "numpy", threads=4)(**feeds)["y"]
        np.testing.assert_array_equal(shared, apart)

    check()


def test_strips_change_no_bit():
    were_cut = []

    @settings(max_examples=40)
    @given(graphs(block), st.sampled_from(["start", "end"]))
    def check(case, side):
        were_cut.append(check_strips(case, side))

    check()
    assert sum(were_cut) >= 15


def test_a_chain_too_long_for_one_set_of_strips_changes_no_bit():
    rng, build = np.random.default_rng(0), Builder()
    x = rng.standard_normal((1, 3, 160, 9), np.float32)
    y = build.input("x", TensorType.of(x))
    depthwise = Conv(groups=24, pads_begin=(1,), pads_end=(1,))
    for channels in 3, 8, 5:  # three blocks of three layers, with small tensors between them
        for op, shape in (
            (Conv(), (24, y.shape[1], 1, 1)),
            (depthwise, (24, 1, 3, 3)),
            (Conv(), (channels, 24, 1, 1)),
        ):
            y = build(op, y, build.constant(rng.standard_normal(shape, np.float32)))
    assert check_strips((build.finish({"y": y}), {"x": x}), "end")


def check_strips(case, side):
    graph, feeds = case
    model = anyop.compile(graph, "numpy", threads=1)
    with guards(side), mock.patch.object(session, "cache_share", lambda: 4000):
        cut = anyop.compile(graph, "numpy", threads=1)
        got, steps = cut(**feeds)["y"], cut.reports(feeds)
    np.testing.assert_array_equal(got, model(**feeds)["y"])
    return len(steps) > len(model.reports(feeds))


def assembly(generator, target):
    text, llvm = generate_ir(generator, KernelFunction(target), "kernel"), machine(*cpu_of(target))
    return llvm.emit_assembly(parsed(text, llvm))


@each_family
@pytest.mark.parametrize("name", ["neon", "neondot", "neoni8mm"])
def test_arm_code_is_emitted(family, name):
    target, texts = TARGETS[name], []

    @settings(max_examples=8)
    @given(graphs(family))
    def check(case):
        backend = get_backend("numpy")
        planning = NumpySession(backend, 2)
        planning.linker.target = target
        graph = anyop.compile(case[0], "numpy").program(backend).graph
        plan, _ = Plans(planning, graph).make(tuple(x.shape for x in case[1].values()))
        kernels = {step.kernel for step in plan.steps if isinstance(step, KernelStep)}
        texts.extend(assembly(kernel, target) for kernel in kernels)

    check()
    text = "".join(texts)
    assert ".4s" in text or ".16b" in text
    if family.__name__ in ("conv", "matmul", "winograd"):
        assert "fmla" in text
    if family.__name__ == "integer_matmul":
        assert ("sdot" in text) == (name != "neon") and ("usdot" in text) == (name == "neoni8mm")


@pytest.mark.parametrize("loop", [CallerLoop(), WorkerLoop()])
def test_the_thread_pool_is_emitted_for_arm(loop):
    assert "isb" in assembly(loop, TARGETS["neon"])
