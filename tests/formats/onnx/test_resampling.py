import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import anyop
from anyop.formats.onnx.save import write_model
from anyop.framework import Builder, DType, TensorType
from anyop.ops.resampling import Resample

X = np.random.default_rng(0).uniform(0, 255, (1, 2, 7, 10)).astype(np.float32)
COORDINATES = "coordinate_transformation_mode"


def model_of(op_type, opset, operands, *, fed=False, **attributes):
    """One node on X and its feeds. An operand is left out if None, and constant unless `fed`."""
    names = ["" if operand is None else f"operand{i}" for i, operand in enumerate(operands)]
    arrays = {name: operand for name, operand in zip(names, operands, strict=True) if name}
    feeds = {"x": X} | (arrays if fed else {})
    graph = helper.make_graph(
        [helper.make_node(op_type, ["x", *names], ["y"], **attributes)],
        "resize",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in feeds.items()
        ],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [None] * 4)],
        [numpy_helper.from_array(a, name) for name, a in arrays.items() if not fed],
    )
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9), feeds


def by_onnxruntime(model, feeds):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]


def by_anyop(graph, feeds):
    return anyop.compile(graph, backend="portable")(**feeds)["y"]


def assert_same(got, want):
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-3, strict=True)


def check_read_and_written(model, feeds):
    want, graph = by_onnxruntime(model, feeds), anyop.load(model)
    assert_same(by_anyop(graph, feeds), want)
    written = write_model(graph)
    onnx.checker.check_model(written)
    assert_same(by_onnxruntime(written, feeds), want)
    assert_same(by_anyop(anyop.load(write_model(graph, native=True)), feeds), want)


def scales(height, width):
    return np.array([1, 1, height, width], np.float32)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("fed", [False, True])
@pytest.mark.parametrize(
    ("op_type", "opset", "factors"),
    [
        ("Upsample", 7, (2, 1.5)),
        ("Upsample", 9, (2.5, 1.2)),
        ("Resize", 10, (2, 3)),
        ("Resize", 10, (0.6, 0.7)),
        ("Resize", 10, (1.5, 0.4)),
    ],
)
def test_old_versions_match_onnxruntime(op_type, opset, factors, fed, mode):
    operands, attributes = [scales(*factors)], {"mode": mode}
    if opset == 7:
        attributes["scales"] = operands.pop().tolist()
    check_read_and_written(*model_of(op_type, opset, operands, fed=fed, **attributes))


EMPTY, SIZES = np.zeros(0, np.float32), np.array([1, 2, 12, 4])
ROI = np.array([0, 0, -0.25, 0.9, 1, 1, 0.75, 0.1], np.float32)


@pytest.mark.parametrize("fed", [False, True])
@pytest.mark.parametrize(
    ("opset", "operands", "attributes"),
    [
        (11, [EMPTY, EMPTY, SIZES], {"mode": "cubic", "nearest_mode": "floor"}),
        (11, [ROI, scales(2, 0.7)], {"mode": "linear", "extrapolation_value": 1.0}),
        (
            11,
            [EMPTY, scales(3, 0.5)],
            {COORDINATES: "tf_half_pixel_for_nn", "nearest_mode": "floor"},
        ),
        (13, [None, scales(1.5, 2)], {"cubic_coeff_a": -0.5}),
        (
            13,
            [ROI, None, SIZES],
            {"mode": "linear", COORDINATES: "tf_crop_and_resize", "extrapolation_value": 9.0},
        ),
        (18, [None, None, SIZES], {"mode": "linear", "antialias": 1}),
        (18, [None, None, SIZES[2:]], {"axes": [3, 2], "keep_aspect_ratio_policy": "not_smaller"}),
        (19, [None, scales(1.3, 0.65)], {"mode": "linear", COORDINATES: "half_pixel_symmetric"}),
    ],
)
def test_newer_versions_match_onnxruntime(opset, operands, attributes, fed):
    check_read_and_written(*model_of("Resize", opset, operands, fed=fed, **attributes))


@pytest.mark.parametrize("fed", [False, True])
def test_one_scale_does_not_stand_for_every_axis(fed):
    model, _ = model_of("Resize", 13, [None, np.array([2], np.float32)], fed=fed)
    with pytest.raises(anyop.AnyopError, match="1 entries for 4 axes"):
        anyop.load(model)


def graph_of(op, dtype, shape):
    build = Builder()
    return build.finish({"y": build(op, build.input("x", TensorType(DType[dtype], shape)))})


SYMBOLIC = ("n", 2, "h", "w")
NARROWER = {"factors": (1, 0.75), "axes": (2, 3), "mode": "nearest", "recompute_scale": True}


@st.composite
def resamples(draw):
    def choice(*values):
        return draw(st.sampled_from(values))

    coordinates = choice("half_pixel", "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize")
    attributes = {COORDINATES: coordinates}
    if coordinates == "tf_crop_and_resize":
        attributes["roi"] = choice((), (-0.25, 0.125, 0.75, 1.0))
    if choice(True, False):
        attributes["sizes"] = choice((5,), (16, 3))
        attributes["keep_aspect_ratio_policy"] = choice("stretch", "not_larger")
    else:
        attributes["factors"] = choice((2,), (0.5, 1.5), (1.25, 0.375), (1, 0.75))
        attributes["length_rounding"] = choice("floor", "floor_float32", "round")
    return Resample(
        axes=choice((2, 3), (3, 2)),
        mode=choice("nearest", "linear", "cubic"),
        nearest_mode=choice("floor", "ceil", "simple"),
        nearest_arithmetic=choice("exact", "exact", "float32"),
        recompute_scale=choice(False, False, True),
        **attributes,
    )


@settings(max_examples=300)
@given(resamples(), st.sampled_from([X.shape, ("n", *X.shape[1:]), SYMBOLIC]))
@example(Resample(**NARROWER, coordinate_transformation_mode="tf_crop_and_resize"), X.shape)
@example(Resample(**NARROWER, length_rounding="round"), SYMBOLIC)
def test_what_is_written_means_the_same(op, shape):
    graph = graph_of(op, "float32", shape)
    try:
        written = write_model(graph)
    except NotImplementedError:
        assume(False)
    onnx.checker.check_model(written, full_check=True)
    assert_same(by_anyop(anyop.load(written), {"x": X}), by_anyop(graph, {"x": X}))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_written_image_is_rounded_by_every_runtime(mode):
    graph = graph_of(Resample(factors=(2,), axes=(2, 3), mode=mode), "uint8", SYMBOLIC)
    feeds, written = {"x": X.astype(np.uint8)}, write_model(graph)
    assert_same(by_onnxruntime(written, feeds), by_anyop(graph, feeds))
    assert_same(ReferenceEvaluator(written).run(None, feeds)[0], by_anyop(graph, feeds))


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("mode", {"mode": "area"}),
        ("byte_arithmetic", {"mode": "linear", "byte_arithmetic": "fixed_point_22"}),
        ("nearest_arithmetic", {"nearest_arithmetic": "float32"}),
        ("recompute_scale", {"recompute_scale": True}),
        ("length_rounding", {"length_rounding": "round"}),
        (COORDINATES, {COORDINATES: "tf_half_pixel_for_nn"}),
    ],
)
def test_what_resize_lacks_is_refused_by_name_and_saved_natively(name, attributes):
    op = Resample(factors=(1.5,), axes=(2, 3), **attributes)
    graph = graph_of(op, "uint8", SYMBOLIC)
    with pytest.raises(anyop.AnyopError, match=f"nothing like {name}="):
        write_model(graph)
    assert [node.op for node in anyop.load(write_model(graph, native=True)).nodes] == [op]
