"""Compiled kernels on disk, so that only a machine's first run of a model pays for them.

Whatever goes wrong here costs only time: an entry that cannot be read, trusted or written is
compiled again.
"""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from ..formats.files import write_file

_MOST_BYTES = 128 << 20
_DIGEST = hashlib.sha256().digest_size


def folder() -> Path | None:
    """The cache's folder, unless ANYOP_CACHE is empty or the folder is not this user's alone."""
    chosen = os.environ.get("ANYOP_CACHE")
    return None if chosen == "" else _opened(chosen or platformdirs.user_cache_dir("anyop"))


@cache
def _opened(root: str) -> Path | None:
    path = Path(root) / "kernels"
    with suppress(OSError):
        path.mkdir(0o700, parents=True, exist_ok=True)
        status = path.stat()
        # What is in it gets executed.
        if not hasattr(os, "getuid") or (
            status.st_uid == os.getuid() and not status.st_mode & 0o22
        ):
            _trim(path)
            return path
    return None


def read(key: str) -> bytes | None:
    """LLVM ends the process when it is given a damaged object, so each has a checksum."""
    if root := folder():
        with suppress(OSError):
            entry = (root / _name(key)).read_bytes()
            if entry[:_DIGEST] == _checksum(key, entry[_DIGEST:]):
                return entry[_DIGEST:]
    return None


def write(key: str, content: bytes) -> None:
    if root := folder():
        with suppress(OSError):
            write_file(root / _name(key), _checksum(key, content), content, sync=False)


def _name(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _trim(path: Path) -> None:
    """Keep the newest entries that fit. Done once a process."""
    total = 0
    with suppress(OSError):
        entries = [(entry.stat(), entry) for entry in os.scandir(path)]
        for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
            total += status.st_size
            if total > _MOST_BYTES:
                os.unlink(entry)
