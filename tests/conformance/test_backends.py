"""Every op's values on every backend. `anyop conform` does the same with more examples."""

import re

pytest_plugins = ["anyop.conformance.plugin"]

EXAMPLES = 8
GRAPHS = 8

#: Why any op's case may not reach a runtime,
LIMITS_OF_ONNX = (
    "NumPy itself has no",
    "ONNX's attributes have 32 bits",
    r"has unsupported type:? tensor\((complex|u?int)\d+\)",
)
#: and why those of one op may not.
BEYOND_ONNX = {
    "DropoutMask": ["leave their generator to the runtime"],
    "IntegerBilinear": ["without the sizes of its input and its result"],
    "IntegerConvTranspose": ["with per-channel zero points that vary"],
    "Pad": ["no symmetric padding"],
    "Deferred": ["no symmetric padding"],
    "Resample": [
        "nothing like (mode='(area|lanczos|sinc)'|byte_arithmetic|length_rounding"
        "|nearest_arithmetic|recompute_scale"
        "|coordinate_transformation_mode='tf_half_pixel_for_nn')"
    ],
    "SerialMatMul": ["leaves its accumulator to the runtime"],
}


def test_backends(conform):
    for result in conform(
        "numpy", "jax", "strict", "strict-no-x64", examples=EXAMPLES, graphs=GRAPHS
    ):
        needs_64_bits = "64" in result.detail or "128" in result.detail
        assert result.verdict == "pass" or (result.backend == "strict-no-x64" and needs_64_bits)


def test_standard_onnx_means_the_same(conform):
    """A case may be declined only for a reason that is listed here, and no op altogether."""
    results = conform("tests.conformance.faults:Reloaded", examples=EXAMPLES, graphs=GRAPHS)
    op = results[0].op
    stated = "|".join((*LIMITS_OF_ONNX, *BEYOND_ONNX.get(op, ())))
    declined = [each for each in results if each.verdict == "unsupported"]
    assert [str(each) for each in declined if not re.search(stated, each.detail)] == []
    assert (len(declined) == len(results)) == (op in ("DropoutMask", "SerialMatMul"))
