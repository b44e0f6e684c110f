"""ONNX's own operator tests, on the numpy backend and through both ways of saving."""

import warnings
from fnmatch import fnmatch

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import anyop
from anyop.backends.numpy import NumpyBackend
from anyop.formats.onnx.save import write_model
from anyop.framework.errors import UnsupportedError
from anyop.passes import default_pipeline
from tests.formats.onnx.models import assert_same, run

#: Cases that are refused at load.
REFUSED = {
    "strings": ["string_*", "strnormalizer_*", "regex_*", "equal_string*"],
    "image decoding": ["image_decoder_*"],
    "the ai.onnx.ml domain": ["ai_onnx_ml_*"],
}
#: Cases whose expected values are at fault.
AT_FAULT = {
    "one particular random stream": ["bernoulli*"],
    "the expansion loses the digits that the case asks for": [
        "logsoftmax_small_*_expanded",
        "logsoftmax_small_*_expanded_ver18",
    ],
    "a float out of the integer's range is undefined": ["cast*_FLOAT*_to_INT[24]*"],
    "its float16 values were rounded at other steps": ["attention_4d_causal_fp16_expanded"],
    "it expects a float32 transform's noise of 2e-7 where the result is 0": [
        "dft_inverse",
        "dft_inverse_opset19",
    ],
    "overhang counts in the divisor, unlike in PyTorch and ONNX Runtime": [
        "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    ],
}
SHARDS = 4


def is_listed(case, table):
    return any(fnmatch(case.name, f"test_{each}") for names in table.values() for each in names)


def as_value(given):
    if isinstance(given, onnx.TensorProto):
        return onnx.numpy_helper.to_array(given)
    if isinstance(given, list | tuple):
        return [as_value(each) for each in given]
    return None if given is None else np.asarray(given)


def check(case, model, backend):
    inputs, wanted = as_value(case.data_sets[0])
    is_coarse = any(getattr(y, "dtype", None) == ml_dtypes.bfloat16 for y in wanted)
    rtol = max(case.rtol, 2**-6 * is_coarse)  # as ONNX's own runner has it
    assert_same(run(model, *inputs, backend=backend), wanted, rtol, case.atol)


def failures(cases, test):
    found = {}
    for case in cases:
        try:
            test(case)
        except Exception as error:
            found[case.name] = error
    return found


@pytest.fixture(scope="session")
def cases():
    with warnings.catch_warnings(action="ignore"):  # the cases overflow on purpose
        return collect_testcases()


@pytest.fixture(params=range(SHARDS))
def passing(request, cases):
    shard = cases[request.param :: SHARDS]
    return [case for case in shard if not is_listed(case, REFUSED | AT_FAULT)]


def test_cases_pass(passing):
    assert len(passing) > 2000 // SHARDS
    assert failures(passing, lambda case: check(case, case.model, "numpy")) == {}


def test_what_is_not_supported_is_refused_at_load(cases):
    listed = [case for case in cases if is_listed(case, REFUSED)]
    errors = failures(listed, lambda case: anyop.load(case.model))
    assert {case.name: type(errors.get(case.name)) for case in listed} == {
        case.name: UnsupportedError for case in listed
    }


def test_cases_at_fault_still_run_and_still_differ(cases):
    listed = [case for case in cases if is_listed(case, AT_FAULT) and "bernoulli" not in case.name]
    errors = failures(listed, lambda case: check(case, case.model, "numpy"))
    assert [c.name for c in listed if "Not equal to tolerance" not in str(errors.get(c.name))] == []


def test_optimised_cases_pass_after_saving(passing):
    def save_and_check(case):
        graph = default_pipeline(NumpyBackend.preferences)(anyop.load(case.model))
        check(case, write_model(graph, native=True).SerializeToString(), "portable")
        standard = write_model(graph)
        onnx.checker.check_model(standard, full_check=True)
        check(case, standard, "portable")

    assert failures([c for c in passing if "_expanded" not in c.name], save_and_check) == {}
