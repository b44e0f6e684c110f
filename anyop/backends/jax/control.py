"""If and Loop as `lax` control flow, for use inside a JAX transform.

There a condition may be a tracer, whose value Python cannot read. Outside a transform the ops'
definitions run instead, and loop in Python over compiled bodies.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from ...framework import Array, DType, Namespace, Op, Override
from ...framework.errors import AnyopError, UnsupportedError
from ...framework.evaluate import evaluate
from ...ops.structure import If, Loop
from .namespace import is_traced, postponed_checks


def choose(op: If, xp: Namespace, condition: Array, *captured: Array) -> tuple[Array, ...]:
    branches = (partial(evaluate, each, xp, captured) for each in (op.then_branch, op.else_branch))
    with _same_shapes("both branches"):
        return tuple(lax.cond(condition.reshape(()), *branches))


def loop(
    op: Loop, xp: Namespace, trip_count: Array = None, condition: Array = None, *operands: Array
) -> tuple[Array, ...]:
    """Run a Loop in the first of three forms that works: `lax.scan`, unrolled, or `while_loop`."""
    if not is_traced([trip_count, condition]):
        # The first two are preferred because `jax.grad` works through them. A scan fails if a shape
        # changes between iterations, and both fail if the body's condition is a tracer.
        if trip_count is not None and trip_count.item() > 0 and (condition is None or condition):
            with suppress(TypeError, UnsupportedError):
                return _as_scan(op, xp, trip_count.item(), condition is not None, operands)
        with suppress(UnsupportedError):
            return op.compute(xp, trip_count, condition, *operands)
    return _as_while_loop(op, xp, trip_count, condition, operands)


def _as_scan(
    op: Loop, xp: Namespace, trips: int, is_conditional: bool, operands: Sequence[Array]
) -> tuple[Array, ...]:
    def step(carry: Any, _: None) -> tuple[Any, Any]:
        i, state = carry
        goes_on, *results = _iterate(op, xp, i, state, operands)
        if is_conditional and not xp.to_host(goes_on).item():
            raise UnsupportedError("the loop stops early")
        return (i + 1, results[: op.carried]), results[op.carried :]

    start = _zero(xp), list(operands[: op.carried])
    with postponed_checks():
        (_, last), stacked = lax.scan(step, start, length=trips)
    return (*last, *stacked)


def _as_while_loop(
    op: Loop, xp: Namespace, trip_count: Array, condition: Array, operands: Sequence[Array]
) -> tuple[Array, ...]:
    if len(op.body.outputs) > 1 + op.carried:
        raise UnsupportedError(
            "the length of a stacked result depends on values that a JAX transform hides",
            hint="Call the model outside the transform.",
        )

    def continues(carry: Any) -> Array:
        i, goes_on, _ = carry
        return goes_on if trip_count is None else goes_on & (i < trip_count.reshape(()))

    def step(carry: Any) -> Any:
        i, _, state = carry
        goes_on, *state = _iterate(op, xp, i, state, operands)
        return i + 1, jnp.reshape(condition is None or goes_on, ()), state

    start = _zero(xp), jnp.reshape(condition is None or condition, ()), list(operands[: op.carried])
    with _same_shapes("all iterations"):
        return tuple(lax.while_loop(continues, step, start)[2])


def _iterate(
    op: Loop, xp: Namespace, i: Array, state: Sequence[Array], operands: Sequence[Array]
) -> tuple[Array, ...]:
    """Run the body once, as iteration `i`."""
    counter, flag = ((1,) * (value.rank or 0) for value in op.body.inputs[:2])
    given = i.reshape(counter), xp.constant(np.ones(flag, bool))
    return evaluate(op.body, xp, [*given, *state, *operands[op.carried :]])


def _zero(xp: Namespace) -> Array:
    return xp.constant(0, DType.int64)


@contextmanager
def _same_shapes(subject: str) -> Iterator[None]:
    """Turn JAX's TypeError for mismatched shapes in control flow into an error that explains it."""
    try:
        with postponed_checks():  # dropped: they cannot be passed out of `lax` control flow
            yield
    except AnyopError:
        raise
    except TypeError as error:
        fact = f"inside a JAX transform, {subject} must give results of the same shapes"
        raise UnsupportedError(fact, hint="Call the model outside the transform.") from error


def is_choice_traced(op: Op, xp: Namespace, condition: Array, *captured: Array) -> bool:
    return is_traced([condition])


def is_any_traced(op: Op, xp: Namespace, *operands: Array) -> bool:
    return is_traced(operands)


CONTROL: dict[type[Op], Override] = {
    If: Override(choose, is_choice_traced),
    Loop: Override(loop, is_any_traced),
}
