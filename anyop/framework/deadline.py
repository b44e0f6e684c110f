"""Ends a call that has run for too long, or that another thread wants stopped.

Nothing is interrupted from outside. Whatever can go on for long calls `check_deadline` between its
pieces, where an exception leaves the model as it was.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from .errors import LimitError
from .limits import SECONDS_VARIABLE, allowed_seconds

Result = TypeVar("Result")

_checks: ContextVar[tuple[Callable[[], None], ...]] = ContextVar("checks", default=())


def check_deadline() -> None:
    """Raise if the call in progress has to end."""
    for check in _checks.get():
        check()


def checked_by(check: Callable[[], None], run: Callable[..., Result], *arguments: Any) -> Result:
    """`run(*arguments)`, during which `check_deadline` also calls `check`."""
    token = _checks.set((*_checks.get(), check))
    try:
        return run(*arguments)
    finally:
        _checks.reset(token)


def within_time_limit(run: Callable[..., Result], *arguments: Any) -> Result:
    """`run(*arguments)`, with a deadline if calls have a time limit."""
    if (seconds := allowed_seconds()) == math.inf:
        return run(*arguments)
    deadline = time.monotonic() + seconds

    def check() -> None:
        if time.monotonic() > deadline:
            raise LimitError(
                f"the call has run for longer than its limit of {seconds:g} seconds",
                hint=f"To allow more, set {SECONDS_VARIABLE} or anyop.use_limits(seconds=...).",
            )

    return checked_by(check, run, *arguments)
