"""Commands that a test cannot run: they need the network, or are the tests or the benchmarks.

Each is checked against the file that gives it its meaning.
"""

import re
import shlex
import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement

from tests.docs.pages import ROOT


def check_instead(line, command):
    """Whether `command`, which is `line` less its variables, is one of those."""
    match shlex.split(command, comments=True):
        case ["make", *targets]:
            defined = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
            assert set(targets) <= set(defined), line
        case ["pip", "install", ours, *others] if found := re.fullmatch(r"\.\[(.*)\]", ours):
            project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
            assert set(found[1].split(",")) <= set(project["optional-dependencies"]), line
            for wanted in map(Requirement, others):  # the page is followed with these
                assert version(wanted.name) in wanted.specifier, line
        case ["pip", "install", "--no-deps", ".", *packages]:
            project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
            assert set(packages) <= {each.split(">=")[0] for each in project["dependencies"]}, line
        case ["micromamba", "create", *_, package]:
            assert package in (ROOT / ".ci" / "run").read_text(), line
        case ["python" | ".venv/bin/python", "-m", module, *_] if _is_ours(module):
            path = ROOT / module.replace(".", "/")
            assert path.with_suffix(".py").is_file() or (path / "__main__.py").is_file(), line
        case ["pytest" | "python", path, *_] if _is_ours(path) and not Path(path).exists():
            assert (ROOT / path).exists(), line
        case [".ci/run"]:
            assert (ROOT / ".ci" / "run").is_file()
        case _:
            return False
    return True


def _is_ours(name):
    return name.startswith(("tests", "benchmarks"))
