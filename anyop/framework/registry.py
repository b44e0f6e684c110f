"""Finds backends by entry point, and decides which one a call uses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from .backend import Backend
from .choice import PACKAGE, chosen
from .choice import requested as requested
from .errors import BackendError
from .namespace import library_name, library_of, scattered
from .types import Array

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

# Named after the package, so that a vendored copy never loads another copy's backends.
GROUP = f"{PACKAGE}.backends"

_JUST_NUMPY = frozenset({np.ndarray})
_instances: dict[type[Backend], Backend] = {}


@cache
def registered() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points  # too slow to import for those who never ask

    return {point.name: point for point in sorted(entry_points(group=GROUP), key=lambda p: p.name)}


@cache
def get_backend(name: str) -> Backend:
    """The backend registered as `name`, imported on first use."""
    backend = _load(name)
    return _instances.setdefault(type(backend), backend)  # threads that race here get the same one


def _load(name: str) -> Backend:
    point = registered().get(name)
    if point is None:
        if name == Backend.name:
            return Backend()
        known = ", ".join(sorted({Backend.name, *registered()}))
        raise BackendError(f"there is no backend named {name!r}", hint=f"There are: {known}.")
    try:
        backend: Backend = point.load()()
    except BackendError:
        raise
    except Exception as error:  # a library that is missing, mismatched or without its driver
        hint = _what_to_install(point, error) if isinstance(error, ImportError) else ""
        raise BackendError(f"the {name} backend is unavailable: {error}", hint=hint) from error
    return backend


def how_to_install(requirements: Sequence[str] | None, extra: str) -> str:
    """A command for the packages of an extra, since their distribution may be on no index."""
    pairs = (each.replace('"', "'").partition(";") for each in requirements or ())
    wanted = [f'"{name.strip()}"' for name, _, marker in pairs if f"extra == '{extra}'" in marker]
    return f"Install it with: pip install {' '.join(wanted)}" if wanted else ""


def _what_to_install(point: EntryPoint, error: ImportError) -> str:
    if point.dist and (hint := how_to_install(point.dist.requires, point.name)):
        return hint
    module = (error.name or point.module).partition(".")[0]
    return f"Install the package that provides the module {module!r}."


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Make `name` the backend of calls in this thread or task that do not name one."""
    get_backend(name)
    token = chosen.set(name)
    try:
        yield
    finally:
        chosen.reset(token)


def select(name: str | None, arrays: Sequence[Array]) -> Backend:
    """The requested backend, else the one named after the arrays' library, else portable."""
    if name := requested(name):
        return get_backend(name)
    if _JUST_NUMPY.issuperset(map(type, arrays)):
        return default_for(np)
    library, *others = set(map(library_of, arrays))
    backend = None if others else default_for(library)
    if backend is None or not backend.are_together(arrays):
        raise scattered(arrays)
    return backend


@cache
def default_for(library: Any) -> Backend:
    """The backend for the arrays of `library`, when none is asked for."""
    if library is np and missing_for_kernels():
        return get_backend(Backend.name)
    name = library_name(library)
    return get_backend(name if name in registered() else Backend.name)


def missing_for_kernels() -> list[str]:
    """The packages that the numpy backend needs, and that a light install has left out."""
    return [name for name in ("llvmlite", "ml_dtypes", "platformdirs") if not find_spec(name)]
