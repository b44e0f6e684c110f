"""Refuses, before the work starts, an output that would fail or destroy a file at its end."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from tempfile import TemporaryFile

from ..framework.errors import FileError

_RENAME = "Choose another name for the output."


def check_outputs(
    written: Iterable[Path | None], read: Iterable[Path | None], reproducers: Path | None = None
) -> None:
    """`reproducers` is a folder, which is created when a first archive is written into it."""
    inputs = list(filter(None, read))
    outputs = [reproducers] if reproducers else []
    if reproducers:
        with _blaming(reproducers):
            _check_reproducers(reproducers, inputs)
    for path in filter(None, written):
        with _blaming(path):
            for each in inputs:
                if _are_one(path, each):
                    alias = "" if each == path else f", as {each}"
                    raise FileError(f"this is also an input{alias}", hint=_RENAME)
            if any(_are_one(path, each) for each in outputs):
                raise FileError("this is named for two outputs", hint=_RENAME)
            _check_file(path)
        outputs.append(path)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except FileError as error:
        raise error.at(str(path)) from None
    except OSError as error:
        raise FileError(f"cannot be written: {error.strerror}").at(str(path)) from None


def _are_one(a: Path, b: Path) -> bool:
    """By any route: a symbolic link, a hard link, or a file system that ignores case."""
    try:
        return a.samefile(b)
    except OSError:  # one does not exist yet
        return os.path.realpath(a) == os.path.realpath(b)


def _check_file(path: Path) -> None:
    folder = Path(os.path.realpath(path)).parent if path.is_symlink() else path.parent
    if not folder.is_dir():
        raise FileError(f"there is no folder {folder}")
    TemporaryFile(dir=folder).close()
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return
    if not S_ISREG(mode):  # an output is renamed into place, which would remove a device
        kind = "a folder" if S_ISDIR(mode) else "a device or a pipe"
        raise FileError(f"this is {kind}, not a file", hint=_RENAME)


def _check_reproducers(folder: Path, inputs: Iterable[Path]) -> None:
    hint = "Name another folder for reproducers with --failures."
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    try:
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise FileError(f"cannot be written into: {error.strerror}", hint=hint) from None
    for each in (Path(os.path.realpath(path)) for path in inputs):
        if each.suffix == ".zip" and _are_one(each.parent, folder):
            raise FileError(f"a reproducer might replace the input {each.name}", hint=hint)
