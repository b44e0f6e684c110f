"""Runs a graph by the oracles of its ops, and carries their tolerances along."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import StrEnum
from functools import reduce
from typing import Any

import numpy as np

from ..framework import Constant, DType, Graph, Kind, Node, Op, TensorType, Trait, Value
from ..framework.errors import UnsupportedError
from .declare import ORACLES
from .tolerance import Expected, Near, distance, expect, precision, widen


class Caveat(StrEnum):
    """What a backend may declare. The report shows it, and it is no failure."""

    FLUSHES_SUBNORMALS = "flushes subnormals"
    TRANSFORMS_CONVOLUTIONS = "transforms convolutions"


def by_oracles(
    graph: Graph,
    inputs: Sequence[Any],
    spelt: Mapping[Node, Op] | None = None,
    caveat: Caveat | None = None,
) -> list[Any]:
    """An `Expected` for each output of `graph`; a list of them for a sequence.

    `spelt` has the ops as a case wrote them, so that their canonical forms are tested too.
    """
    known = {value: _given(x, value) for value, x in zip(graph.inputs, inputs, strict=True)}
    # Passes may regroup the arithmetic of several nodes, so only a lone sum is exact.
    is_lone = sum(not isinstance(node.op, Constant) for node in graph.nodes) == 1
    may_be_exact = is_lone and caveat is not Caveat.TRANSFORMS_CONVOLUTIONS
    run = _run_flushing if caveat is Caveat.FLUSHES_SUBNORMALS else _run
    for node in graph.nodes:
        if isinstance(node.op, Constant):
            results = [_given(node.op.value, node.output)]
        else:
            operands = [value and known[value] for value in node.inputs]
            results = run((spelt or {}).get(node, node.op), node, operands, may_be_exact)
        known.update(zip(node.outputs, results, strict=True))
    return [known[value] for value in graph.outputs.values()]


def nested(graph: Graph, inputs: Sequence[Any]) -> tuple[Any, ...]:
    """The results of a graph that is an op's attribute, for that op's oracle to return."""
    return tuple(map_tensors(_as_result, each) for each in by_oracles(graph, inputs))


def _as_result(expected: Expected) -> Near | np.ndarray:
    _, value, tolerance = expected
    return Near(value, steps=0, slack=tolerance) if tolerance.any() else value


def map_tensors(function: Any, x: Any) -> Any:
    """Apply `function` to a tensor, to each tensor of a sequence, or to no absent one."""
    if isinstance(x, list):
        return [function(each) for each in x]
    return None if x is None else function(x)


def element_dtype(value: Value) -> DType:
    type = value.type
    while not isinstance(type, TensorType):
        type = type.element
    return type.dtype


def _given(x: Any, value: Value) -> Any:
    return map_tensors(lambda each: expect(widen(np.asarray(each)), element_dtype(value)), x)


def is_subnormal(x: Expected) -> np.ndarray:
    """Where `x` is subnormal in the type that it computes in."""
    if x.dtype.kind is not Kind.FLOAT:
        return np.zeros(x.value.shape, bool)
    return np.asarray((x.value != 0) & (abs(x.value) < precision(x.dtype.carrier).smallest_normal))


def _run_flushing(op: Op, node: Node, operands: list[Any], may_be_exact: bool) -> list[Any]:
    """Subnormal operands are zeros, and subnormal results may be.

    Such hardware copies a subnormal but compares it as zero, so an elementwise op may make
    anything of one.
    """
    tensors = [each for each in operands if isinstance(each, Expected)]
    is_free = Trait.ELEMENTWISE in op.traits and reduce(np.logical_or, map(is_subnormal, tensors))

    def flush(x: Expected) -> Expected:
        return x._replace(value=np.where(is_subnormal(x), np.zeros_like(x.value), x.value))

    def allow(y: Expected) -> Expected:
        lost = np.where(is_subnormal(y), 2.0 * abs(y.value), 0)
        if op.traits & (Trait.PICKS | Trait.KEEPS_MAGNITUDES):
            # Among operands that compare as zero, it may pick any.
            largest = (np.abs(x.value)[is_subnormal(x)].max(initial=0) for x in tensors)
            lost = np.where(y.value == 0, max(largest, default=0), lost)
        return y._replace(tolerance=np.where(is_free, np.inf, y.tolerance + lost))

    flushed = [map_tensors(flush, x) for x in operands]
    return [map_tensors(allow, y) for y in _run(op, node, flushed, may_be_exact)]


def _run(op: Op, node: Node, operands: list[Any], may_be_exact: bool) -> list[Any]:
    results = _ask(op, operands)
    tensors = [each for each in operands if isinstance(each, Expected)]
    whole = may_be_exact and all(is_whole(each.value) for each in tensors)
    inherited = _inherited(op, operands, results)
    return [
        map_tensors(
            lambda y, v=value, e=error: expect(y, element_dtype(v), whole=whole, inherited=e), y
        )
        for value, y, error in zip(node.outputs, results, inherited, strict=True)
    ]


def is_whole(x: np.ndarray) -> bool:
    return x.dtype.kind not in "fc" or bool(np.all(np.round(x) == x))


def _ask(op: Op, operands: Sequence[Any]) -> tuple[Any, ...]:
    if type(op) not in ORACLES:
        raise UnsupportedError(f"{type(op).__name__} has no oracle")
    function, raw = ORACLES[type(op)]
    arrays = [
        map_tensors(lambda x: x.value.astype(x.dtype.numpy) if raw else x.value, x)
        for x in operands
    ]
    results = function(op, *arrays)
    return results if isinstance(results, tuple) else (results,)


def _inherited(op: Op, operands: list[Any], results: tuple[Any, ...]) -> list[Any]:
    """How far each result moves when each operand goes to either end of its tolerance.

    That is a bound for ops that are elementwise or monotonic, and for no others.
    """
    total: list[Any] = [0.0] * len(results)
    for i, operand in enumerate(operands):
        if isinstance(operand, Expected) and operand.tolerance.any():
            below, above = (
                _ask(op, [*operands[:i], _moved(operand, sign), *operands[i + 1 :]])
                for sign in (-1, 1)
            )
            for k, result in enumerate(results):
                total[k] += np.maximum(_distance(result, below[k]), _distance(result, above[k]))
    return total


def _moved(operand: Expected, sign: int) -> Expected:
    moved = operand.value + sign * operand.tolerance
    if operand.dtype.kind not in Kind.INEXACT:
        moved = np.clip(moved, *operand.dtype.limits).astype(operand.value.dtype)
    return operand._replace(value=np.asarray(moved))


def _distance(a: Any, b: Any) -> np.ndarray:
    return distance(
        *(np.asarray(each.value if isinstance(each, Near) else each) for each in (a, b))
    )
