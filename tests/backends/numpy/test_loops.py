"""Recurrences, scans, selections, scatters and samples against the portable bodies."""

from collections import Counter
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import anyop
from anyop.backends.numpy.native import pool
from anyop.backends.numpy.native.step_loop import CallerLoop
from anyop.backends.numpy.native.target import TARGETS, runnable
from anyop.backends.numpy.session import NumpySession
from anyop.codegen.plan import KernelStep
from anyop.framework.errors import InputError
from tests.backends.numpy.guards import guarded_copy, guards
from tests.backends.numpy.loops import FAMILIES, graphs
from tests.backends.numpy.test_kernels import assembly, assert_agrees
from tests.backends.samples import load, real

each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
ONE_OF_EACH_WIDTH = {target.lanes: target for target in reversed(runnable())}.values()


@each_family
@pytest.mark.parametrize("target", ONE_OF_EACH_WIDTH, ids=lambda target: target.name)
def test_kernel_equals_the_definition_and_stays_inside_its_buffers(family, target, monkeypatch):
    monkeypatch.setenv("ANYOP_TARGET", target.name)
    kernels = Counter()

    @settings(max_examples=25 if target is runnable()[0] else 8)
    @given(graphs(family), st.sampled_from(["start", "end"]), st.sampled_from([1, 3]))
    def check(case, side, threads):
        graph, feeds = case
        want = anyop.compile(graph, "portable")(**feeds)
        with guards(side):
            model = anyop.compile(graph, "numpy", threads=threads)
            got = model(**{name: guarded_copy(x, side) for name, x in feeds.items()})
            kernels.update(step.kernel for step in model.reports(feeds))
        for name, y in want.items():
            assert_agrees(got[name], y)

    check()
    assert kernels[FAMILIES[family]]
    assert not kernels["portable"]


@each_family
def test_arena_reuse_and_thread_count_change_no_bit(family):
    @settings(max_examples=5)
    @given(graphs(family))
    def check(case):
        graph, feeds = case
        with guards("end"):
            apart = anyop.compile(graph, "numpy", threads=1)(**feeds)
        with mock.patch.object(pool, "CALLER_LOOP", CallerLoop(least_shared_work=1)):
            shared = anyop.compile(graph, "numpy", threads=4)(**feeds)
        np.testing.assert_equal(shared, apart)

    check()


@each_family
def test_arm_code_is_emitted(family):
    target, kernels = TARGETS["neon"], set()

    def link(session, plan):
        kernels.update(step.kernel for step in plan.steps if isinstance(step, KernelStep))
        raise InterruptedError

    @settings(max_examples=4)
    @given(graphs(family))
    def check(case):
        with (
            mock.patch("anyop.backends.numpy.linker.current_target", lambda: target),
            mock.patch.object(NumpySession, "link", link),
            pytest.raises(InterruptedError),
        ):
            anyop.compile(case[0], "numpy")(**case[1])

    check()
    assert kernels
    assert all("ret" in assembly(kernel, target) for kernel in kernels)


def test_threads_that_share_the_steps_of_one_sequence_change_no_bit():
    graph = load(
        "g (float[60, 1, 8] x) => (y) { y = GRU <hidden_size = 400> (x, w, r) }",
        w=real(1, 1200, 8),
        r=real(1, 1200, 400) / 20,
    )
    x, (alone, *shared) = real(60, 1, 8), (anyop.compile(graph, threads=n) for n in (1, 2, 4))
    for model in shared * 3:
        np.testing.assert_array_equal(model(x)["y"], alone(x)["y"])


@pytest.mark.parametrize(
    ("corner", "item", "message"),
    [
        (np.nan, 0, "is NaN, or far outside"),
        (1e9, 0, "is NaN, or far outside"),
        (3, 2, "outside axis 0, whose length is 2"),
    ],
)
def test_a_bad_region_is_refused(corner, item, message):
    graph = load(
        """g (float[2, 3, 5, 5] x, float[1, 4] boxes, int64[1] items) => (y) {
            [pool] y = RoiAlign (x, boxes, items)
        }"""
    )
    boxes = np.float32([[0, 0, corner, corner]])
    with pytest.raises(InputError, match=f"RoiAlign 'pool'.*{message}"):
        anyop.compile(graph, "numpy")(real(2, 3, 5, 5), boxes, np.int64([item]))


@pytest.mark.parametrize("kind", ["ScatterElements", "ScatterND"])
@pytest.mark.parametrize("index", [4, -5, 2**40])
def test_a_scatter_refuses_an_index_outside_its_axis(kind, index):
    graph = load(
        f"g (float[4, 1] x, int64[1, 1] i, float[1, 1] u) => (y) {{ y = {kind} (x, i, u) }}"
    )
    with guards("end"), pytest.raises(InputError, match="outside axis 0, whose length is 4"):
        anyop.compile(graph, "numpy")(real(4, 1), np.int64([[index]]), real(1, 1))


@pytest.mark.parametrize(
    ("kind", "moments"), [("Normal", (0, 1, 0, 3)), ("Uniform", (1 / 2, 1 / 3, 1 / 4, 1 / 5))]
)
def test_draws_without_a_seed_are_new_in_every_call(kind, moments):
    model = anyop.compile(load(f"g (float[N, 1000] x) => (y) {{ y = Random{kind}Like (x) }}"))
    x = np.zeros((1000, 1000), np.float32)
    assert [report.kernel for report in model.reports({"x": x})][-1] == "ramp"
    first, second = (model(x)["y"].astype(float).ravel() for _ in range(2))
    # Each bound is about ten standard errors.
    np.testing.assert_allclose([np.mean(first**n) for n in (1, 2, 3, 4)], moments, 0.03, 0.04)
    assert abs(np.corrcoef([first[1:], second[1:], first[:-1]])[0, 1:]).max() < 0.01
