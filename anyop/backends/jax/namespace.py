"""The JAX namespace: the primitives in `lax`, and guards against XLA's inexact rewrites."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import Tracer, eval_context
from jax.sharding import Sharding
from numpy.typing import ArrayLike

from ...framework import Array, DType, Kind
from ...framework.bridges.jax import JaxBridge
from ...framework.emulation import ScanBody
from ...framework.errors import DTypeError, UnsupportedError
from ...framework.namespace import SHORTER_INDEX

_WIDE = (DType.int64, DType.uint64, DType.float64, DType.complex128)

_postponed: ContextVar[list[Array] | None] = ContextVar("postponed", default=None)


@contextmanager
def postponed_checks() -> Iterator[list[Array]]:
    """Collect the conditions that `holds` cannot check now, because they are tracers."""
    conditions: list[Array] = []
    token = _postponed.set(conditions)
    try:
        yield conditions
    finally:
        _postponed.reset(token)


def is_traced(arrays: Sequence[Array]) -> bool:
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(arrays))


def concrete_if_possible(arrays: Sequence[Array]) -> AbstractContextManager[object]:
    """A context in which JAX computes at once, unless one of `arrays` is traced.

    Results then have values even inside a transform, so they can decide a shape.
    """
    return nullcontext() if is_traced(arrays) else eval_context()


def with_nans(x: Array, extremes: Array, reduce_any: Callable[[Array], Array]) -> Array:
    """Set `extremes` to NaN wherever `x` had one. XLA's vectorised max and min ignore NaN."""
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return extremes
    return jnp.where(reduce_any(jnp.isnan(x)), jnp.nan, extremes)


def committed_sharding(x: Array) -> Sharding | None:
    """The devices to which `x` is committed, or None if JAX is free to move it."""
    is_fixed = isinstance(x, jax.Array) and not isinstance(x, Tracer) and x.committed
    return x.sharding if is_fixed else None


class JaxNamespace(JaxBridge):
    """`jax.numpy`, with or without its 64-bit types. Constants go to `placement`, if given."""

    def __init__(self, has_x64: bool, placement: Sharding | None) -> None:
        super().__init__(jnp)
        self.has_x64 = has_x64
        self.placement = placement

    def find_dtype(self, dtype: DType) -> Any:
        return dtype.numpy if self.has_x64 or dtype not in _WIDE else None

    def stored_as(self, dtype: DType) -> DType:
        if self.native(dtype) is None and dtype.kind in Kind.INEXACT:
            raise DTypeError(
                f"there is no {dtype} inside a JAX transform while 64-bit types are off",
                hint="Put `with jax.enable_x64(True):` round the transform and its arguments.",
            )
        return super().stored_as(dtype)

    def narrow(self, x: Array, dtype: DType) -> Array:
        y = super().narrow(x, dtype)
        # Without a barrier, XLA would drop a narrowing that is followed by a widening.
        return lax.optimization_barrier(y) if dtype.narrow_format and y is not x else y

    def restore(self, x: Array, dtype: DType) -> Array:
        is_shortened = DType.of(x.dtype) is SHORTER_INDEX.get(dtype)
        return x.astype(dtype.numpy) if is_shortened and self.has_x64 else x

    def constant(self, values: ArrayLike, dtype: DType | None = None) -> Array:
        return self.share(np.array(self.storable(values, dtype)))

    def share(self, host: np.ndarray) -> Array:
        with eval_context():  # weights outlive the trace in which they are first needed
            return jax.device_put(host, self.placement)

    def move(self, x: Array) -> Array:
        current, wanted = committed_sharding(x), self.placement
        is_apart = current and wanted and current.device_set != wanted.device_set
        return jax.device_put(x, wanted) if is_apart else x

    def receive(self, x: Array) -> Array:
        return self.move(x) if isinstance(x, jax.Array) else super().receive(x)

    def copy(self, x: Array) -> Array:
        with concrete_if_possible([x]):
            return jnp.copy(x)

    def holds(self, condition: Array) -> bool:
        passes = jnp.all(condition)
        if not isinstance(passes, Tracer):
            return bool(passes)
        if (conditions := _postponed.get()) is not None:
            conditions.append(passes)
        return True

    def rounded(self, x: Array) -> Array:
        # LLVM must not fuse the product x with a following addition. XLA removes optimisation
        # barriers before LLVM runs, but a select survives. This select changes no value, and tests
        # something that LLVM cannot work out. (It could work out `isnan`, in some cases.)
        if not jnp.issubdtype(x.dtype, jnp.floating):
            return x
        rare = 1.5 * jnp.finfo(x.dtype).tiny  # type: ignore[no-untyped-call]
        return jnp.where(jnp.abs(x) == rare, jnp.where(x < 0, -rare, rare), x)

    def log1p(self, x: Array) -> Array:
        if x.dtype != jnp.float64:
            return jnp.log1p(x)
        # XLA's float64 log1p is off by a hundred ulps near -0.41. Away from zero, log(1 + x) is
        # accurate.
        return jnp.where(jnp.abs(x) < 0.25, jnp.log1p(x), jnp.log(1 + x))

    def atanh(self, x: Array) -> Array:
        if x.dtype != jnp.float64:
            return jnp.atanh(x)
        # XLA builds atanh from its log1p, so it has the same error.
        return jnp.where(jnp.abs(x) < 0.25, jnp.atanh(x), jnp.log((1 + x) / (1 - x)) / 2)

    def asin(self, x: Array) -> Array:
        # XLA halves the angle on the way, and so flushes the smallest normal numbers to zero.
        return jnp.where(jnp.abs(x) < 1e-20, x, jnp.asin(x))

    def divide(self, a: Array, b: Array) -> Array:
        dtype = jnp.result_type(a, b)
        if not jnp.issubdtype(dtype, jnp.floating):
            return jnp.divide(a, b)
        # A GPU divides float32 approximately. The float64 quotient rounds to the exact one.
        wide = jnp.float64 if self.has_x64 and jax.default_backend() != "cpu" else dtype
        a, b = lax.optimization_barrier(jnp.asarray(a, wide)), jnp.asarray(b, wide)
        # XLA turns division by a broadcast value, also one that `vmap` broadcasts, into an inexact
        # multiplication by its reciprocal. Making the divisor depend on `a` prevents that.
        return (a / jnp.where(jnp.isnan(a), a, b)).astype(dtype)

    def max(self, x: Array, **where: Any) -> Array:
        return with_nans(x, jnp.max(x, **where), partial(jnp.any, **where))

    def min(self, x: Array, **where: Any) -> Array:
        return with_nans(x, jnp.min(x, **where), partial(jnp.any, **where))

    def scatter(self, x: Array, rows: Array, updates: Array, reduction: str) -> Array:
        if reduction == "multiply" or x.dtype == bool:  # JAX lacks a derivative, or the op
            return super().scatter(x, rows, updates, reduction)
        if reduction != "none":
            return getattr(x.at[rows], reduction.removesuffix("imum"))(updates)
        # XLA lets any of several updates win, so all but the last are sent out of range.
        order = jnp.arange(len(rows), dtype=rows.dtype)
        last = jnp.zeros(len(x), rows.dtype).at[rows].max(order)
        return x.at[jnp.where(last[rows] == order, rows, len(x))].set(updates, mode="drop")

    def scan(
        self, step: ScanBody, state: Sequence[Array], sequences: Sequence[Array]
    ) -> tuple[Sequence[Array], Sequence[Array]]:
        def checked(state: Sequence[Array], items: Sequence[Array]) -> tuple[Any, Any]:
            with postponed_checks() as conditions:
                state, results = step(state, items)
            return list(state), (results, conditions)

        # Use `lax.scan` only inside a trace, since outside it would compile at every call. If it
        # fails, as it does for shapes that change between steps, fall back to a Python loop.
        if is_traced([state, sequences]):
            with suppress(TypeError, UnsupportedError):
                last, (results, conditions) = lax.scan(checked, list(state), sequences)
                if all(map(self.holds, conditions)):
                    return last, results
        return super().scan(step, state, sequences)

    def erf(self, x: Array) -> Array:
        return lax.erf(x)


jax_namespace = lru_cache(maxsize=64)(JaxNamespace)
