import pickle

import numpy as np
import pytest

import anyop
from anyop.framework import DType
from anyop.framework.errors import InputError, InvalidAttributeError
from anyop.ops.activation import Relu
from anyop.ops.elementwise import Add, Divide, Exp, Log, Multiply, Sqrt, Subtract
from anyop.ops.linear import MatMul
from anyop.ops.normalization import Softmax
from anyop.ops.shape import Transpose
from anyop.passes import MixedPrecision, Pipeline
from tests.passes.graphs import Sketch, feeds, names, rewritten, values


def wide_nodes(graph):
    nodes = (node for node in graph.nodes if node.op.name not in ("Cast", "Constant"))
    return [node.op.name for node in nodes if node.output.dtype is DType.float32]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_weights_and_arithmetic_are_converted_but_not_the_interface(dtype):
    g = Sketch()
    graph = g.done(g(Relu(), g(MatMul(), g.x("n", 8), g.weight(8, 8))))
    result = rewritten(MixedPrecision(dtype), graph, 5e-2)
    assert names(result) == ["Cast", "MatMul", "Relu", "Cast"]
    assert f"<{dtype}[8, 8]>" in str(result)


def test_samples_keep_what_would_overflow_in_float32():
    g = Sketch()
    graph = g.done(g(Relu(), g(Log(), g(Exp(), g(Relu(), g.x(2))))))
    small, large = ({"x0": np.float32([1, top])} for top in (2, 20))
    assert np.isinf(values(MixedPrecision(samples=small)(graph), large)[0][1])
    conversion = MixedPrecision(samples=[small, large]).convert(graph)
    assert conversion.kept == [(name, "its values reach 4.85e+08") for name in ("Exp", "Log")]
    assert wide_nodes(conversion.graph) == ["Exp", "Log"]
    assert conversion.errors["y0"] < 1e-3


def test_samples_keep_what_would_vanish_in_float32():
    g = Sketch()
    graph = g.done(g(Log(), g(Exp(), g.x(1))))
    conversion = MixedPrecision(samples={"x0": np.float32([-20])}).convert(graph)
    assert conversion.kept == [(name, "its values reach only 2.06e-09") for name in ("Exp", "Log")]


def test_the_error_is_measured_against_float32():
    g = Sketch()
    graph = g.done(g(MatMul(), g.x(4, 8), g.weight(8, 8)))
    conversion = MixedPrecision(samples=feeds(graph)).convert(graph)
    (got,), (expected,) = values(conversion.graph), values(graph)
    error = np.linalg.norm(got - expected) / np.linalg.norm(expected)
    assert conversion.errors == {"y0": pytest.approx(error)}
    assert error > 0


def test_a_mask_stays_in_float32_until_its_softmax():
    g = Sketch()
    mask = g(Multiply(), g(Subtract(), g.number(1), g.x(2)), g.number(np.finfo("f").min))
    result = MixedPrecision()(g.done(g(Relu(), g(Softmax(), g(Add(), g.x(2), mask)))))
    assert wide_nodes(result) == ["Multiply", "Add", "Softmax"]
    assert values(result, {"x0": np.float32([1, 0]), "x1": np.ones(2, "f")})[0].tolist() == [1, 0]


def test_an_epsilon_stays_in_float32_until_its_division():
    g = Sketch()
    x = g.x(2)
    y = g(Relu(), g(Divide(), x, g(Sqrt(), g(Add(), x, g.number(1e-12)))))
    assert values(MixedPrecision()(g.done(y)), {"x0": np.zeros(2, "f")})[0].tolist() == [0, 0]


def test_arithmetic_on_sizes_stays_exact():
    g = Sketch()
    size = g(Multiply(), g.cast(g.x(dtype="int64"), "float32"), g.number(3))
    result = MixedPrecision()(g.done(g.cast(size, "int64")))
    assert values(result, {"x0": np.array(1001)})[0] == 3003


def test_moving_data_alone_is_not_worth_a_cast():
    g = Sketch()
    assert names(MixedPrecision()(g.done(g(Transpose(), g.x(2, 3))))) == ["Transpose"]


@pytest.mark.parametrize(
    "sample", [{"x": np.ones(2, "f")}, {"x0": np.ones(2)}, {"x0": np.ones(3, "f")}, [np.ones(2)]]
)
def test_a_sample_that_does_not_fit_is_refused(sample):
    g = Sketch()
    with pytest.raises(InputError, match=r"The model takes 'x0': float32\[2\]"):
        MixedPrecision(samples=sample)(g.done(g(Relu(), g.x(2))))


@pytest.mark.parametrize("passes", [None, Pipeline([])])
@pytest.mark.parametrize("backend", ["numpy", "portable"])
def test_compile_converts_in_memory(backend, passes):
    g = Sketch()
    weight = g.constant(np.eye(2), DType.float32, name="weight")
    graph = g.done(g(Log(), g(Exp(), g(MatMul(), g.x(1, 2), weight))))
    inputs = {"x0": np.float32([[1.0001, 20]])}
    model = anyop.compile(graph, backend, precision="float16", samples=inputs, passes=passes)
    copy = pickle.loads(pickle.dumps(model))
    for result in (model(**inputs), copy(**inputs), model.apply(model.params, inputs)):
        assert result["y0"].dtype == np.float32
        np.testing.assert_allclose(result["y0"], [[1, 20]], rtol=1e-6)  # rounded, but finite


@pytest.mark.parametrize("options", [{"precision": "int8"}, {"samples": [{}]}, {"passes": []}])
def test_compile_refuses_options_that_it_cannot_honour(options):
    g = Sketch()
    with pytest.raises(InvalidAttributeError):
        anyop.compile(g.done(g.x(1)), **options)
