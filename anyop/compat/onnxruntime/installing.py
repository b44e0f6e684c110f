"""Puts this package in the place of ONNX Runtime, for code that imports that by name."""

from __future__ import annotations

import sys
import warnings
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

_NAME = "onnxruntime"
_OWN_NAME = __name__.rpartition(".")[0]
#: ONNX Runtime's packages that are plain Python round a session. Optimum imports the first two.
_TOOLS = ("quantization", "transformers", "tools", "backend", "datasets")


def install() -> None:
    """Make `import onnxruntime` give this module, for the rest of the process.

    Call it before importing the packages that use ONNX Runtime, which need not be installed.
    """
    own = sys.modules[_OWN_NAME]
    if sys.modules.get(_NAME) is own:
        return
    if sys.modules.get(_NAME):
        message = "onnxruntime is already imported, and modules that hold it will go on using it"
        warnings.warn(f"{message}. Call install() before importing them.", stacklevel=2)
    for name in [name for name in sys.modules if name.partition(".")[0] == _NAME]:
        del sys.modules[name]
    if theirs := find_spec(_NAME):  # its tools are then found, and run their sessions on anyop
        own.__path__.extend(theirs.submodule_search_locations or ())
    for name, module in list(sys.modules.items()):
        if name == _OWN_NAME or name.startswith(f"{_OWN_NAME}.capi"):
            sys.modules[_NAME + name.removeprefix(_OWN_NAME)] = module


def tool_package(name: str) -> ModuleType:
    """For `from onnxruntime import quantization`, which would load a second copy under our name."""
    is_installed = sys.modules.get(_NAME) is sys.modules[_OWN_NAME]
    if is_installed and name in _TOOLS and find_spec(f"{_NAME}.{name}"):
        return import_module(f"{_NAME}.{name}")
    raise AttributeError(f"module {_OWN_NAME!r} has no attribute {name!r}")
