"""Finds where two backends part ways in a model.

The model is cut where the candidate's kernels end, and each piece is compiled by itself, so it is
fused as it is in the whole. A piece runs on the reference's inputs, which shows its own error, and
on the candidate's, which adds what it inherits.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..framework import DType, Graph, Trait, Value
from ..framework.errors import AnyopError, BackendError, UnsupportedError
from .case import Case, flatten
from .pieces import Arrays, Piece, count_reads, cut, kernel_ends
from .subjects import Float64, Subject
from .ties import slack_at_ties
from .tolerance import Expected, distance, divergence_limit, widen

_RANDOM = "its results are random"
_WHOLE_MODEL_MARGIN = 16  # a whole model rounds otherwise than its pieces, but not much worse
_NON_FINITE = {"an infinity": np.isinf, "NaN": np.isnan}


class Row(NamedTuple):
    """One piece. Errors are relative to the largest element of the reference's result."""

    names: list[str]
    ops: str
    limit: float = 0.0
    own: float = 0.0
    inherited: float = 0.0
    total: float = 0.0
    note: str = ""  # why it has no figures
    #: For "an infinity" and for "NaN": the sides on which its results have one, but not its inputs.
    makes: Mapping[str, list[str]] = {}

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
    #: The first node that makes "an infinity", and the first that makes "NaN".
    non_finite: dict[str, Row] = field(default_factory=dict)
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
            if row.makes.keys() - self.non_finite.keys():
                self._locate_non_finite(piece, row, right)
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
        for kind, row in self.non_finite.items():
            names, sides = ", ".join(map(repr, row.names)), " and ".join(row.makes[kind])
            yield f"The first node that makes {kind} is {names} ({row.ops}), on {sides}."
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
            sides = [(self.names[0], right)]
            if carried is not wanted:
                sides.append((self.names[1], drifted))
            yield piece, row._replace(makes=_made_non_finite(piece, sides)), right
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
        own, total = _error(wanted, alone, self._slack(piece, right)), _error(wanted, carried)
        row = row._replace(limit=limit, own=own, inherited=_error(alone, carried), total=total)
        return row, carried if _types(carried) == _types(wanted) else wanted

    def _limit(self, y: np.ndarray) -> float:
        return divergence_limit(DType.of(y.dtype)) if self.tolerance is None else self.tolerance

    def _slack(self, piece: Piece, right: Arrays) -> Sequence[np.ndarray] | None:
        """Backends must agree on every code, but float64 may round a tie the other way."""
        if not any(isinstance(each, Float64) for each in (self.reference, self.candidate)):
            return None
        return slack_at_ties(piece.graph(right), piece.feeds(right))

    def _node_by_node(self, piece: Piece, right: Arrays) -> Iterator[tuple[Piece, Row, Arrays]]:
        singles = cut(piece.nodes, piece.inputs, set(piece.computing))
        return self._walk(singles, count_reads(singles), {v: right[v] for v in piece.inputs})

    def _blame(self, piece: Piece, row: Row, right: Arrays) -> None:
        diverging = (each for each in self._node_by_node(piece, right) if each[1].diverges)
        piece, self.culprit, right = next(diverging, (piece, row, right))
        wanted = list(flatten(right[value] for value in piece.outputs))
        slack = self._slack(piece, right) or [np.zeros(y.shape) for y in wanted]
        expected = [
            Expected(DType.of(y.dtype), widen(y), np.asarray(more + self._limit(y) * _scale(y)))
            for y, more in zip(wanted, slack, strict=True)
        ]
        self.reproducer = Case(piece.graph(right), piece.feeds(right), expected)

    def _locate_non_finite(self, piece: Piece, row: Row, right: Arrays) -> None:
        """Name the whole piece only if none of its nodes does the same by itself."""
        for found in (*(single for _, single, _ in self._node_by_node(piece, right)), row):
            for kind in found.makes:
                self.non_finite.setdefault(kind, found)


def _made_non_finite(piece: Piece, sides: Sequence[tuple[str, Arrays]]) -> dict[str, list[str]]:
    def has(kind: str, arrays: Arrays, values: Iterable[Value]) -> bool:
        return any(_NON_FINITE[kind](x).any() for x in flatten(arrays[v] for v in values))

    made: dict[str, list[str]] = {}
    for kind in _NON_FINITE:
        for name, arrays in sides:
            if has(kind, arrays, piece.outputs) and not has(kind, arrays, piece.inputs):
                made.setdefault(kind, []).append(name)
    return made


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _types(results: Iterable[Any]) -> list[object]:
    return [(y.dtype, y.shape) for y in flatten(results)]


def _scale(y: np.ndarray) -> float:
    size = np.abs(widen(y) * 1.0)
    return float(size.max(initial=0, where=np.isfinite(size))) or 1.0


def _error(
    wanted: Sequence[Any], actual: Sequence[Any], slack: Sequence[np.ndarray] | None = None
) -> float:
    """The largest relative difference, beyond each element's `slack`."""
    if _types(wanted) != _types(actual):
        return math.inf
    worst = 0.0
    for i, (a, b) in enumerate(zip(flatten(wanted), flatten(actual), strict=True)):
        gaps = distance(widen(a), widen(b))
        if slack:
            gaps = np.where(gaps > slack[i], gaps - np.nan_to_num(slack[i]), 0.0)
        worst = max(worst, float(gaps.max(initial=0)) / _scale(a))
    return worst
