"""A model's inputs and outputs: their open lengths, and the names that signatures give them."""

import re

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import anyop
from anyop.framework.errors import FormatError, InputError, InvalidAttributeError, ShapeError
from tests.formats.tflite.cases import CASES, Draw
from tests.formats.tflite.models import (
    Operator,
    Tensor,
    assert_all_same,
    chain,
    constant,
    describe,
    fed,
    options,
    pack,
    run_litert,
)

# The ops whose readers look at a length.
SIZED = (
    "AVERAGE|BATCH_TO|SPACE_TO|DEPTH|MEAN|SPLIT_V|SQUEEZE|STRIDED|TRANSPOSE_CONV|RFFT|BROADCAST_ARGS"
    "|FULLY_CONNECTED-flat|RESIZE_NEAREST_NEIGHBOR-both|TFLite|UNIDIRECTIONAL.*plain|SVDF-plain"
)


def run(graph, inputs, backend="portable"):
    return [np.asarray(y) for y in anyop.compile(graph, backend)(*inputs).values()]


@pytest.mark.parametrize(
    "name", [name for name in CASES if re.match(f"({SIZED}).*-(float32|int8|int32)$", name)]
)
def test_no_op_freezes_an_open_length(name):
    """The file stores ones for the lengths, but for channels that weights fix."""
    operator = CASES[name](0)
    described, inputs = chain(operator)
    for x in operator.inputs:
        if x and x.is_fed and (len(x.shape) > 1 or "ARGS" in name):
            kept = x.shape[-1:] if "DEPTHWISE" in name else ()
            free = len(x.shape) - len(kept)
            x.shape, x.fields = (1,) * free + kept, {"shapeSignature": [-1] * free + list(kept)}
    graph = anyop.load(pack(chain(operator)[0]))
    assert_all_same(run(graph, inputs), run_litert(pack(described), inputs))


def upsampler():
    """A transposed convolution to twice the size of its input, and a mean, for 4 by 4 pixels."""
    draw = Draw("int8", 0)
    x, weight, bias, y = draw.layer((1, 4, 4, 3), (6, 3, 3, 3))
    shape, doubled, mean = Tensor("int32", (4,)), Tensor("int32", (4,)), draw.y(0.01)
    y.shape = (1, 8, 8, 6)
    table = options("TransposeConv", strideH=2, strideW=2)
    operators = [
        Operator("SHAPE", [x], [shape], options("Shape", outType=2)),
        Operator("MUL", [shape, constant([1, 2, 2, 2])], [doubled], options("Mul")),
        Operator("TRANSPOSE_CONV", [doubled, weight, x, bias], [y], table),
        Operator("MEAN", [y, constant([1, 2])], [mean], options("Reducer")),
    ]
    return describe(([x], operators, [y, mean])), [x.data]


@pytest.mark.parametrize("backend", ["portable", "numpy", "jax"])
def test_shapes_opens_a_model_of_fixed_size(backend):
    content = pack(upsampler()[0])
    model = anyop.compile(anyop.load(content, shapes={"t0": (None, "h", -1, 3)}), backend)
    for shape in (2, 5, 3, 3), (1, 1, 7, 3):
        x = Draw("int8", 0).x(*shape).data
        assert_all_same([np.asarray(y) for y in model(x).values()], run_litert(content, [x]))


def test_a_transposed_convolution_of_fixed_size_takes_no_other_image():
    described, (x,) = chain(CASES["TRANSPOSE_CONV-same-float32"](0))
    graph = anyop.load(pack(described), shapes={"t0": (None, None, None, 3)})
    with pytest.raises(ShapeError, match="'t4'"):
        run(graph, [x.transpose(0, 2, 1, 3)])


def with_signatures():
    """Two entry points. The second swaps the names of its tensors."""

    def subgraph(op_type):
        a, b, y = fed([1, 2], "float32"), fed([10, 40], "float32"), Tensor("float32", (2,))
        return [a, b], [Operator(op_type, [a, b], [y], options(op_type.title()))], [y]

    def ports(**indices):
        return [schema.TensorMapT(name, index) for name, index in indices.items()]

    described = describe(subgraph("ADD"), subgraph("SUB"))
    described.signatureDefs = [
        schema.SignatureDefT(ports(a=0, b=1), ports(total=2), "add", 0),
        schema.SignatureDefT(ports(t0=1, t1=0), ports(gap=2, again=2), "subtract", 1),
    ]
    return described, [np.float32([1, 2]), np.float32([10, 40])]


@pytest.mark.parametrize(("key", "names"), [("add", ["a", "b"]), ("subtract", ["t0", "t1"])])
def test_each_signature(key, names):
    described, inputs = with_signatures()
    content, feeds = pack(described), dict(zip(names, inputs, strict=True))
    want = Interpreter(model_content=content).get_signature_runner(key)(**feeds)
    graph = anyop.load(content, signature=key, shapes={names[0]: [None]})
    got = anyop.compile(graph, "portable")(**feeds)
    assert [(v.name, v.shape) for v in graph.inputs] == [(names[0], (None,)), (names[1], (2,))]
    assert {k: y.tolist() for k, y in got.items()} == {k: y.tolist() for k, y in want.items()}


def test_signatures_that_cannot_be_had():
    described, _ = with_signatures()
    with pytest.raises(InputError, match=r"no signature named 'sum'(?s:.*)'add', 'subtract'"):
        anyop.load(pack(described), signature="sum")
    with pytest.raises(InvalidAttributeError, match="signature is an option for TFLite models"):
        anyop.load(b"\x08\x07", signature="add")
    described.signatureDefs[0].outputs[0].tensorIndex = 99
    assert list(anyop.load(pack(described)).outputs) == ["t2"]
    with pytest.raises(FormatError, match=r"the signature 'add' .* names missing tensors"):
        anyop.load(pack(described), signature="add")


def test_a_tensor_that_is_given_twice():
    described, inputs = with_signatures()
    described.subgraphs[0].outputs = [2, 0, 2]
    content = pack(described)
    assert_all_same(run(anyop.load(content), inputs), run_litert(content, inputs))
