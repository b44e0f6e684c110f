"""What JAX's and torch's autodiff make of the ops where they have no ordinary derivative."""

from functools import partial

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from anyop import ops
from anyop.framework.eager import call, literal, type_of
from anyop.ops.activation import PRelu
from anyop.ops.elementwise import Abs

CORNERS = np.float32([-3, -2.5, -1, -0.0, 0, 1, 2.5, 3, 6])
PLATEAUS = np.float32(np.random.default_rng(0).integers(0, 3, (1, 2, 9, 9)))


def by_jax(function, *arrays):
    return jax.grad(lambda given: function(*given).sum())(arrays)


def by_torch(function, *arrays):
    return torch.func.grad(lambda given: function(*given).sum())(tuple(map(torch.tensor, arrays)))


def with_options(forward, backward, x=CORNERS, **options):
    return partial(forward, **options), partial(backward, **options), x


TIES = {
    "relu": with_options(ops.relu, ops.relu_backward),
    "clip": with_options(ops.clip, ops.clip_backward, low=0, high=6),
    "clip above": with_options(ops.clip, ops.clip_backward, high=1),
    "hard_sigmoid": with_options(ops.hard_sigmoid, ops.hard_sigmoid_backward, alpha=0.5),
    "hard_swish": with_options(ops.hard_swish, ops.hard_swish_backward),
    "abs": with_options(partial(call, Abs()), ops.abs_backward),
    "prelu": with_options(
        lambda x, **where: call(PRelu(), x, literal(0.25, type_of(x).dtype), **where),
        lambda x, dy: ops.prelu_backward(x, np.float32([0.25]), dy)[0],
    ),
    "max_pool": with_options(ops.max_pool, ops.max_pool_backward, PLATEAUS, kernel=3, pads=1),
    "wide max_pool": with_options(ops.max_pool, ops.max_pool_backward, PLATEAUS, kernel=5),
    "dilated max_pool": with_options(
        ops.max_pool, ops.max_pool_backward, PLATEAUS, kernel=2, dilations=2
    ),
    "min_pool": with_options(
        ops.min_pool, lambda x, dy, kernel: ops.max_pool_backward(-x, dy, kernel=kernel), PLATEAUS,
        kernel=2,
    ),
}  # fmt: skip


@pytest.mark.parametrize("backend", [None, "portable"])
@pytest.mark.parametrize("differentiate", [by_jax, by_torch])
@pytest.mark.parametrize("name", TIES)
def test_ties_fall_as_in_the_backward_ops(name, differentiate, backend):
    forward, backward, x = TIES[name]
    (got,) = differentiate(partial(forward, backend=backend), x)
    assert_allclose(got, backward(x, np.ones_like(forward(x))), atol=1e-6)


@pytest.mark.parametrize("differentiate", [by_jax, by_torch])
def test_fake_quantize_has_the_gradients_of_torchs_learnable_one(differentiate):
    def theirs(x, scales):
        zps = torch.full((3,), 2.0)
        return torch._fake_quantize_learnable_per_channel_affine(x, scales, zps, 0, -8, 7, 1.0)

    x, scales = np.random.default_rng(0).normal(0, 2, (3, 40)), np.float32([0.25, 0.5, 0.125])
    arrays = np.float32(x), scales
    ours = partial(ops.fake_quantize, zps=2, dtype="int4", axis=0)
    assert_allclose(ours(*arrays), theirs(*map(torch.tensor, arrays)))
    for got, want in zip(differentiate(ours, *arrays), by_torch(theirs, *arrays), strict=True):
        assert_allclose(got, want, atol=1e-4)


@pytest.mark.parametrize("differentiate", [by_jax, by_torch])
def test_an_infinity_saturates_and_spoils_no_gradient(differentiate):
    dx, dscale = differentiate(ops.fake_quantize, np.float32([np.inf, 1]), np.float32([0.5]))
    assert (dx.tolist(), dscale.tolist()) == ([0, 1], [127])
