"""Small files that describe more than a machine has are refused before the work starts."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import anyop
from anyop.framework.errors import FormatError, LimitError
from tests.formats.onnx.models import parse, run
from tests.formats.tflite.models import Operator, Tensor, describe, fed, options, pack

X = np.float32([-2, 3])


def onnx_calls(levels, calls):
    """Each function calls the one below it `calls` times."""
    header = '<domain: "f", opset_import: ["": 21, "f": 1]>'
    text = f"g (float[2] x) => (float[2] y) {{ y = f.F{levels}(x) }}"
    text += f"{header} F0 (x) => (y) {{ y = Neg(x) }}"
    for level in range(1, levels + 1):
        body = " ".join(f"v{i + 1} = f.F{level - 1}(v{i})" for i in range(calls))
        text += f"{header} F{level} (v0) => (v{calls}) {{ {body} }}"
    return parse(text, domains=', "f": 1')


def tflite_calls(levels, calls):
    subgraphs = []
    for level in range(levels + 1):
        tensors = [fed(X, "float32"), *(Tensor("float32", (2,)) for _ in range(calls))]
        table = options("StableHLOComposite", name="f", decompositionSubgraphIndex=level + 1)
        op_type, table = ("STABLEHLO_COMPOSITE", table) if level < levels else ("NEG", None)
        operators = [Operator(op_type, [tensors[i]], [tensors[i + 1]], table) for i in range(calls)]
        subgraphs.append((tensors[:1], operators, tensors[-1:]))
    return pack(describe(*subgraphs))


@pytest.mark.parametrize("calls", [onnx_calls, tflite_calls])
def test_calls_that_multiply(calls):
    with pytest.raises(LimitError, match="ANYOP_MAX_EXPANDED_NODES"):
        anyop.load(calls(25, 3))


@pytest.mark.parametrize("calls", [onnx_calls, tflite_calls])
def test_calls_that_nest_until_the_limit_is_raised(calls):
    with pytest.raises(LimitError, match="ANYOP_MAX_NESTING_DEPTH"):
        anyop.load(calls(40, 1))
    with anyop.use_limits(nesting_depth=50):
        np.testing.assert_array_equal(run(calls(40, 1), X)[0], -X)


@pytest.mark.parametrize("depth", [40, 1_000_000])
def test_json_that_nests(depth):
    with pytest.raises(LimitError):
        anyop.load(b'{"graph": ' + b"[" * depth + b"]" * depth + b"}")


def test_a_sparse_tensor_of_terabytes():
    model = parse("g () => (float[] y) { y = Neg(w) }")
    parts = numpy_helper.from_array(X, "w"), numpy_helper.from_array(np.array([1, 2]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, (2**20, 2**20)))
    with pytest.raises(LimitError, match="ANYOP_MAX_CONSTANT_BYTES"):
        anyop.load(model)


def test_folded_constants_add_up():
    nodes = " ".join(f"c{i} = Range(k{i}, n, k1) y{i + 1} = Max(y{i}, c{i})" for i in range(2, 9))
    numbers = ", ".join(f"float k{i} = {{{i / 10 if i > 1 else 1}}}" for i in range(1, 9))
    text = f"g (float[1] y2) => (float[] y9) <float n = {{1000}}, {numbers}> {{ {nodes} }}"
    graph = anyop.load(parse(text))
    with anyop.use_limits(constant_bytes=10_000), pytest.raises(LimitError, match="folded"):
        anyop.compile(graph, "numpy")
    assert run(graph, X[:1])[0].shape == (1000,)


@pytest.mark.parametrize("dims", [[3], [-2], [2**40, 2**40], [1] * 70])
def test_a_weight_that_does_not_fill_its_shape(dims):
    model = parse("g () => (float[] y) <float[2] w = {1, 2}> { y = Neg(w) }")
    model.graph.initializer[0].dims[:] = dims
    with pytest.raises(FormatError, match="the tensor 'w' cannot be read"):
        anyop.load(model)
