"""The torch backend under torch's transforms. Its values are the conformance suite's business."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import anyop
from anyop import ops
from anyop.framework import Namespace
from tests.backends.samples import CALLS, DIFFERENTIABLE, assert_agree, codes, real, results, unet


@pytest.fixture(autouse=True)
def no_host_copies(monkeypatch):
    monkeypatch.setattr(Namespace, "to_host", lambda *_: pytest.fail("a tensor went to the host"))


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


def assert_all_agree(got, want):
    for a, b in zip(results(got), results(want), strict=True):
        assert_agree(a.detach().numpy(), b)


@pytest.mark.parametrize("name", CALLS)
def test_every_function_agrees_with_numpy_directly_and_under_vmap(name):
    function, arrays = CALLS[name]
    x, *others = map(torch.asarray, arrays)
    assert_all_agree(function(x, *others), function(*arrays))
    mapped = torch.vmap(lambda x: function(x, *others))(torch.stack([x.flip(-1), x]))
    assert_all_agree(tuple(y[1] for y in results(mapped)), function(*arrays))


@pytest.mark.parametrize("name", CALLS)
def test_results_stay_on_their_device(name):
    function, arrays = CALLS[name]
    got = function(*(torch.asarray(x, device="meta") for x in arrays))
    for y, want in zip(results(got), results(function(*arrays)), strict=True):
        assert (y.device.type, y.shape) == ("meta", want.shape)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_autograd_agrees_with_finite_differences(name):
    function, arrays = DIFFERENTIABLE[name]
    tensors = [torch.asarray(x) for x in arrays]
    tensors = [x.double().requires_grad_() if x.is_floating_point() else x for x in tensors]
    assert torch.autograd.gradcheck(function, tensors, fast_mode=True)


def test_a_model_is_differentiated_by_its_input_and_weights_after_a_call_in_inference_mode():
    model = anyop.compile(unet(np.float64))
    x = torch.asarray(real(1, 3, 4, 4)).double().requires_grad_()
    params = {name: torch.tensor(w, requires_grad=True) for name, w in model.params.items()}

    def apply(x, *weights):
        return model.apply(dict(zip(params, weights, strict=True)), {"image": x})["mask"]

    with torch.inference_mode():
        model(x)
    assert torch.autograd.gradcheck(lambda x: model(x)["mask"], [x], fast_mode=True)
    assert torch.autograd.gradcheck(apply, [x, *params.values()], fast_mode=True)


@pytest.mark.parametrize("name", [name for name in CALLS if name.startswith("integer")])
def test_autocast_leaves_integers_exact(name):
    function, arrays = CALLS[name]
    with torch.autocast("cpu", torch.bfloat16):
        assert_all_agree(function(*map(torch.asarray, arrays)), function(*arrays))


def test_autocast_narrows_a_convolution_and_lets_half_types_meet_float32():
    x, weight = torch.asarray(real(1, 4, 5, 5)), torch.asarray(real(4, 4, 3, 3))
    with torch.autocast("cpu", torch.bfloat16):
        want = functional.conv2d(x, weight).float()
        assert torch.equal(ops.conv(x, weight), want)
        assert torch.equal(ops.conv(x.bfloat16(), weight), want)
    with pytest.raises(anyop.AnyopError, match="bfloat16 meets float32"):
        ops.conv(x.bfloat16(), weight)


def test_sixteen_bit_images_keep_our_bits():
    x = codes(np.uint16, 1, 2, 6, 6) * 257
    for function in ops.max_pool, ops.avg_pool:
        assert_all_agree(function(torch.asarray(x), 3, pads=1), function(x, 3, pads=1))


def test_compile_takes_functions_whole():
    def layer(x, weight):
        y = ops.conv(ops.pad(x, 1, 1, axes=(2, 3), mode="symmetric"), weight)
        return ops.fake_quantize(ops.relu(y), 2**-3)

    x, weight = torch.asarray(real(1, 2, 4, 4)), torch.asarray(real(2, 2, 3, 3))
    assert_all_agree(compiled(layer)(x, weight), layer(x.numpy(), weight.numpy()))


@pytest.mark.parametrize("name", ["conv_with_params", "dropout", "dynamic_quantize", "attention"])
def test_compile_takes_records_formulas_and_several_results(name):
    function, arrays = CALLS[name]
    got = compiled(lambda *tensors: function(*tensors))(*map(torch.asarray, arrays))
    assert_all_agree(got, function(*arrays))


def test_compile_takes_a_model_at_changing_sizes_and_leaves_it_usable():
    def loss(bias, x):
        return model(x)["mask"].sum() + model.apply({"b3": bias}, {"image": x})["mask"].sum()

    model = anyop.compile(unet())
    bias, fast = torch.zeros(2, requires_grad=True), compiled(loss)
    for width in 4, 6, 8:
        x = torch.asarray(real(1, 3, 4, width))
        got = fast(bias, x)
        torch.testing.assert_close(got, loss(bias, x))
        assert torch.autograd.grad(got, bias)[0].tolist() == [4 * width] * 2


def test_a_model_runs_under_vmap():
    model, x = anyop.compile(unet()), real(2, 1, 3, 4, 6)
    got = torch.vmap(model)(torch.asarray(x))["mask"]
    assert_all_agree(got[:, 0], model(x[:, 0])["mask"])


def test_the_functions_that_torch_also_has_mean_the_same():
    x, vector = real(2, 6, 5, 4), real(6)
    tensor, weight = torch.asarray(x), torch.asarray(vector)
    want = functional.group_norm(tensor, 3, weight, -weight)
    assert_agree(ops.group_norm(x, vector, -vector, groups=3), want)
    want = functional.scaled_dot_product_attention(
        tensor, tensor[:, :2, :3], tensor[:, 2:4, :3], is_causal=True, enable_gqa=True
    )
    assert_agree(ops.attention(x, x[:, :2, :3], x[:, 2:4, :3], causal=True), want)


def test_weights_that_were_first_needed_inside_a_transform_serve_outside_it():
    model, x = anyop.compile(unet()), torch.asarray(real(1, 3, 4, 4))
    inside = torch.func.grad(lambda x: model(x)["mask"].sum())(x)
    assert_all_agree(model(x)["mask"], model(x.numpy())["mask"])
    outside = torch.autograd.grad(model(x.requires_grad_())["mask"].sum(), x)
    assert_all_agree(outside, inside.numpy())
