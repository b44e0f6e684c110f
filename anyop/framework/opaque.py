"""Marks the public entry points, into which a compiler of Python's bytecode must not look."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from itertools import count
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload
from weakref import WeakMethod, finalize

from numpy.typing import NDArray

from .types import ArrayT

P = ParamSpec("P")
R = TypeVar("R")

#: A recorded call can hold only plain data, so it names what it calls by a key in this table.
CALLABLES: dict[str, Callable[[], Any]] = {}
_serial_numbers = count()


def register(method: Callable[..., Any]) -> str:
    """A key for `record`, which does not keep the method's object alive."""
    key = f"method {next(_serial_numbers)}"
    CALLABLES[key] = WeakMethod(method)
    finalize(method.__self__, CALLABLES.pop, key)  # type: ignore[attr-defined]
    return key


def is_being_compiled() -> bool:
    """Whether `torch.compile` is reading the caller. This never imports torch."""
    compiler = getattr(sys.modules.get("torch"), "compiler", None)
    return compiler is not None and compiler.is_dynamo_compiling()


def is_tracing() -> bool:
    """Whether torch is running a recorded call on symbolic tensors."""
    compiler = getattr(sys.modules.get("torch"), "compiler", None)
    return compiler is not None and compiler.is_compiling()


def record(key: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """Add a call of what `key` stands for to the graph that is being compiled."""
    from .bridges.torch_compile import run_opaquely  # Dynamo runs an import instead of reading it

    return run_opaquely(key, positional, named)


def opaque(function: Callable[P, R]) -> Callable[P, R]:
    """Let `torch.compile` take each call of a plain function as one step."""
    key = f"{function.__module__}.{function.__name__}"
    CALLABLES[key] = lambda: function

    @wraps(function)
    def run(*positional: P.args, **named: P.kwargs) -> R:
        if is_being_compiled():
            return record(key, positional, named)  # type: ignore[no-any-return]
        return function(*positional, **named)

    return run


class Converting(Protocol[P]):
    """A function whose result has another dtype, which only NumPy's array types mention."""

    @overload
    def __call__(self, x: NDArray[Any], /, *args: P.args, **kwargs: P.kwargs) -> NDArray[Any]: ...
    @overload
    def __call__(self, x: ArrayT, /, *args: P.args, **kwargs: P.kwargs) -> ArrayT: ...


def opaque_converting(function: Callable[Concatenate[Any, P], Any]) -> Converting[P]:
    """`opaque`, for a function whose result need not have the dtype of its first operand."""
    return opaque(function)
