"""x * 3 / 5 is 15 for x = 25, and a little more once the two factors are merged."""

import numpy as np
import pytest

import anyop
from anyop.passes import MixedPrecision, PropagateCasts, Strategy, default_pipeline
from tests.formats.onnx.models import assert_same, op_names, parse, run, run_peer

X = np.arange(1, 201, dtype=np.float32)
SCALED = "t = Mul(x, three) s = Div(t, five)"
LOOP = "Loop(two, yes, {}) <body = b (int64 i, bool c, float[200] v) => (c, next) {{ {} }}>"


def model(body):
    return parse(f"""g (float[200] x, bool yes) => (y) <float three = {{3}}, float five = {{5}},
        float fifteen = {{15}}, float[1,1] one = {{1}}, int64 two = {{2}}, int64[1] last = {{1}},
        int64 place = {{24}}, float zero = {{0}}, float unit = {{1}}> {{ {body} }}""")


def choice(then, otherwise):
    return f"""If(yes) <then_branch = a () => (p) {{ {then} }},
        else_branch = b () => (q) {{ {otherwise} }}>"""


BODIES = {
    "ceiling": f"{SCALED} y = Ceil(s)",
    "floor": f"{SCALED} n = Neg(s) y = Floor(n)",
    "remainder": f"{SCALED} y = Mod<fmod = 1>(s, three)",
    "cast": f"{SCALED} n = Sub(fifteen, s) m = Add(n, five) y = Cast<to = 7>(m)",
    "size": f"{SCALED} e = Gather(s, place) r = Range(zero, e, unit) y = Shape(r)",
    "count": f"{SCALED} m = Equal(s, fifteen) y = NonZero(m)",
    "through a product": f"{SCALED} c = Unsqueeze(s, last) p = MatMul(c, one) y = Ceil(p)",
    "into a branch": f"{SCALED} y = {choice('p = Ceil(s)', 'q = Neg(s)')}",
    "out of a branch": f"r = {choice(SCALED + ' p = Identity(s)', 'q = Neg(x)')} y = Ceil(r)",
    "into the next iteration": "y = "
    + LOOP.format("x", f"{SCALED} w = Ceil(v) d = Sub(w, w) next = Add(s, d)"),
}


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_arithmetic_before_a_whole_number_keeps_its_bits(body):
    inputs = X, np.asarray(True)
    assert_same(run(model(body), *inputs, backend="portable"), run_peer(model(body), *inputs), 0, 0)


@pytest.mark.parametrize(
    "rest",
    [
        "y = Relu(s)",
        "n = Shape(s) y = Reshape(s, n)",
        "y = QuantizeLinear(s, five)",
        "c = Unsqueeze(s, last) w = Transpose(c) p = MatMul(c, w) y = ArgMax(p)",
    ],
)
def test_other_arithmetic_is_still_regrouped(rest):
    assert "Divide" not in op_names(default_pipeline()(anyop.load(model(f"{SCALED} {rest}"))))


@pytest.mark.parametrize(
    "narrow", [MixedPrecision(), PropagateCasts(2, Strategy.INSERT_AND_REDUCE, ["Mul", "Div"])]
)
def test_half_precision_stays_away_from_a_floor(narrow):
    source, inputs = model(f"{SCALED} y = Floor(s)"), (X * 51, np.asarray(True))
    got = run(narrow(anyop.load(source)), *inputs, backend="portable")
    assert_same(got, run_peer(source, *inputs), 0, 0)
