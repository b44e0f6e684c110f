from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import array_api_strict
import numpy as np
import pytest

import anyop
from anyop.backends.jax import staging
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
    return anyop.compile(anyop.load(parse(text, domains=', "com.microsoft": 1')), backend)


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


GROUPED = """g (float[1,new,48] x, float[1,2,past,8] k, float[1,2,past,8] v, int64[1,total] mask)
        => (float[1,new,16] y, float[1,2,total,8] k2, float[1,2,total,8] v2)
        <int64[1] axes = {1}, int32 one = {1}> {
    ones = ReduceSum<keepdims=0>(mask, axes)  count = Cast<to=6>(ones)  last = Sub(count, one)
    width = Shape<start=1>(mask)  length = Cast<to=6>(width)
    y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=2>(
        x, , , k, v, last, length)
}"""


def decoded(model, carry, calls):
    """Every step's outputs, read only at the end, and the buffers that the stream went through."""
    step, outputs, buffers = model.stream(carry), [], []
    for feeds in calls:
        outputs.append(step(**feeds))
        buffers += [step._buffers] * (step._buffers not in buffers)
    return [{name: np.asarray(y) for name, y in each.items()} for each in outputs], buffers


@pytest.mark.parametrize("backend", ["numpy", "emulated"])
@pytest.mark.parametrize("kind", ["joined", "grouped"])
def test_caches_grow_in_place(kind, backend, emulated):
    rng, counts = np.random.default_rng(0), [5, *[1] * 70, 3, 200, 1, 1]
    if kind == "joined":
        text, carry = CACHE, CARRY
        calls = [{"x": rng.random((3, n, 2), np.float32)} for n in counts]
    else:
        text, carry = GROUPED, {"k": "k2", "v": "v2"}
        masks = (np.ones((1, total), np.int64) for total in np.cumsum(counts))
        calls = [{"x": rng.random((1, n, 48), np.float32), "mask": next(masks)} for n in counts]
    got, buffers = decoded(compiled(text, backend), carry, calls)
    want, none = decoded(compiled(text), carry, calls)
    assert none == [None] and len(buffers) == 3  # when the first is full, and for the long step
    for a, b in zip(got, want, strict=True):
        assert list(a) == list(b)
        for name in b:
            np.testing.assert_allclose(a[name], b[name], rtol=1e-5)


def test_a_step_in_place_copies_only_the_new_rows():
    step = compiled(backend="numpy").stream(CARRY)
    step(X)
    step(X)["joined"][...] = 99
    with pytest.raises(ShapeError):
        step(X[:1])
    assert totals(step(X)) == [6]
    reports = step._in_place.model.reports({"x": X, **step._buffers.inputs()})
    kernels = {each.node.op.name: each.kernel for each in reports}
    assert (kernels["Filled"], kernels["Concat"], kernels["Refill"]) == ("view", "map", "view")


def test_buffers_of_a_fixed_capacity_take_one_program_on_jax():
    xs, carry = np.random.default_rng(0).random((6, 1, 1, 48), np.float32), {"k": "k2", "v": "v2"}
    empty = dict.fromkeys(carry, np.zeros((1, 2, 16, 8), np.float32))
    fixed = compiled(GROUPED, "jax").stream(carry, initial=empty)
    growing = compiled(GROUPED).stream(carry)
    with mock.patch.object(staging, "JaxExecutable", wraps=staging.JaxExecutable) as programs:
        for length, x in enumerate(xs, start=1):
            got = fixed(x, np.int64(np.arange(16) < length)[None])["y"]
            want = growing(x, np.ones((1, length), np.int64))["y"]
            np.testing.assert_allclose(got, want, rtol=1e-5)
    assert programs.call_count == 1


def test_a_cache_of_halves_is_read_where_it_lies():
    text, carry = GROUPED.replace("float[", "float16["), {"k": "k2", "v": "v2"}
    xs = np.random.default_rng(0).random((4, 1, 1, 48)).astype(np.float16)
    calls = [{"x": x, "mask": np.ones((1, n), np.int64)} for n, x in enumerate(xs, start=1)]
    model = compiled(text, "numpy")
    (got, _), (want, _) = (decoded(each, carry, calls) for each in (model, compiled(text)))
    np.testing.assert_allclose(got[-1]["y"], want[-1]["y"], rtol=2**-10)
    cache = {"k": got[-2]["k2"], "v": got[-2]["v2"]}
    casts = [r for r in model.reports(calls[-1] | cache) if r.node.op.name == "Cast"]
    assert [r.kernel for r in casts if r.node.output.shape == (1, 2, 4, 8)] == ["view", "view"]
