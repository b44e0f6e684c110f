import pickle
from dataclasses import replace

import numpy as np
import pytest

from anyop.framework import Builder, Deferred, DType, TensorType, Value, verify
from anyop.framework.errors import GraphError, ShapeError
from anyop.ops.activation import Relu
from anyop.ops.convolution import Conv
from anyop.ops.shape import Reshape, ShapeOf


def stem(shape=("batch", 3, None, 224)):
    build = Builder()
    image = build.input("image", TensorType(DType.float32, shape))
    build.sources = ("stem/conv",)
    weight = build.constant(np.zeros((64, 3, 7, 7), np.float32))
    y = build(Conv(strides=(2,), auto_pad="same_upper"), image, weight)
    build.sources = ("odd\nname",)
    return build.finish({"y": build.hosted(Reshape, y, shape=build(ShapeOf(), y)).output}, "net")


def test_printed_form():
    assert str(stem()).splitlines() == [
        "net(%image: float32[batch, 3, ?, 224]) {",
        "  %2: float32[batch, 64, ?, 112] = Conv(%image, <float32[64, 3, 7, 7]>, strides=(2, 2), "
        "dilations=(1, 1), pads_begin=(0, 0), pads_end=(0, 0), auto_pad='same_upper')  # stem/conv",
        "  %3: int64[4] = ShapeOf(%2, axes=(0, 1, 2, 3))  # 'odd\\nname'",
        "  %4: float32[?, ?, ?, ?] = Reshape(%2, shape=%3)  # 'odd\\nname'",
        "  return y=%4",
        "}",
    ]


def test_a_shape_error_names_the_node_what_came_and_what_would_work():
    with pytest.raises(ShapeError) as caught:
        stem((1, 224, 224, 3))
    assert str(caught.value).splitlines() == [
        "Conv 'stem/conv': the input has 224 channels, but the weight takes 3",
        "  x: float32[1, 224, 224, 3] (graph input 'image')    weight: float32[64, 3, 7, 7]",
        "  Conv reads channels from axis 1. If x is NXC, transpose it with order=(0, 3, 1, 2).",
    ]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_an_unknown_rank_flows_through():
    assert stem(None).outputs["y"].shape is None


def test_a_host_operand_is_an_attribute_as_soon_as_it_is_constant():
    build = Builder()
    x = build.input("x", TensorType(DType.float32, (6,)))
    assert build.hosted(Reshape, x, shape=build.constant([2, 3])).op == Reshape(shape=(2, 3))
    assert isinstance(stem().nodes[-1].op, Deferred)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda g: replace(g, nodes=g.nodes[::-1]), "nothing before it defines"),
        (lambda g: replace(g, nodes=g.nodes + g.nodes[-1:]), "also defined elsewhere"),
        (lambda g: replace(g, inputs=g.inputs * 2), "listed twice"),
        (lambda g: replace(g, outputs={"z": Value(g.inputs[0].type)}), "defines the output 'z'"),
        (lambda g: setattr(g.outputs["y"], "type", g.inputs[0].type) or g, "it gives float32"),
    ],
)
def test_the_verifier(damage, message):
    verify(stem())
    with pytest.raises(GraphError, match=message):
        verify(damage(stem()))


def test_a_deep_graph_pickles():
    build = Builder()
    y = build.input("x", TensorType(DType.float32, (1,)))
    for _ in range(5000):
        y = build(Relu(), y)
    graph = build.finish({"y": y})
    copy = pickle.loads(pickle.dumps(graph))
    verify(copy)
    assert str(copy) == str(graph)
