"""Reading, mapping and writing users' files."""

from __future__ import annotations

import mmap
import os
from pathlib import Path
from uuid import uuid4
from weakref import WeakKeyDictionary

import numpy as np

from ..framework.errors import FileError

#: The mappings that some graph's weights still lie in, and their files.
_mapped: WeakKeyDictionary[mmap.mmap, os.stat_result] = WeakKeyDictionary()


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (OSError, ValueError) as error:  # the second is for a name that no file can have
        reason = "it is a folder, not a file" if os.path.isdir(path) else _reason(error)
        raise FileError(f"cannot be read: {reason}").at(str(path)) from None


def map_file(path: Path) -> np.ndarray:
    """The bytes of a file, read as they are touched. `write_file` spares it while they are used."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if not status.st_size:  # which cannot be mapped
            return np.zeros(0, np.uint8)
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    _mapped[mapping] = status
    return np.ndarray(len(mapping), np.uint8, mapping)


def write_file(path: Path, *chunks: bytes | memoryview) -> None:
    """Replace `path` in one step, so that a failure leaves what was there."""
    unfinished = path.parent / f".{uuid4().hex}.part"
    try:
        if path.exists() and any(os.path.samestat(path.stat(), s) for s in list(_mapped.values())):
            raise OSError("it holds the weights of a model that is loaded")
        try:
            with unfinished.open("wb") as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
    except (OSError, ValueError) as error:
        raise FileError(f"cannot be written: {_reason(error)}").at(str(path)) from None


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
