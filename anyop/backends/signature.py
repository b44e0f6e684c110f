"""Matches a call's arguments to a graph's inputs, and says what is wrong if they do not fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from ..framework import Array, Graph, Namespace, OptionalType, SequenceType, TensorType, Type, Value
from ..framework.errors import AnyopError, DTypeError, InputError, ShapeError
from ..framework.evaluate import stores
from ..framework.types import differ
from ..ops.vocabulary import layout_order


def arrange(graph: Graph, positional: Sequence[Array], named: Mapping[str, Array]) -> list[Array]:
    """The arguments in the order of the graph's inputs."""
    names = [value.name for value in graph.inputs]
    if len(positional) == len(names) and not named:
        return list(positional)
    try:
        if len(positional) > len(names):
            raise InputError(f"{len(positional)} inputs were given to a model of {len(names)}")
        given = dict(zip(names, positional, strict=False))
        for name in named:
            if name not in names:
                guess = "".join(
                    f"; did you mean {each!r}?" for each in get_close_matches(name, names, 1)
                )
                raise InputError(f"the model has no input named {name!r}{guess}")
            if name in given:
                raise InputError(f"the input {name!r} was given twice")
        given |= named
        for value in graph.inputs:
            if value.name not in given and not isinstance(value.type, OptionalType):
                raise InputError(f"the input {value.name!r} is missing")
    except InputError as error:
        listed = (f"{v.name!r}: {v.type}{_reader(graph, v)}" for v in graph.inputs)
        error.hint = f"The model takes {', '.join(listed) or 'no inputs'}."
        raise
    return [given.get(name) for name in names]


def tensors(inputs: Sequence[Array]) -> list[Array]:
    """The arrays among `inputs`, those inside sequences too."""
    nested = (x if isinstance(x, list) else [x] for x in inputs if x is not None)
    return [array for arrays in nested for array in arrays]


def check_inputs(graph: Graph, xp: Namespace, inputs: Sequence[Array]) -> None:
    for value, x in zip(graph.inputs, inputs, strict=True):
        try:
            _check(value.type, xp, x)
        except AnyopError as error:
            raise error.at(f"input {value.name!r}{_reader(graph, value)}") from None


def _check(wanted: Type, xp: Namespace, x: Array) -> None:
    if isinstance(wanted, OptionalType):
        return None if x is None else _check(wanted.element, xp, x)
    if x is None or isinstance(x, list) != isinstance(wanted, SequenceType):
        raise InputError(f"got {type(x).__name__}, but the model takes {wanted}")
    if isinstance(wanted, SequenceType):
        for element in x:
            _check(wanted.element, xp, element)
    elif not stores(xp, x, wanted.dtype):
        raise DTypeError(
            f"got {TensorType.of(x)}, but the model takes {wanted}",
            hint=f"Convert it to {wanted.dtype}, for example with astype.",
        )
    elif not _fits(x.shape, wanted):
        fact = f"got {TensorType.of(x)}, but the model takes {wanted}"
        raise ShapeError(fact, hint=_remedy(tuple(x.shape), wanted))
    return None


def _fits(shape: Sequence[int], wanted: TensorType) -> bool:
    dims = wanted.dims(len(shape))
    return len(dims) == len(shape) and not any(map(differ, shape, dims))


def _remedy(shape: tuple[int, ...], wanted: TensorType) -> str:
    missing = (wanted.rank or 0) - len(shape)
    batched = (1, *shape) if missing == 1 else shape
    steps = ["add a batch axis in front"] if missing == 1 else []
    if len(batched) >= 3 and not _fits(batched, wanted):
        for order in (
            layout_order(a, b, len(batched)) for a, b in (("NXC", "NCX"), ("NCX", "NXC"))
        ):
            if _fits(moved := tuple(batched[axis] for axis in order), wanted):
                batched = moved
                steps.append(f"transpose it with order={order}")
                break
    return f"It would fit if you {' and '.join(steps)}." if _fits(batched, wanted) else ""


def _reader(graph: Graph, value: Value) -> str:
    return next((f" (read by {node.label})" for node in graph.nodes if value in node.inputs), "")
