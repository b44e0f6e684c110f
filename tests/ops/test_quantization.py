"""What the plain functions add to the ops: granularity, literals and measured ranges."""

import array_api_strict
import ml_dtypes
import numpy as np
import pytest

import anyop
from anyop import ops

X = np.random.default_rng(0).normal(0, 2, (4, 7)).astype(np.float32)
GRANULARITIES = [
    ({}, (), lambda p: p),
    ({"axis": 0}, (4,), lambda p: p[:, None]),
    ({"axis": -1}, (7,), lambda p: p),
    ({"group_shape": (1, 3)}, (4, 3), lambda p: p.repeat(3, 1)[:, :7]),
    ({"group_shape": (2, 7)}, (2, 1), lambda p: p.repeat(2, 0)),
    ({"group_shape": (3, 4)}, (2, 2), lambda p: p.repeat(3, 0).repeat(4, 1)[:4, :7]),
]


@pytest.mark.parametrize("given_as", [np.asarray, np.ndarray.tolist])
@pytest.mark.parametrize(("where", "shape", "spread"), GRANULARITIES)
def test_each_element_gets_its_own_parameters(where, shape, spread, given_as):
    rng = np.random.default_rng(1)
    scales = np.asarray(rng.uniform(0.01, 0.1, shape), np.float32)
    zps = np.asarray(rng.integers(-9, 9, shape), np.int8)
    want = np.clip(np.rint(X / spread(scales)) + spread(zps), -128, 127)
    codes = ops.quantize(X, given_as(scales), given_as(zps), **where)
    np.testing.assert_array_equal(codes, want.astype(np.int8), strict=True)
    real = ops.dequantize(codes, given_as(scales), given_as(zps), **where)
    np.testing.assert_array_equal(real, (want - spread(zps)) * spread(scales), strict=True)


@pytest.mark.parametrize(
    ("dtype", "symmetric"),
    [("uint8", False), ("int8", False), ("int8", True), ("int4", True), ("uint2", False)],
)
@pytest.mark.parametrize(("where", "shape", "spread"), GRANULARITIES)
def test_dynamic_codes_are_within_half_a_step(where, shape, spread, dtype, symmetric):
    codes, scales, zps = ops.dynamic_quantize(X, dtype=dtype, symmetric=symmetric, **where)
    assert (codes.dtype.name, scales.shape, zps is None) == (dtype, shape, symmetric)
    error = abs(ops.dequantize(codes, scales, zps, **where) - X)
    assert np.all(error <= spread(scales) * 0.5001)
    assert abs(codes.astype(int)).max() >= ml_dtypes.iinfo(dtype).max


def test_dynamic_float8_puts_the_largest_element_at_the_limit():
    codes, scale, zp = ops.dynamic_quantize(X, dtype="float8_e4m3fn")
    assert (abs(codes.astype(float)).max(), zp) == (448, None)
    np.testing.assert_allclose(ops.dequantize(codes, scale), X, rtol=2**-4)


@pytest.mark.parametrize(
    ("x", "scale"), [([0, 0], 1), ([], 1), ([1, np.nan], np.nan), ([1, np.inf], np.inf)]
)
def test_dynamic_ranges_that_are_empty_or_not_finite(x, scale):
    codes, scales, zp = ops.dynamic_quantize(np.array(x, np.float32))
    np.testing.assert_equal((codes, scales, zp), (np.zeros(len(x)), scale, 0))


@pytest.mark.parametrize(
    ("options", "want"),
    [
        ({"dtype": "int2", "zps": -1}, [-1, 1, -2, 1]),
        ({"dtype": "uint16", "zps": 5}, [5, 65535, 0, 1005]),
        ({"dtype": "float8_e4m3fn"}, [np.nan, 448, -448, 448]),
        ({"dtype": "float8_e4m3fn", "saturate": False}, [np.nan] * 4),
        ({"dtype": "float8_e5m2", "saturate": False}, [np.nan, np.inf, -np.inf, 1024]),
    ],
)
def test_nan_infinities_and_overflow(options, want):
    codes = ops.quantize(np.array([np.nan, np.inf, -np.inf, 1000], np.float32), 1.0, **options)
    np.testing.assert_array_equal(codes.astype(float), want)


def test_a_library_without_int4_holds_it_in_int8():
    x = array_api_strict.asarray(X, device=array_api_strict.Device("device1"))
    where = {"group_shape": (1, 4)}
    codes, scales, zps = ops.dynamic_quantize(x, dtype="int4", **where)
    real = ops.dequantize(codes, scales, zps, **where)
    assert (codes.dtype, real.device) == (array_api_strict.int8, x.device)
    want = ops.dequantize(*ops.dynamic_quantize(X, dtype="int4", **where), **where)
    np.testing.assert_array_equal(real.to_device(array_api_strict.Device("CPU_DEVICE")), want)


def test_a_scale_too_small_for_float16_keeps_its_value():
    assert ops.quantize(np.array([2**-20], np.float16), 1e-8).tolist() == [95]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scales": [1.0] * 4}, "do not broadcast to"),
        ({"scales": [1.0] * 4, "axis": 1}, r"must have the shape \[7\]"),
        ({"scales": 1.0, "axis": 2}, "no axis 2"),
        ({"scales": 1.0, "group_shape": 4}, "for each axis"),
        ({"scales": 1.0, "group_shape": (1, 0)}, "positive length"),
        ({"scales": 1.0, "group_shape": (1, 2), "axis": 0}, "not both"),
        ({"scales": 1.0, "zps": 9, "dtype": "int4"}, "cannot be held in int4"),
        ({"scales": 1.0, "dtype": "float16"}, "codes are integers"),
        ({"scales": 1.0, "saturate": False}, "always saturate"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(anyop.AnyopError, match=message):
        ops.quantize(X, **arguments)
