"""Runs one case on a subject, in this process, and gives the verdict."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from ..framework import TensorType
from ..framework.errors import UnsupportedError
from .case import Case, digest, flatten
from .memory import placed, refilled
from .subjects import Run, Subject
from .tolerance import Expected, excess, widen


class Verdict(StrEnum):
    PASS = "pass"
    UNSUPPORTED = "unsupported"
    WRONG = "wrong"
    CRASH = "crash"
    TIMEOUT = "timeout"

    @property
    def is_failure(self) -> bool:
        return self not in (Verdict.PASS, Verdict.UNSUPPORTED)


class Outcome(NamedTuple):
    verdict: Verdict
    detail: str = ""
    worst: float = 0.0  # the largest error, as a multiple of its tolerance
    digest: str = ""  # of the results of an exact case

    def in_run(self, number: int) -> Outcome:
        which = f"in run {number}, on other inputs, " if number > 1 else ""
        return self._replace(detail=which + self.detail)


def judge(subject: Subject, case: Case) -> Outcome:
    try:
        run = subject.prepare(case.graph)
        if not _fits(subject, case):
            raise UnsupportedError("its values need 64 bits")
        later = [each for each in case.later if _fits(subject, each)]
        return _judge_runs(run, [case, *later], subject.caveats)
    except UnsupportedError as error:
        return Outcome(Verdict.UNSUPPORTED, error.args[0])
    except Exception as error:
        return Outcome(Verdict.CRASH, f"{type(error).__name__}: {error}".strip())


def _judge_runs(run: Run, cases: Sequence[Case], caveats: Collection[str]) -> Outcome:
    """Run on the inputs of each of `cases` in turn, and last on those of the first again."""
    first = cases[0]
    feeds: dict[str, Any] = {}
    outcomes: list[Outcome] = []
    returned: list[list[np.ndarray]] = []  # each run's results, in the memory they came in
    copies: list[list[np.ndarray]] = []
    for number, case in enumerate(cases, start=1):
        feeds = {k: refilled(feeds.get(k), x, case.memory) for k, x in case.inputs.items()}
        results = list(flatten(run(feeds)))
        copies.append([np.array(y) for y in results])
        outcome = _judge_run(case, feeds, results, caveats)
        if outcome.verdict is not Verdict.PASS:
            return outcome.in_run(number)
        if not all(map(_are_same, returned, copies)):
            return Outcome(Verdict.WRONG, f"run {number} changed the results of an earlier run")
        outcomes.append(outcome)
        returned.append(results)
    for y in (y for results in returned for y in results):
        if isinstance(y, np.ndarray) and y.flags.writeable:
            y[...] = 1  # results belong to the caller, so this must not reach the next run
    again = list(flatten(run({k: placed(x, first.memory) for k, x in first.inputs.items()})))
    if not _are_same(again, copies[0]) and not first.is_random:
        return Outcome(Verdict.WRONG, "the first inputs gave other results when they came again")
    return outcomes[0]._replace(worst=max(each.worst for each in outcomes))


def _judge_run(
    case: Case, feeds: Mapping[str, Any], results: Sequence[np.ndarray], caveats: Collection[str]
) -> Outcome:
    given = list(flatten(feeds.values()))
    if not _are_same(given, list(flatten(case.inputs.values()))):
        return Outcome(Verdict.WRONG, "it wrote to an input")
    excused = [each for caveat, each in case.excused.items() if caveat in caveats]
    outcome = compare([np.asarray(y) for y in results], case.expected, excused)
    is_shared = any(np.may_share_memory(x, y) for x in given for y in results)
    if is_shared and outcome.verdict is Verdict.PASS:
        return Outcome(Verdict.WRONG, "an output shares its memory with an input")
    return outcome


def _are_same(a: Sequence[np.ndarray], b: Sequence[np.ndarray]) -> bool:
    """Whether all values are equal. Comparing bytes is quick, and nearly always settles it."""
    bytes_a, bytes_b = ([(x.dtype, x.shape, x.tobytes()) for x in each] for each in (a, b))
    return bytes_a == bytes_b or digest(a) == digest(b)


def _fits(subject: Subject, case: Case) -> bool:
    given = ((widen(x), TensorType.of(x).dtype) for x in case.arrays)
    wanted = ((each.value, each.dtype) for each in case.expected)
    return all(subject.holds(*each) for each in (*given, *wanted))


def compare(
    results: Sequence[np.ndarray],
    expected: Sequence[Expected],
    excused: Sequence[Sequence[Expected]],
) -> Outcome:
    """Each element may also be what one of the `excused` results allows."""
    if len(results) != len(expected):
        return Outcome(Verdict.WRONG, f"{len(results)} results, not {len(expected)}")
    is_exact = not any(each.tolerance.any() for each in expected)
    hashed = digest(results) if is_exact else ""
    worst = 0.0
    for i, (y, *allowed) in enumerate(zip(results, expected, *excused, strict=True)):
        wanted = TensorType(allowed[0].dtype, allowed[0].value.shape)
        if y.dtype != wanted.dtype.numpy or y.shape != wanted.shape:
            return Outcome(Verdict.WRONG, f"result {i} is {y.dtype}{list(y.shape)}, not {wanted}")
        ratios = np.min([excess(y, each) for each in allowed], axis=0)
        worst = max(worst, float(ratios.max(initial=0)))
        if worst > 1:
            return Outcome(Verdict.WRONG, _explain(y, allowed[0], ratios), worst, hashed)
    return Outcome(Verdict.PASS, worst=worst, digest=hashed)


def _explain(y: np.ndarray, expected: Expected, ratios: np.ndarray) -> str:
    at = np.unravel_index(ratios.argmax(), ratios.shape)
    tolerance = expected.tolerance[at]
    return (
        f"{np.sum(ratios > 1)} of {y.size} values are wrong: at {list(map(int, at))} it gave "
        f"{widen(y)[at]}, not {expected.value[at]}{f' ± {tolerance:.2g}' if tolerance else ''}"
    )
