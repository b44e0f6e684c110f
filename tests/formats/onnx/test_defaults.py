"""An input that has an initializer is a constant, unless a call names it."""

import pickle

import numpy as np
import pytest

import anyop
from anyop.framework.errors import InputError, ShapeError
from tests.formats.onnx.models import assert_same, normal, op_names, parse

X = normal(2, 3)
MODEL = parse("""g (float[n] gain, float[2,3] x, int64[2] shape, bool negates) => (y)
    <float[1] gain = {2}, int64[2] shape = {3, 2}, bool negates = {0}> {
    scaled = Mul(x, gain) r = Reshape(scaled, shape)
    y = If(negates) <then_branch = a () => (p) { p = Neg(r) },
                     else_branch = b () => (q) { q = Identity(r) }> }""")


@pytest.mark.parametrize("backend", ["numpy", "jax", "portable"])
def test_a_default_of_any_dtype_can_be_replaced_by_name(backend):
    model, gain = anyop.compile(anyop.load(MODEL), backend), normal(3)
    assert_same(model(X, gain=gain)["y"], (X * gain).reshape(3, 2))
    assert_same(model(x=X, shape=np.int64([1, 6]))["y"], 2 * X.reshape(1, 6))
    assert_same(model(X, negates=np.asarray(True), gain=gain)["y"], -(X * gain).reshape(3, 2))
    assert_same(model(X)["y"], 2 * X.reshape(3, 2))


def test_unfed_it_is_folded_and_takes_no_position():
    graph = anyop.load(MODEL)
    assert [value.name for value in graph.inputs] == ["x"] and "If" not in op_names(graph)
    with pytest.raises(InputError, match="2 inputs were given to a model of 1"):
        anyop.compile(graph, "portable")(X, normal(3))


def test_a_fed_default_is_checked_as_any_input_is():
    with pytest.raises(ShapeError, match=r"'shape'.*takes int64\[2\]"):
        anyop.compile(anyop.load(MODEL), "portable")(X, shape=np.int64([6]))


def test_other_ways_to_call_take_it_too():
    graph, gain = pickle.loads(pickle.dumps(anyop.load(MODEL))), normal(3)
    model = anyop.compile(graph, "portable", outputs=["scaled"])
    assert_same(model(X, gain=gain)["scaled"], X * gain)
    assert_same(model.apply(model.params, {"x": X, "gain": gain})["scaled"], X * gain)
    assert_same(model.stream()(X, gain=gain)["scaled"], X * gain)


def test_a_stream_that_carries_a_default_starts_from_it():
    source = parse("g (float x, float sum) => (y) <float sum = {10}> { y = Add(sum, x) }")
    step = anyop.compile(anyop.load(source), "portable").stream({"sum": "y"})
    assert [float(step(np.ones((), np.float32))["y"]) for _ in range(2)] == [11, 12]


def test_reports_are_of_the_model_that_takes_a_fed_default():
    reports = anyop.compile(anyop.load(MODEL), "portable").reports({"x": X, "gain": normal(3)})
    assert "Multiply" in [each.node.op.name for each in reports]
