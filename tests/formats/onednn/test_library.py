"""Values against real oneDNN, by the rules with which benchdnn decides a pass."""

import json
import math

import ml_dtypes
import numpy as np
import pytest

from anyop import ops
from tests.formats.onednn import library
from tests.formats.onednn.cases import RECIPES
from tests.formats.onednn.graphs import DTYPES, NAMES, Case, Values, case

#: Kinds that oneDNN has no kernel for. test_kinds.py checks their values.
UNSUPPORTED = {"BiasAddBackward", "Pow", "Reciprocal"}
#: On whole numbers, these have to agree to the bit.
EXACT = ("Conv", "MatMul", "MaxPool", "TypeCast", "Static", "Concat", "Select", "Dropout")
CASES_EACH = 8


def packed(x):
    if NAMES[x.dtype] not in ("s4", "u4"):
        return x.tobytes()
    nibbles = x.astype(np.int8).ravel() & 15
    return (nibbles[::2] | nibbles[1::2] << 4).tobytes()


def ask(onednn, graph, *, fuse=True):
    """oneDNN's tensors by id, or its reason for having none."""
    reply = onednn(
        library.run_graph, graph.ops, {i: packed(x) for i, x in graph.feeds.items()}, fuse
    )
    if isinstance(reply, str):
        return reply
    dtypes = {y["id"]: np.dtype(DTYPES[y["dtype"]]) for op in graph.ops for y in op["outputs"]}
    return {
        id: np.ndarray(shape, dtypes[id], data, strides=[n * dtypes[id].itemsize for n in strides])
        for id, (data, shape, strides) in reply.items()
    }


def wrong(got, want, exact):
    """Which elements are beyond the threshold for an elementwise op, or differ at all."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    is_exact = exact or not NAMES[want.dtype].startswith(("f32", "f16", "bf16"))
    epsilon = 0 if is_exact else float(ml_dtypes.finfo(want.dtype).eps)
    got, want = got.astype(np.float64), want.astype(np.float64)
    allowed = 0 if is_exact else np.maximum(max(epsilon, 2e-5), max(epsilon, 8e-6) * abs(want))
    with np.errstate(invalid="ignore"):
        return ~((abs(got - want) <= allowed) | (got == want) | np.isnan(got) & np.isnan(want))


def test_every_kind_has_cases():
    assert RECIPES.keys() == set(library.KINDS) - {"End", "Wildcard"}


@pytest.mark.parametrize("kind", sorted(RECIPES.keys() - UNSUPPORTED))
def test_generated(onednn, kind):
    compared = 0
    for seed in range(16 * CASES_EACH):  # without AVX-512, oneDNN declines all that hold bf16
        graph = RECIPES[kind](Values(seed))
        if isinstance(wanted := ask(onednn, graph), str):
            continue
        for id, y in graph.run("numpy" if compared < 2 else "portable").items():
            is_exact = kind.startswith(EXACT) or "uantize" in kind
            assert not wrong(y, wanted[id], is_exact).any(), f"seed {seed}: {graph.text}"
        if (compared := compared + 1) == CASES_EACH * (1 + 2 * ("Conv" in kind or "Pool" in kind)):
            break
    assert compared >= CASES_EACH, f"oneDNN ran only {compared}; of the last it said: {wanted}"


@pytest.mark.parametrize("kind", sorted(UNSUPPORTED))
def test_what_is_not_compared_has_no_kernel(onednn, kind):
    assert ask(onednn, RECIPES[kind](Values(0))) == "unsupported"


def test_an_empty_last_window_is_kept(onednn):
    window = {"kernel": [2], "strides": [2], "pads_begin": [1], "pads_end": [1]}
    graph = case("MaxPool", Values(0).whole(1, 5, 1), rounding_type="ceil", **window)
    assert graph.run()[1].shape == (1, 4, 1)
    np.testing.assert_array_equal(graph.run()[1], ask(onednn, graph)[1])


@pytest.mark.parametrize("algorithm", ["resampling_nearest", "resampling_linear"])
@pytest.mark.parametrize("src", ["f32", "bf16", "s8", "u8", "s32"])
@pytest.mark.parametrize("dst", ["f32", "s8", "u8"])
def test_resampling_primitive(onednn, algorithm, src, dst):
    for rank in 1, 2, 3:
        v, is_linear = Values(rank), algorithm.endswith("linear")
        sizes = v.ints(rank, 1, 6)
        # Doubling has exact weights, so that an integer result cannot depend on a rounding.
        lengths = [2 * n for n in sizes] if is_linear and dst != "f32" else v.ints(rank, 1, 9)
        x = v.whole(2, 3, *sizes, dtype=src, low=0 if src == "u8" else -20, high=20)
        x = x if src in ("s8", "u8") else x * x.dtype.type(8 if dst != "f32" else 1)
        described = ops.MemoryDesc(x.shape, x.dtype), ops.MemoryDesc((2, 3, *lengths), DTYPES[dst])
        y = ops.ResamplingDesc("forward_inference", algorithm, *described).forward(x)
        sides = (x.shape, src), (y.shape, dst)
        data = onednn(library.run_resampling, is_linear, x.tobytes(), *sides, y.nbytes)
        if src == "bf16" and data == "unsupported":  # without AVX-512; f32 holds the same values
            wide = np.float32(x).tobytes(), (x.shape, "f32"), sides[1]
            data = onednn(library.run_resampling, is_linear, *wide, y.nbytes)
        assert not wrong(y, np.frombuffer(data, y.dtype).reshape(y.shape), not is_linear).any()


def small_graphs(corpus):
    for path in sorted(corpus.glob("onednn-graphs/**/*.json")):
        listed = json.loads(path.read_text().replace("Backprop", "Backward"))["graph"]
        tensors = [each for op in listed for each in op["inputs"] + op["outputs"]]
        if max(math.prod(each["shape"]) for each in tensors) <= 100_000:
            made = {each["id"] for op in listed for each in op["outputs"]}
            given = {each["id"]: each for each in tensors if each["id"] not in made}
            feeds = {id: filled(each) for id, each in given.items()}
            if "int8_convtranspose" in path.stem:  # without VNNI, oneDNN halves its s8 weights
                feeds = {id: x * 2 if x.dtype == np.int8 else x for id, x in feeds.items()}
            yield path.stem, Case(listed, feeds)


def filled(tensor):
    """Powers of two and small codes, so that sums are exact, and variances and scales positive."""
    v, dtype = Values(tensor["id"]), tensor["dtype"]
    if dtype[0] in "su" or dtype == "boolean":
        return np.asarray(v.whole(*tensor["shape"], dtype=dtype, low=0, high=3))
    signs = v.rng.choice([-1, 1], tensor["shape"]) if len(tensor["shape"]) > 1 else 1
    return np.asarray(signs * np.exp2(v.whole(*tensor["shape"], low=-3, high=-1)), DTYPES[dtype])


def test_small_corpus_graphs(onednn, corpus):
    failed, declined, compared = [], [], 0
    for name, graph in small_graphs(corpus):
        # Fused, oneDNN drops roundings between ops; apart, it misreads a ConvTranspose's scales.
        wanted = ask(onednn, graph, fuse="int8_convtranspose" in name)
        wanted = ask(onednn, graph) if isinstance(wanted, str) else wanted
        if isinstance(wanted, str):
            declined.append(name)
            continue
        compared += 1
        for id, y in graph.run().items():
            misses, want = wrong(y, wanted[id], exact=False), wanted[id].astype(np.float64)
            is_near = np.linalg.norm(y.astype(np.float64) - want) <= 3e-3 * np.linalg.norm(want)
            if misses.any() and not (misses.mean() <= 1 / 1024 and is_near):
                failed.append(f"{name}: {misses.sum()} of {misses.size} in tensor {id}")
    assert not failed
    assert compared > 4 * len(declined), declined
