"""Which backend the user has asked for, if any."""

from __future__ import annotations

import os
from contextvars import ContextVar

PACKAGE = __name__.rsplit(".", 2)[0]
_IS_VENDORED = PACKAGE != "anyop"

#: What `use_backend` sets.
chosen: ContextVar[str | None] = ContextVar("backend", default=None)


def requested(name: str | None = None) -> str | None:
    """The backend asked for by argument, else by `use_backend`, else by the environment."""
    name = name or chosen.get()
    return name if name or _IS_VENDORED else os.environ.get("ANYOP_BACKEND") or None
