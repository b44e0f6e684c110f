"""Every op, in models of one op, against the kernels whose rounding is asked for."""

import re

import numpy as np
import onnxruntime
import pytest

import anyop
from anyop.formats.tflite import readers  # noqa: F401  (fills the table)
from anyop.formats.tflite.source import READERS
from tests.formats.tflite.cases import CASES
from tests.formats.tflite.models import (
    assert_all_same,
    chain,
    pack,
    run_anyop,
    run_litert,
    run_micro,
)

SEEDS = range(4)  # about half of them give a scale that tells float32 from float64

# The ops that round codes.
ROUNDING = (
    "CONV|FULLY|MATMUL|POOL|RESIZE|ADD|SUB|MUL|DIV|SQUARED|QUANTIZE|RELU|LOGISTIC|TANH|SWISH"
    "|SOFTMAX|L2_NORM|ABS|RSQRT|MEAN|SUM|CONCAT"
)


def matching(wanted, unwanted="$^"):
    return [name for name in CASES if re.search(wanted, name) and not re.search(unwanted, name)]


def model(name, seed=0):
    """The case, with its results' shapes filled in as a converter would, and its inputs."""
    operator = CASES[name](seed)
    described, inputs = chain(operator)
    for tensor, y in zip(operator.outputs, run_litert(pack(described), inputs), strict=True):
        tensor.shape = y.shape
    return pack(chain(operator)[0]), inputs


def test_every_op_has_a_case():
    tested_in_models = {"DENSIFY", "IF", "STABLEHLO_COMPOSITE", "WHILE"}
    tested_in_models |= {"ASSIGN_VARIABLE", "CALL_ONCE", "READ_VARIABLE", "VAR_HANDLE"}
    assert {name.split("-")[0] for name in CASES} | tested_in_models == {
        name.removesuffix(" (custom)").strip("'") for name in READERS
    }


@pytest.mark.parametrize("name", CASES)
def test_reference_kernels(name):
    for seed in SEEDS if re.match(f".*({ROUNDING}).*int(8|16)$", name) else [0]:
        described, inputs = chain(CASES[name](seed))
        content = pack(described)
        # The reference kernel leaves out the last channel of each window; the default one does not.
        # There is no reference kernel for blockwise weights.
        kernels = {"xnnpack": name.startswith("LOCAL_RESPONSE"), "optimised": "blockwise" in name}
        want = run_litert(content, inputs, **kernels)
        assert_all_same(run_anyop(content, inputs), want)


# XNNPACK declines a transposed convolution whose size is fed, and results in int16.
@pytest.mark.parametrize(
    "name", matching(f"({ROUNDING}).*-u?int8$", "(MEAN|SUM)-|NEAREST_NEIGHBOR-up|CONV-fed|to_int16")
)
def test_xnnpack(name):
    for seed in SEEDS:
        content, inputs = model(name, seed)
        got = run_anyop(content, inputs, rounding="xnnpack")
        assert_all_same(got, run_litert(content, inputs, xnnpack=True))


@pytest.mark.parametrize("name", matching("^(MEAN|SUM)-.*int8", "ties"))
def test_xnnpack_reductions_differ_only_next_to_ties(name):
    content, inputs = model(name)
    (got,) = run_anyop(content, inputs, rounding="xnnpack")
    (want,) = run_litert(content, inputs, xnnpack=True)
    assert np.abs(got.astype(int) - want).max() <= 1
    assert np.mean(got != want) < 0.01  # the reference rounding differs in a tenth


# tflite-micro has no computed sizes and only two kinds of RELU, and reads one scale of a tensor.
@pytest.mark.parametrize(
    "name",
    matching(f"({ROUNDING}).*-int8$", "down|RELU_._?.?_TO|DEQUANTIZE-per_channel")
    + matching(
        "^(.*CONV.*-same|AVERAGE.*-same|(FULLY.*|ADD|SUB|MUL|MEAN)-ties|SOFTMAX.*|TANH-fine)-int16"
    ),
)
def test_tflite_micro(name):
    for seed in SEEDS:
        content, inputs = model(name, seed)
        got = run_anyop(content, inputs, rounding="tflite-micro")
        assert_all_same(got, run_micro(content, inputs))


@pytest.mark.parametrize(
    "name",
    matching(
        "^(SOFTMAX-plain|L2_NORM.*|DIV-ties|TANH-plain|RESIZE_BILINEAR-[uc].*|AVERAGE.*same"
        "|TRANSPOSE_CONV-same|FULLY.*-ties|ADD-ties|MEAN-pixels)-u?int8|RFFT2D-cut"
        "|(CONV_2D-strided|FULLY_CONNECTED-ties|SOFTMAX-plain|RESIZE_BILINEAR-up)-int16"
        "|(UNIDIRECTIONAL.*-normalised|SVDF-plain)-int8|TFLite.*-(fast|regular)-float32"
    ),
)
@pytest.mark.parametrize("rounding", ["reference", "xnnpack"])
def test_saved_as_onnx(name, rounding, tmp_path):
    content, inputs = model(name)
    graph, want = (
        anyop.load(content, rounding=rounding),
        run_anyop(content, inputs, rounding=rounding),
    )
    anyop.save(graph, tmp_path / "standard.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "standard.onnx")
    feeds = {value.name: x for value, x in zip(graph.inputs, inputs, strict=True)}
    assert_all_same(session.run(list(graph.outputs), feeds), want)
    anyop.save(graph, tmp_path / "native.onnx", native=True)
    assert_all_same(run_anyop(tmp_path / "native.onnx", inputs), want)
