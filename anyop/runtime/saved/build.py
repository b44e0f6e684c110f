"""Tells this build of anyop from any other, to which a file's compiled part would mean nothing."""

from __future__ import annotations

import hashlib
import os
from functools import cache
from pathlib import Path

#: The folders whose code decides what a plan is, and how it runs.
_FOLDERS = ("framework", "ops", "passes", "codegen", "runtime", "backends/numpy")


@cache
def this_build() -> str | None:
    """A hash of the source, or None where there is none to read, as in a frozen program."""
    package = Path(__file__).parents[2]
    paths = [
        os.path.join(folder, name)
        for top in _FOLDERS
        for folder, _, names in os.walk(package / top)
        for name in names
        if name.endswith(".py")
    ]
    digest = hashlib.sha256()
    for path in sorted(paths):
        with open(path, "rb", buffering=0) as file:
            digest.update(file.read())
    return digest.hexdigest() if paths else None
