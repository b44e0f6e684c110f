"""`compile`, and what a call of a model checks, caches and returns."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import anyop
from anyop import ops
from anyop.codegen import session
from anyop.framework.errors import DTypeError, InputError, InvalidAttributeError, ShapeError
from anyop.runtime import binding
from tests.backends.samples import assert_agree, load, real, unet

IMAGE = real(1, 3, 4, 6)
BACKENDS = ["numpy", "jax", "portable"]
PAIR = "g (float[N] a, float[N] b) => (float[N] z, float[N] y) { y = Add (a, b) z = Sub (a, b) }"


@pytest.fixture
def bindings(monkeypatch):
    """The input types of each plan that gets made."""
    made, specialize = [], binding.specialize

    def record(graph, types, known):
        made.append(types)
        return specialize(graph, types, known)

    monkeypatch.setattr(binding, "specialize", record)
    monkeypatch.setattr(session, "specialize", record)
    return made


@pytest.mark.parametrize("backend", BACKENDS)
def test_inputs_go_by_position_or_name_and_outputs_keep_their_order(backend):
    model, (a, b) = anyop.compile(load(PAIR), backend), real(2, 3)
    for outputs in model(a, b), model(a, b=b), model(b=b, a=a):
        assert list(outputs) == ["z", "y"]
        assert_array_equal(outputs["z"], a - b)


@pytest.mark.parametrize("backend", BACKENDS)
def test_any_tensor_can_be_an_output_even_one_that_folding_would_remove(backend):
    model = anyop.compile(unet(), backend, outputs=["skip", "conv1", "image"])
    outputs = model(IMAGE)
    assert list(outputs) == ["skip", "conv1", "image"]
    assert_agree(outputs["conv1"], ops.conv(IMAGE, np.asarray(model.params["w1"]), pads=1))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"outputs": ["conv"]}, InputError, "no tensor named 'conv'; did you mean 'conv[12]'"),
        ({"outputs": []}, InputError, "outputs names no tensor"),
        ({"threads": 0}, InvalidAttributeError, "threads must be a positive integer"),
        ({"graph": "unet.onnx"}, InputError, r"takes a graph, not str\s+Read .* anyop.load"),
    ],
)
def test_compile_refuses(arguments, error, message):
    with pytest.raises(error, match=message):
        anyop.compile(**{"graph": unet()} | arguments)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("positional", "named", "error", "message"),
    [
        ([], {}, InputError, r"'image' is missing\s+The model takes 'image': float32\[N, 3, H, W"),
        ([], {"imag": IMAGE}, InputError, "no input named 'imag'; did you mean 'image'"),
        ([IMAGE], {"image": IMAGE}, InputError, "given twice"),
        ([IMAGE, IMAGE], {}, InputError, "2 inputs were given to a model of 1"),
        ([IMAGE.tolist()], {}, InputError, "input 'image': expected an array, not list"),
        ([IMAGE.astype(float)], {}, DTypeError, r"Conv 'stem'\): got float64.*\s+Convert it"),
        ([IMAGE[0]], {}, ShapeError, "fit if you add a batch axis"),
        ([real(1, 4, 6, 3)], {}, ShapeError, r"transpose it with order=\(0, 3, 1, 2\)"),
        ([real(1, 3, 5, 6)], {}, ShapeError, r"Concat 'join': shapes \[1, 4, 5, 6\] and"),
    ],
)
def test_a_call_refuses(backend, positional, named, error, message):
    with pytest.raises(error, match=message):
        anyop.compile(unet(), backend)(*positional, **named)


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_outputs_share_memory_with_nothing(convert):
    graph = load(
        """g (float[2, 2] x) => (float[2, 2] x, float[4] flat, float[2] w, float[2, 2] y,
                                 float[2, 2] again, float[2, 2] turned) {
            flat = Reshape (x, shape)
            y = Add (x, w)
            again = Add (x, w)
            turned = Transpose (y)
        }""",
        shape=np.int64([4]),
        w=real(2),
    )
    model, x = anyop.compile(graph), convert(real(2, 2))
    first = [np.asarray(y) for y in model(x).values()]
    want = [y.copy() for y in first]
    for y, kept in zip(first, want, strict=True):
        assert_array_equal(y, kept)
        y[...] = np.nan
    for y, kept in zip(model(x).values(), want, strict=True):
        assert_array_equal(y, kept)
    assert all(np.isnan(y).all() for y in first)


def test_without_plans_each_size_is_prepared_once_and_the_oldest_is_dropped(bindings):
    model = anyop.compile(load(PAIR), "portable")
    for size in (1, 2, 1, 2):
        model(*real(2, size))
    assert len(bindings) == 2
    for size in (*range(3, 100), 1):
        model(*real(2, size))
    assert len(bindings) == 100


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_shape_that_depends_on_elements_starts_a_new_segment(backend, bindings):
    graph = load("""g (float[N] x) => (float[M] y) {
        peak = ArgMax (x)
        head = Slice (x, start, peak)
        y = Neg (head)
    }""", start=np.int64([0]))  # fmt: skip
    model = anyop.compile(graph, backend)
    for x, want in ([1, 2, 9], [-1, -2]), ([1, 9, 2], [-1]), ([3, 4, 9], [-3, -4]):
        assert model(np.float32(x))["y"].tolist() == want
    assert len(bindings) == 3  # the first segment once, and the second for each end


@pytest.mark.parametrize("backend", BACKENDS)
def test_threads_can_share_a_model(backend):
    model, images = anyop.compile(unet(), backend), [real(1 + i % 2, 3, 4, 4) for i in range(8)]
    with ThreadPoolExecutor(4) as pool:
        for x, outputs in zip(images, pool.map(model, images), strict=True):
            assert_array_equal(outputs["mask"], model(x)["mask"])


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_used_model_pickles_with_its_options(backend):
    model = anyop.compile(unet(), backend, threads=1, outputs=["skip"])
    want = model(IMAGE)["skip"]
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.backend, copy.threads) == (backend, 1)
    assert_array_equal(copy(IMAGE)["skip"], want)


def test_params_are_the_unfolded_weights_and_nothing_else():
    assert set(anyop.compile(unet()).params) == {
        *("w1", "w2", "w3", "b3", "gamma", "beta", "mean", "variance")
    }
    graph = load("""g (float[2] x) => (float[2] y) {
        two = Constant <value_float = 2.0> ()
        w = Constant <value_floats = [3.0, 4.0]> ()
        square = Pow (x, two)
        y = Mul (square, w)
    }""")
    assert list(anyop.compile(graph).params) == ["w"]


def test_writing_to_params_counts_only_where_they_are_passed():
    model = anyop.compile(unet())
    want = anyop.compile(unet())(IMAGE)["mask"]
    model.params["b3"] += 1
    assert_agree(model(IMAGE)["mask"], want)
    assert_agree(model.apply(model.params, {"image": IMAGE})["mask"], want + 1)
    assert_agree(model.apply({}, {"image": IMAGE})["mask"], want)


@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray, torch.asarray])
def test_apply_takes_some_weights_and_follows_the_inputs(convert):
    model, x = anyop.compile(unet()), convert(IMAGE)
    y = model.apply({"b3": convert(model.params["b3"] + 1)}, {"image": x})["mask"]
    assert type(y) is type(x)
    assert_agree(y, model(IMAGE)["mask"] + 1)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"gama": real(4)}, "no weight named 'gama'; did you mean 'gamma'"),
        ({"gamma": real(5)}, r"'gamma'.* got float32\[5\], but the model takes float32\[4\]"),
        ({"gamma": 1.0}, "'gamma': expected an array, not float"),
    ],
)
def test_apply_refuses(params, message):
    with pytest.raises(anyop.AnyopError, match=message):
        anyop.compile(unet()).apply(params, {"image": IMAGE})
