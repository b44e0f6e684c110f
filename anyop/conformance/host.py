"""The facts about a machine that a report keeps."""

from __future__ import annotations

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

_LIBRARIES = ("anyop", "numpy", "ml_dtypes", "llvmlite", "onnx", "hypothesis")


def this_machine() -> dict[str, str]:
    """It lists only the libraries that are installed, since a subject may need few of them."""
    facts = {
        "cpu": platform.machine(),
        "system": platform.system(),
        "python": platform.python_version(),
    }
    with suppress(ImportError):
        from llvmlite.binding import get_host_cpu_name

        facts["cpu"] += f" {get_host_cpu_name()}"
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            facts[library] = version(library)
    return facts
