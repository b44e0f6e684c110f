import shutil

import pytest

from anyop.framework.registry import get_backend, registered
from tests.backends.cupy.emulator import Emulated


@pytest.fixture(scope="module")
def emulated():
    """The subject whose backend is registered as "emulated", but only meanwhile."""
    if not shutil.which("g++"):
        pytest.skip("the emulator needs g++")
    subject = Emulated()
    yield subject
    del registered()[subject.backend]
    get_backend.cache_clear()
