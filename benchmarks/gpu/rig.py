"""What the checks run on: a GPU, or in a rehearsal the emulator and the CPU.

Nearly all that a rehearsal does differently is here, so that it runs the very same checks.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import anyop
from anyop.conformance.subjects import OnBackend
from anyop.framework.errors import BackendError
from anyop.framework.namespace import namespace_of
from anyop.framework.registry import get_backend

BACKENDS = ("cupy", "jax", "torch")


class TorchOnGpu(OnBackend):
    """The torch backend follows its tensors, so the suite has to put them on the GPU."""

    device = "cuda"

    def __init__(self) -> None:
        import torch

        super().__init__("torch", namespace_of(torch.empty(0, device=self.device)))


class TorchOnCpu(TorchOnGpu):
    device = "cpu"


@dataclass(frozen=True)
class Sizes:
    models: tuple[str, ...]
    int8_models: tuple[str, ...]
    batches: tuple[int, int]
    images: tuple[int, ...]  # for single ops; far larger than any cache
    decoder: tuple[int, int, int]  # layers, width and tokens
    rounds: int
    calls: int  # in a round


FULL = Sizes(
    models=("resnet50_seeded", "mobilenet_v2", "unet"),
    int8_models=("resnet50_seeded_int8", "mobilenet_v2_int8"),
    batches=(1, 32),
    images=(32, 64, 192, 192),
    decoder=(8, 1024, 64),
    rounds=7,
    calls=10,
)
SMALL = Sizes(
    models=("miniature_unet",),
    int8_models=("miniature_int8",),
    batches=(1, 2),
    images=(2, 4, 8, 8),
    decoder=(1, 32, 3),
    rounds=1,
    calls=1,
)


@dataclass(frozen=True)
class Rig:
    folder: Path
    examples: int
    is_rehearsal: bool

    @property
    def sizes(self) -> Sizes:
        return SMALL if self.is_rehearsal else FULL

    @property
    def torch_device(self) -> str:
        return "cpu" if self.is_rehearsal else "cuda"

    def backend(self, name: str) -> str:
        """The backend to ask for. Raises if it would not run on the GPU."""
        if name == "cupy" and self.is_rehearsal:
            from tests.backends.cupy.emulator import Emulated

            return Emulated().backend
        if name == "jax" and not self.is_rehearsal:
            import jax

            if jax.default_backend() != "gpu":
                raise BackendError("JAX finds no GPU", hint="Install a CUDA build of it.")
        if name == "torch" and not self.is_rehearsal:
            import torch

            if not torch.cuda.is_available():
                raise BackendError("torch finds no GPU", hint="Install a CUDA build of it.")
        return get_backend(name).name

    def subject(self, name: str) -> str:
        """Its name for `anyop conform`."""
        if name == "torch":
            return f"{__name__}:{(TorchOnCpu if self.is_rehearsal else TorchOnGpu).__name__}"
        if name == "cupy" and self.is_rehearsal:
            return "tests.backends.cupy.emulator:Emulated"
        return self.backend(name)

    def compile(self, graph: anyop.Graph, name: str) -> anyop.Model:
        return anyop.compile(graph, self.backend(name))

    def put(self, host: np.ndarray, name: str) -> Any:
        """An array of that backend's library, on its device."""
        backend = get_backend(self.backend(name))
        if name == "torch":
            return backend.adopt(host.copy()).to(self.torch_device)
        return backend.adopt(host)

    def pinned(self, host: np.ndarray) -> Any:
        """A torch tensor in the host's memory, as a DataLoader gives it."""
        import torch

        return torch.tensor(host, pin_memory=not self.is_rehearsal)

    def seconds(self, run: Callable[[], Any], name: str) -> float:
        """The median time of a call, over rounds of calls that are queued and then waited for."""
        backend, times = get_backend(self.backend(name)), []
        for _ in range(self.sizes.rounds + 1):
            began = time.perf_counter()
            for _ in range(self.sizes.calls):
                result = run()
            backend.wait([result])
            times.append((time.perf_counter() - began) / self.sizes.calls)
        return statistics.median(times[1:])  # the first round compiles

    def as_cuda_graph(self, run: Callable[[], Any]) -> Callable[[], Any]:
        """A function of PyTorch's, captured once cuDNN has chosen its algorithms."""
        import torch

        if self.is_rehearsal:
            return run
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            run()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = run()

        def replay() -> Any:
            graph.replay()
            return result

        return replay


def on_host(x: Any) -> np.ndarray:
    return np.array(namespace_of(x).to_host(x))
