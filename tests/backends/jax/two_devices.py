"""Run by test_transforms.py, in a process where JAX has two CPU devices."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding

import anyop
from anyop import ops
from tests.backends.samples import CALLS, assert_agree, real, unet

DEVICES = jax.devices("cpu")


@pytest.fixture(params=[AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
def mesh(request):
    return jax.make_mesh((2,), ("batch",), (request.param,), devices=DEVICES)


@pytest.mark.parametrize("name", CALLS)
def test_a_function_on_a_sharded_batch(name):
    mesh = jax.make_mesh((2,), ("batch",), devices=DEVICES)
    function, (first, *others) = CALLS[name]
    sharded = jax.device_put(first, NamedSharding(mesh, jax.P("batch")))
    got = function(sharded, *map(jax.device_put, others))
    jax.tree.map(assert_agree, got, function(first, *others))


@pytest.mark.parametrize("spec", [jax.P("batch"), jax.P(None, None, "batch")], ids=["N", "H"])
def test_a_model_on_a_sharded_input(mesh, spec):
    model, x = anyop.compile(unet()), real(4, 3, 8, 8)
    sharded = jax.device_put(x, NamedSharding(mesh, spec))
    direct = model(sharded)["mask"]
    with jax.set_mesh(mesh):
        traced = jax.jit(model)(sharded)["mask"]
    for y in direct, traced:
        assert_agree(y, model(x)["mask"])
        assert spec[0] is None or y.addressable_shards[0].data.shape == (2, 2, 8, 8)
    assert_agree(jax.jit(model)(jax.device_put(x, DEVICES[1]))["mask"], direct)
    assert_agree(anyop.compile(unet(), "numpy")(sharded)["mask"], model(x)["mask"])


def test_data_parallel_gradients(mesh):
    model, x = anyop.compile(unet(), "jax"), real(4, 3, 4, 4)
    gradient = jax.jit(jax.grad(lambda p, x: model.apply(p, {"image": x})["mask"].mean()))
    params, want = model.params, gradient(model.params, x)
    with jax.set_mesh(mesh):
        jax.tree.map(assert_agree, gradient(params, jax.device_put(x, jax.P("batch"))), want)


def test_a_model_inside_shard_map(mesh):
    model, x = anyop.compile(unet(), "jax"), real(4, 3, 4, 4)
    mapped = jax.shard_map(model, mesh=mesh, in_specs=jax.P("batch"), out_specs=jax.P("batch"))
    sharded = jax.device_put(x, NamedSharding(mesh, jax.P("batch")))
    assert_agree(jax.jit(mapped)(sharded)["mask"], jax.jit(model)(x)["mask"])


def test_results_stay_on_the_device_of_the_inputs():
    x = jax.device_put(real(1, 3, 4, 4), DEVICES[1])
    assert anyop.compile(unet())(x)["mask"].devices() == {DEVICES[1]}
    assert ops.add(jax.numpy.ones(4), x).devices() == {DEVICES[1]}


def test_two_devices_need_a_named_backend():
    a, b = (jax.device_put(np.float32([1, 2]), device) for device in DEVICES)
    with pytest.raises(anyop.AnyopError, match="different places"):
        ops.add(a, b)
    assert ops.add(a, b, backend="jax").tolist() == [2, 4]
