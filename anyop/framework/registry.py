"""Finds backends by entry point, and decides which one a call uses."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

from .backend import Backend
from .errors import BackendError
from .namespace import library_of, namespace_of
from .types import Array

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

# Named after the package, so that a vendored copy never loads another copy's backends.
GROUP = f"{__name__.rsplit('.', 2)[0]}.backends"

_chosen: ContextVar[str | None] = ContextVar("backend", default=None)


@cache
def registered() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points  # too slow to import for those who never ask

    return {point.name: point for point in sorted(entry_points(group=GROUP), key=lambda p: p.name)}


@cache
def get_backend(name: str) -> Backend:
    """The backend registered as `name`, imported on first use."""
    if name not in registered():
        if name == Backend.name:
            return Backend()
        known = ", ".join(registered())
        raise BackendError(f"there is no backend named {name!r}", hint=f"There are: {known}.")
    try:
        backend: Backend = registered()[name].load()()
    except ImportError as error:
        raise BackendError(
            f"the {name} backend is unavailable: {error}",
            hint=f"Install the package that provides {error.name!r}.",
        ) from error
    return backend


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Make `name` the backend of calls in this thread or task that do not name one."""
    get_backend(name)
    token = _chosen.set(name)
    try:
        yield
    finally:
        _chosen.reset(token)


def requested(name: str | None = None) -> str | None:
    """The backend asked for by argument, else by `use_backend`, else by the environment."""
    return name or _chosen.get() or os.environ.get("ANYOP_BACKEND") or None


def select(name: str | None, arrays: Sequence[Array]) -> Backend:
    """The requested backend, else the one named after the arrays' library, else portable."""
    if name := requested(name):
        return get_backend(name)
    libraries = {library_of(array) for array in arrays}
    if len(libraries) > 1:
        namespace_of(*arrays)  # raises, saying where each array is
    module = libraries.pop().__name__ if libraries else "numpy"
    own = module.removeprefix("array_api_compat.").partition(".")[0]
    return get_backend(own if own in registered() else Backend.name)
