"""Each rounding against Python's big integers."""

import math
from fractions import Fraction

import array_api_strict
import numpy as np
import pytest

import anyop
from anyop import ops

LEAST, MOST = -(2**31), 2**31 - 1
ROUNDINGS = ["double", "double-up", "single", "f64", "fp32"]


def ties_up(a, n):
    return (a + (1 << n >> 1)) >> n


def ties_away(a, n):
    return ties_up(a, n) if a >= 0 else -ties_up(-a, n)


def expected(rounding, a, scale):
    if rounding == "fp32":
        return round(float(np.float32(a) * np.float32(scale)))
    if rounding == "f64":
        top, bottom = (a * scale).as_integer_ratio()
        return ties_away(top, bottom.bit_length() - 1)
    fraction, e = math.frexp(scale)
    m = math.floor(Fraction(fraction) * 2**31 + Fraction(1, 2))
    m, e = (2**30, e + 1) if m == 2**31 else (m, e)
    if e < -31:
        return 0
    if rounding == "single":
        return ties_up(a * m, 31 - e)
    second = ties_away if rounding == "double" else ties_up
    return second(ties_up((a << max(e, 0)) * m, 31), max(-e, 0))


def cases():
    """Scales of every size, each with int32's extremes and the sums at and beside its ties."""
    rng = np.random.default_rng(0)
    scales = [2.0**e for e in range(-34, 12)] + [0.0, 1 - 2**-53, (1 - 2**-33) / 8, 0.1, 0.3]
    scales += (2 ** rng.uniform(-33, 4, 60)).tolist()
    pairs = []
    for scale in scales:
        near = [round((k + 0.5) / scale) for k in (0, 1, 2, 5, 126, 30001)] if scale else []
        sums = {sign * (n + d) for n in (0, MOST, *near) for d in (-1, 0, 1, 2) for sign in (-1, 1)}
        pairs += [(a, scale) for a in sorted(sums) if LEAST <= a <= MOST]
    # Products that miss a tie by less than float64 resolves, and by just more.
    for a in [*(2 ** rng.uniform(1, 31, 300)).astype(int).tolist(), 2**31]:
        scale = (int(2 ** rng.uniform(-1, 14)) + 0.5) / a
        pairs += [(-a, scale + ulps * math.ulp(scale)) for ulps in (-2, -1, 0, 1)]
    return np.array([a for a, _ in pairs], np.int32), np.array([scale for _, scale in pairs])


@pytest.mark.parametrize("library", ["numpy", "jax", "strict"])
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_ties_and_extremes(rounding, library):
    sums, scales = cases()
    pairs = zip(sums.tolist(), scales.tolist(), strict=True)
    want = [min(max(expected(rounding, a, scale) + 7, -32768), 32767) for a, scale in pairs]

    def requantize(sums, backend=None):
        options = {"dtype": "int16", "rounding": rounding, "backend": backend}
        return ops.requantize(sums, scales.tolist(), 7, **options)

    if library == "jax":  # under the caller's own jit, where there are no 64-bit types
        got = pytest.importorskip("jax").jit(requantize)(sums)
    elif library == "strict":
        got = requantize(array_api_strict.asarray(sums), "portable")
    else:
        got = requantize(sums, "numpy")
    assert np.from_dlpack(got).tolist() == want


@pytest.mark.parametrize(
    ("rounding", "want"),
    [
        ("double", [-3, -2, -1, 1, 1, 2, 2, 3]),
        ("double-up", [-2, -1, 0, 1, 1, 2, 2, 3]),
        ("single", [-2, -1, 0, 0, 1, 1, 2, 3]),
        ("f64", [-3, -2, -1, 0, 1, 1, 2, 3]),
        ("fp32", [-2, -2, 0, 0, 0, 1, 2, 2]),
    ],
)
def test_the_table_in_the_docs(rounding, want):
    sums = np.array([-10, -6, -2, 1, 2, 5, 6, 10], np.int32)
    assert ops.requantize(sums, 0.25, rounding=rounding).tolist() == want


def test_a_negative_scale_into_int32():
    sums = np.array([LEAST, -6, 6, MOST], np.int32)
    got = ops.requantize(sums, -0.25, dtype="int32", rounding="double")
    assert got.tolist() == [2**29, 2, -2, -(2**29)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scales": math.nan, "rounding": "double"}, "needs scales from"),
        ({"scales": -1.0, "rounding": "f64"}, "needs scales from 0"),
        ({"scales": 1.0, "dtype": "float32"}, "does not give float32"),
        ({"scales": 1.0, "low": 200}, "no int8 lies in"),
        ({"scales": 1.0, "zps": 200}, "cannot be held in int8"),
        ({"scales": np.ones(2)}, "multiplier must be float32"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(anyop.AnyopError, match=message):
        ops.requantize(np.zeros(2, np.int32), **arguments)
