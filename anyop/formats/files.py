"""Reading and writing users' files."""

from __future__ import annotations

from pathlib import Path
from uuid import uuid4

from ..framework.errors import FileError


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise FileError(f"cannot be read: {error.strerror}").at(str(path)) from None


def write_file(path: Path, *chunks: bytes | memoryview) -> None:
    """Replace `path` in one step, so that a failure leaves what was there."""
    unfinished = path.parent / f".{uuid4().hex}.part"
    try:
        try:
            with unfinished.open("wb") as file:
                file.writelines(chunks)
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"cannot be written: {error.strerror}").at(str(path)) from None
