import sys

import pytest

from anyop.backends.numpy.native import emit, parallel
from anyop.backends.numpy.native.machines import cpu_of
from anyop.backends.numpy.native.target import current_target

TEXTS = [f"define i64 @f{n}() {{ ret i64 {7**n} }}" for n in range(9)]
CPU = cpu_of(current_target())


def compiled(cores):
    return parallel.object_codes(iter(TEXTS), len(TEXTS), CPU, cores)


def test_other_processes_make_the_same_code_in_the_same_order(monkeypatch):
    wanted = compiled(cores=1)
    monkeypatch.setattr(emit, "object_codes", lambda *_: pytest.fail("it was compiled here"))
    assert compiled(cores=2) == wanted and len(set(wanted)) == len(TEXTS)


@pytest.mark.parametrize("name", ["python-missing", "python-failing", "an-application"])
def test_without_them_this_process_does_the_work(name, tmp_path, monkeypatch):
    program, mark = tmp_path / name, tmp_path / "started"
    if name != "python-missing":
        program.write_text(f"#!/bin/sh\ntouch '{mark}'\nexit 1\n")
        program.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(program))
    assert compiled(cores=2) == compiled(cores=1)
    assert mark.exists() == (name == "python-failing")
