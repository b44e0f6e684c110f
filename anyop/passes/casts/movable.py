"""Which nodes may run in half."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from ...framework import DType, Graph, Node, Op, Trait, Value
from ...framework.deferred import traits_of
from ...framework.errors import AnyopError, InvalidAttributeError
from ...framework.op import check
from ...ops.elementwise import Cast, Elementary
from ...ops.normalization import Softmax
from ...ops.shape import Identity
from ..rewrite import branches
from .op_types import COMPOSITES, OP_TYPES
from .placement import counted, is_cast, is_wide

#: What levels 1 and 2 each add.
_LEVELS = (
    ("Expand", "Gelu", "Relu", "Reshape", "Slice", "Split", "Squeeze", "Tanh", "Transpose",
     "Unsqueeze"),
    ("Add", "Gather", "LayerNormalization", "Where"),
)  # fmt: skip


def require_op_types(names: Sequence[str]) -> None:
    for name in names:
        if name not in OP_TYPES:
            close = get_close_matches(str(name), OP_TYPES, n=1)
            fact = f"allow names {name!r}, which is not an ONNX op type that casts can move through"
            hint = f"Did you mean {close[0]!r}?" if close else f"Those are {', '.join(OP_TYPES)}."
            raise InvalidAttributeError(fact, hint=hint)


def allowed(graph: Graph, half: DType, level: int, allow: Sequence[str]) -> set[Node]:
    """The nodes that `level` and `allow` let change type, and that can."""
    names = {*allow, *(name for added in _LEVELS[:level] for name in added)}
    whole = {
        source
        for node in graph.nodes
        if _is_among(node.op, names & COMPOSITES)
        for source in node.sources
    }
    outputs = set(graph.outputs.values())
    found = _softmaxes_between_casts(graph, half)
    for node in graph.nodes:
        # Dropout is read as an Identity. So are a file's names for dimensions, which go with the
        # node that they follow.
        is_passing = isinstance(node.op, Identity) and (
            (node.op.symbols is not None and node.input(0).producer in found)
            or (level >= 2 and node.output not in outputs)
        )
        if is_passing or _is_among(node.op, names) or not whole.isdisjoint(node.sources):
            found.add(node)
    return {node for node in found if can_run_in(node, half) and not misfit(node, half)}


def _is_among(op: Op, names: set[str]) -> bool:
    if isinstance(op, Elementary):
        return op.function.capitalize() in names
    # A composite goes with the op at its heart, before it is expanded as after.
    own = OP_TYPES.get(op.name) if Trait.COMPOSITE in op.traits else op.name
    return any(OP_TYPES[name] == own for name in names)


def _softmaxes_between_casts(graph: Graph, half: DType) -> set[Node]:
    """Such a softmax loses nothing in half, since it accumulates in float32 anyway."""
    found, uses = set(), graph.uses()
    for cast in graph.nodes:
        if is_cast(cast, half) and cast.output.dtype is half and uses[cast.input(0)] == 1:
            node = cast.input(0).producer
            if node and isinstance(node.op, Softmax) and _is_widened(node.input(0), half):
                found.add(node)
    return found


def _is_widened(value: Value, half: DType) -> bool:
    node = value.producer
    return bool(node and is_cast(node, half) and node.input(0).dtype is half)


def can_run_in(node: Node, half: DType) -> bool:
    """Whether the op's type rule takes half for all float32 data, and then gives half."""
    moving = counted(node)
    if not moving or isinstance(node.op, Cast) or branches(node.op):
        return False
    is_host_too = any(v in moving.values() for i, v in enumerate(node.inputs) if i not in moving)
    if is_host_too or Trait.READS_SHAPE in node.op.traits:
        return False
    types = [value.type if value else None for value in node.inputs]
    for i, value in moving.items():
        types[i] = replace(value.tensor, dtype=half)
    try:
        _, results = check(node.op, types)
    except AnyopError:
        return False
    return results == tuple(
        replace(value.tensor, dtype=half) if is_wide(value) else value.type
        for value in node.outputs
    )


def misfit(node: Node, half: DType) -> float:
    """The magnitude of a constant operand that would overflow or underflow as a whole; else 0."""
    for value in counted(node).values():
        magnitude = 0.0 if value.constant is None else peak(value.constant)
        if magnitude > half.limits[1] or 0 < magnitude < smallest(half):
            return magnitude
    return 0.0


def smallest(half: DType) -> float:
    """The least magnitude that still has all of its digits."""
    assert half.narrow_format
    return 2.0**half.narrow_format.min_exponent


def peak(x: np.ndarray) -> float:
    """The largest finite magnitude."""
    return float(np.max(np.abs(x), where=np.isfinite(x), initial=0))


def lossless(graph: Graph, half: DType) -> set[Node]:
    """The nodes that only select, and either select from half values or are read only in half."""
    selecting = {node for node in graph.nodes if _selects(node)}
    found, fitting = set(), set[Value]()
    for node in graph.nodes:
        if node in selecting and all(
            v in fitting or _fits(v, half) for v in counted(node).values()
        ):
            found.add(node)
            fitting.update(node.outputs)
    is_rounded: dict[Value, bool] = defaultdict(lambda: True)
    is_rounded.update(dict.fromkeys(graph.outputs.values(), False))
    for node in reversed(graph.nodes):
        passes = node in selecting and all(is_rounded[value] for value in node.outputs)
        found.update([node] if passes else [])
        is_narrow = is_cast(node, half) and node.output.dtype is half
        data = counted(node) if passes or is_narrow or Trait.READS_SHAPE in node.op.traits else ()
        is_rounded.update({v: False for i, v in enumerate(node.inputs) if v and i not in data})
    return found


def _selects(node: Node) -> bool:
    """Whether the node commutes with rounding."""
    is_selection = traits_of(node.op) & (Trait.MOVES_DATA | Trait.KEEPS_MAGNITUDES)
    return bool(is_selection) and all(map(is_wide, node.outputs))


def _fits(value: Value, half: DType) -> bool:
    if value.constant is None:
        return _is_widened(value, half)
    with np.errstate(over="ignore"):
        return np.array_equal(value.constant.astype(half.numpy), value.constant)
