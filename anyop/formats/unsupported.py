"""Collects all that a model needs and anyop lacks, so that one error can list it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ..framework.errors import AnyopError, LimitError, UnsupportedError

_NODES_NAMED = 3  # for each thing that is unsupported


class Unsupported:
    """What is lacking, and the nodes that need it."""

    def __init__(self) -> None:
        self._nodes: dict[str, list[str]] = defaultdict(list)
        self._hints: dict[str, None] = {}  # in order, and each once

    def add(self, what: str, node: str) -> None:
        self._nodes[what].append(node)

    @contextmanager
    def noting(self, node: str, stand_in: Callable[[], object], where: str = "") -> Iterator[None]:
        """Record what is unsupported and call `stand_in`, so that the rest can be read too."""
        try:
            yield
        except AnyopError as error:
            if isinstance(error, UnsupportedError):
                self.add(error.args[0], node)
                self._hints[error.hint] = None
            elif isinstance(error, LimitError) or not self._nodes:  # else a stand-in's fault
                error.where = where or error.where
                raise
            stand_in()

    def check(self) -> None:
        """Raise the one error, if there is anything to list."""
        if lines := [f"{what}: {_listed(nodes)}" for what, nodes in self._nodes.items()]:
            headline = "the model needs what anyop does not have:"
            hints = "\n  ".join(filter(None, self._hints))
            raise UnsupportedError("\n  ".join([headline, *lines]), hint=hints)


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NODES_NAMED} more" if len(names) > _NODES_NAMED else ""
    return ", ".join(map(repr, names[:_NODES_NAMED])) + more
