"""The saturating cast to float8_e8m0fnu, which XLA's flushing of subnormals would break."""

from __future__ import annotations

import jax.numpy as jnp
from jax import lax

from ...framework import Array, DType, Namespace, Op, Override
from ...ops.elementwise import Cast


def saturate_to_power_of_two(op: Cast, xp: Namespace, x: Array) -> Array:
    """Cast, and write the bits of the smallest value directly.

    That value, 2**-127, is a subnormal float32. XLA flushes it to zero, and since float8_e8m0fnu
    has no zero, the cast would then give NaN.
    """
    clamped = op.compute(xp, x)
    bits = lax.bitcast_convert_type(xp.narrow(clamped, op.dtype), jnp.uint8)
    least = jnp.where(clamped <= op.dtype.limits[0], jnp.uint8(0), bits)
    return lax.bitcast_convert_type(least, op.dtype.numpy)


def saturates_to_e8m0(op: Cast, xp: Namespace, x: Array) -> bool:
    return op.saturate and op.dtype is DType.float8_e8m0fnu


CASTS: dict[type[Op], Override] = {Cast: Override(saturate_to_power_of_two, saturates_to_e8m0)}
