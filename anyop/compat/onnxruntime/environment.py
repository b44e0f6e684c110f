"""The settings of the whole process. Most only tune ONNX Runtime, and so have no effect."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NoReturn

from . import errors

#: The release of ONNX Runtime whose interface this follows. Packages compare it with their needs.
_RELEASE = "1.32.0"

_shared_threads = 0


def get_version_string() -> str:
    """The release of ONNX Runtime whose interface this follows, as is `__version__`."""
    return _RELEASE


def get_build_info() -> str:
    """A line that names anyop and its version."""
    from importlib.metadata import version  # too slow to import for those who never ask

    return f"anyop {version('anyop')}, with the interface of ONNX Runtime {_RELEASE}"


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """Set the thread count of later sessions that turn `use_per_session_threads` off."""
    global _shared_threads
    _shared_threads = intra_op_num_threads


def shared_threads() -> int:
    return _shared_threads


def set_seed(seed: int, /) -> NoReturn:
    """Refused, since anyop would not draw the numbers that the seed stands for."""
    hint = "For results that repeat, give the model's random nodes a seed attribute."
    raise errors.NotImplemented("anyop has no seed for the whole process", hint=hint)


def set_default_logger_severity(severity: int, /) -> None:
    """No effect: anyop keeps no log."""


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """No effect: anyop keeps no log."""


def disable_telemetry_events() -> None:
    """No effect: anyop has no telemetry."""


def enable_telemetry_events() -> None:
    """No effect: anyop has no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """No effect: CuPy finds its own libraries."""


class OrtAllocatorType(IntEnum):
    """For `OrtMemoryInfo`."""

    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    """For `OrtMemoryInfo`."""

    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    """For `create_and_register_allocator`."""

    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    """For `create_and_register_allocator`."""

    def __init__(self, *settings: Any) -> None:
        self.settings = settings


def create_and_register_allocator(memory: OrtMemoryInfo, arena: OrtArenaCfg | None, /) -> None:
    """No effect: each model has an arena of its own."""
