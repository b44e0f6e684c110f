import os
import subprocess
import sys
from pathlib import Path

TESTS = """
pytest_plugins = ["anyop.conformance.plugin"]
PLANTED = "tests.conformance.faults:Planted"

def test_planted(conform): conform(PLANTED, examples=1)
def test_known(conform): conform(PLANTED, examples=1, known="k.toml")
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
    assert "3 failed, 3 passed" in run.stdout.splitlines()[-1]
    assert "Round/special_values: wrong" in run.stdout
    assert "there is no backend named 'missing'" in run.stdout
