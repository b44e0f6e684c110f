"""The suite finds faults that others have reported in these runtimes' pinned versions."""

import pytest

from anyop.conformance.suite import entries
from anyop.conformance.worker import Worker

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
