"""One GPU. Every call into CuPy that is not arithmetic on arrays is in this module."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from ...framework import Array, Namespace
from ...framework.bridges.cupy import CupyBridge
from ...framework.errors import BackendError
from .kernels.source import THREADS, Kernel, cubin_of

_NO_DEVICE = 100  # cudaErrorNoDevice


def open_cupy() -> ModuleType:
    """CuPy, if there is a GPU for it to run on. Otherwise the error says what is missing."""
    try:
        import cupy
    except ImportError as error:
        hint = 'Install it with: pip install "cupy-cuda13x[ctk]", or cuda12x for an older driver.'
        raise _unavailable(f"CuPy cannot be imported ({error})", hint) from error
    runtime = cupy.cuda.runtime
    try:
        runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        if not runtime.driverGetVersion():
            raise _unavailable("no NVIDIA driver is installed") from None
        if error.status == _NO_DEVICE:
            hint = "Check nvidia-smi and CUDA_VISIBLE_DEVICES."
            raise _unavailable("the NVIDIA driver finds no GPU", hint) from None
        raise _unavailable(f"the NVIDIA driver does not work with this CuPy ({error})") from None
    module: ModuleType = cupy
    return module


def _unavailable(reason: str, hint: str = "") -> BackendError:
    return BackendError(f"the cupy backend is unavailable: {reason}", hint=hint)


class Device:
    """Its methods work on the current stream, and expect the device to be the current one."""

    def __init__(self, cupy: Any, xp: Namespace, architecture: str, multiprocessors: int) -> None:
        self.cupy, self.xp = cupy, xp
        self.architecture = architecture
        self.multiprocessors = multiprocessors
        self._functions: dict[Kernel, Callable[..., None]] = {}

    @contextmanager
    def current(self) -> Iterator[None]:
        try:
            with self.xp.device:
                yield
        except self.cupy.cuda.memory.OutOfMemoryError as error:
            raise self.xp.out_of_memory(error) from None

    @property
    def stream(self) -> Any:
        return self.cupy.cuda.get_current_stream()

    # Memory

    def empty(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        return self.cupy.empty(shape, dtype)

    def upload(self, host: np.ndarray) -> Array:
        """A copy that is complete on return, so that any stream may read it."""
        return self.cupy.asarray(host, blocking=True)

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def zero_word(self) -> Array:
        return self.cupy.zeros((), np.int64)

    def view(
        self,
        owner: Array,
        offset: int,
        shape: Sequence[int],
        dtype: np.dtype[Any],
        strides: Sequence[int],
    ) -> Array:
        """An array that starts `offset` bytes into `owner`."""
        return self.cupy.ndarray(shape, dtype, owner.data + offset, strides)

    # Work

    def load(self, kernels: Iterable[Kernel]) -> None:
        """Make `kernels` ready to launch. NVRTC releases the GIL, so they compile side by side."""
        missing = [kernel for kernel in dict.fromkeys(kernels) if kernel not in self._functions]
        with ThreadPoolExecutor() as pool:
            cubins = pool.map(partial(cubin_of, architecture=self.architecture), missing)
        for kernel, cubin in zip(missing, cubins, strict=True):
            module = self.cupy.cuda.Module()
            module.load(cubin)
            self._functions[kernel] = module.get_function(kernel.name)

    def launch(self, kernel: Kernel, blocks: int, struct: np.ndarray) -> None:
        self._functions[kernel]((blocks,), (THREADS,), (struct,))

    def capture(self, launch_all: Callable[[], None]) -> Callable[[], None]:
        """A function that replays, on its caller's stream, what `launch_all` launches."""
        with self.cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                launch_all()
            finally:
                graph = stream.end_capture()
        replay: Callable[[], None] = graph.launch
        return replay

    def event(self) -> Any:
        return self.cupy.cuda.Event(disable_timing=True)


@cache
def open_device(cupy: Any, number: int) -> Device:
    from array_api_compat import cupy as library

    gpu = cupy.cuda.Device(number)
    multiprocessors = gpu.attributes["MultiProcessorCount"]
    return Device(cupy, CupyBridge(library, gpu), gpu.compute_capability, multiprocessors)
