"""Runs ops and graphs by their definitions. Every backend is measured against this."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .attributes import attributes_of, per_class
from .builder import describe_operands
from .deferred import Deferred
from .dtypes import DType
from .errors import AnyopError
from .graph import Graph, Node, Value, is_pure, subgraphs
from .limits import Limit
from .namespace import Namespace
from .op import Constant, Op, Trait, check
from .types import Array, OptionalType, SequenceType, TensorType, Type

#: Runs one canonical op, given its result types: `apply`, or a backend's `run`.
Runner: TypeAlias = Callable[[Op, Namespace, Sequence[Array], Sequence[Type]], tuple[Array, ...]]


@np.errstate(all="ignore")  # inf and NaN are results like any other
def apply(
    op: Op,
    xp: Namespace,
    inputs: Sequence[Array],
    types: Sequence[Type],
    body: Callable[..., Any] | None = None,
) -> tuple[Array, ...]:
    """Widen narrow operands, call `op.compute` (or `body` in its place), and round the results."""
    if _widens(type(op)):
        inputs = [x if x is None or isinstance(x, list) else xp.widen(x) for x in inputs]
    results = (body or op.compute)(xp, *inputs)
    results = results if isinstance(results, tuple) else (results,)
    return tuple([_finish(xp, y, each) for y, each in zip(results, types, strict=True)])


@per_class
def _widens(op_class: type[Op]) -> bool:
    """An op that holds graphs leaves it to the ops inside them."""
    holds_graphs = any(each.element is Graph for each in attributes_of(op_class).values())
    return not (holds_graphs or Trait.MOVES_DATA in op_class.traits)


def _finish(xp: Namespace, y: Array, type: Type) -> Array:
    if not isinstance(type, TensorType):
        return y
    return xp.narrow(np.asarray(y) if isinstance(y, np.generic) else y, type.dtype)


def evaluate(
    graph: Graph, xp: Namespace, inputs: Sequence[Array], run: Runner = apply
) -> tuple[Array, ...]:
    """The outputs of `graph`, node by node. Only arrays that will be read again are kept."""
    arrays: dict[Value, Array] = dict(zip(graph.inputs, inputs, strict=True))
    remaining = graph.uses()
    for node in graph.nodes:
        operands = [value and arrays[value] for value in node.inputs]
        arrays.update(zip(node.outputs, run_node(node, xp, operands, run), strict=True))
        for value in node.operands:
            remaining[value] -= 1
            if not remaining[value]:
                del arrays[value]
    return tuple(arrays[value] for value in graph.outputs.values())


def run_node(
    node: Node, xp: Namespace, operands: Sequence[Array], run: Runner = apply
) -> tuple[Array, ...]:
    """Run one node, first checking whatever its types left open against the actual arrays."""
    op = node.op
    inputs: Sequence[Value | None] = node.inputs
    types: Sequence[Type] = [value.type for value in node.outputs]
    try:
        if isinstance(op, Deferred):
            (inputs, _), (operands, host) = op.split(inputs), op.split(operands)
            op = op.resolve([xp.to_host(value) for value in host])
        if op is not node.op or not all(is_static(value.type) for value in node.operands):
            pairs = zip(inputs, operands, strict=True)
            op, types = check(op, [actual_type(v.type, x) if v else None for v, x in pairs])
            for result in types:
                if isinstance(result, TensorType) and result.is_static:
                    Limit.arena_bytes.require(result.nbytes, f"its {result}")
        return run(op, xp, operands, types)
    except AnyopError as error:
        raise error.at(node.label, describe_operands(node.op, node.inputs)) from None
    except MemoryError as error:
        raise xp.out_of_memory(error).at(node.label) from None


def is_static(type: Type) -> bool:
    return isinstance(type, TensorType) and type.is_static


def actual_type(declared: Type, x: Array) -> Type:
    """The declared type with the sizes of `x`, whose own dtype may be only a carrier."""
    if isinstance(declared, SequenceType | OptionalType):
        return declared
    return TensorType(declared.dtype, tuple(x.shape))


def stores(xp: Namespace, x: Array, dtype: DType) -> bool:
    """Whether `x` is an array of `dtype`, or of what stands in for it on this device."""
    actual = DType.of(x.dtype)
    return actual is dtype or actual is xp.stored_as(dtype)


def can_fold(node: Node) -> bool:
    """Whether `node` may run before the model does: it is pure, static, and sure to end."""
    is_control_flow = Trait.DYNAMIC in node.op.traits and subgraphs(node.op)
    is_sized = all(is_static(value.type) for value in node.outputs)
    return is_sized and not (isinstance(node.op, Constant) or is_control_flow) and is_pure(node.op)
