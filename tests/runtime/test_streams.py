from concurrent.futures import ThreadPoolExecutor

import array_api_strict
import numpy as np
import pytest

import anyop
from anyop.framework.errors import DTypeError, InputError, ShapeError
from tests.formats.onnx.models import parse

CACHE = """g (float[batch,new,2] x, float[batch,past,2] cache)
        => (float[batch,2] total, float[batch,all,2] joined, int64[3] shape) <int64[1] axes = {1}> {
    joined = Concat<axis=1>(cache, x)  total = ReduceSum<keepdims=0>(joined, axes)
    shape = Shape(joined)
}"""
CARRY = {"cache": "joined"}
X = np.ones((3, 2, 2), np.float32)


def compiled(text=CACHE, backend="portable"):
    return anyop.compile(anyop.load(parse(text)), backend)


def totals(result):
    return np.unique(np.asarray(result["total"])).tolist()


@pytest.mark.parametrize("backend", ["portable", "numpy", "jax"])
def test_a_cache_starts_empty_and_grows(backend):
    step = compiled(backend=backend).stream(CARRY)
    assert [totals(step(X)), totals(step(x=X[:, :1]))] == [[2], [3]]
    assert step.state["cache"].shape == (3, 3, 2)
    step.reset()
    assert list(step(X[:1])["joined"].shape) == [1, 2, 2]


def test_the_first_state_is_made_where_the_inputs_are():
    device = array_api_strict.Device("device1")
    step = compiled(backend=None).stream(CARRY)
    for _ in range(2):
        joined = step(array_api_strict.asarray(X, device=device))["joined"]
    assert (joined.device, joined.shape) == (device, (3, 4, 2))


@pytest.mark.parametrize(
    ("x", "state", "first"),
    [
        ("[?,2]", "[2,?,2]", (2, 3, 2)),
        ("[n,2]", "[m,2]", (3, 2)),
        ("[n,2]", "[5,n,2]", (5, 3, 2)),
        ("[3,2]", "[3,2]", (3, 2)),
    ],
)
def test_a_free_batch_is_that_of_the_inputs(x, state, first):
    model = compiled(f"g (float{x} x, float{state} h) => (float[] y) {{ y = Add(h, x) }}")
    np.testing.assert_array_equal(model.stream({"h": "y"})(X[:, 0])["y"], np.ones(first))


def test_a_sequence_starts_empty():
    text = "g (float[2] x, seq(float[2]) s) => (seq(float[2]) y) { y = SequenceInsert(s, x) }"
    step = compiled(text).stream({"s": "y"})
    assert [len(step(X[0, 0])["y"]) for _ in range(3)] == [1, 2, 3]


def test_ways_to_give_a_state():
    step = compiled().stream(CARRY, initial={"cache": X * 5})
    assert totals(step(X)) == [12]
    saved = step.state
    assert totals(step(X, cache=X * 0)) == [2]
    step.reset(saved)
    assert totals(step(X)) == [14]
    step.reset()
    assert totals(step(X)) == [12]


def test_the_state_shares_no_memory_with_the_caller():
    first = X.copy()
    step = compiled().stream(CARRY, initial={"cache": first})
    first[...] = 99
    step(X)["joined"][...] = 99
    step.state["cache"][...] = 99
    assert totals(step(X)) == [6]


def test_a_failed_step_changes_nothing():
    step = compiled().stream(CARRY)
    step(X)
    with pytest.raises(ShapeError):
        step(X[:1])
    with pytest.raises(DTypeError, match="input 'cache'"):
        step(X, cache=X.astype(np.float64))
    with pytest.raises(InputError, match="the input 'x' is missing"):
        step()
    assert totals(step(X)) == [4]


def test_streams_on_several_threads():
    model = compiled(backend="numpy")

    def last_total(factor):
        step = model.stream(CARRY)
        return [totals(step(X * factor)) for _ in range(3)][-1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(last_total, range(8))) == [[6 * i] for i in range(8)]


@pytest.mark.parametrize(
    ("carry", "initial", "error", "message"),
    [
        ({"cach": "joined"}, None, InputError, "no input named 'cach'; did you mean 'cache'"),
        ({"cache": "joint"}, None, InputError, "no output named 'joint'"),
        (["cache"], None, InputError, "takes a dict, not list"),
        ({"cache": "shape"}, None, DTypeError, r"'shape' is int64\[3\], but the input 'cache'"),
        ({"cache": "total"}, None, ShapeError, "'total' is float32"),
        (CARRY, {"x": X}, InputError, "carries nothing named 'x'"),
        (CARRY, {"cache": 0.5}, InputError, "expected an array, not float"),
    ],
)
def test_refusals(carry, initial, error, message):
    with pytest.raises(error, match=message):
        compiled().stream(carry, initial=initial)
