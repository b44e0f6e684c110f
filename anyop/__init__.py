"""Neural-network ops and whole models on any array library."""

from typing import TYPE_CHECKING

from .framework.lazy import on_first_use

# Each name is imported on first use, so a library that only calls `anyop.ops` pays for nothing
# else, and a program that only restores a model does not pay for the ops.
if TYPE_CHECKING:
    from . import ops
    from .formats import load, save
    from .framework import Graph
    from .framework.errors import AnyopError
    from .framework.limits import use_limits
    from .framework.registry import use_backend
    from .quantization import quantize
    from .runtime.batches import map_batches
    from .runtime.model import Model, compile
    from .runtime.saved.restoring import restore
    from .runtime.streams import Stream
else:
    __getattr__ = on_first_use(
        __name__,
        {
            ".formats": "load save",
            ".framework.errors": "AnyopError",
            ".framework.graph": "Graph",
            ".framework.limits": "use_limits",
            ".framework.registry": "use_backend",
            ".quantization": "quantize",
            ".runtime.batches": "map_batches",
            ".runtime.model": "Model compile",
            ".runtime.saved.restoring": "restore",
            ".runtime.streams": "Stream",
        },
    )

__all__ = [
    "AnyopError",
    "Graph",
    "Model",
    "Stream",
    "compile",
    "load",
    "map_batches",
    "ops",
    "quantize",
    "restore",
    "save",
    "use_backend",
    "use_limits",
]


def __dir__() -> list[str]:
    return __all__
