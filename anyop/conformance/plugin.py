"""The suite as pytest tests, one for each backend and op. A test module asks for it by name:

pytest_plugins = ["anyop.conformance.plugin"]

@pytest.mark.conformance("mine")
def test_conformance(conform): conform()
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from .known import read_known
from .results import Result
from .runner import Runner
from .suite import EXAMPLES, op_names
from .worker import Worker

_SHOWN = 3  # failures of one op


@dataclass(frozen=True)
class _Options:
    """The keywords of the marker."""

    ops: Sequence[str] = ()
    seed: int = 0
    examples: int = EXAMPLES
    known_failures: str | Path | None = None  # relative to the test module


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "conformance(*backends, ops, seed, examples, known_failures): anyop's suite"
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "conform" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("conformance")
        if not marker or not marker.args:
            pytest.fail('name the backends with @pytest.mark.conformance("NAME")', pytrace=False)
        options = _Options(**marker.kwargs)
        tests = [(name, op, options) for name in marker.args for op in op_names(options.ops)]
        ids = [f"{name}-{op}" for name, op, _ in tests]
        metafunc.parametrize("conform", tests, ids=ids, indirect=True)


@pytest.fixture(scope="session")
def _anyop_workers() -> Iterator[Callable[[str], Worker]]:
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(Worker(name)))


@pytest.fixture
def conform(
    request: pytest.FixtureRequest, tmp_path: Path, _anyop_workers: Callable[[str], Worker]
) -> Callable[[], list[Result]]:
    """Call it to run the cases of one op. It fails the test, or returns a result for each case.

    A backend that is missing fails too.
    """
    name, op, options = request.param

    def run() -> list[Result]:
        listed = options.known_failures
        known = read_known(request.path.parent / listed) if listed else []
        runner = Runner([_anyop_workers(name)], tmp_path, options.seed, options.examples, known)
        results = list(runner.run(op))
        faults = [*runner.stale(op, results), *(str(r) for r in results if r.is_failure)]
        if faults:
            more = [f"and {len(faults) - _SHOWN} more"] if faults[_SHOWN:] else []
            pytest.fail("\n".join((*faults[:_SHOWN], *more)), pytrace=False)
        return results

    return run
