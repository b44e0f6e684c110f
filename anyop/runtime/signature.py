"""Matches a call's arguments to a graph's inputs, and says what is wrong if they do not fit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches

from ..framework import Array, Graph, Namespace, OptionalType, SequenceType, TensorType, Type, Value
from ..framework.errors import AnyopError, DTypeError, InputError, ShapeError
from ..framework.evaluate import stores
from ..framework.namespace import library_of
from ..framework.types import differ
from ..ops.support.vocabulary import layout_order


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
                raise InputError(f"the model has no input named {name!r}{guess(name, names)}")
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


def guess(name: str, names: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    return "".join(f"; did you mean {each!r}?" for each in get_close_matches(name, names, 1))


def tensors(inputs: Sequence[Array]) -> list[Array]:
    """The arrays among `inputs`, those inside sequences too."""
    nested = (x if isinstance(x, list) else [x] for x in inputs if x is not None)
    return [array for arrays in nested for array in arrays]


def map_tensors(function: Callable[[Array], Array], x: Array) -> Array:
    """`function` of a tensor, or of each tensor in a sequence or an optional."""
    if isinstance(x, list):
        return [function(array) for array in x]
    return None if x is None else function(x)


def require_arrays(graph: Graph, inputs: Sequence[Array]) -> None:
    for value, x in zip(graph.inputs, inputs, strict=True):
        try:
            if isinstance(value.type, TensorType):
                library_of(x)
            else:
                map_tensors(library_of, x)
        except InputError as error:
            raise error.at(f"input {value.name!r}") from None


def admit(graph: Graph, xp: Namespace, inputs: Sequence[Array]) -> list[Array]:
    """`inputs`, once each is known to have the type that the graph declares."""
    admitted = []
    for value, x in zip(graph.inputs, inputs, strict=True):
        try:
            admitted.append(_admit(value.type, xp, x))
        except AnyopError as error:
            raise error.at(f"input {value.name!r}{_reader(graph, value)}") from None
    return admitted


def _admit(wanted: Type, xp: Namespace, x: Array) -> Array:
    if isinstance(wanted, OptionalType):
        return None if x is None else _admit(wanted.element, xp, x)
    if x is None or isinstance(x, list) != isinstance(wanted, SequenceType):
        raise InputError(f"got {type(x).__name__}, but the model takes {wanted}")
    if isinstance(wanted, SequenceType):
        return [_admit(wanted.element, xp, element) for element in x]
    x = xp.restore(x, wanted.dtype)
    if not stores(xp, x, wanted.dtype):
        raise DTypeError(
            f"got {TensorType.of(x)}, but the model takes {wanted}",
            hint=f"Convert it to {wanted.dtype}, for example with astype.",
        )
    if wanted.shape == () and x.shape == (1,):  # as callers of ONNX Runtime often give a scalar
        return xp.reshape(x, ())
    if not _fits(x.shape, wanted):
        fact = f"got {TensorType.of(x)}, but the model takes {wanted}"
        raise ShapeError(fact, hint=_remedy(tuple(x.shape), wanted))
    return x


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
