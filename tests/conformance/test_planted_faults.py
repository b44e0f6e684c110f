import pytest

from anyop.conformance.judge import Verdict, judge
from anyop.conformance.suite import entries
from tests.conformance.faults import FAULTS, Planted


@pytest.mark.parametrize("name", FAULTS)
def test_the_default_run_catches(name):
    op, fault = FAULTS[name]
    faulty = Planted(op, fault)
    judged = ((judge(faulty, case), case) for case in (entry.make() for entry in entries(op)))
    outcome, case = next((pair for pair in judged if pair[0].verdict.is_failure), (None, None))
    assert outcome, "no case fails"
    # Only a fault that is meant to raise may, so that none is caught for a slip of its own.
    assert outcome.verdict is (Verdict.CRASH if name.startswith("fails") else Verdict.WRONG), (
        outcome
    )
    assert judge(Planted(op, lambda right, *rest: right(*rest)), case).verdict is Verdict.PASS


def test_a_declared_flush_is_no_failure():
    flushing = Planted(*FAULTS["flushes_subnormals_unasked"])
    flushing.caveats = frozenset({"flushes subnormals"})
    assert {judge(flushing, entry.make()).verdict for entry in entries("Multiply")} == {"pass"}
