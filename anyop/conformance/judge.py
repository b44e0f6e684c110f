"""Runs one case on a subject, in this process, and gives the verdict."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from ..framework import TensorType
from ..framework.errors import UnsupportedError
from .case import Case, Memory, digest, flatten
from .subjects import Subject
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


def judge(subject: Subject, case: Case) -> Outcome:
    feeds = {name: _placed(x, case.memory) for name, x in case.inputs.items()}
    try:
        run = subject.prepare(case.graph)
        if not _fits(subject, case):
            raise UnsupportedError("its values need 64 bits")
        results = list(flatten(run(feeds)))
        first = [np.array(y) for y in results]
        is_untouched = digest(flatten(feeds.values())) == digest(flatten(case.inputs.values()))
        second = list(flatten(run(feeds)))
    except UnsupportedError as error:
        return Outcome(Verdict.UNSUPPORTED, error.args[0])
    except Exception as error:
        return Outcome(Verdict.CRASH, f"{type(error).__name__}: {error}".strip())
    if not is_untouched:
        return Outcome(Verdict.WRONG, "it wrote to an input")
    outcome = _compare(first, case, subject.caveats)
    if outcome.verdict is Verdict.PASS:
        if any(np.may_share_memory(x, y) for x in flatten(feeds.values()) for y in results):
            return Outcome(Verdict.WRONG, "an output shares its memory with an input")
        if digest(second) != digest(first) and not case.is_random:
            return Outcome(Verdict.WRONG, "a second run gave other results")
    return outcome


def _fits(subject: Subject, case: Case) -> bool:
    given = ((widen(x), TensorType.of(x).dtype) for x in case.arrays)
    wanted = ((each.value, each.dtype) for each in case.expected)
    return all(subject.holds(*each) for each in (*given, *wanted))


def _placed(x: Any, memory: Memory) -> Any:
    """A copy of `x`. A strided one has its axes in reverse order, and gaps along the first."""
    if isinstance(x, list):
        return [_placed(each, memory) for each in x]
    if memory == "strided" and x.ndim:
        return np.repeat(x.T[..., None], 2, axis=-1)[..., 0].T
    copy = np.array(x, order="C")
    copy.flags.writeable = memory != "read-only"
    return copy


def _compare(results: Sequence[np.ndarray], case: Case, caveats: Collection[str]) -> Outcome:
    if len(results) != len(case.expected):
        return Outcome(Verdict.WRONG, f"{len(results)} results, not {len(case.expected)}")
    excused = [each for caveat, each in case.excused.items() if caveat in caveats]
    hashed = digest(results) if case.is_exact else ""
    worst = 0.0
    for i, (y, *allowed) in enumerate(zip(results, case.expected, *excused, strict=True)):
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
