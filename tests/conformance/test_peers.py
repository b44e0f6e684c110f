"""The suite finds faults that others have reported in these runtimes' pinned versions."""

import numpy as np
import onnx
import pytest

from anyop.conformance.adapters import OnnxRuntime
from anyop.conformance.suite import entries
from anyop.conformance.worker import Worker
from anyop.framework.errors import UnsupportedError

FOUND = {
    "onnxruntime": {
        "Conv/tf32_probe": "pass",
        "Dequantize/two_scales_round_twice": "wrong",
        "Resample/nearest_exact_tie": "wrong",
    },
    "openvino": {
        "Conv/tf32_probe": "pass",
        "AvgPool/ceil_overhangs": "wrong",
        "Cast/float16_and_back": "wrong",
        "MaxPool/ceil_starts_in_padding": "wrong",
        "Quantize/ties_uint8": "wrong",
        "Resample/cubic_antialias": "wrong",
    },
}


@pytest.mark.parametrize("runtime", FOUND)
def test_reported_faults_are_found(runtime):
    def case(name):
        return next(each for each in entries(name.split("/")[0]) if each.name == name).make()

    with Worker(runtime) as worker:
        assert {name: worker.judge(case(name)).verdict for name in FOUND[runtime]} == FOUND[runtime]


def run_in_onnxruntime(text, x):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}')
    return OnnxRuntime().load(model.SerializeToString())({"x": x})


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("g (double[1,1] x) => (double y) { y = Det(x) }", np.ones((1, 1))),
        ("g (complex64[1] x) => (complex64[1] y) { y = Identity(x) }", np.ones(1, np.complex64)),
        (
            """g (float[1,1,4] x) => (float[1,1,4] y) {
                y = Conv<auto_pad="SAME_UPPER", dilations=[2]>(x, x) }""",
            np.ones((1, 1, 4), np.float32),
        ),
    ],
    ids=["a kernel", "a dtype", "an attribute, once it runs"],
)
def test_what_onnxruntime_says_it_lacks_is_unsupported(text, x):
    with pytest.raises(UnsupportedError):
        run_in_onnxruntime(text, x)


@pytest.mark.parametrize(
    "body", ["Not(x)", "Relu(nothing)", "Concat<axis=5>(x, x)", "Relu<a=1>(x)"]
)
def test_a_file_that_onnxruntime_calls_invalid_is_a_failure(body):
    with pytest.raises(Exception, match="ONNXRuntimeError") as raised:
        run_in_onnxruntime(f"g (float[1] x) => (float[1] y) {{ y = {body} }}", np.ones(1, "f4"))
    assert not isinstance(raised.value, UnsupportedError)
