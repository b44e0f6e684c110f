"""A quick, seeded part of the long run."""

from collections import Counter
from contextlib import closing

import pytest

import anyop
from anyop.framework.errors import UnsupportedError
from tests.formats.fuzz.campaign import FORMATS, mutants
from tests.formats.fuzz.trial import trial
from tests.formats.fuzz.worker import Worker

COUNT = 400


@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_file_is_refused_or_runs_rightly(format):
    with closing(Worker()) as worker:
        outcomes = {number: worker(*mutant) for number, mutant in mutants(format, range(COUNT))}
    assert {number: each for number, each in outcomes.items() if each.fault} == {}
    stages = Counter(each.stage for each in outcomes.values())
    assert min(stages["refused"], stages["compared"]) > COUNT // 10, stages


@pytest.mark.parametrize("format", FORMATS)
def test_no_undamaged_file_is_refused(format):
    """Or refusing everything would pass for being careful."""
    make_seeds, _ = FORMATS[format]
    with closing(Worker()) as worker:
        outcomes = [worker(*seed) for seed in dict(make_seeds(None, False)).items()]
    assert [each for each in outcomes if each.stage not in ("compared", "ran")] == []


@pytest.mark.parametrize("refusing", ["numpy", "portable"])
def test_a_refusal_by_one_backend_alone_is_a_fault(refusing, monkeypatch):
    def compile(graph, backend, *, real=anyop.compile, **options):
        if backend == refusing:
            raise UnsupportedError("not today")
        return real(graph, backend, **options)

    monkeypatch.setattr(anyop, "compile", compile)
    make_seeds, _ = FORMATS["onnx"]
    assert trial(*make_seeds(None, False)[0]).fault.startswith(f"only {refusing} refuses")
