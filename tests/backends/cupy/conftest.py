import shutil

import pytest

from anyop.framework.registry import registered
from tests.backends.cupy.emulator import Emulated


@pytest.fixture(scope="module")
def emulated():
    """The subject whose backend is "emulated". Other tests never see it listed."""
    if not shutil.which("g++"):
        pytest.skip("the emulator needs g++")
    subject = Emulated()
    yield subject
    del registered()[subject.backend]
