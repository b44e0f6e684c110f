"""Arrays that reach another library from places that a machine without a GPU does not have."""

from types import ModuleType

import numpy as np
import pytest
import torch

from anyop.framework.namespace import HOST, namespace_of


class Pinned(torch.Tensor):
    def __dlpack_device__(self):
        return 3, 0


class Old(torch.Tensor):
    """As in torch 2.8."""

    def __dlpack__(self, stream=None):
        return torch.Tensor.__dlpack__(self.as_subclass(torch.Tensor))


class OnAGpu:
    """Only a copy of it can be had on the host."""

    device = "gpu"

    def __array_namespace__(self, api_version=None):
        return ModuleType("gpu")

    def __init__(self, values):
        self.values, self.dtype = values, values.dtype

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, dl_device=None, **options):
        if dl_device != (1, 0):
            raise BufferError("it is on a GPU")
        return self.values.__dlpack__(**options)


@pytest.mark.parametrize("kind", [Pinned, Old])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_tensor_in_host_memory_reaches_numpy(kind, dtype):
    x = HOST.receive(torch.arange(4, dtype=dtype).as_subclass(kind))
    assert x.tolist() == [0, 1, 2, 3] and f"torch.{x.dtype}" == str(dtype)


def test_a_pinned_tensor_is_not_offered_as_a_gpu_array(monkeypatch):
    strict = pytest.importorskip("array_api_strict")
    monkeypatch.delattr(strict, "from_dlpack")
    x = namespace_of(strict.asarray(0)).receive(torch.arange(4.0).as_subclass(Pinned))
    assert [float(each) for each in x] == [0, 1, 2, 3]


def test_numpy_asks_a_gpu_for_a_copy():
    assert HOST.receive(OnAGpu(np.arange(4.0))).tolist() == [0, 1, 2, 3]
