"""anyop backends"""

from __future__ import annotations

from ..framework.errors import BackendError
from ..framework.registry import get_backend, registered
from .terminal import show_table


def backends() -> None:
    """List the backends, and what any that is unavailable needs."""
    rows: list[tuple[str, str, str | list[str]]] = []
    for name in registered():
        try:
            rows.append((name, "yes", get_backend(name).describe()))
        except BackendError as error:
            rows.append((name, "no", [line.strip() for line in str(error).splitlines()]))
    show_table(("backend", "available", ""), rows)
