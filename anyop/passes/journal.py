"""A record of the rewrites that a pass makes, for reports and for finding a faulty one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from ..framework import Node


class Rewrite(NamedTuple):
    """One use of a rule."""

    rule: str
    node: str


_journal: ContextVar[tuple[list[Rewrite], int | None] | None] = ContextVar("journal", default=None)


@contextmanager
def recording(limit: int | None = None) -> Iterator[list[Rewrite]]:
    """Collect the rewrites made in the block, and refuse all after the first `limit`."""
    rewrites: list[Rewrite] = []
    token = _journal.set((rewrites, limit))
    try:
        yield rewrites
    finally:
        _journal.reset(token)


def permits(rule: str, node: Node) -> bool:
    """Whether a pass may make the rewrite that it has found, which is then on record."""
    if journal := _journal.get():
        rewrites, limit = journal
        if len(rewrites) == limit:
            return False
        rewrites.append(Rewrite(rule, node.label))
    return True
