"""What can be checked of the real CuPy on a machine that may have no GPU."""

import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

import anyop
from anyop.backends.cupy import CupyBackend
from anyop.backends.cupy.device import Device
from anyop.backends.cupy.kernels import source
from anyop.framework import Backend, Builder, DType, TensorType
from anyop.framework.bridges.cupy import CupyBridge
from anyop.framework.errors import BackendError, LimitError
from anyop.framework.namespace import namespace_of
from anyop.ops.elementwise import Abs
from tests.backends.cupy.emulator import DEVICE

SCALE = source.Kernel("scale", "KERNEL scale(float* x) { x[0] = x[0] * x[1] + x[2]; }")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def test_a_missing_cupy_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(
        BackendError, match=r"(?s)CuPy cannot be imported.*pip install .cupy-cuda13x"
    ):
        CupyBackend()


@pytest.mark.parametrize(
    ("driver", "status", "reason"),
    [
        (0, 35, "no NVIDIA driver is installed"),
        (11080, 35, "does not work with this CuPy .*InsufficientDriver"),
        (13000, 100, "finds no GPU"),
    ],
)
def test_a_missing_driver_or_gpu_is_named(cupy, monkeypatch, driver, status, reason):
    runtime = cupy.cuda.runtime
    failing = MagicMock(side_effect=runtime.CUDARuntimeError(status))
    monkeypatch.setattr(runtime, "getDeviceCount", failing)
    monkeypatch.setattr(runtime, "driverGetVersion", lambda: driver)
    with pytest.raises(BackendError, match=reason):
        CupyBackend()


def test_running_out_of_memory_is_named(cupy):
    device = Device(cupy, CupyBridge(None, MagicMock(id=1)), "80", 1)
    with pytest.raises(BackendError, match="GPU 1 is out of memory") as caught, device.current():
        raise cupy.cuda.memory.OutOfMemoryError(1 << 40, 0)
    assert isinstance(caught.value, MemoryError)


@pytest.mark.parametrize("method", ["empty", "launch"])
def test_a_model_tells_the_gpus_memory_from_the_machines(cupy, emulated, monkeypatch, method):
    build = Builder()
    graph = build.finish({"y": build(Abs(), build.input("x", TensorType(DType.float32, (3,))))})
    monkeypatch.setattr(DEVICE, "load", lambda kernels: None)
    monkeypatch.setattr(DEVICE.xp, "out_of_memory", CupyBridge(None, MagicMock(id=1)).out_of_memory)
    for error, kind, words in [
        (cupy.cuda.memory.OutOfMemoryError(1 << 40, 0), BackendError, "GPU 1 is out of memory"),
        (MemoryError(), LimitError, "the machine has too little memory"),
    ]:
        monkeypatch.setattr(DEVICE, method, MagicMock(side_effect=error))
        with pytest.raises(kind, match=words):
            anyop.compile(graph, "emulated")(np.ones(3, np.float32))


def test_arrays_on_cupys_unhashable_devices_find_their_namespace(cupy):
    from array_api_compat import cupy as library

    def array(number):
        return SimpleNamespace(
            __array_namespace__=lambda api_version=None: library, device=cupy.cuda.Device(number)
        )

    assert namespace_of(array(0)) is namespace_of(array(0)) is not namespace_of(array(1))
    assert Backend().are_together([array(0), array(0)])
    assert not Backend().are_together([array(0), array(1)])


def test_products_are_not_fused_and_subnormals_are_kept(cupy):
    nvrtc = cupy.cuda.nvrtc
    program = nvrtc.createProgram(source.source_of([SCALE]), "scale.cu", (), ())
    nvrtc.compileProgram(program, source.OPTIONS)
    ptx = nvrtc.getPTX(program).decode()
    # With a rounding of its own, an instruction is not fused by the assembler either.
    assert "mul.rn.f32" in ptx and "add.rn.f32" in ptx


def test_cubins_are_kept_on_disk_for_each_architecture(cupy, monkeypatch, tmp_path):
    monkeypatch.setenv("ANYOP_CACHE", str(tmp_path))
    first, other = source.cubin_of(SCALE, "80"), source.cubin_of(SCALE, "90")
    monkeypatch.setattr(source, "compile_source", None)
    assert source.cubin_of(SCALE, "80") == first != other


def test_a_gpu_that_nvrtc_does_not_know_is_named(cupy):
    with pytest.raises(BackendError, match="NVRTC cannot compile for sm_999"):
        source.compile_source(source.source_of([SCALE]), "999")
