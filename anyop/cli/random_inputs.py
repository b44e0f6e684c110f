"""Seeded random values for the inputs that have no file."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import numpy as np

from ..framework import Graph, Kind, Op, OptionalType, TensorType, Trait, Value
from ..framework.deferred import Deferred
from ..framework.errors import InputError
from ..framework.limits import Limit
from ..ops.elementwise import Add, Cast, Log, Sqrt
from ..ops.normalization import BatchNorm
from ..ops.quantization import Dequantize, Quantize
from ..ops.training.dropout import DropoutMask
from .inputs import Feeds, next_input, split_name

# For each op, the operand that must not be negative.
_POSITIVE_OPERANDS: dict[type[Op], int] = {
    BatchNorm: 4,
    Dequantize: 1,
    DropoutMask: 3,
    Log: 0,
    Quantize: 1,
    Sqrt: 0,
}


def fill_inputs(graph: Graph, feeds: Feeds, shapes: Sequence[str] | None = None) -> Feeds:
    """`feeds`, with values for the inputs that it lacks. An optional input is left out."""
    stated = _stated_shapes(graph, feeds, shapes or ())
    rng, fractions = np.random.default_rng(0), _wanting_fractions(graph)
    filled = dict(feeds)
    for value in graph.inputs:
        if value.name in feeds or isinstance(value.type, OptionalType):
            continue
        if not isinstance(value.type, TensorType):
            fact = f"the input {value.name!r} is a {value.type}, not a tensor"
            raise InputError(fact, hint="Run the model from Python.")
        shape = stated.get(value.name) or _default_shape(value.name, value.type)
        size = math.prod(filter(None, shape)) * value.dtype.numpy.itemsize
        Limit.arena_bytes.require(size, f"the input {value.name!r}")
        # Small integers suit indices and masks alike.
        is_real = value.dtype.kind in Kind.INEXACT
        drawn = rng.standard_normal(shape) if is_real else rng.integers(0, 2, shape)
        if is_real and value in fractions:
            drawn = rng.uniform(0.25, 0.75, shape)
        filled[value.name] = np.asarray(drawn).astype(value.dtype.numpy)
    return filled


def _stated_shapes(graph: Graph, feeds: Feeds, shapes: Sequence[str]) -> dict[str, tuple[int, ...]]:
    stated: dict[str, tuple[int, ...]] = {}
    for argument in shapes:
        name, text = split_name(graph, argument)
        sizes = [size.strip() for size in re.split("[xX,]", text)]
        if not all(size.isdecimal() for size in sizes):
            raise InputError(f"{text!r} is not a shape such as 1x3x224x224")
        taken = {*feeds, *stated}
        if name in taken or taken.issuperset(value.name for value in graph.inputs):
            hint = "An input has either a file or one shape."
            raise InputError(f"--shape {argument} has no input left to apply to", hint=hint)
        stated[name or next_input(graph, taken)] = tuple(map(int, sizes))
    return stated


def _wanting_fractions(graph: Graph) -> set[Value]:
    """Variances, scales, probabilities and the like, and what is merely moved or cast into them."""
    found: set[Value | None] = set()
    for node in reversed(graph.nodes):
        kind = node.op.kind if isinstance(node.op, Deferred) else type(node.op)
        if (index := _POSITIVE_OPERANDS.get(kind)) is not None:
            found.add(node.optional(index))
        passes_on = Trait.MOVES_DATA in node.op.traits or isinstance(node.op, Cast | Add)
        if passes_on and not found.isdisjoint(node.outputs):
            found.update(node.inputs)
    return {value for value in graph.inputs if value in found}


def _default_shape(name: str, type: TensorType) -> tuple[int, ...]:
    """A free first axis is a batch of one. Any other size is for the user to choose."""
    if type.shape is None or not all(isinstance(dim, int) for dim in type.shape[1:]):
        raise InputError(
            f"the input {name!r} is {type}, so its size has to be chosen",
            hint=f"Give a file for it, or a shape with --shape {name}=AxBx...",
        )
    return tuple(dim if isinstance(dim, int) else 1 for dim in type.shape)
