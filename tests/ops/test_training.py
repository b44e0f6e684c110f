"""Each backward op against `jax.vjp` of its forward op."""

import inspect
import runpy
from functools import partial
from pathlib import Path

import array_api_strict
import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import anyop
from anyop import ops

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def pulled_back(forward, *operands):
    """The result, a gradient for it, and what JAX makes of that."""
    dy = normal(*jax.eval_shape(forward, *operands).shape)

    def both(dy, *operands):
        y, pull = jax.vjp(forward, *operands)
        return y, pull(dy)

    y, gradients = jax.jit(both)(dy, *operands)
    return np.asarray(y), dy, gradients


def assert_close(got, wanted):
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=2e-5, strict=True)


#: The forward function, the backward one's attributes, and what that may take besides x.
ACTIVATIONS = {
    "abs": (jnp.abs, {}),
    "clip": (partial(ops.clip, low=-1, high=2), {"low": -1, "high": 2}),
    "elu": (partial(jax.nn.elu, alpha=0.5), {"alpha": 0.5}),
    "gelu": (ops.gelu, {}),
    "gelu tanh": (partial(ops.gelu, mode="gelu_tanh"), {"mode": "gelu_tanh"}),
    "hard_sigmoid": (partial(ops.hard_sigmoid, alpha=0.3, beta=0.4), {"alpha": 0.3, "beta": 0.4}),
    "hard_swish": (ops.hard_swish, {}),
    "mish": (jax.nn.mish, {}),
    "relu": (ops.relu, {}),
    "sigmoid": (ops.sigmoid, {}),
    "softplus": (lambda x: jax.nn.softplus(-2 * x) / -2, {"beta": -2}),
    "sqrt": (jnp.sqrt, {}),
    "tanh": (jnp.tanh, {}),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name):
    forward, attributes = ACTIVATIONS[name]
    backward = getattr(ops, f"{name.split()[0]}_backward")
    x = abs(normal(200)) if name == "sqrt" else np.append(3 * normal(200), np.float32([-90, 90]))
    y, dy, wanted = pulled_back(forward, x)
    assert_close([backward(x, dy, **attributes)], wanted)
    if "use_dst" in inspect.signature(backward).parameters:
        assert_close([backward(y, dy, use_dst=True, **attributes)], wanted)


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize(
    ("forward", "backward"),
    [(ops.softmax, ops.softmax_backward), (jax.nn.log_softmax, ops.log_softmax_backward)],
)
def test_softmax(forward, backward, axis):
    y, dy, wanted = pulled_back(partial(forward, axis=axis), normal(3, 5))
    assert_close([backward(y, dy, axis=axis)], wanted)


@pytest.mark.parametrize("shape", [(), (4,), (3, 1), (2, 3, 4)])
def test_prelu(shape):
    x, slope = normal(2, 3, 4), normal(*shape)
    _, dy, wanted = pulled_back(lambda x, slope: jnp.where(x < 0, slope * x, x), x, slope)
    assert_close(ops.prelu_backward(x, slope, dy), wanted)


CONVOLUTIONS = [
    ((2, 4, 9), (4, 2, 3), {"strides": 2, "groups": 2}),
    ((1, 4, 8, 7), (4, 1, 3, 3), {"pads": 1, "groups": 4}),
    ((2, 3, 9, 8), (3, 3, 2, 3), {"strides": (3, 2), "dilations": (1, 2), "pads_end": (2, 0)}),
    (
        (2, 7, 6, 4),
        (3, 2, 2, 4),
        {"strides": 3, "groups": 2, "auto_pad": "same_lower", "data_format": "NXC"},
    ),
    ((1, 2, 4, 5, 3), (2, 2, 2, 2, 1), {"strides": (1, 2, 2), "pads_begin": (2, 0, 0)}),
    ((4, 16, 32, 32), (16, 16, 3, 3), {"pads": 1}),  # large enough for the generated kernels
]


@pytest.mark.parametrize(("shape", "weights_shape", "attributes"), CONVOLUTIONS)
@pytest.mark.parametrize("name", ["conv", "conv_transpose"])
def test_convolutions(name, shape, weights_shape, attributes):
    if attributes.get("data_format"):
        attributes = attributes | {"weights_format": "XIO" if name == "conv" else "XOI"}
    if name == "conv_transpose" and "strides" in attributes:
        attributes = attributes | {"output_padding": 1}
    x, weight = normal(*shape) / 8, normal(*weights_shape)
    _, dy, wanted = pulled_back(partial(getattr(ops, name), **attributes), x, weight)
    dx = getattr(ops, f"{name}_backward_data")(dy, weight, src_shape=shape, **attributes)
    dw = getattr(ops, f"{name}_backward_weights")(x, dy, weights_shape=weight.shape, **attributes)
    assert_close([dx, dw], wanted)


@pytest.mark.parametrize(
    "attributes",
    [
        {"kernel": 2, "strides": 2},
        {"kernel": (3, 2), "strides": (2, 3), "pads": 1, "rounding_type": "ceil"},
        {"kernel": 3, "auto_pad": "same_upper", "data_format": "NXC"},
        {"kernel": 2, "dilations": (2, 3), "pads_begin": 1},
    ],
)
def test_pools(attributes):
    x = normal(2, 4, 7, 8)
    _, dy, wanted = pulled_back(partial(ops.max_pool, **attributes), x)
    assert_close([ops.max_pool_backward(x, dy, **attributes)], wanted)
    for exclude_pad in True, False:
        _, dy, wanted = pulled_back(partial(ops.avg_pool, exclude_pad=exclude_pad, **attributes), x)
        dx = ops.avg_pool_backward(dy, src_shape=x.shape, exclude_pad=exclude_pad, **attributes)
        assert_close([dx], wanted)


def test_the_first_maximum_takes_the_gradient():
    x, dy = np.float32([[[[0, 1], [1, 1]]]]), np.float32([[[[np.inf]]]])
    assert ops.max_pool_backward(x, dy, kernel=2).tolist() == [[[[0, np.inf], [0, 0]]]]
    lowest = np.full((1, 1, 1), -np.inf, np.float32)
    assert ops.max_pool_backward(lowest, -lowest, kernel=2, pads_begin=1).item() == np.inf


@pytest.mark.parametrize(
    "attributes",
    [
        {"sizes": (29, 2), "like": "onednn"},
        {"factors": (1.5, 0.7), "mode": "linear", "like": "onednn"},
        {"sizes": (22, 3), "mode": "linear", "data_format": "NXC", "axes": (-2, -1)},
        {"sizes": 5, "mode": "cubic", "antialias": True},
        {"factors": 1},
    ],
)
def test_resample(attributes):
    x = normal(1, 2, 22, 28)
    _, dy, wanted = pulled_back(partial(ops.resample, **attributes), x)
    dx = ops.resample_backward(dy, src_shape=x.shape, **attributes)
    assert_close([dx], wanted)
    assert not np.shares_memory(dx, dy)


@pytest.mark.parametrize("data_format", ["NCX", "NXC"])
def test_batch_norm(data_format):
    x, (mean, variance, gamma, beta) = normal(4, 3, 3), normal(4, 3)
    train = partial(ops.batch_norm_training, momentum=0.75, data_format=data_format)
    _, dy, (dx, _, _, *wanted) = pulled_back(
        lambda *a: train(*a)[0], x, mean, variance, gamma, beta
    )
    _, *running, batch_mean, batch_variance = train(x, mean, variance)
    axes = (0, 2) if data_format == "NCX" else (0, 1)
    assert_close(running, [0.75 * mean + x.mean(axes) / 4, 0.75 * variance + x.var(axes) / 4])
    got = ops.batch_norm_backward(x, dy, batch_mean, batch_variance, gamma, data_format=data_format)
    assert_close(got, [dx, *wanted])


@pytest.mark.parametrize(("axis", "shape"), [(-1, (5,)), (1, (3, 5)), (1, (5,)), (0, (2, 3, 5))])
def test_layer_norm(axis, shape):
    x, gamma, beta = normal(2, 3, 5), normal(*shape), normal(*shape)
    y, dy, wanted = pulled_back(partial(ops.layer_norm, begin_norm_axis=axis), x, gamma, beta)
    same, mean, variance = ops.layer_norm_training(x, gamma, beta, begin_norm_axis=axis)
    got = ops.layer_norm_backward(x, dy, mean, variance, gamma, begin_norm_axis=axis)
    assert_close([same, *got], [y, *wanted])


def test_dropout_is_its_own_backward_op():
    x, drop = normal(40, 50), partial(ops.dropout, p=0.25, seed=3)
    y = drop(x)
    assert 400 < np.sum(y == 0) < 600
    assert_close([y], [x * drop(np.ones_like(x))])
    assert not np.array_equal(y, drop(x, offset=1))


@pytest.mark.parametrize("convert", [jnp.asarray, array_api_strict.asarray])
def test_other_libraries(convert):
    x, dy = normal(2, 3, 4), normal(2, 3, 2)
    for function, operands in (
        (partial(ops.max_pool_backward, kernel=3), (x, dy)),
        (partial(ops.conv_backward_weights, weights_shape=(3, 3, 3)), (x, dy)),
        (partial(ops.dropout, p=0.5, seed=1), (x,)),
        (ops.hard_swish_backward, (x, x)),
    ):
        got = function(*map(convert, operands))
        assert type(got) is type(convert(x))
        assert_close([np.from_dlpack(got)], [function(*operands)])


def test_half_types_are_rounded_once():
    x = normal(50).astype(ml_dtypes.bfloat16)
    wide = x.astype(np.float32)
    wanted = ops.gelu_backward(wide, wide).astype(x.dtype)
    np.testing.assert_array_equal(ops.gelu_backward(x, x), wanted, strict=True)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: ops.relu_backward(x, x[0]), r"relu_backward: dy must be \[1, 2, 5\]"),
        (lambda x: ops.relu_backward(x, None), "expected an array"),
        (lambda x: ops.relu_backward(x.astype(int), x), "not a float type"),
        (lambda x: ops.avg_pool_backward(x, src_shape=x.shape, kernel=2), r"must be \[1, 2, 4\]"),
        (lambda x: ops.elu_backward(x, x, alpha=-1, use_dst=True), "does not tell"),
        (lambda x: ops.dropout(x, p=2, seed=0), "p must be from 0 to 1"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(anyop.AnyopError, match=message):
        function(normal(1, 2, 5))


def test_the_example_learns():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "train_cnn.py"))
    assert example["accuracy"] > 0.95
