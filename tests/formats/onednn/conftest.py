import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from tests.formats.onednn import library


@pytest.fixture(scope="session")
def onednn():
    """Calls a function of `library` in the real oneDNN, whose prefix ANYOP_ONEDNN names."""
    prefix = os.environ.get("ANYOP_ONEDNN")
    if not prefix:
        pytest.skip("ANYOP_ONEDNN does not name a prefix with conda-forge's onednn package")
    found = sorted(Path(prefix).glob("lib/libdnnl.*"))
    if not found:
        pytest.fail(f"ANYOP_ONEDNN is set, but {prefix} has no lib/libdnnl")
    command = [sys.executable, "-I", library.__file__, found[0]]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, **pipes) as process:

        def ask(function, *arguments):
            pickle.dump((function.__name__, arguments), process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)

        yield ask
