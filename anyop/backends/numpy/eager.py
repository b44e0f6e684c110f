"""A large eager call is a model of one node, whose plans serve other sizes and weights too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ...codegen.eager import one_node
from ...codegen.lowering.filters import is_filter
from ...codegen.session import Plans
from ...framework import Array, Backend, Deferred, DType, Graph, Op, TensorType, Trait
from ...framework.deferred import kind_of
from ...framework.preparing import preparing
from ...ops.convolution import Convolution
from ...ops.support.vocabulary import channel_axis
from ...ops.support.window import Windowed
from ...passes import default_pipeline
from .native.target import Target, current_target
from .session import NumpySession
from .spares import Spares

Run = Callable[[list[Array]], Sequence[Array]]
_Operands = tuple[TensorType | None, ...]

#: Host attributes that change with the sizes, and so are given to a plan rather than built in.
_LENGTHS = ("sizes", "pads_begin", "pads_end")


def kernels_for(backend: Backend, op: Op, inputs: Sequence[Array]) -> Run | None:
    """What runs `op` on the operands that are not omitted. None if it would not be kernels."""
    operands = tuple([None if x is None else (x.dtype, x.shape) for x in inputs])
    return _at_one_size(_session(backend, current_target()), op, operands)


@cache
def _session(backend: Backend, target: Target) -> NumpySession:
    return NumpySession(backend, None, Spares())


@lru_cache(maxsize=128)
def _at_one_size(session: NumpySession, op: Op, operands: tuple[Any, ...]) -> Run | None:
    types = tuple(each and TensorType(DType.of(each[0]), each[1]) for each in operands)
    known, channels_last = op.attributes, _wants_channels_last(op, types)
    lengths = {name: known.pop(name) for name in _LENGTHS if name in op.host and known[name]}
    hosted = [np.array(values, np.int64) for values in lengths.values()]
    declared = (*_with_free_lengths(op, types), *map(TensorType.of, hosted))
    if lengths:
        op = Deferred(kind=type(op), known=tuple(known.items()), hosted=tuple(lengths))
    with preparing:
        plans = _plans(session, op, declared, channels_last)
    if plans is None:
        return None
    shapes = [each.sizes for each in types if each] + [x.shape for x in hosted]
    linked, sizes = plans.find((*shapes, *lengths.values()))
    if linked.portable and Trait.COMPOSITE not in op.traits:
        return None  # a plan would only add copies to the portable body
    return lambda inputs: linked.run(sizes, inputs + hosted)


def _with_free_lengths(op: Op, types: _Operands) -> _Operands:
    """The operands' types, less the lengths that no kernel's code depends on."""
    kept = set[tuple[int, int]]()  # (operand, axis)
    if isinstance(op, Windowed) and types[0]:
        rank = len(types[0].sizes)
        kept = {(0, channel_axis(op.data_format, rank))}
        kept |= {(i, axis) for i in range(1, len(types)) for axis in range(rank)}
        if isinstance(op, Convolution) and not _wants_channels_last(op, types) and op.groups == 1:
            first = op.weights_format.index("X")
            kept -= {(1, axis) for axis in range(first, first + rank - 2)}  # a filter's length
    return tuple(
        each
        and each.reshaped(
            n if n <= 1 or (i, axis) in kept else None for axis, n in enumerate(each.sizes)
        )
        for i, each in enumerate(types)
    )


def _wants_channels_last(op: Op, types: _Operands) -> bool:
    """Windows run in either format, so only a product is worth two transposes."""
    return isinstance(op, Convolution) and not (types[1] and is_filter(op, types[1].sizes))


@lru_cache(maxsize=128)
def _plans(session: NumpySession, op: Op, operands: _Operands, channels_last: bool) -> Plans | None:
    pipeline = default_pipeline(session.backend.preferences)
    if not channels_last:
        pipeline = pipeline.without("ChannelsLast")
    graph = pipeline(one_node(op, operands))
    count = len(graph.inputs)
    host = range(count - len(op.hosted) if isinstance(op, Deferred) else count, count)
    return Plans(session, graph, host) if _has_static_shapes(graph, host) else None


def _has_static_shapes(graph: Graph, host: Sequence[int]) -> bool:
    """Whether every shape follows from those of the inputs, and from the host operands."""
    known = {graph.inputs[i] for i in host}
    for node in graph.nodes:
        needed = node.op.split(node.operands)[1] if isinstance(node.op, Deferred) else ()
        if Trait.DYNAMIC in kind_of(node.op).traits or not known.issuperset(needed):
            return False
        if Trait.READS_SHAPE in node.op.traits or known.issuperset(node.operands):
            known.update(node.outputs)
    return True
