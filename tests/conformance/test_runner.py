import math
import shlex
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from anyop.conformance import runner
from anyop.conformance.judge import judge
from anyop.conformance.reproducer import read_reproducer, write_reproducer
from anyop.conformance.runner import Runner
from anyop.conformance.subjects import open_subject
from anyop.conformance.suite import entries, op_names
from anyop.conformance.worker import Worker
from anyop.framework.errors import BackendError
from tests.conformance.faults import FAULTS, Planted

MOODY = "tests.conformance.faults:Moody"


def first_case(op):
    return next(entries(op)).make()


def test_verdicts_are_kept_apart_and_none_ends_the_run():
    with Worker(MOODY) as worker:
        assert worker.judge(first_case("Floor"))[:2] == ("crash", "its process ended: Killed")
        assert worker.judge(first_case("Abs")).verdict == "crash"
        assert worker.judge(first_case("Exp"))[:2] == ("unsupported", "no Exp")
        assert worker.judge(first_case("Round")).verdict == "wrong"
        usual, worker.timeout = worker.timeout, 0.1
        assert worker.judge(first_case("Ceil")).verdict == "timeout"
        worker.timeout = usual
        assert worker.judge(first_case("Sqrt")).verdict == "pass"


def test_an_answer_that_nobody_collected_is_not_taken_for_the_next():
    with Worker(MOODY) as worker:
        worker.submit(first_case("Round"))
        assert worker.judge(first_case("Sqrt")).verdict == "pass"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nope", "there is no backend named 'nope'"),
        ("no_such_module:Thing", "unavailable: No module named 'no_such_module'"),
        ("os:getcwd", "os has no subclass of Subject"),
    ],
)
def test_a_missing_backend_is_an_error(name, message):
    with pytest.raises(BackendError, match=message):
        Worker(name)


def test_a_failure_is_shrunk_and_can_be_replayed(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_FOR_AN_OP", runner._Effort(1, math.inf))  # however slow it is

    class InProcess:
        name, options = "planted", ()
        subject = Planted(*FAULTS["output_padding_at_the_start"])

        def judge(self, case):
            return judge(self.subject, case)

        def submit(self, case):
            self.outcome = partial(self.judge, case)

    result = next(r for r in Runner([InProcess()], tmp_path).run("ConvTranspose") if r.is_failure)
    drawn = next(each for each in entries("ConvTranspose") if each.name == result.case).make()
    shrunk = read_reproducer(Path(shlex.split(result.replay)[-1]))
    assert sum(x.size for x in shrunk.arrays) < sum(x.size for x in drawn.arrays)
    assert InProcess().judge(shrunk)[:2] == ("wrong", result.detail)
    assert judge(open_subject("portable"), shrunk).verdict == "pass"


@pytest.mark.parametrize("op", op_names())
def test_a_reproducer_keeps_its_case(op, tmp_path):
    *_, entry = entries(op, examples=2)
    case = entry.make()
    write_reproducer(case, tmp_path, "some/one", entry.name)
    (path,) = tmp_path.iterdir()
    again = read_reproducer(path)
    for read, made in zip((again, *again.later), (case, *case.later), strict=True):
        np.testing.assert_equal((read.expected, read.excused), (made.expected, made.excused))
    portable = open_subject("portable")
    assert judge(portable, again).digest == judge(portable, case).digest
    assert judge(portable, again).verdict == "pass"
