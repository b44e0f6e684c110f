import itertools

import array_api_strict as strict
import numpy as np
import pytest

import anyop
from anyop.conformance import Subject
from anyop.conformance.case import make_case
from anyop.conformance.declare import Call
from anyop.conformance.judge import judge
from anyop.conformance.suite import load_families
from anyop.framework import DType
from anyop.ops.elementwise import Cast, Exp
from anyop.ops.shape import Identity

load_families()

X = np.arange(4, dtype=np.float32)
CALLS = itertools.count()


def running(function):
    subject = Subject()
    subject.prepare = lambda graph: lambda feeds: function(feeds["x0"])
    return subject


@pytest.mark.parametrize(
    ("op", "function", "detail"),
    [
        (Identity(), lambda x: [x], "an output shares its memory with an input"),
        (Identity(), lambda x: [], "0 results, not 1"),
        (Identity(), lambda x: [x.astype(float)], "result 0 is float64[4], not float32[4]"),
        (Identity(), lambda x: [x[None].copy()], "result 0 is float32[1, 4], not float32[4]"),
        (Identity(), lambda x: [x * x], "2 of 4 values are wrong: at [2] it gave 4.0, not 2.0"),
        (Exp(), lambda x: [np.exp(x, out=x).copy()], "it wrote to an input"),
        (
            Exp(),
            lambda x: [np.nextafter(np.exp(x), np.float32(99 * (next(CALLS) < 2)))],
            "the first inputs gave other results when they came again",
        ),
    ],
)
def test_what_is_wrong_is_named(op, function, detail):
    assert judge(running(function), make_case(Call(op, X))())[:2] == ("wrong", detail)


def test_a_dtype_that_a_library_lacks_is_unsupported_wherever_it_comes_up():
    def on_a_device_without_float64(graph):
        model, device = anyop.compile(graph, "portable"), strict.Device("no_x64")
        return lambda feeds: model(strict.asarray(feeds["x0"], device=device))

    subject = Subject()
    subject.prepare = on_a_device_without_float64
    outcome = judge(subject, make_case(Call(Cast(dtype=DType.float64), X))())
    assert outcome.verdict == "unsupported" and "has no float64" in outcome.detail
