"""The measure of the suite, on a few ops. `make faults` takes all of them."""

import pytest

from anyop.conformance.suite import entries, load_families
from anyop.framework.op import REGISTRY
from tests.conformance.generated_faults import measure

load_families()


@pytest.mark.parametrize("name", ["Exp", "Gather", "MatMul", "Softmax", "Transpose"])
def test_the_default_run_catches_the_generated_faults(name):
    faults, escaped = measure(REGISTRY[name], entries(name))
    assert len(faults) > 60
    assert [fault.name for fault in escaped] == []


def test_the_small_cases_alone_let_most_escape():
    faults, escaped = measure(REGISTRY["Transpose"], entries("Transpose", examples=3))
    assert len(escaped) > len(faults) / 2
