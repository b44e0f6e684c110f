"""The JAX backend: XLA programs that the caller's own transforms can trace through."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache, partial

import jax
import numpy as np
from jax.core import Tracer

from ...framework import Array, Backend, Namespace, Op, Preferences, Session, Trait, Type
from ...framework.namespace import namespace_of
from .namespace import JaxNamespace
from .overrides import WINDOWED
from .staging import JaxSession, Staged

_UNSTAGED = Trait.DYNAMIC | Trait.IMPURE | Trait.CONTAINERS


class JaxBackend(Backend):
    name = "jax"
    preferences = Preferences(channels_last=True)
    overrides = WINDOWED

    def describe(self) -> str:
        return f"XLA on {jax.default_backend()}, JAX {jax.__version__}"

    @contextmanager
    def scope(self, arrays: Sequence[Array]) -> Iterator[None]:
        if any(isinstance(array, Tracer) for array in arrays):
            yield  # JAX cannot lower a trace that is 64-bit in parts, so the caller decides
        else:
            with jax.enable_x64(True), jax.core.eval_context():
                yield

    def adopt(self, array: Array) -> Array:
        if isinstance(array, jax.Array):
            return array
        host = namespace_of(array).to_host(array)
        return self.namespace([]).constant(np.asarray(host, host.dtype.newbyteorder("=")))

    def namespace(self, arrays: Sequence[Array]) -> Namespace:
        return _namespace(jax.enable_x64.value)

    def run(
        self, op: Op, xp: Namespace, inputs: Sequence[Array], types: Sequence[Type]
    ) -> tuple[Array, ...]:
        if op.traits & _UNSTAGED:
            return super().run(op, xp, inputs, types)
        return _staged(self, op, xp, tuple(types))(inputs)

    def wait(self, arrays: Sequence[Array]) -> None:
        jax.block_until_ready(arrays)

    def session(self, xp: Namespace, threads: int | None) -> Session:
        return JaxSession(self, xp)


_namespace = cache(JaxNamespace)


@lru_cache(maxsize=1024)
def _staged(backend: Backend, op: Op, xp: Namespace, types: tuple[Type, ...]) -> Staged:
    return Staged(xp, partial(Backend.run, backend, op, xp, types=types))
