"""The torch backend. It calls torch's own operators, so autograd and torch's transforms work."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch

from ...framework import Array, Backend, DType, Namespace, Op, Session, Trait, Type
from ...framework.bridges.torch import autocast_type
from ...framework.evaluate import apply
from ...framework.namespace import namespace_of
from ...ops.support.composite import run_decomposition
from .layers import LAYERS
from .resampling import RESAMPLING
from .session import TorchSession
from .unsigned import UNSIGNED, InWiderIntegers
from .windows import WINDOWED

_UNSIGNED = UNSIGNED | set(map(DType.of, UNSIGNED))


class TorchBackend(Backend):
    name = "torch"
    overrides = WINDOWED | LAYERS | RESAMPLING
    caveats = frozenset({"transforms convolutions"})

    def __init__(self) -> None:
        self._on_cpu = torch.empty(0, device="cpu")

    def describe(self) -> str:
        return f"torch {torch.__version__}, on the tensors' device"

    def adopt(self, array: Array) -> Array:
        return array if isinstance(array, torch.Tensor) else self.namespace([]).receive(array)

    def namespace(self, arrays: Sequence[Array]) -> Namespace:
        """The namespace of the first tensor that is on an accelerator, or else of the CPU."""
        return namespace_of(next((x for x in arrays if not x.is_cpu), self._on_cpu))

    def reconcile(self, operands: Sequence[Any]) -> Sequence[Any]:
        """Widen autocast's half types to float32, so that they match float32 weights."""

        def widened(x: Any) -> Any:
            is_autocast = isinstance(x, torch.Tensor) and x.dtype == autocast_type(x.device)
            return x.float() if is_autocast else x

        return list(map(widened, operands))

    def run(
        self, op: Op, xp: Namespace, inputs: Sequence[Array], types: Sequence[Type]
    ) -> tuple[Array, ...]:
        dtypes = [getattr(each, "dtype", None) for each in (*inputs, *types)]
        with nullcontext() if _UNSIGNED.isdisjoint(dtypes) else InWiderIntegers():
            if Trait.COMPOSITE in op.traits and not self.override(op, xp, inputs):
                return apply(op, xp, inputs, types, partial(run_decomposition, op, run=self.run))
            return super().run(op, xp, inputs, types)

    def wait(self, arrays: Sequence[Array]) -> None:
        for device in {x.device for x in arrays if not (x.is_cpu or x.is_meta)}:
            torch.accelerator.synchronize(device)

    def session(self, xp: Namespace, threads: int | None) -> Session:
        return TorchSession(self, xp)
