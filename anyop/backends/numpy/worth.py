"""Whether an eager call is quicker by kernels or by its definition.

A definition makes several passes over memory where a kernel makes one, but a call of kernels takes
longer to start, and needs its operands in row-major order. So where the definition is one function
of NumPy's, such as an addition or a product of matrices, it runs. Costs are counted in bytes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...codegen.eager import one_node
from ...codegen.lowering import has_lowering
from ...codegen.lowering.filters import is_filter
from ...codegen.tasks import LONGEST_PLAIN_SUM
from ...codegen.tracing import OpChain, trace
from ...codegen.views import runs_of
from ...framework import DType, Kind, Op, TensorType, Trait
from ...ops.convolution import Convolution
from ...ops.indexing import Pad
from ...ops.linear import MatMul
from ...ops.pooling import Pool
from ...ops.reduction import Reduce, ReduceMean, ReduceSum
from ...ops.resampling import Resample
from ...ops.warping import GridSample

#: An array's dtype, shape and strides.
Layout = tuple[np.dtype[Any], tuple[int, ...], tuple[int, ...]]

_START = 1 << 20  # of a call of kernels
_NUMPY_CALL = 1 << 17  # with the Python round it
#: In passes: a copy that keeps its rows, and one that transposes.
_COPY, _TRANSPOSING_COPY = 1, 24
#: In passes: NumPy's `take`, a function such as `exp`, and widening a narrow type.
_TAKE, _TRANSCENDENTAL, _WIDENING = 4, 4, 8
_TRANSCENDENTALS = ("exp", "exp2_of_negative", "expm1", "log", "log1p", "tanh", "sin", "cos", "pow")
_USUAL_PASSES = 5  # of an op such as a softmax


def are_kernels_quicker(op: Op, operands: Sequence[Layout | None], result: TensorType) -> bool:
    if not (has_lowering(op) or Trait.COMPOSITE in op.traits):
        return False
    types = [each and TensorType(DType.of(each[0]), each[1]) for each in operands]
    if _may_drift(op, types):
        return True
    passes, nbytes = _passes(op, types), result.nbytes
    if not (Trait.MOVES_DATA in op.traits or isinstance(op, Resample)):  # which skip the rest
        nbytes = max(nbytes, *(each.nbytes for each in types if each))
        passes += _WIDENING * any(each.dtype.is_narrow for each in types if each)
    copies = sum(_cost_of_copy(*each) for each in operands if each)
    return bool((passes - 1) * (nbytes + _NUMPY_CALL) > _START + copies)


def _may_drift(op: Op, types: Sequence[Any]) -> bool:
    """Whether NumPy may add so many floats in sequence that only kernels are accurate.

    It adds in pairs along the last axis of a reduction, and nowhere else.
    """
    if not isinstance(op, MatMul | ReduceSum | ReduceMean) or types[0].dtype is not DType.float32:
        return False
    sizes = types[0].sizes
    if isinstance(op, MatMul):
        return bool(sizes[-1] > LONGEST_PLAIN_SUM)
    axes = set(op.axes or ())
    kept = [axis for axis, size in enumerate(sizes) if axis not in axes and size > 1]
    outer = (sizes[axis] for axis in axes if axis < max(kept, default=0))
    return bool(math.prod(outer) > LONGEST_PLAIN_SUM)


def _cost_of_copy(dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    runs = runs_of(shape, strides)
    if all(run.stride == dtype.itemsize for run in runs):
        return 0
    steps = [abs(run.stride) for run in runs if run.stride]
    keeps_rows = not steps or steps[-1] == min(steps)
    return math.prod(shape) * dtype.itemsize * (_COPY if keeps_rows else _TRANSPOSING_COPY)


def _passes(op: Op, types: Sequence[Any]) -> float:
    """Roughly how many the definition makes."""
    match op:
        case Convolution():
            taps = math.prod(op.kernel(types[1].sizes))
            if is_filter(op, types[1].sizes):  # NumPy is slow at so narrow a product
                return _USUAL_PASSES * taps
            return 3 * taps - 2 if types[0].dtype.kind in Kind.INEXACT else _USUAL_PASSES * taps
        case Pool():
            return 1 + sum(k / min(step, 2) for k, step in zip(op.kernel, op.strides, strict=True))
        case Resample():
            return _TAKE * (1 if op.mode == "nearest" else 3)
        case Pad():
            return len(op.amounts()) * (1 if op.mode == "constant" else _TAKE)
        case GridSample():
            return _TAKE * 16  # to find four taps, to take them and to weight them
        case MatMul() | Reduce():
            return 1
    if Trait.ELEMENTWISE in op.traits:
        return _traced_passes(op, types)
    return 1 if Trait.MOVES_DATA in op.traits else _USUAL_PASSES


def _traced_passes(op: Op, types: Sequence[TensorType | None]) -> int:
    graph = one_node(op, types)
    head, *others = graph.inputs
    chain = OpChain.of_nodes(graph.nodes, head, others)
    formula = trace((chain,), tuple(value.dtype for value in graph.inputs))
    if isinstance(formula, str):
        return 1  # it has no kernel
    functions = (line.function for line in formula if line.function not in ("input", "constant"))
    return sum(_TRANSCENDENTAL if name in _TRANSCENDENTALS else 1 for name in functions)
