"""Plain functions and models inside the caller's own jit, vmap and grad."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import anyop
from tests.backends.samples import (
    CALLS,
    DIFFERENTIABLE,
    assert_agree,
    load,
    real,
    rng,
    unet,
)


def assert_gradient_matches_differences(function, *arguments):
    """Along one random direction for each array, of a random weighting of the result."""
    with jax.enable_x64(True):
        leaves, tree = jax.tree.flatten(arguments)
        leaves = [jnp.asarray(x, float if x.dtype.kind == "f" else None) for x in leaves]
        weighting = rng.standard_normal(function(*tree.unflatten(leaves)).shape)

        def loss(leaves):
            return jnp.sum(function(*tree.unflatten(leaves)) * weighting)

        for i, gradient in enumerate(jax.jit(jax.grad(loss, allow_int=True))(leaves)):
            if leaves[i].dtype == float:
                step = 1e-6 * rng.standard_normal(gradient.shape)
                ahead, behind = (
                    loss([*leaves[:i], leaves[i] + each, *leaves[i + 1 :]])
                    for each in (step, -step)
                )
                np.testing.assert_allclose(np.sum(gradient * step), (ahead - behind) / 2, 1e-6)


@pytest.mark.parametrize("name", CALLS)
def test_a_function_under_jit_and_vmap(name):
    function, (first, *others) = CALLS[name]
    batch = np.stack([first, first[::-1]])
    got = jax.jit(jax.vmap(function, (0, *[None] * len(others))))(batch, *others)
    want = jax.tree.map(lambda *ys: np.stack(ys), *(function(x, *others) for x in batch))
    jax.tree.map(assert_agree, got, want)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_the_gradient_of_a_function(name):
    function, arrays = DIFFERENTIABLE[name]
    assert_gradient_matches_differences(function, *arrays)


def test_gradients_through_a_unet():
    model, x = anyop.compile(unet(np.float64), "jax"), real(2, 3, 4, 6)
    assert_gradient_matches_differences(lambda x: model(x)["mask"], x)
    assert_gradient_matches_differences(
        lambda params, x: model.apply(params, {"image": x})["mask"], model.params, x
    )


@pytest.mark.parametrize("backend", [None, "portable"])
def test_a_model_first_traced_can_be_traced_again_and_called(backend):
    model, x = anyop.compile(unet(), backend), real(2, 1, 3, 4, 6)
    want = np.stack([model(each)["mask"] for each in x])
    assert_agree(jax.jit(model)(x[0])["mask"], want[0])
    assert_agree(jax.vmap(model)(jnp.asarray(x))["mask"], want)
    assert_agree(model(jnp.asarray(x[1]))["mask"], want[1])


def test_shape_arithmetic_works_under_jit_unless_it_reads_traced_elements():
    graph = load("""g (float[N, 6] x, int64[2] shape) => (float[N, 6] y) {
        own = Shape (x)
        other = Reshape (x, shape)
        noise = RandomUniformLike <low = 1.0, high = 1.0> (other)
        same = Mul (other, noise)
        y = Reshape (same, own)
    }""")
    model, x = anyop.compile(graph, "jax"), real(2, 6)
    assert_agree(jax.jit(lambda x: model(x, np.int64([3, 4]))["y"])(x), x)
    with pytest.raises(anyop.AnyopError, match="which a JAX transform hides"):
        jax.jit(model)(x, np.int32([3, 4]))


def test_another_backend_refuses_traced_arrays():
    with pytest.raises(anyop.AnyopError, match="Only the jax backend runs inside a transform"):
        jax.jit(anyop.compile(unet(), "numpy"))(real(1, 3, 4, 4))


def test_arrays_on_several_devices():
    """JAX fixes its number of devices when it starts, so this needs a process of its own."""
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("two_devices.py")]
    ran = subprocess.run(
        command, env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"}, capture_output=True
    )
    assert ran.returncode == 0, ran.stdout.decode()


def test_the_fine_tuning_example_learns_its_filter(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["fine_tune.py", str(tmp_path / "tuned.onnx")])
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "fine_tune.py"))
    kernel = anyop.compile(anyop.load(tmp_path / "tuned.onnx")).params["kernel"]
    np.testing.assert_allclose(kernel[0, 0], [[0, -1, 0], [-1, 5, -1], [0, -1, 0]], atol=1e-4)
