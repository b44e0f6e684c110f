"""`restore`. Importing anyop's ops and passes takes longer than the rest of a start, so a model
whose stored plans serve its calls never does."""

from __future__ import annotations

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ...framework.choice import requested
from ...framework.errors import AnyopError, InputError, too_little_memory
from ...framework.preparing import preparing
from ..calling import require_thread_count, run_within_limits
from .container import Reader
from .contents import Contents
from .shortcut import Shortcut, Wiring

if TYPE_CHECKING:
    from ...framework import Array, Graph
    from ..model import Model


def restore(
    source: str | PathLike[str] | bytes, backend: str | None = None, *, threads: int | None = None
) -> Model:
    """The model that `Model.save` wrote, from its path or its bytes.

    The file holds machine code, so restore only one that you trust. On another CPU or release of
    anyop, the graph inside is compiled again. `backend` and `threads` replace those of `compile`.
    """
    require_thread_count(threads)
    if not isinstance(source, str | PathLike | bytes):
        raise InputError(f"restore takes a path or bytes, not {type(source).__name__}")
    source = source if isinstance(source, bytes) else Path(source)
    try:
        file = Reader(source)
        try:
            contents = Contents(file, backend, threads)
            shortcut = _shortcut(contents)
        finally:
            file.verify()
        return cast("Model", _StandIn(contents, shortcut)) if shortcut else _rebuilt(contents)
    except AnyopError as error:
        raise error.at(str(source) if isinstance(source, Path) else "") from None


def _shortcut(contents: Contents) -> Shortcut | None:
    wiring: Wiring | None = contents.compiled("shortcut")
    if not wiring or contents.backend not in (None, wiring.backend) or not contents.link:
        return None
    return Shortcut(wiring, [contents.link(contents.compiled(name)) for name in wiring.plans])


def _rebuilt(contents: Contents) -> Model:
    from .rebuilding import rebuild

    return rebuild(contents)


class _StandIn:
    """Passes for a `Model`, and makes the real one when it is asked for more than a stored plan."""

    def __init__(self, contents: Contents, shortcut: Shortcut) -> None:
        self.backend, self.threads = contents.backend, contents.threads
        self._contents = contents
        self._shortcut: Shortcut | None = shortcut
        self._model: Model | None = None

    def __call__(self, /, *positional: Array, **named: Array) -> dict[str, Array]:
        shortcut = self._shortcut
        if shortcut and requested(self.backend) in (None, shortcut.wiring.backend):
            if outputs := run_within_limits(too_little_memory, shortcut, positional, named):
                return outputs
            self._shortcut = None  # the real model has the same plans, and adds to them
        return self._whole()(*positional, **named)

    @property
    def graph(self) -> Graph:
        with preparing:
            graph: Graph = self._contents.source["graph"]
        return graph

    @cached_property
    def interface(self) -> Graph:
        graph: Graph = self._contents.decoded("interface")
        return graph

    def __getattr__(self, name: str) -> Any:
        return getattr(self._whole(), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        from ..model import Model

        return Model

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return self._whole().__reduce__()

    def __repr__(self) -> str:
        return repr(self._whole())

    def _whole(self) -> Model:
        if self._model is None:
            with preparing:
                self._model = self._model or _rebuilt(self._contents)
        return self._model
