"""Works out the small tensors that a model computes from its sizes, while those are still free.

Such a tensor is held as an object array of *entries*. An integer is a number or a free length.
A float that depends on a free length is a `Call`, which is evaluated only if an integer follows.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..framework import Array, DType, Kind, Namespace, Node, Op, TensorType, Trait, Value
from ..framework.evaluate import apply
from ..framework.lengths import Call, Length, computed, example, fixed, larger, smaller
from ..framework.namespace import HOST
from ..ops import elementwise
from ..ops.indexing import Concat, Gather, Slice, Split
from ..ops.reduction import ReduceMax, ReduceMin, ReduceProd, ReduceSum
from ..ops.shape import Expand, Identity, Reshaping, ShapeOf, Tile, Transpose
from ..ops.structure import Fused

_MOST_ENTRIES = 64  # anything longer is not a shape

#: What some ops are on Python's integers. Any other elementwise op runs its body for each size.
_ON_INTEGERS: Mapping[type[Op], Callable[..., Any]] = {
    elementwise.Add: operator.add,
    elementwise.Subtract: operator.sub,
    elementwise.Multiply: operator.mul,
    elementwise.Negative: operator.neg,
    elementwise.Abs: abs,
    elementwise.Maximum: larger,
    elementwise.Minimum: smaller,
    elementwise.Equal: operator.eq,
    elementwise.Less: operator.lt,
    elementwise.LessEqual: operator.le,
    elementwise.Select: lambda condition, a, b: a if condition else b,
    elementwise.Cast: lambda x: x,
}
#: These hold only where nothing is negative, and the divisor is not 0.
_ON_NATURALS: Mapping[type[Op], Callable[..., Any]] = {
    elementwise.Divide: operator.floordiv,
    elementwise.FloorDivide: operator.floordiv,
    elementwise.Remainder: operator.mod,
}
_REDUCTIONS: Mapping[type[Op], Op] = {
    ReduceSum: elementwise.Add(),
    ReduceProd: elementwise.Multiply(),
    ReduceMax: elementwise.Maximum(),
    ReduceMin: elementwise.Minimum(),
}
_REARRANGING = (Concat, Expand, Identity, Reshaping, Slice, Split, Tile, Transpose)


@dataclass(frozen=True, kw_only=True)
class Lengths(Op):
    """A constant of integers, some of them free. It exists only in a specialised graph."""

    values: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: DType

    def infer(self) -> TensorType:
        return TensorType(self.dtype, self.shape)

    def compute(self, xp: Namespace) -> Array:
        return xp.constant(np.reshape(self.values, self.shape), self.dtype)


def is_small(value: Value) -> bool:
    """Whether `value` could be a shape, or a part of one."""
    type = value.type
    if not (isinstance(type, TensorType) and type.is_static) or type.dtype.is_narrow:
        return False
    sizes = [fixed(size) for size in type.sizes]
    return None not in sizes and math.prod(filter(None, sizes)) <= _MOST_ENTRIES


def entries_of(items: Sequence[Any], shape: Sequence[int]) -> np.ndarray:
    entries = np.empty(len(items), object)
    entries[:] = [item if type(item) is not Length else _settled(item) for item in items]
    return entries.reshape(shape)


def _settled(length: Any) -> Any:
    return length if (known := fixed(length)) is None else known


def is_free(entries: np.ndarray) -> bool:
    return any(type(entry) in (Length, Call) for entry in entries.flat)


def result_entries(
    node: Node, known: Callable[[Value], np.ndarray | None]
) -> list[np.ndarray] | None:
    """The entries of a node's results, if they follow from what is `known` of its operands."""
    op = node.op
    if isinstance(op, ShapeOf) and op.axes is not None:
        shape = node.input(0).tensor.shape or ()
        sizes = [shape[axis] for axis in op.axes]
        return [entries_of(sizes, [len(sizes)])] if all(isinstance(n, int) for n in sizes) else None
    operands: list[Any] = [known(value) for value in node.operands]
    if any(each is None for each in operands) or not all(map(is_small, node.outputs)):
        return None
    if isinstance(op, Fused):
        return _through(op, operands)
    if isinstance(op, _REARRANGING):
        return _rearranged(node, operands)
    if isinstance(op, Gather) and not is_free(operands[1]):
        return _rearranged(node, operands[:1], operands[1].astype(np.int64))
    if Trait.ELEMENTWISE in op.traits and Trait.IMPURE not in op.traits and operands:
        return [_elementwise(node, operands)]
    if type(op) in _REDUCTIONS and operands[0].size and math.prod(node.output.tensor.sizes) == 1:
        total, dtype = operands[0].flat[0], node.output.dtype
        for entry in operands[0].flat[1:]:
            total = _entry(_REDUCTIONS[type(op)], (total, entry), (dtype, dtype), dtype)
        return [entries_of([total], node.output.tensor.sizes)]
    return None


def _through(op: Fused, operands: Sequence[np.ndarray]) -> list[np.ndarray] | None:
    inner = dict(zip(op.body.inputs, operands, strict=True))
    for node in op.body.nodes:
        if (results := result_entries(node, inner.get)) is None:
            return None
        inner.update(zip(node.outputs, results, strict=True))
    return results


def _rearranged(node: Node, parts: Sequence[np.ndarray], *others: np.ndarray) -> list[np.ndarray]:
    """Runs the op's own body on the entries' positions, which are plain numbers."""
    pool = np.concatenate([part.ravel() for part in parts])
    ends = np.cumsum([part.size for part in parts])
    positions = [
        np.arange(end - part.size, end).reshape(part.shape)
        for end, part in zip(ends, parts, strict=True)
    ]
    moved = node.op.compute(HOST, *positions, *others)
    results = moved if isinstance(moved, tuple) else (moved,)
    return [pool[np.ravel(each)].reshape(np.shape(each)) for each in results]


def _elementwise(node: Node, operands: Sequence[np.ndarray]) -> np.ndarray:
    dtypes = tuple(value and value.dtype for value in node.inputs)
    columns = iter(np.broadcast_arrays(*operands))
    count = math.prod(node.output.tensor.sizes)
    flat = [[None] * count if value is None else next(columns).flat for value in node.inputs]
    results = [_entry(node.op, row, dtypes, node.output.dtype) for row in zip(*flat, strict=True)]
    return entries_of(results, node.output.tensor.sizes)


def _entry(op: Op, operands: tuple[Any, ...], dtypes: tuple[Any, ...], dtype: DType) -> Any:
    """One element of an elementwise op's result."""
    is_whole = dtype.kind in Kind.INTEGER | Kind.BOOL
    if is_whole and all(isinstance(each, int) for each in operands):
        function = _ON_INTEGERS.get(type(op))
        if type(op) in _ON_NATURALS and operands[0] >= 0 and operands[1] > 0:
            function = _ON_NATURALS[type(op)]
        if function and _fits(result := function(*operands), dtype):
            return result
    if not any(type(each) in (Length, Call) for each in operands):
        return on_scalars(op, operands, dtypes, dtype)
    arguments = (op, operands, dtypes, dtype)
    return computed(on_scalars, *arguments) if is_whole else Call(on_scalars, arguments)


def _fits(number: int, dtype: DType) -> bool:
    """Whether `number` does not wrap. No product of real sizes comes near the end of int64."""
    low, high = (0, 1) if dtype is DType.bool else map(int, dtype.limits)
    if dtype is DType.int64 and abs(example(number)) < 2**40:
        return True
    return low <= number <= high


def on_scalars(op: Op, operands: tuple[Any, ...], dtypes: tuple[Any, ...], dtype: DType) -> Any:
    """An elementwise op on Python's numbers, as its body computes it."""
    pairs = zip(operands, dtypes, strict=True)
    arrays = [each and np.array(number, each.numpy) for number, each in pairs]
    return apply(op, HOST, arrays, [TensorType(dtype, ())])[0].item()
