"""Runtimes that are right on their first call, and carry something over to the next."""

import json
from dataclasses import replace
from zipfile import ZipFile

import numpy as np
import pytest

from anyop.conformance import Subject
from anyop.conformance.case import make_case
from anyop.conformance.declare import Call
from anyop.conformance.judge import judge
from anyop.conformance.memory import placed
from anyop.conformance.reproducer import read_reproducer, write_reproducer
from anyop.conformance.subjects import OnBackend
from anyop.conformance.suite import entries
from anyop.ops.activation import Relu
from anyop.ops.linear import MatMul

X = np.arange(6, dtype=np.float32).reshape(2, 3)


class Stateful(Subject):
    """The definitions, called by way of `fault(run, feeds, kept)`. `kept` outlives the call."""

    def __init__(self, fault):
        self.fault = fault

    def prepare(self, graph):
        run, kept = OnBackend("portable").prepare(graph), {}
        return lambda feeds: self.fault(run, feeds, kept)


def ignores_later_inputs(run, feeds, kept):
    return run({name: kept.setdefault(name, x.copy()) for name, x in feeds.items()})


def takes_a_second_input_for_a_weight(run, feeds, kept):
    return run(feeds | {k: kept.setdefault(k, x.copy()) for k, x in feeds.items() if k != "x0"})


def knows_an_input_by_its_address(run, feeds, kept):
    return run({name: kept.setdefault(id(x), (x, x.copy()))[1] for name, x in feeds.items()})


def keeps_the_first_size(run, feeds, kept):
    return run({name: np.resize(x, kept.setdefault(name, x.shape)) for name, x in feeds.items()})


def reuses_its_output_buffer(run, feeds, kept):
    (y,) = run(feeds)
    buffer = kept.setdefault(y.shape, y)
    buffer[...] = y
    return [buffer]


def hands_out_a_result_that_it_keeps(run, feeds, kept):
    return kept.setdefault(b"".join(x.tobytes() for x in feeds.values()), run(feeds))


@pytest.mark.parametrize("op", ["Add", "Conv", "MatMul"])
@pytest.mark.parametrize(
    ("fault", "detail"),
    [
        (ignores_later_inputs, "in run 2, on other inputs"),
        (takes_a_second_input_for_a_weight, "in run 2, on other inputs"),
        (knows_an_input_by_its_address, "in run 2, on other inputs"),
        (keeps_the_first_size, "in run 2, on other inputs, result 0 is"),
        (reuses_its_output_buffer, "run 2 changed the results of an earlier run"),
        (hands_out_a_result_that_it_keeps, "the first inputs gave other results"),
    ],
)
def test_the_default_run_catches(op, fault, detail):
    outcomes = (judge(Stateful(fault), entry.make()) for entry in entries(op))
    caught = next(each for each in outcomes if each.verdict != "pass")
    assert caught.verdict == "wrong" and caught.detail.startswith(detail)


def test_only_the_sizes_that_the_op_leaves_free_change():
    (second,) = make_case(Call(MatMul(), X, X.T.copy()), is_symbolic=True)().later
    assert second.inputs["x0"].shape == (5, 3)
    np.testing.assert_array_equal(second.expected[0].value, second.inputs["x0"] @ X.T)


@pytest.mark.parametrize(
    ("x", "memory", "strides"),
    [
        (X, "reversed", (-12, -4)),
        (X[[0, 0]], "shared", (0, 4)),
        (np.array([[0, 1, 2], [1, 2, 3]], np.float32), "shared", (4, 4)),
        (X, "shared", (12, 4)),
    ],
)
def test_an_input_keeps_its_values_however_it_lies(x, memory, strides):
    assert placed(x, memory).strides == strides
    np.testing.assert_array_equal(placed(x, memory), x)


def test_a_reproducer_replays_the_later_runs(tmp_path):
    write_reproducer(make_case(Call(Relu(), X), is_symbolic=True)(), tmp_path, "some", "case")
    case = read_reproducer(tmp_path / "some-case.zip")
    assert judge(Stateful(keeps_the_first_size), case).verdict == "wrong"
    assert judge(Stateful(keeps_the_first_size), replace(case, later=())).verdict == "pass"


def test_a_reproducer_of_version_1_has_a_single_run(tmp_path):
    write_reproducer(make_case(Call(Relu(), X - 2))(), tmp_path, "some", "case")
    fields = {
        "version": 1,
        "memory": "strided",
        "inputs": ["0.npy"],
        "expected": [["float32", "1.npy", "2.npy"]],
        "excused": {},
    }
    with ZipFile(tmp_path / "some-case.zip") as new, ZipFile(tmp_path / "old.zip", "w") as old:
        old.writestr("case.json", json.dumps(fields))
        for name in ("0.npy", "1.npy", "2.npy", "native.onnx"):
            old.writestr(name, new.read(name))
    case = read_reproducer(tmp_path / "old.zip")
    assert (case.memory, list(case.later)) == ("strided", [])
    np.testing.assert_array_equal(case.expected[0].value, [[0, 0, 0], [1, 2, 3]])
    assert judge(OnBackend("portable"), case).verdict == "pass"


def test_a_numpy_scalar_changes_with_what_is_expected_of_it():
    (second,) = make_case(Call(Relu(), np.float32(3)))().later
    assert second.inputs["x0"] == second.expected[0].value == 1.5
