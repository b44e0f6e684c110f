"""Reads a TFLite model into a graph. One error lists everything in it that anyop cannot do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from ...framework import Graph, TensorType, Value
from ...framework.errors import FormatError, InputError
from ...framework.limits import Limit
from ...framework.types import either
from ...framework.variables import Port, hide_variables, unused_name
from ..shapes import Shapes, require_inputs, with_shape
from . import readers  # noqa: F401  (fills the table)
from .rounding import Kernels
from .schema import EntryPoint, Model, Subgraph, Tensor, parse
from .scope import File, Scope, VariableKey, tensor_type
from .source import ComputedOperandError
from .subgraphs import read_subgraph

#: If the shapes of variables still change after this many readings, they are taken as unknown.
_MOST_READINGS = 4


def read_model(
    content: bytes, rounding: str | None, signature: str | None, shapes: Shapes
) -> Graph:
    kernels, model = Kernels.of(rounding), parse(content)
    entry = _entry_point(model, signature)
    require_inputs(shapes, entry.inputs)
    size = _expanded_size(model.subgraphs, (entry.subgraph,), {})
    Limit.expanded_nodes.require(size, "the model, with its subgraphs expanded,")
    read = partial(_read_until_settled, model, entry, kernels, shapes)
    is_open = any(-1 in tensor.signature for tensor in entry.inputs.values())
    try:
        return read(has_stored_shapes=not is_open, may_retry=is_open and not shapes)
    except ComputedOperandError:
        # An operand that must be constant, such as an axis, is computed from the input's free
        # lengths. Fixing those at the shapes that the file stores makes it a constant.
        return read(has_stored_shapes=True, may_retry=False)


def _entry_point(model: Model, signature: str | None) -> EntryPoint:
    if signature is None:
        return model.main
    if not isinstance(signature, str) or signature not in model.signatures:
        hint = f"It has {', '.join(map(repr, model.signatures)) or 'none'}."
        raise InputError(f"the model has no signature named {signature!r}", hint=hint)
    entry = model.signatures[signature]
    if entry is None or not entry.outputs:
        raise FormatError(f"the signature {signature!r} has no outputs, or names missing tensors")
    return entry


def _expanded_size(
    subgraphs: Sequence[Subgraph], path: tuple[int, ...], known: dict[int, int]
) -> int:
    """The number of operators in the last subgraph of `path`, once every call is inlined.

    `path` is the chain of calls that leads there, and `known` caches the counts by subgraph.
    """
    if path[-1] not in known:
        Limit.nesting_depth.require(len(path) - 1, "the subgraphs inside each other")
        operators = subgraphs[path[-1]].operators
        size = len(operators)
        for name, index in (pair for each in operators for pair in each.options.items()):
            if name.endswith("subgraph_index") and 0 < index < len(subgraphs):
                if index in path:
                    raise FormatError(f"subgraph {index} calls itself")
                copies = 2 if name == "cond_subgraph_index" else 1  # before the loop, and in it
                size += copies * _expanded_size(subgraphs, (*path, index), known)
        known[path[-1]] = size
    return known[path[-1]]


def _read_until_settled(
    model: Model,
    entry: EntryPoint,
    kernels: Kernels,
    shapes: Shapes,
    *,
    has_stored_shapes: bool,
    may_retry: bool,
) -> Graph:
    """Read the model, again and again until no variable changes its type during a call.

    A variable is an input of the graph. If the model assigns it a value of another shape, the next
    reading declares it with a type that covers both.
    """
    types: dict[VariableKey, TensorType] = {}
    readings = 0
    while True:
        file = File(
            model.subgraphs,
            kernels,
            trusts_signatures=not shapes,
            may_retry=may_retry,
            variable_types=types,
        )
        scope = Scope(file, file.main, {}, names=_tensor_names(model, entry))
        for name, tensor in entry.inputs.items():
            with file.unsupported.noting(name, partial(scope.stand_in, [tensor])):
                declared = tensor_type(
                    tensor, tensor.shape if has_stored_shapes else tensor.signature
                )
                scope.define(tensor, file.main.input(name, with_shape(shapes, name, declared)))
        read_subgraph(scope, model.subgraphs[entry.subgraph])
        outputs = {name: scope.lookup(tensor) for name, tensor in entry.outputs.items()}
        file.unsupported.check()
        before = {key: variable.port.tensor for key, variable in file.variables.items()}
        types = {key: either(before[key], scope.state[key].type) for key in before}
        if types == before:
            return _finished(scope, outputs, model.subgraphs[entry.subgraph].name or "main")
        if (readings := readings + 1) >= _MOST_READINGS:
            types = {key: each.reshaped(None) for key, each in types.items()}


def _tensor_names(model: Model, entry: EntryPoint) -> dict[Tensor, str]:
    """Each tensor's name in the file, unless the entry point uses that name for another tensor."""
    ports = {**entry.outputs, **entry.inputs}
    tensors = model.subgraphs[entry.subgraph].tensors
    return {each: each.name for each in tensors if ports.get(each.name, each) is each}


def _finished(scope: Scope, outputs: Mapping[str, Value], name: str) -> Graph:
    """Finish the graph, with an input and an output for each variable."""
    # Keep every named tensor, even one that no node reads, since a user may ask for it by name.
    kept = [v for v in scope.values.values() if isinstance(v, Value) and v.name and v.producer]
    taken = {value.name for value in [*kept, *scope.build.inputs]} | set(outputs)
    outputs, ports = dict(outputs), {}
    for key, (port, initial) in scope.file.variables.items():
        port.name = unused_name(key.name, taken)
        taken.add(port.name)
        ports[port.name] = Port(initial, unused_name(port.name, outputs))
        outputs[ports[port.name].output] = scope.state[key]
    live = {str(i): value for i, value in enumerate([*kept, *outputs.values()])}
    graph = replace(scope.build.finish(live, name), outputs=outputs)
    return hide_variables(graph, ports) if ports else graph
