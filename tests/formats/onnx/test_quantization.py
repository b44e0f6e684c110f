"""The forms of the quantisation ops that ONNX's own node tests leave out, in both directions."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import anyop
from anyop.framework import Builder, DType, TensorType
from anyop.ops.integer import IntegerConv, IntegerConvTranspose, IntegerMatMul, Requantize
from anyop.ops.quantization import Dequantize, Quantize
from anyop.ops.support.fixed_point import split_scale
from anyop.ops.tables import Lookup
from tests.formats.onnx.models import run_peer_unsaturated

rng = np.random.default_rng(0)


def codes(shape, dtype=np.uint8):
    return np.asarray(rng.integers(0, 256, shape)).astype(dtype)


def scales(shape=(), size=0.02):
    return np.asarray(rng.uniform(size, 2 * size, shape), np.float32)


def reals(*shape):
    return rng.normal(0, 2, shape).astype(np.float32)


def one_node(op_type, x, *constants, shape=None, **attributes):
    names = [f"c{i}" for i in range(len(constants))]
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        [helper.make_node(op_type, ["x", *names], ["y"], **attributes)],
        "one",
        [helper.make_tensor_value_info("x", element, shape or x.shape)],
        [helper.make_empty_tensor_value_info("y")],
        list(map(numpy_helper.from_array, constants, names)),
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def saved(graph, folder):
    anyop.save(graph, folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    return onnx.load(folder / "model.onnx")


OUTPUT = scales((), 0.5), codes(())
NODES = {
    "per_axis": ("QuantizeLinear", reals(3, 4, 5), scales(4), codes(4), {"axis": 1}),
    "blocked": (
        "DequantizeLinear", codes((3, 7)), scales((3, 3)), codes((3, 3)),
        {"axis": 1, "block_size": 3},
    ),
    "no_zero_point": ("QuantizeLinear", reals(9), scales(), {"output_dtype": TensorProto.INT16}),
    "int32": ("DequantizeLinear", codes(4, np.int32), scales(4), np.int32([0] * 4), {"axis": 0}),
    "conv": (
        "QLinearConv", codes((1, 4, 6, 6)), scales(), codes(()), codes((6, 2, 3, 3), np.int8),
        scales(6), np.zeros(6, np.int8), *OUTPUT, codes(6, np.int32), {"group": 2},
    ),
    "by_column": ("MatMulInteger", codes((3, 8)), codes((8, 5)), codes(()), codes(5), {}),
}  # fmt: skip


@pytest.mark.parametrize("name", NODES)
def test_a_node_is_read_and_written_as_itself(name, tmp_path):
    op_type, x, *constants, attributes = NODES[name]
    model = one_node(op_type, x, *constants, **attributes)
    graph, want = anyop.load(model), run_peer_unsaturated(model, x)
    np.testing.assert_array_equal(anyop.compile(graph)(x)["y"], want, strict=True)
    again = saved(graph, tmp_path)
    np.testing.assert_array_equal(run_peer_unsaturated(again, x), want, strict=True)
    last = again.graph.node[-1]
    written = {each.name: helper.get_attribute_value(each) for each in last.attribute}
    assert last.op_type == op_type and attributes.items() <= written.items()


def test_blocks_along_an_axis_whose_length_is_open():
    _, x, *constants, attributes = NODES["blocked"]
    model = one_node("DequantizeLinear", x, *constants, shape=[3, "n"], **attributes)
    np.testing.assert_array_equal(
        anyop.compile(anyop.load(model))(x)["y"], run_peer_unsaturated(model, x)
    )


def test_a_vector_of_zero_points_goes_down_the_rows_of_a():
    a, b, zps = codes((4, 4)), codes((4, 2)), codes(4)
    got = anyop.compile(anyop.load(one_node("MatMulInteger", a, b, zps)))(a)["y"]
    np.testing.assert_array_equal(got, (a.astype(int) - zps[:, None]) @ b)


def test_a_float16_scale_rounds_the_quotient_to_float16():
    x = reals(4000).astype(np.float16)
    model = one_node("QuantizeLinear", x, np.array(0.0213, np.float16), np.array(0, np.int8))
    (want,) = ReferenceEvaluator(model).run(None, {"x": x})
    np.testing.assert_array_equal(anyop.compile(anyop.load(model))(x)["y"], want)


@pytest.mark.parametrize(
    ("constants", "attributes", "message"),
    [
        ([scales(5)], {}, "is not a vector along axis 1"),
        ([scales((3, 3))], {"block_size": 2}, "is not blocks of 2"),
        ([scales(), codes(())], {"output_dtype": TensorProto.INT8}, "the zero point is uint8"),
    ],
)
def test_parameters_that_do_not_fit(constants, attributes, message):
    with pytest.raises(anyop.AnyopError, match=message):
        anyop.load(one_node("QuantizeLinear", reals(3, 4), *constants, **attributes))


def requantize(rounding, dtype=DType.int16):
    sums = np.array([*range(-40, 40), -(2**31), 2**31 - 1, 2**30, -123456789], np.int32)
    scale = np.array([0.25, 0.1, 1.0, 3.5, 2.0**-31, 2.0**-32, 1e-6, 0.0])[:, None]
    multiplier, shift, tail = split_scale(scale, rounding)
    zp = None if dtype is DType.int32 else np.array(7, dtype.numpy)
    return Requantize(rounding=rounding, dtype=dtype), sums, multiplier, shift, zp, tail


TIES = np.array([np.nan, np.inf, -1e10, 0.49999997, *np.arange(-5, 5, 0.5)], np.float32)
CALLS = {
    **{each: requantize(each) for each in ("double", "double-up", "single", "f64", "fp32")},
    "int32": requantize("double", DType.int32),
    "ties_away": (Quantize(ties="away"), TIES, np.float32(1), np.int8(3)),
    "affine": (Quantize(arithmetic="affine"), TIES, np.float32(1), np.int8(3)),
    "int32_codes": (Quantize(dtype=DType.int32), TIES, np.float32(1e-3)),
    "two_axes": (Quantize(), reals(3, 4), scales((3, 1)), codes(4, np.int8)),
    "one_zero_point": (Quantize(), reals(3, 4), scales((3, 1)), np.int8(3)),
    "half": (Quantize(), reals(999).astype(np.float16), np.float16(0.0213)),
    "wide_zero_points": (Dequantize(), codes((3, 4)), scales(), np.int32(300)),
    "channels_last": (
        IntegerConv(data_format="NXC", weights_format="OXI", auto_pad="same_upper", strides=(2,)),
        codes((1, 6, 5, 3)), codes((4, 3, 3, 3)), codes(4, np.int32), codes(()), codes(()),
    ),
    "transposed": (
        IntegerConvTranspose(strides=(2,)),
        codes((1, 3, 4, 4)), codes((3, 2, 3, 3)), codes(2, np.int32), codes(()), codes(2),
    ),
    "table": (Lookup.of(table=codes(256, np.int8)), codes(99, np.int8)),
    "by_row": (IntegerMatMul(), codes((3, 8)), codes((8, 5), np.int8), codes((3, 1))),
}  # fmt: skip


@pytest.mark.parametrize("name", CALLS)
def test_what_onnx_has_no_op_for_is_written_with_the_same_bits(name, tmp_path):
    op, x, *constants = CALLS[name]
    build = Builder()
    operands = [None if each is None else build.constant(each) for each in constants]
    graph = build.finish({"y": build(op, build.input("x", TensorType.of(x)), *operands)})
    got = run_peer_unsaturated(saved(graph, tmp_path), x)
    np.testing.assert_array_equal(got, anyop.compile(graph)(x)["y"], strict=True)
