"""Whole files: how they store things, their subgraphs and sizes, and what is wrong with them."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import anyop
from anyop.framework.errors import FormatError, InvalidAttributeError, UnsupportedError
from tests.formats.tflite.cases import CASES, Draw, like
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
    run_anyop,
    run_litert,
)


def assert_agrees(described, inputs):
    content = pack(described)
    assert_all_same(run_anyop(content, inputs), run_litert(content, inputs))


def dense(dtype="int8"):
    return chain(CASES[f"FULLY_CONNECTED-flat-{dtype}"](0))


def test_the_format_is_told_from_the_content(tmp_path):
    described, inputs = dense()
    content = pack(described)
    (tmp_path / "model.bin").write_bytes(content + b"PK: metadata that a tool has appended")
    for source in tmp_path / "model.bin", str(tmp_path / "model.bin"), bytearray(content):
        assert_all_same(run_anyop(source, inputs), run_litert(content, inputs))


def test_buffers_stored_by_offset():
    described, inputs = dense()
    want, weights = run_litert(pack(described), inputs), b""
    for buffer in described.buffers[1:]:
        data, buffer.data = buffer.data.tobytes(), None
        buffer.offset, buffer.size = 4097 + len(weights), len(data)
        weights += data
    assert_all_same(run_anyop(pack(described).ljust(4097) + weights, inputs), want)


@pytest.mark.parametrize("unset", ["builtinCode", "deprecatedBuiltinCode"])
def test_either_field_gives_the_op(unset):
    described, inputs = dense()
    want = run_litert(pack(described), inputs)
    setattr(described.operatorCodes[0], unset, 0)
    assert_all_same(run_anyop(pack(described), inputs), want)


@pytest.mark.parametrize(("op_type", "bits"), [("CONV_2D", 4), ("FULLY_CONNECTED", 2)])
def test_packed_weights(op_type, bits):
    operator = CASES[f"{op_type}-ties-int8"](0)
    weight = operator.inputs[1]
    fields = (weight.data.reshape(-1, 8 // bits) & 2**bits - 1) << np.arange(0, 8, bits)
    weight.dtype, weight.data = f"int{bits}", fields.sum(axis=1).astype(np.uint8)
    assert_agrees(*chain(operator))


def sparse_weights():
    def level(size=0, segments=None, indices=None):
        axis = schema.DimensionMetadataT()
        axis.denseSize = size
        if segments:
            axis.format, axis.arraySegmentsType, axis.arrayIndicesType = 1, 1, 3
            axis.arraySegments = schema.Int32VectorT(segments)
            axis.arrayIndices = schema.Uint8VectorT(indices)
        return axis

    levels = [level(2), level(segments=[0, 2, 3], indices=[0, 2, 1]), level(2), level(2)]
    sparsity = schema.SparsityParametersT([0, 1, 2, 3], [0, 1], levels)
    stored = constant(np.arange(1, 13), "float16", fields={"shape": [4, 6], "sparsity": sparsity})
    half, single = Tensor("float16"), Tensor("float32")
    return chain(Operator("DENSIFY", [stored], [half]), Operator("DEQUANTIZE", [half], [single]))


def test_sparse_weights_in_half_precision():
    assert_agrees(*sparse_weights())


def flatten_then_dense(batch):
    """As converters write it for an open batch: the shape is computed, and so is the count."""
    draw = Draw("int8", 0)
    _, weight, bias, y = draw.layer((1, 6), (4, 6))
    x = draw.x(batch, 3, 2)
    x.shape, x.fields = (1, 3, 2), {"shapeSignature": [-1, 3, 2]}
    shape, size, target, flat = (
        Tensor("int32", (3,)),
        Tensor("int32"),
        Tensor("int32", (2,)),
        like(x),
    )
    flat.shape, flat.fields = (1, 6), {"shapeSignature": [-1, 6]}
    bias.scale = np.float32(x.scale * weight.scale)
    first = [shape, constant([0]), constant([1]), constant([1])]
    return chain(
        Operator("SHAPE", [x], [shape], options("Shape", outType=2)),
        Operator("STRIDED_SLICE", first, [size], options("StridedSlice", shrinkAxisMask=1)),
        Operator("PACK", [size, constant(6)], [target], options("Pack", valuesCount=2)),
        Operator("RESHAPE", [x, target], [flat]),
        Operator("FULLY_CONNECTED", [flat, weight, bias], [y], options("FullyConnected")),
        Operator("MEAN", [flat, constant(1)], [draw.y()], options("Reducer")),
    )


@pytest.mark.parametrize("batch", [1, 3])
def test_a_length_that_the_signature_leaves_open(batch):
    assert_agrees(*flatten_then_dense(batch))


def test_the_stored_shape_holds_where_an_axis_follows_from_an_open_length():
    x, shape, y = fed([[3, 1, 2]], "float32"), Tensor("int32", (2,)), Tensor("int32")
    x.fields, axis = {"shapeSignature": [-1, 3]}, Tensor("int32", (1,))
    described, inputs = chain(
        Operator("SHAPE", [x], [shape], options("Shape", outType=2)),
        Operator("GATHER", [shape, constant([0])], [axis], options("Gather")),
        Operator("ARG_MAX", [x, axis], [y], options("ArgMax", outputType=2)),
    )
    assert anyop.load(pack(described)).inputs[0].shape == (1, 3)
    assert_agrees(described, inputs)


def test_batch_matmul_of_int16_has_no_scale_for_each_channel():
    """LiteRT gives zeros. FULLY_CONNECTED shows what the scales mean."""
    x, weight, _, y = Draw("int16", 0).layer((5, 12), (7, 12))
    table = options("BatchMatMul", adjY=True)
    described, inputs = chain(Operator("BATCH_MATMUL", [x, weight], [y], table))
    with pytest.warns(UserWarning, match="gives only zeros, as it does in LiteRT"):
        assert_agrees(described, inputs)
    layer, _ = chain(Operator("FULLY_CONNECTED", [x, weight], [y], options("FullyConnected")))
    (got,) = run_anyop(pack(described), inputs, rounding="xnnpack")
    np.testing.assert_allclose(got, run_litert(pack(layer), inputs)[0], rtol=1e-4, atol=1)


def test_a_tensor_that_became_an_attribute_is_still_there():
    x, shape, y = fed(np.arange(6).reshape(2, 3)), Tensor("int32", (2,)), Tensor("int32")
    operators = [
        Operator("SHAPE", [x], [shape], options("Shape", outType=2)),
        Operator("RESHAPE", [x, shape], [y]),
    ]
    graph = anyop.load(pack(describe(([x], operators, [y]))))
    assert list(graph.outputs) == ["t2"]
    assert anyop.compile(graph, "portable", outputs=["t1"])(x.data)["t1"].tolist() == [2, 3]


@pytest.mark.parametrize(("name", "keys"), [(None, ["#1", "#2"]), ("same", ["same#1", "same#2"])])
def test_missing_and_repeated_names(name, keys):
    described, inputs = chain(CASES["UNPACK-plain-int8"](0))
    for tensor in described.subgraphs[0].tensors:
        tensor.name = name
    assert list(anyop.load(pack(described)).outputs)[:2] == keys
    assert_agrees(described, inputs)


def scalar_function(op_type, number, dtype="float32", result=None):
    """A subgraph of one op, on its input and a number."""
    x, y = Tensor(dtype, (1,)), Tensor(result or dtype, (1,))
    return [x], [Operator(op_type, [x, constant([number], dtype)], [y])], [y]


def calling(op_type, inputs, table, *subgraphs):
    y = Tensor("float32", (1,))
    main = inputs, [Operator(op_type, inputs, [y], table)], [y]
    return describe(main, *subgraphs), [each.data for each in inputs]


def branching(condition):
    inputs = [fed([condition], "bool"), fed([3], "float32")]
    table = options("If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    branches = scalar_function("POW", 2), scalar_function("MAXIMUM", 5)
    return calling("IF", inputs, table, *branches)


@pytest.mark.parametrize("condition", [False, True])
def test_if(condition):
    assert_agrees(*branching(condition))


def looping(start):
    table = options("While", condSubgraphIndex=1, bodySubgraphIndex=2)
    parts = scalar_function("LESS", 100, result="bool"), scalar_function("POW", 2)
    return calling("WHILE", [fed([start], "float32")], table, *parts)


@pytest.mark.parametrize("start", [2, 500])
def test_while(start):
    assert_agrees(*looping(start))


def composite(index):
    table = options("StableHLOComposite", name="odml.square", decompositionSubgraphIndex=index)
    table.compositeAttributes = [0, 0, 1]
    return calling("STABLEHLO_COMPOSITE", [fed([3], "float32")], table, scalar_function("POW", 2))


def test_a_composite_means_its_decomposition():
    described, inputs = composite(1)
    assert run_anyop(pack(described), inputs)[0].tolist() == [9]


def test_a_subgraph_cannot_call_itself():
    with pytest.raises(FormatError, match="cannot call subgraph 0"):
        anyop.load(pack(composite(0)[0]))


def test_one_error_lists_all_that_is_missing():
    x, wide = fed([1], "float32"), fed([1], "int16", scale=0.5)
    a, b, c, d, e = (Tensor("float32", (1,)) for _ in range(5))
    text = constant([1], "float32", fields={"type": schema.TensorType.STRING})
    described, _ = chain(
        Operator("FlexErf", [x], [a]),
        Operator("SKIP_GRAM", [a], [b]),
        Operator("RELU", [b], [c]),
        Operator("ADD", [c, c], [d], options("Add", fusedActivationFunction=4)),
        Operator("ADD", [d, text], [e], options("Add")),
        Operator("ELU", [wide], [like(wide)]),
        Operator("RELU", [e], [Tensor("float32")]),
    )
    described.operatorCodes[-1].builtinCode = 999
    with pytest.raises(UnsupportedError) as caught:
        anyop.load(pack(described))
    assert str(caught.value).splitlines() == [
        "the model needs what anyop does not have:",
        "  the op 'FlexErf' (custom): 't2'",
        "  the op SKIP_GRAM: 't3'",
        "  ADD with fused_activation_function=4: 't5'",
        "  tensors of type string: 't7'",
        "  ELU on int16 in a quantised model: 't8'",
        "  the op number 999: 't9'",
    ]


def test_an_op_that_has_no_quantised_form():
    x = Draw("int8", 0).x(4)
    with pytest.raises(UnsupportedError, match="LOG_SOFTMAX on quantised tensors: 't1'"):
        anyop.load(pack(chain(Operator("LOG_SOFTMAX", [x], [like(x)]))[0]))


def test_an_option_is_never_ignored():
    described, _ = dense()
    described.subgraphs[0].operators[0].builtinOptions.weightsFormat = 1
    with pytest.raises(UnsupportedError, match="FULLY_CONNECTED with the option weights_format"):
        anyop.load(pack(described))


def test_a_newer_schema_is_refused():
    described, _ = dense()
    described.version = 4
    with pytest.raises(UnsupportedError, match="version 4 of the TFLite schema"):
        anyop.load(pack(described))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda tensors: setattr(tensors[1], "shape", [7, 13]), r"do not make int8\[7, 13\]"),
        (lambda tensors: setattr(tensors[1], "buffer", 0), "nothing defines the tensor 't1'"),
        (lambda tensors: setattr(tensors[0], "quantization", None), "'t0' has no usable scale"),
        (lambda tensors: setattr(tensors[3].quantization, "scale", [0]), "has a scale of 0"),
        (lambda tensors: setattr(tensors[3].quantization, "zeroPoint", [200]), "does not fit"),
    ],
)
def test_a_faulty_tensor_is_named(damage, message):
    described, _ = dense()
    damage(described.subgraphs[0].tensors)
    with pytest.raises(FormatError, match=f"FULLY_CONNECTED 't3': .*{message}"):
        anyop.load(pack(described))


def test_a_file_that_is_cut_short():
    content = pack(dense()[0])
    for length in range(8, len(content) - 8, 23):
        with pytest.raises(FormatError, match="damaged, or cut short"):
            anyop.load(content[:length])


def test_the_rounding_option():
    with pytest.raises(InvalidAttributeError, match="one of 'reference', 'tflite-micro', 'xnn"):
        anyop.load(pack(dense()[0]), rounding="neon")
    with pytest.raises(InvalidAttributeError, match="an option for TFLite models"):
        anyop.load(b"\x08\x07", rounding="xnnpack")


def test_a_flat_wide_row_of_softmax_is_all_zero():
    """LiteRT aborts on it. Each true value is under half a step."""
    operator = CASES["SOFTMAX-plain-int8"](0)
    x = operator.inputs[0]
    x.data, x.shape = np.zeros((1, 600), np.int8), (1, 600)
    described, inputs = chain(operator)
    assert (run_anyop(pack(described), inputs)[0] == -128).all()
