"""Block formats and their power-of-two scales, against ONNX's reference implementation."""

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

import anyop
from anyop.formats.onnx.readers.packed import FORMATS
from anyop.formats.onnx.save import write_model
from anyop.framework.errors import ShapeError
from tests.formats.onnx.models import assert_same, parse, run


def packed(name, shape):
    return parse(
        f"""g (uint8[n] x) => (float[] y) {{
        y = DequantizePacked<format = "gguf:{name}", shape = {shape}>(x) }}""",
        29,
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # random scales overflow
@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_reference_bits(name):
    elements, size, _ = FORMATS[name]
    x = np.random.default_rng(0).integers(0, 256, 40 * size, np.uint8)
    model = packed(name, [20, 2 * elements])
    wanted = ReferenceEvaluator(model).run(None, {"x": x})
    assert_same(run(model, x, backend="portable"), wanted, 0, 0)


def test_bytes_that_do_not_make_the_shape_are_refused():
    with pytest.raises(ShapeError, match="cannot be reshaped"):
        run(packed("q4_0", [32]), np.zeros(19, np.uint8), backend="portable")


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_a_cast_to_a_power_of_two_rounds_as_it_is_told(mode):
    model = parse(f'g (float[n] x) => (y) {{ y = Cast<to = 24, round_mode = "{mode}">(x) }}', 24)
    x = np.float32([0, 1e-44, 7e-39, 9e-39, 0.3, 1, 1.01, 1.5, 1.99, 3, 6, 3e38, np.nan])
    wanted = [numpy_helper.to_float8e8m0(x, round_mode=mode)]
    assert_same(run(model, x), wanted, 0, 0)
    assert_same(run(write_model(anyop.load(model)), x, backend="portable"), wanted, 0, 0)


def test_powers_of_two_scale_blocks_of_codes():
    model = parse(
        """g (float[2,4] x, float8e8m0[2,2] s) => (y) {
        q = QuantizeLinear<axis = 1, block_size = 2, output_dtype = 3>(x, s)
        y = DequantizeLinear<axis = 1, block_size = 2, output_dtype = 1>(q, s) }""",
        24,
    )
    x, scales = np.arange(8, dtype=np.float32).reshape(2, 4) * 1.3, np.float32([[0.5, 1], [2, 4]])
    steps = scales.repeat(2, axis=1)
    got = run(model, x, scales.astype(ml_dtypes.float8_e8m0fnu))
    assert_same(got, [np.rint(x / steps) * steps], 0, 0)
