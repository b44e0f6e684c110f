"""Reading, mapping and writing users' files."""

from __future__ import annotations

import mmap
import os
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from uuid import uuid4
from weakref import WeakKeyDictionary

import numpy as np

from ..framework.errors import FileError

_ENDING = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]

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


def write_file(
    path: Path, *chunks: bytes | memoryview, like: Path | None = None, sync: bool = True
) -> None:
    """Replace `path`, or the file that it links to, in one step. A failure leaves what was there.

    The file keeps its owner and permissions, or takes those of `like`. Without `sync`, a power cut
    may damage it.
    """
    try:
        target = Path(os.path.realpath(path))
        _require_replaceable(target)
        earlier = _status(like or target)
        unfinished = target.parent / f".{uuid4().hex}.part"
        with removed_on_failure(unfinished):
            opener = partial(os.open, mode=0o600 if earlier else 0o666)
            with open(unfinished, "xb", opener=opener) as file:
                file.writelines(chunks)
                if sync:
                    file.flush()
                    os.fsync(file.fileno())
            if earlier:
                _copy_access(earlier, unfinished)
            unfinished.replace(target)
    except (OSError, ValueError) as error:
        raise FileError(f"cannot be written: {_reason(error)}").at(str(path)) from None


@contextmanager
def removed_on_failure(path: Path) -> Iterator[None]:
    """Remove the file at `path` if the block raises, or the process is told to end in it."""
    with unwinding_on_signals():
        try:
            yield
        except BaseException:
            with suppress(OSError):
                path.unlink()
            raise


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Let SIGTERM and SIGHUP run the clean-ups of the block before they end the process.

    A signal for which the program has a handler of its own is left to that. Python lets only the
    main thread handle signals.
    """
    is_main = threading.current_thread() is threading.main_thread()
    taken = [each for each in _ENDING if is_main and signal.getsignal(each) is signal.SIG_DFL]
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # a second one must not interrupt the clean-ups
            raise SystemExit(128 + number)

    try:
        for each in taken:
            signal.signal(each, unwind)
        yield
    finally:
        for each in taken:
            signal.signal(each, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _require_replaceable(path: Path) -> None:
    if (status := _status(path)) is None:
        return
    if not stat.S_ISREG(status.st_mode):  # a rename would remove a device or a pipe
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a device or a pipe"
        raise OSError(f"it is {kind}, not a file")
    if any(os.path.samestat(status, mapped) for mapped in list(_mapped.values())):
        raise OSError("it holds the weights of a model that is loaded")


def _copy_access(earlier: os.stat_result, path: Path) -> None:
    """Only root may give a file away, and only a member may give it to a group."""
    mode, current = stat.S_IMODE(earlier.st_mode), path.stat()
    if current.st_uid != earlier.st_uid:
        with suppress(OSError):
            os.chown(path, earlier.st_uid, -1)
    if current.st_gid != earlier.st_gid:
        try:
            os.chown(path, -1, earlier.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG  # these rights were meant for another group
    with suppress(PermissionError):  # a file system such as FAT has no modes
        path.chmod(mode)


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
