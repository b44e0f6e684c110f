"""The JAX backend. It builds XLA programs that the caller's jit, grad and vmap can trace."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial

import jax
from jax.core import eval_context
from jax.sharding import NamedSharding

from ...framework import Array, Backend, Namespace, Op, Preferences, Session, Trait, Type
from .casts import CASTS
from .control import CONTROL
from .integer import INTEGER
from .namespace import committed_sharding, is_traced, jax_namespace
from .staging import JaxSession, Staged
from .windows import WINDOWED

#: Ops with one of these traits run directly, instead of under `jax.jit`.
_UNSTAGED = Trait.DYNAMIC | Trait.IMPURE | Trait.CONTAINERS | Trait.READS_SHAPE


class JaxBackend(Backend):
    name = "jax"
    preferences = Preferences(channels_last=True, weights_format="XIO")
    overrides = WINDOWED | INTEGER | CONTROL | CASTS
    caveats = frozenset({"flushes subnormals"})

    def __init__(self) -> None:
        self.platform = jax.default_backend()  # fails here if JAX cannot start

    def describe(self) -> str:
        return f"XLA on {self.platform}, JAX {jax.__version__}"

    @contextmanager
    def scope(self, arrays: Sequence[Array]) -> Iterator[None]:
        if is_traced(arrays):
            # JAX cannot compile a trace in which 64-bit types are on only in parts, so the caller's
            # setting stays.
            yield
        else:
            with jax.enable_x64(True), eval_context():
                yield

    def adopt(self, array: Array) -> Array:
        return array if isinstance(array, jax.Array) else self.namespace([]).receive(array)

    def namespace(self, arrays: Sequence[Array]) -> Namespace:
        placement = next(filter(None, map(committed_sharding, arrays)), None)
        if isinstance(placement, NamedSharding):
            placement = NamedSharding(placement.mesh, jax.P())  # a copy on each of its devices
        return jax_namespace(jax.enable_x64.value, placement)

    def are_together(self, arrays: Sequence[Array]) -> bool:
        fixed = filter(None, map(committed_sharding, arrays))
        return len({frozenset(sharding.device_set) for sharding in fixed}) < 2

    def run(
        self, op: Op, xp: Namespace, inputs: Sequence[Array], types: Sequence[Type]
    ) -> tuple[Array, ...]:
        if op.traits & _UNSTAGED:
            return super().run(op, xp, inputs, types)
        return _staged(self, op, tuple(types))(inputs)

    def wait(self, arrays: Sequence[Array]) -> None:
        jax.block_until_ready(arrays)

    def session(self, xp: Namespace, threads: int | None) -> Session:
        return JaxSession(self, xp)


@lru_cache(maxsize=1024)
def _staged(backend: Backend, op: Op, types: tuple[Type, ...]) -> Staged:
    return Staged(partial(Backend.run, backend, op, types=types))
