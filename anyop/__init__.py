"""Neural-network ops and whole models on any array library."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import ops
from .framework import Graph
from .framework.errors import AnyopError
from .framework.limits import use_limits
from .framework.registry import use_backend

if TYPE_CHECKING:
    from .formats import load, save
    from .runtime.batches import map_batches
    from .runtime.model import Model, compile
    from .runtime.streams import Stream

__all__ = [
    "AnyopError",
    "Graph",
    "Model",
    "Stream",
    "compile",
    "load",
    "map_batches",
    "ops",
    "save",
    "use_backend",
    "use_limits",
]

# Imported on first use, so that a library which only calls `anyop.ops` pays for nothing else.
_LAZY = {
    "Model": ".runtime.model",
    "Stream": ".runtime.streams",
    "compile": ".runtime.model",
    "load": ".formats",
    "map_batches": ".runtime.batches",
    "save": ".formats",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
