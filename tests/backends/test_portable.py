"""Every plain function, and a model, on libraries that have no backend of their own."""

import inspect

import array_api_strict as strict
import numpy as np
import pytest
import torch

import anyop
from anyop import ops
from anyop.framework import Namespace
from tests.backends.samples import (
    CALLS,
    DIFFERENTIABLE,
    assert_agree,
    real,
    results,
    unet,
)

CPU = strict.Device("CPU_DEVICE")


@pytest.fixture
def no_host_copies(monkeypatch):
    monkeypatch.setattr(Namespace, "to_host", lambda *_: pytest.fail("an array went to the host"))


def test_every_function_on_arrays_has_a_sample():
    functions = (name for name in ops.__all__ if inspect.isfunction(getattr(ops, name)))
    on_arrays = {f for f in functions if "backend" in inspect.signature(getattr(ops, f)).parameters}
    assert {name.partition(",")[0] for name in CALLS} == on_arrays


@pytest.mark.parametrize("name", CALLS)
def test_inputs_are_neither_written_nor_returned(name):
    function, arrays = CALLS[name]
    frozen = [np.broadcast_to(x, x.shape) for x in arrays]  # read-only views
    for y in results(function(*frozen)):
        assert type(y) is np.ndarray and y.flags.writeable
        assert not any(np.shares_memory(y, x) for x in arrays)


@pytest.mark.parametrize("device", ["device1", "no_x64"])
@pytest.mark.parametrize("name", CALLS)
def test_results_stay_on_a_strict_device(name, device, no_host_copies):
    function, arrays = CALLS[name]
    got = function(*(strict.asarray(x, device=strict.Device(device)) for x in arrays))
    for y, want in zip(results(got), results(function(*arrays)), strict=True):
        assert y.device == strict.Device(device)
        assert_agree(y.to_device(CPU), want)


@pytest.mark.parametrize("name", CALLS)
def test_torch_tensors_give_torch_tensors(name, no_host_copies):
    function, arrays = CALLS[name]
    got = function(*map(torch.asarray, arrays))
    for y, want in zip(results(got), results(function(*arrays)), strict=True):
        assert_agree(y.numpy(), want)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_torch_autograd_agrees_with_finite_differences(name):
    function, arrays = DIFFERENTIABLE[name]
    tensors = [torch.asarray(x) for x in arrays]
    tensors = [x.double().requires_grad_() if x.is_floating_point() else x for x in tensors]
    assert torch.autograd.gradcheck(function, tensors, fast_mode=True)


def test_complex_convolution_agrees_with_torch():
    function, arrays = CALLS["conv, complex"]
    want = torch.nn.functional.conv2d(*map(torch.asarray, arrays), padding=1)
    assert_agree(function(*arrays), want.numpy())


@pytest.mark.parametrize("device", ["device1", "no_x64"])
def test_a_model_runs_on_a_strict_device(device, no_host_copies):
    model, x = anyop.compile(unet()), real(2, 3, 4, 6)
    y = model(strict.asarray(x, device=strict.Device(device)))["mask"]
    assert y.device == strict.Device(device)
    assert_agree(y.to_device(CPU), model(x)["mask"])


def test_torch_differentiates_a_model_by_its_input_and_weights(no_host_copies):
    model = anyop.compile(unet(np.float64))
    x = torch.asarray(real(1, 3, 4, 4)).double().requires_grad_()
    params = {name: torch.tensor(w, requires_grad=True) for name, w in model.params.items()}

    def apply(x, *weights):
        return model.apply(dict(zip(params, weights, strict=True)), {"image": x})["mask"]

    assert torch.autograd.gradcheck(lambda x: model(x)["mask"], [x], fast_mode=True)
    assert torch.autograd.gradcheck(apply, [x, *params.values()], fast_mode=True)
