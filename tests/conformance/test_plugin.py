import os
import re
import subprocess
import sys
from pathlib import Path

TESTS = """
pytest_plugins = ["anyop.conformance.plugin"]
PLANTED = "tests.conformance.faults:Planted"

from anyop.conformance import Subject
from anyop.framework.errors import UnsupportedError

class Declining(Subject):
    def prepare(self, graph): raise UnsupportedError("no")

def test_planted(conform): conform(PLANTED, examples=1)
def test_known(conform): conform(PLANTED, examples=1, known="k.toml")
def test_declining(conform): conform("test_theirs:Declining", examples=1)
def test_missing(conform): conform("missing")
"""
KNOWN = """
version = 1
[[failure]]
backend = "tests.conformance.faults:Planted"
case = "Round"
reason = "Ties go away from zero."
"""


def test_another_repository_runs_the_suite(tmp_path):
    (tmp_path / "test_theirs.py").write_text(TESTS)
    (tmp_path / "k.toml").write_text(KNOWN)
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-k", "Round or Ceil", f"--basetemp={tmp_path / 'temp'}"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
        capture_output=True,
        text=True,
    )
    assert re.search("3 failed, 5 passed, .* 1 error", run.stdout.splitlines()[-1])
    assert "test_theirs:Declining declined all of its" in run.stdout
    assert "Round/special_values: wrong" in run.stdout
    assert "there is no backend named 'missing'" in run.stdout
