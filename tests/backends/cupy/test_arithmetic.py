"""Portable bodies on arrays that flush and round as CuPy's do."""

import ml_dtypes
import numpy as np
import pytest

from anyop.framework import DType
from anyop.framework.bridges.cupy import CupyBridge
from anyop.ops.elementwise import Remainder
from tests.backends.cupy.arrays import LIBRARY

xp = CupyBridge(LIBRARY, "cpu")


def floats(*values):
    return xp.constant(values, DType.float32)


def test_the_stand_in_has_cupys_faults():
    assert (floats(1e-38) / 4 * 4).item() == 0
    assert (floats(1e9) % 7).item() != 1e9 % 7


def test_every_normal_bfloat16_and_zero_is_rounded_to_itself():
    with np.errstate(invalid="ignore"):
        values = np.arange(1 << 16, dtype=np.uint16).view(ml_dtypes.bfloat16).astype(np.float32)
        values = values[(values == 0) | (abs(values) >= np.finfo(np.float32).smallest_normal)]
    np.testing.assert_array_equal(xp.to_host(xp.narrow(floats(*values), DType.bfloat16)), values)


@pytest.mark.parametrize(("truncate", "oracle"), [(False, np.remainder), (True, np.fmod)])
def test_a_remainder_is_exact(truncate, oracle):
    a, b = np.meshgrid(np.float32([1e9, -1e9, 3e38, 5.5, 0]), np.float32([7, -7, 0.1, 1e-9]))
    got = Remainder(truncate=truncate).compute(xp, xp.constant(a), xp.constant(b))
    np.testing.assert_array_equal(xp.to_host(got), oracle(a, b))
    own = xp.remainder(xp.constant(a), xp.constant(b))
    np.testing.assert_array_equal(xp.to_host(own), np.remainder(a, b))
