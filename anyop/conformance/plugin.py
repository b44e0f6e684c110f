"""The suite as pytest tests, one for each op and one for whole graphs.

A test module asks for this plugin by name.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from .graphs import GRAPH, GRAPHS
from .known import read_known
from .results import Result, declining, stale
from .runner import Runner
from .selection import Selection
from .suite import EXAMPLES, op_names
from .worker import Worker

_SHOWN = 3  # failures of one op


@pytest.fixture(scope="session")
def _anyop_workers() -> Iterator[Callable[[str], Worker]]:
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(Worker(name)))


@pytest.fixture(scope="session")
def _anyop_results() -> Iterator[list[Result]]:
    """A backend may decline all of one op, so only the whole session tells if it ran nothing."""
    results: list[Result] = []
    yield results
    if complaints := declining(results):
        pytest.fail("\n".join(complaints), pytrace=False)


@pytest.fixture(params=op_names(besides=[GRAPH]))
def conform(
    request: pytest.FixtureRequest,
    tmp_path: Path,
    _anyop_workers: Callable[[str], Worker],
    _anyop_results: list[Result],
) -> Callable[..., list[Result]]:
    """Call it to run one op's cases. It fails the test, or returns a result for each case.

    A backend that is missing fails too. The path `known` is relative to the test module.
    """
    op = request.param

    def run(
        backend: str,
        *others: str,
        seed: int = 0,
        examples: int = EXAMPLES,
        known: str | Path = "",
        graphs: int = GRAPHS,
    ) -> list[Result]:
        workers = list(map(_anyop_workers, dict.fromkeys((backend, *others))))
        listed = read_known(request.path.parent / known) if known else []
        runner = Runner(workers, tmp_path, Selection(seed, examples, graphs), listed)
        results = list(runner.run(op))
        _anyop_results.extend(results)
        faults = [*stale(listed, results), *(str(r) for r in results if r.is_failure)]
        if faults:
            more = [f"and {len(faults) - _SHOWN} more"] if faults[_SHOWN:] else []
            pytest.fail("\n".join((*faults[:_SHOWN], *more)), pytrace=False)
        return results

    return run
