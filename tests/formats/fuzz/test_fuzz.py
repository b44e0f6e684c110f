"""A quick, seeded part of the long run."""

from collections import Counter
from contextlib import closing

import pytest

from tests.formats.fuzz.campaign import FORMATS, mutants
from tests.formats.fuzz.worker import Worker

COUNT = 400


@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_file_is_refused_or_runs_rightly(format):
    with closing(Worker()) as worker:
        outcomes = {number: worker(*mutant) for number, mutant in mutants(format, range(COUNT))}
    assert {number: each for number, each in outcomes.items() if each.fault} == {}
    stages = Counter(each.stage for each in outcomes.values())
    assert min(stages["refused"], stages["compared"]) > COUNT // 10, stages
