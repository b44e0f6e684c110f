"""Imports of what only an extra installs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import requires

from ..framework.errors import UnsupportedError
from ..framework.registry import how_to_install


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """A module that is missing becomes an error that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        hint = how_to_install(requires("anyop"), extra)
        raise UnsupportedError(f"this needs the module {module}", hint=hint) from None
