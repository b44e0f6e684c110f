import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ANYOP_CACHE"] = ""  # every kernel is generated anew, and the user's cache is left alone

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpus():
    """The folder of real models and graphs that others made, which is not part of the project."""
    folder = os.environ.get("ANYOP_CORPUS")
    if not folder or not Path(folder).is_dir():
        pytest.skip("ANYOP_CORPUS does not name the corpus folder")
    return Path(folder)


@pytest.fixture(scope="module")
def emulated():
    """The subject whose backend is "emulated". Other tests never see it listed."""
    from anyop.framework.registry import registered
    from tests.backends.cupy.emulator import Emulated

    if not shutil.which("g++"):
        pytest.skip("the emulator needs g++")
    subject = Emulated()
    yield subject
    del registered()[subject.backend]
