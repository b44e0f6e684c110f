"""Finds where two backends part ways in a model.

The model is cut where the candidate's kernels end, and each piece is compiled by itself, so it is
fused as it is in the whole. A piece runs on the reference's inputs, which shows its own error, and
on the candidate's, which adds what it inherits.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..framework import DType, Graph, Trait, Value
from ..framework.errors import AnyopError, BackendError, UnsupportedError
from .case import Case, flatten
from .pieces import Arrays, Piece, count_reads, cut, kernel_ends
from .subjects import Subject
from .tolerance import Expected, distance, divergence_limit, widen

_RANDOM = "its results are random"
_WHOLE_MODEL_MARGIN = 16  # a whole model rounds otherwise than its pieces, but not much worse


class Row(NamedTuple):
    """One piece. Errors are relative to the largest element of the reference's result."""

    names: list[str]
    ops: str
    limit: float = 0.0
    own: float = 0.0
    inherited: float = 0.0
    total: float = 0.0
    note: str = ""  # why it has no figures

    @property
    def title(self) -> str:
        return self.names[0] if self.names else self.ops

    @property
    def diverges(self) -> bool:
        return self.own > self.limit


@dataclass
class Comparison:
    """`reference` against `candidate`, on one model and its inputs."""

    names: tuple[str, str]
    reference: Subject
    candidate: Subject
    tolerance: float | None = None  # replaces the limit for every dtype
    rows: list[Row] = field(default_factory=list)
    #: The first node that diverges by itself; or the first piece, if it does so only when fused.
    culprit: Row | None = None
    reproducer: Case | None = None
    #: The error in each output when both run the whole model, or why they cannot.
    outputs: dict[str, float] | str = ""

    def run(
        self,
        graph: Graph,
        inputs: Sequence[Any],
        progress: Callable[[list[Piece]], Iterable[Piece]] = iter,
    ) -> None:
        ends = kernel_ends(graph, self.candidate.fusion)
        pieces = cut(graph.nodes, graph.inputs, ends)
        given = dict(zip(graph.inputs, inputs, strict=True))
        for piece, row, right in self._walk(progress(pieces), count_reads(pieces), given):
            self.rows.append(row)
            if row.diverges and not self.culprit:
                self._blame(piece, row, right)
        try:
            feeds = {value.name: x for value, x in given.items()}
            a, b = (each.prepare(graph)(feeds) for each in (self.reference, self.candidate))
            self.outputs = {
                k: _error([x], [y]) for k, x, y in zip(graph.outputs, a, b, strict=True)
            }
        except Exception as error:
            self.outputs = _describe(error)

    @property
    def agrees(self) -> bool:
        """Whether each piece does, and the whole model errs no more than its pieces explain."""
        if self.culprit or isinstance(self.outputs, str):
            return False
        explained = _WHOLE_MODEL_MARGIN * max((max(r.total, r.limit) for r in self.rows), default=0)
        is_random = any(row.note == _RANDOM for row in self.rows)
        return is_random or all(error <= explained for error in self.outputs.values())

    def summary(self) -> Iterator[str]:
        if row := self.culprit:
            names = ", ".join(map(repr, row.names))
            cause = row.note or f"its own error is {row.own:.2g}, and the limit {row.limit:.2g}"
            yield f"The first node that diverges is {names} ({row.ops}): {cause}."
        else:
            yield f"None of {len(self.rows)} kernels diverges by itself."
        if skipped := sum(bool(row.note) and not row.diverges for row in self.rows):
            yield f"{skipped} of them could not be compared."
        if isinstance(self.outputs, str):
            yield f"The whole model does not run: {self.outputs}"
        else:
            errors = ", ".join(f"{error:.2g} in {name!r}" for name, error in self.outputs.items())
            yield f"The whole model's error is {errors}."
            if not self.culprit and not self.agrees:
                yield "Its kernels do not explain that, so the fault lies between them."

    def _walk(
        self, pieces: Iterable[Piece], reads: Counter[Value], given: Arrays
    ) -> Iterator[tuple[Piece, Row, Arrays]]:
        """Each piece's row, with the reference's live tensors."""
        right, drifted = dict(given), dict(given)
        for piece in pieces:
            wanted = self._ask_reference(piece, right)
            row, carried = self._measure(piece, wanted, right, drifted)
            right.update(zip(piece.outputs, wanted, strict=True))
            drifted.update(zip(piece.outputs, carried, strict=True))
            yield piece, row, right
            reads.subtract(piece.inputs)
            for value in (*piece.inputs, *piece.outputs):
                if not reads[value]:
                    del right[value], drifted[value]

    def _ask_reference(self, piece: Piece, right: Arrays) -> list[Any]:
        try:
            return self.reference.prepare(piece.graph(right))(piece.feeds(right))
        except Exception as error:
            if isinstance(error, AnyopError) and not isinstance(error, UnsupportedError):
                raise
            fact = f"the reference, {self.names[0]}, cannot run it: {_describe(error)}"
            raise BackendError(fact).at(piece.computing[-1].label) from None

    def _measure(
        self, piece: Piece, wanted: list[Any], right: Arrays, drifted: Arrays
    ) -> tuple[Row, list[Any]]:
        """A piece's row, and the results with which the candidate goes on."""
        row = Row(piece.names, "+".join(node.op.name for node in piece.computing))
        if any(Trait.IMPURE in node.op.traits for node in piece.nodes):
            return row._replace(note=_RANDOM), wanted
        try:
            run = self.candidate.prepare(piece.graph(right))
            alone, carried = run(piece.feeds(right)), run(piece.feeds(drifted))
        except UnsupportedError as error:
            return row._replace(note=_describe(error)), wanted
        except Exception as error:
            return row._replace(own=math.inf, note=_describe(error)), wanted
        limit = max(map(self._limit, flatten(wanted)), default=0.0)
        own, total = _error(wanted, alone), _error(wanted, carried)
        row = row._replace(limit=limit, own=own, inherited=_error(alone, carried), total=total)
        return row, carried if _types(carried) == _types(wanted) else wanted

    def _limit(self, y: np.ndarray) -> float:
        return divergence_limit(DType.of(y.dtype)) if self.tolerance is None else self.tolerance

    def _blame(self, piece: Piece, row: Row, right: Arrays) -> None:
        singles = cut(piece.nodes, piece.inputs, set(piece.computing))
        walk = self._walk(singles, count_reads(singles), {v: right[v] for v in piece.inputs})
        piece, self.culprit, right = next((s for s in walk if s[1].diverges), (piece, row, right))
        expected = [
            Expected(DType.of(y.dtype), widen(y), np.full(y.shape, self._limit(y) * _scale(y)))
            for y in flatten(right[value] for value in piece.outputs)
        ]
        self.reproducer = Case(piece.graph(right), piece.feeds(right), expected)


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _types(results: Iterable[Any]) -> list[object]:
    return [(y.dtype, y.shape) for y in flatten(results)]


def _scale(y: np.ndarray) -> float:
    size = np.abs(widen(y) * 1.0)
    return float(size.max(initial=0, where=np.isfinite(size))) or 1.0


def _error(wanted: Sequence[Any], actual: Sequence[Any]) -> float:
    if _types(wanted) != _types(actual):
        return math.inf
    worst = 0.0
    for a, b in zip(flatten(wanted), flatten(actual), strict=True):
        worst = max(worst, float(distance(widen(a), widen(b)).max(initial=0)) / _scale(a))
    return worst
