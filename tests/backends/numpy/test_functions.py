"""The vector code of elementwise functions, over their whole ranges and at every vector width."""

import math

import numpy as np
import pytest

import anyop
from anyop.backends.numpy.native.target import runnable
from anyop.framework import Builder, TensorType
from anyop.ops import elementwise as ew
from anyop.ops.activation import Gelu, Tanh

COUNT = 20_000
SPECIAL = [0.0, 1, 2, 3, 0.5, 1.5, 2**24, 2**24 + 2, 1e-40, 3e38, np.inf, np.nan, np.pi, 7.0e22]
NAMES = ["sinh", "cosh", "asinh", "acosh", "atanh", "expm1", "log1p"]
CIRCULAR = ["sin", "cos", "tan", "asin", "acos", "atan"]
ONE_OF_EACH_WIDTH = {target.lanes: target for target in reversed(runnable())}.values()


@pytest.fixture(autouse=True, params=ONE_OF_EACH_WIDTH, ids=lambda target: target.name)
def target(request, monkeypatch):
    monkeypatch.setenv("ANYOP_TARGET", request.param.name)


def by_kernel(op, *arrays):
    build, feeds = Builder(), {f"x{i}": x for i, x in enumerate(arrays)}
    inputs = [build.input(name, TensorType.of(x)) for name, x in feeds.items()]
    model = anyop.compile(build.finish({"y": build(op, *inputs)}), "numpy")
    assert [report.kernel for report in model.reports(feeds)] == ["map"]
    return model(**feeds)["y"]


def floats(dtype, seed=0):
    """Any bits at all, ordinary numbers, and the neighbours of 1."""
    rng = np.random.default_rng(seed)
    bits = np.frombuffer(rng.bytes(COUNT * np.dtype(dtype).itemsize), dtype)
    near_one = 1 + rng.standard_normal(COUNT) * 10 ** rng.uniform(-8, 0, COUNT)
    ordinary = rng.standard_normal(COUNT) * 10 ** rng.uniform(-2, 3, COUNT)
    return np.concatenate([bits, near_one.astype(dtype), ordinary.astype(dtype)])


def float_pairs():
    special = np.float32([*SPECIAL, *np.negative(SPECIAL)])
    grids = np.meshgrid(special, special)
    return [np.concatenate([floats("f4", i), grid.ravel()]) for i, grid in enumerate(grids)]


def assert_within_ulps(got, exact, ulps):
    want = exact.astype(got.dtype)
    is_finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~is_finite], want[~is_finite])
    got, exact, want = got[is_finite], exact[is_finite], want[is_finite]
    np.testing.assert_array_equal(np.signbit(got[got != 0]), np.signbit(want[got != 0]))
    assert (abs(got - exact) / np.spacing(np.nextafter(abs(want), 0))).max() <= ulps


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, "f4") for name in CIRCULAR]
    + [(name, dtype) for name in (*NAMES, "exp", "log", "tanh") for dtype in ("f4", "f8")],
)
@np.errstate(all="ignore")
def test_a_function_is_within_a_few_ulps(name, dtype):
    x = np.concatenate([floats(dtype), np.array([*SPECIAL, *np.negative(SPECIAL)], dtype)])
    op = {"exp": ew.Exp(), "log": ew.Log(), "tanh": Tanh()}.get(name)
    got = by_kernel(op or ew.Elementary(function=name), x)
    assert_within_ulps(got, getattr(np, name)(x.astype(np.longdouble)), 6)


@pytest.mark.parametrize(("op", "function"), [(ew.Pow(), np.pow), (ew.Atan2(), np.atan2)])
@np.errstate(all="ignore")
def test_a_function_of_two_is_within_a_few_ulps(op, function):
    a, b = float_pairs()
    quiet = [np.where(np.isnan(x), np.nan, x.astype(float)) for x in (a, b)]
    assert_within_ulps(by_kernel(op, a, b), function(*quiet), 8)


@np.errstate(all="ignore")
def test_gelu_is_within_two_last_places_of_its_operand():
    x = np.concatenate([floats("f4"), np.linspace(-20, 20, COUNT, dtype="f4"), SPECIAL], dtype="f4")
    exact = x * np.array([math.erfc(-each / math.sqrt(2)) / 2 for each in x.tolist()])
    got, is_finite = by_kernel(Gelu(), x), np.isfinite(x)
    np.testing.assert_array_equal(got[~is_finite], exact[~is_finite])
    assert (abs(got - exact) / np.spacing(abs(x)))[is_finite].max() <= 2


@np.errstate(all="ignore")
def test_a_float_remainder_is_exact():
    a, b = float_pairs()
    np.testing.assert_array_equal(by_kernel(ew.Remainder(), a, b), np.mod(a, b))
    np.testing.assert_array_equal(by_kernel(ew.Remainder(truncate=True), a, b), np.fmod(a, b))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
@np.errstate(all="ignore")
def test_integer_division_is_exact(dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    special = np.array([limits.min, limits.min + 1, -(limits.min < 0), 0, 1, 2, limits.max], dtype)
    drawn = rng.integers(limits.min, limits.max, (2, COUNT), dtype)
    drawn[1] >>= rng.integers(0, limits.bits, COUNT, dtype)
    a, b = np.concatenate([drawn, np.reshape(np.meshgrid(special, special), (2, -1))], axis=1)
    np.testing.assert_array_equal(by_kernel(ew.FloorDivide(), a, b), a // b)
    np.testing.assert_array_equal(by_kernel(ew.Remainder(), a, b), a % b)
