"""Every op's values on every backend. `anyop conform` does the same with more examples."""

pytest_plugins = ["anyop.conformance.plugin"]

EXAMPLES = 8


def test_backends(conform):
    for result in conform("numpy", "jax", "strict", "strict-no-x64", examples=EXAMPLES):
        needs_64_bits = "64" in result.detail or "128" in result.detail
        assert result.verdict == "pass" or (result.backend == "strict-no-x64" and needs_64_bits)


def test_standard_onnx_means_the_same(conform):
    assert conform("tests.conformance.faults:Reloaded", examples=EXAMPLES)
