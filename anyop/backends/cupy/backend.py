"""The CuPy backend: generated CUDA kernels where there are any, and the definitions elsewhere."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache, lru_cache

from ...codegen.eager import one_node
from ...codegen.lowering import has_lowering
from ...codegen.preferences import PREFERENCES
from ...framework import (
    Array,
    Backend,
    Executable,
    Namespace,
    Op,
    Session,
    TensorType,
    Type,
)
from ...framework.errors import DTypeError
from ...framework.evaluate import apply
from .device import Device, open_cupy, open_device
from .session import CupySession


class CupyBackend(Backend):
    """Runs on the device of the arrays, or else the current one, and on its current stream."""

    name = "cupy"
    preferences = PREFERENCES
    # CuPy's own kernels do, which run the portable bodies. The generated ones do not.
    caveats = frozenset({"flushes subnormals"})

    def __init__(self) -> None:
        self.cupy = open_cupy()

    def device(self, arrays: Sequence[Array] = ()) -> Device:
        numbers = (x.device.id for x in arrays if isinstance(x, self.cupy.ndarray))
        return open_device(self.cupy, next(numbers, self.cupy.cuda.runtime.getDevice()))

    def describe(self) -> str:
        device = self.device()
        name = self.cupy.cuda.runtime.getDeviceProperties(device.xp.device.id)["name"].decode()
        return f"generated sm_{device.architecture} kernels on {name}, CuPy {self.cupy.__version__}"

    def scope(self, arrays: Sequence[Array]) -> AbstractContextManager[object]:
        return self.device(arrays).current()

    def adopt(self, array: Array) -> Array:
        return array if isinstance(array, self.cupy.ndarray) else self.device().xp.receive(array)

    def namespace(self, arrays: Sequence[Array]) -> Namespace:
        return self.device(arrays).xp

    def run(
        self, op: Op, xp: Namespace, inputs: Sequence[Array], types: Sequence[Type]
    ) -> tuple[Array, ...]:
        """An eager call is a model of one node."""
        if has_lowering(op):
            operands = tuple(None if x is None else TensorType.of(x) for x in inputs)
            if plan := _plan(_eager_session(self, self.device()), op, operands, tuple(types)):
                return tuple(plan([x for x in inputs if x is not None]))
        return apply(op, xp, inputs, types)

    def wait(self, arrays: Sequence[Array]) -> None:
        with self.scope(arrays):
            self.device().stream.synchronize()

    def session(self, xp: Namespace, threads: int | None) -> Session:
        return CupySession(self, self.device())


_eager_session = cache(CupySession)


@lru_cache(maxsize=128)
def _plan(
    session: CupySession, op: Op, operands: tuple[TensorType | None, ...], types: tuple[Type, ...]
) -> Executable | None:
    """None where an array only stands in for a dtype that CuPy lacks."""
    try:
        graph = one_node(op, operands)
    except DTypeError:
        return None
    is_as_declared = tuple(value.type for value in graph.outputs.values()) == types
    return session.prepare(graph) if is_as_declared and session.can_plan(graph) else None
