"""What ONNX Runtime defines in C++."""

# ruff: noqa: F403
from ..environment import *
from ..errors import *
from ..metadata import *
from ..options import *
from ..providers import *
