"""What holds for every model, whether it was compiled or restored."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from ..framework.deadline import within_time_limit
from ..framework.errors import AnyopError, InvalidAttributeError

Result = TypeVar("Result")


def require_thread_count(threads: object) -> None:
    if threads is not None and not (isinstance(threads, int) and threads >= 1):
        raise InvalidAttributeError(f"threads must be a positive integer, not {threads!r}")


def run_within_limits(
    out_of_memory: Callable[[MemoryError], AnyopError], run: Callable[..., Result], *arguments: Any
) -> Result:
    """One call of a model, which ends in one of our errors if it runs out of time or memory."""
    try:
        return within_time_limit(run, *arguments)
    except MemoryError as error:
        if isinstance(error, AnyopError):
            raise
        raise out_of_memory(error) from error
