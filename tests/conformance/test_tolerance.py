import numpy as np
import pytest

from anyop.conformance.tolerance import Near, excess, expect, round_to, summed
from anyop.framework import DType

EPS = 2.0**-23


def passes(actual, result, dtype=DType.float32, **keywords):
    expected = expect(result, dtype, **keywords)
    return bool(excess(np.array(actual, dtype.numpy), expected) <= 1)


@pytest.mark.parametrize(
    ("actual", "result", "is_right"),
    [
        (1 + EPS, np.array(1.0), False),
        (-0.0, np.array(0.0), True),
        (1 + 8 * EPS, Near(1.0), True),
        (1 + 9 * EPS, Near(1.0), False),
        (1 + EPS, Near(1 + 0.6 * EPS, 0), True),
        (1.0, Near(1 + 0.6 * EPS, 0), False),
        (np.nan, Near(np.nan), True),
        (np.nan, Near(1.0), False),
        (1.0, Near(np.nan), False),
        (np.inf, Near(1e39), True),
        (3e38, Near(1e39), False),
        (np.inf, Near(3e38), False),
        (-np.inf, Near(np.inf), False),
        (np.nan, Near(1.0, slack=np.inf), True),
        (1e-4, summed(0.0, 100.0, 100), True),
        (1e-3, summed(0.0, 100.0, 100), False),
    ],
)
def test_float32(actual, result, is_right):
    assert passes(actual, result) is is_right


def test_sums_of_small_integers_are_exact():
    result = summed(5.0, 1000.0, 100, exact_if_whole=True)
    assert passes(5 + 4 * EPS, result)
    assert not passes(5 + 4 * EPS, result, whole=True)


def test_integers_are_exact_beyond_float64():
    assert passes(2**62 + 1, np.array(2**62 + 1), DType.int64)
    assert not passes(2**62, np.array(2**62 + 1), DType.int64)


def test_narrow_types_are_rounded_once():
    assert round_to(1 + 2.0**-8 + 2.0**-40, DType.bfloat16) == 1 + 2.0**-7
    assert round_to(1 + 2.0**-8, DType.bfloat16) == 1
