"""If, Loop and Scan, called directly and inside the caller's transforms."""

import jax
import numpy as np
import pytest

import anyop
from tests.backends.samples import assert_agree, load, real

X = np.abs(real(3)) + 1
CHOICE = """g (float[3] x) => (float[N] y) {{
    total = ReduceSum <keepdims = 0> (x)
    zero = Constant <value_float = 0.0> ()
    is_positive = Greater (total, zero)
    y = If (is_positive) <
        then_branch = a () => (float[N] square) {{ square = Mul (x, x) }},
        else_branch = b () => (float[N] other) {{ other = {} }}>
}}"""
LOOP = """g (float[3] x) => (float[N] y {stacked}) {{
    trips = Constant <value_int = {trips}> ()
    yes = Constant <value = bool {{1}}> ()
    y {name} = Loop (trips, yes, x) <
        body = b (int64 i, bool going, float[N] s) => (bool more, float[N] next {row}) {{
            count = Cast <to = 1> (i)
            scaled = Mul (s, x)
            next = {update}
            top = ReduceMax <keepdims = 0> (next)
            limit = Constant <value_float = 100.0> ()
            more = {more}
        }}>
}}"""
SCAN = """g (float[3] x) => (float y, float[3] sums) {
    start = Constant <value_float = 0.0> ()
    y, sums = Scan (start, x) <num_scan_inputs = 1,
        body = b (float total, float item) => (float next, float row) {
            next = Add (total, item)
            row = Mul (next, next)
        }>
}"""


def loop(*, stacks=False, trips=5, update="Add (scaled, count)", more="Identity (going)"):
    stacked, name, row = (", float[T] tops", ", tops", ", float top") if stacks else ("",) * 3
    return LOOP.format(stacked=stacked, name=name, row=row, trips=trips, update=update, more=more)


MODELS = {  # and the form that each takes under jit
    "if": (CHOICE.format("Neg (x)"), "cond["),
    "counted loop": (loop(stacks=True), "scan["),
    "while loop": (loop(trips=2**63 - 1, more="Less (top, limit)"), "while["),
    "growing loop": (loop(trips=2, update="Concat <axis = 0> (s, x)"), "concatenate["),
    "scan": (SCAN, "scan["),
}


@pytest.mark.parametrize("name", MODELS)
def test_control_flow_directly_and_under_jit_and_vmap(name):
    text, form = MODELS[name]
    model, batch = anyop.compile(load(text), "jax"), np.stack([X, -X])
    want = [anyop.compile(load(text), "portable")(x) for x in batch]
    jax.tree.map(assert_agree, model(X), want[0])
    assert form in str(jax.make_jaxpr(model)(X))
    got = jax.jit(jax.vmap(model))(batch)
    jax.tree.map(lambda y, *rows: assert_agree(y, np.stack(rows)), got, *want)


@pytest.mark.parametrize("name", MODELS)
def test_gradients_through_control_flow(name):
    model = anyop.compile(load(MODELS[name][0]), "jax")

    def total(x):
        return model(x)["y"].sum()

    # Only without jit can JAX run a while loop backwards.
    gradient = jax.grad(total) if name == "while loop" else jax.jit(jax.grad(total))
    differences = [
        (total(X + step) - total(X - step)) / 2e-3 for step in np.eye(3, dtype="f") / 1e3
    ]
    np.testing.assert_allclose(gradient(X), differences, rtol=1e-2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CHOICE.format("Concat <axis = 0> (x, x)"), "both branches must give results of the same"),
        (loop(stacks=True, more="Less (top, limit)"), "length of a stacked result depends on"),
    ],
    ids=["if", "loop"],
)
def test_shapes_that_depend_on_elements_work_directly_but_not_under_jit(text, message):
    model = anyop.compile(load(text), "jax")
    jax.tree.map(assert_agree, model(-X), anyop.compile(load(text), "portable")(-X))
    with pytest.raises(anyop.AnyopError, match=message):
        jax.jit(model)(X)


def test_a_body_is_one_program_that_every_iteration_and_call_shares(monkeypatch):
    model = anyop.compile(load(loop()), "jax")
    want = model(X)["y"]
    monkeypatch.setattr(jax, "jit", lambda _: pytest.fail("something was compiled again"))
    assert_agree(model(X)["y"], want)
