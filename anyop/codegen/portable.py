"""Runs the steps of a plan that have no kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ..framework import Array, Namespace, Op, TensorType
from ..framework.errors import AnyopError
from ..framework.evaluate import apply
from ..framework.graph import label
from .plan import PortableStep, Region

#: Makes the array that a region has in one call, from its offset, shape and strides in bytes.
ArrayAt: TypeAlias = Callable[[Region, int, tuple[int, ...], tuple[int, ...]], Array]


def run_step(
    step: PortableStep, op: Op, geometries: Sequence[Any], xp: Namespace, array_at: ArrayAt
) -> None:
    """`op` and `geometries` are the values of the step's expressions in this call."""
    regions = zip((*step.operands, *step.results), geometries, strict=True)
    arrays: list[Array] = [region and array_at(region, *geometry) for region, geometry in regions]
    operands, targets = arrays[: len(step.operands)], arrays[len(step.operands) :]
    types = [TensorType(r.dtype, y.shape) for r, y in zip(step.results, targets, strict=True)]
    for target, result in zip(targets, _applied(op, step, xp, operands, types), strict=True):
        target[...] = result


def _applied(
    op: Op,
    step: PortableStep,
    xp: Namespace,
    operands: Sequence[Array],
    types: Sequence[TensorType],
) -> Sequence[Array]:
    try:
        return apply(op, xp, operands, types)
    except AnyopError as error:
        raise error.at(label(op, step.sources)) from None
    except MemoryError as error:
        raise xp.out_of_memory(error).at(label(op, step.sources)) from None
