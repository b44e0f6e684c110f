"""What real oneDNN cannot check: kinds and forms that it lacks, other backends, and export."""

import re

import numpy as np
import onnxruntime
import pytest

import anyop
from tests.formats.onednn.cases import RECIPES
from tests.formats.onednn.graphs import Values, case

v = Values(0)
X = v.positive(2, 3, 4)


def only(graph, backend="numpy"):
    (y,) = graph.run(backend).values()
    return y


@pytest.mark.parametrize(
    ("graph", "wanted"),
    [
        (case("Pow", X, beta=-1.5), X**-1.5),
        (case("Reciprocal", X), 1 / X),
        (case("BiasAddBackward", X), X.sum((0, 1))),
        (case("BiasAddBackward", X, data_format="NCX"), X.sum((0, 2))),
        (case("ReduceL2", -X), -X),
        (case("ReduceL1", -X, np.int32([0, -1])), X.sum((0, 2))),
        (case("StaticTranspose", X, order=[]), X.T),
        (
            case("RMSNorm", X, np.arange(12, dtype="f4"), begin_norm_axis=1, epsilon=1),
            X / np.sqrt((X * X).mean((1, 2), keepdims=True) + 1) * np.arange(12).reshape(3, 4),
        ),
        (
            case(
                "Interpolate",
                np.float32([[[0], [3]]]),
                mode="linear",
                sizes=[4],
                coordinate_transformation_mode="align_corners",
            ),
            [[[0], [1], [2], [3]]],
        ),
        (
            case("Quantize", np.float32([0.5, 1.5, 2.5]), dst=["s8"], scales=[1], zps=[1]),
            [2, 2, 4],
        ),
        (
            case(
                "Dequantize",
                np.int8([[1, 2]]),
                dst=["f32"],
                scales=[2, 4],
                zps=[1, 300],
                qtype="per_channel",
                axis=-1,
            ),
            [[0, -1192]],
        ),
    ],
)
def test_values(graph, wanted):
    np.testing.assert_allclose(only(graph), wanted, rtol=1e-6)


@pytest.mark.parametrize(("exclude_pad", "wanted"), [(0, [0.5, 1, 1, 0]), (1, [1, 1, 1, np.nan])])
def test_average_of_an_empty_last_window(exclude_pad, wanted):
    window = {"kernel": [2], "strides": [2], "pads_begin": [1], "pads_end": [1]}
    x = np.ones((1, 5, 1), np.float32)
    graph = case("AvgPool", x, rounding_type="ceil", exclude_pad=exclude_pad, **window)
    np.testing.assert_array_equal(only(graph).ravel(), wanted)


@pytest.mark.parametrize("weights_format", ["IOX", "XOI"])
def test_grouped_transposed_weights_have_a_scale_for_each_output_channel(weights_format):
    codes = np.ones((4, 1, 1) if weights_format == "IOX" else (1, 1, 4), np.int8)
    graph = case("Dequantize", codes, dst=["f32"], scales=[1, 10], qtype="per_channel", axis=1)
    window = {"strides": [1], "dilations": [1], "pads_begin": [0], "pads_end": [0], "groups": 2}
    x = np.float32([[[1, 2, 3, 4]]])
    graph = graph.then("ConvTranspose", x, weights_format=weights_format, **window)
    graph.ops[1]["inputs"].reverse()
    assert only(graph).tolist() == [[[3, 70]]]


def test_a_shape_that_is_an_input_comes_from_the_declared_output():
    dy, window = v.real(1, 2, 1), {"kernel": [2], "strides": [2], "pads_begin": [], "pads_end": []}
    graph = case(
        "AvgPoolBackward", dy, np.int32([1, 4, 1]), dst=[v.real(1, 4, 1)], exclude_pad=1, **window
    )
    np.testing.assert_array_equal(only(graph), dy.repeat(2, axis=1) / 2)


def test_dropout_gives_its_mask():
    scalars = np.int64(3), np.int64(1), np.float32(0.75)
    y, mask = case("Dropout", v.positive(4000), *scalars, dst=["f32", "u8"]).run().values()
    assert mask.dtype == np.uint8
    assert 900 < mask.sum() < 1100
    np.testing.assert_array_equal(y > 0, mask)


@pytest.mark.parametrize("kind", sorted(RECIPES.keys() - {"Dropout", "TypeCast"}))
def test_saved_as_standard_onnx(kind, tmp_path):
    graphs = (RECIPES[kind](Values(seed)) for seed in range(99))
    graph = next(each for each in graphs if not re.search('f16|f8|"[su]4', each.text))
    anyop.save(anyop.load(graph.text.encode()), tmp_path / "saved.onnx")
    options = onnxruntime.SessionOptions()  # its optimiser turns x * (1 / s) into x / s
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(tmp_path / "saved.onnx", options)
    results = session.run(None, {str(id): x for id, x in graph.feeds.items()})
    for got, wanted in zip(results, graph.run("portable").values(), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=2e-5, atol=2e-5)
