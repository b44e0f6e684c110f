"""A call that runs for too long ends with an error, and leaves the model as it was."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

import anyop
from anyop.backends.numpy.native import pool
from anyop.framework import deadline
from anyop.framework.errors import InvalidAttributeError, LimitError
from tests.backends.samples import load, real


@pytest.fixture
def ticking(monkeypatch):
    """A clock that goes on by one second each time that it is read."""
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=count().__next__))


def counter(body="next = Add (n, one)  more = Less (next, end)"):
    return load(
        f"""g (float start, float end) => (total) {{
            go = Less (start, end)
            total = Loop <body = b (int64 i, bool c, float n) => (bool more, float next) {{
                {body}
            }}> ("", go, start)
        }}""",
        one=np.float32(1),
    )


def scalars(*numbers):
    return [np.array(each, np.float32) for each in numbers]


@pytest.mark.parametrize("backend", ["numpy", "portable", "jax"])
def test_an_endless_loop_ends_and_the_model_still_works(backend):
    model = anyop.compile(counter(), backend)
    with anyop.use_limits(seconds=0.05), pytest.raises(LimitError, match=r"0\.05 seconds"):
        model(*scalars(0, np.inf))
    assert model(*scalars(0, 3))["total"] == 3


def test_so_does_one_whose_body_computes_nothing(ticking):
    model = anyop.compile(counter("next = Identity (n)  more = Identity (c)"), "numpy")
    with anyop.use_limits(seconds=20), pytest.raises(LimitError):
        model(*scalars(0, 1))


def test_each_call_has_the_whole_time(ticking):
    model = anyop.compile(counter(), "numpy")
    with anyop.use_limits(seconds=30), anyop.use_limits(nesting_depth=9):
        assert [model(*scalars(0, 3))["total"] for _ in range(30)] == [3] * 30
        with pytest.raises(LimitError):
            model(*scalars(0, 30))


def test_a_stream_keeps_its_state(ticking):
    step = anyop.compile(counter(), "numpy").stream({"start": "total"})
    step(*scalars(2))
    with anyop.use_limits(seconds=20), pytest.raises(LimitError):
        step(*scalars(np.inf))
    assert step.state == {"start": 2}


SCAN = """g (float[4] h, float[T, 4] x) => (y) {
    y = Scan <num_scan_inputs = 1, body = b (s, item) => (next) { next = Add (s, item) }> (h, x)
}"""
PRODUCT = "g (float[4] h, float[T, 4] x) => (y) { p = MatMul (x, w)  y = Add (p, h) }"
RECURRENCE = """g (float[4] h, float[T, 1, 4] x) => (y) { y = RNN <hidden_size = 4> (x, r, r) }"""


@pytest.mark.parametrize(
    ("text", "backend", "shape"),
    [
        (SCAN, "numpy", (30_000, 4)),
        (PRODUCT, "numpy", (30_000, 4)),
        (RECURRENCE, "portable", (30, 1, 4)),
    ],
    ids=["a native scan", "one kernel", "a portable recurrence"],
)
def test_long_work_is_left_in_the_middle(text, backend, shape, ticking, monkeypatch):
    model = anyop.compile(load(text, w=real(4, 4), r=real(1, 4, 4)), backend, threads=2)
    inputs = real(4), real(*shape)
    want = model(*inputs)["y"]
    monkeypatch.setattr(pool, "UNINTERRUPTED_WORK", 10_000)
    with anyop.use_limits(seconds=5), pytest.raises(LimitError):
        model(*inputs)
    np.testing.assert_array_equal(model(*inputs)["y"], want)


def test_the_context_comes_before_the_environment(ticking, monkeypatch):
    model = anyop.compile(counter(), "portable")
    monkeypatch.setenv("ANYOP_MAX_SECONDS", "2.5")
    with pytest.raises(LimitError, match=r"(?s)2\.5 seconds.*ANYOP_MAX_SECONDS"):
        model(*scalars(0, 9))
    with anyop.use_limits(seconds=float("inf")):
        assert model(*scalars(0, 9))["total"] == 9


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), "soon"])
def test_a_time_limit_is_a_positive_number(seconds, monkeypatch):
    with pytest.raises(InvalidAttributeError, match="seconds"), anyop.use_limits(seconds=seconds):
        pass
    monkeypatch.setenv("ANYOP_MAX_SECONDS", str(seconds))
    with pytest.raises(InvalidAttributeError, match="ANYOP_MAX_SECONDS"):
        anyop.compile(counter(), "portable")(*scalars(0, 1))
