"""What the suite's files share: safe names, a version, and one way to refuse a damaged one."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError

from google.protobuf.message import DecodeError

from ..formats.files import read_file
from ..framework.errors import AnyopError, FileError, FormatError

_LONGEST_STEM = 120
# What parsers raise on a file that is not theirs, and what using a field of another type does.
_MALFORMED = (
    AttributeError,
    BadZipFile,
    DecodeError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    ZlibError,
)


def file_stem(title: str) -> str:
    """Safe on any system, whatever a model calls its nodes. A digest stands for what is lost."""
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", title).strip("-")
    if len(stem) > _LONGEST_STEM or not title.isascii():
        digest = hashlib.sha256(ascii(title).encode()).hexdigest()[:8]
        stem = f"{stem[:_LONGEST_STEM]}-{digest}"
    return stem


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"cannot be created: {error.strerror}").at(str(folder)) from None


@contextmanager
def reading(path: Path, kind: str) -> Iterator[bytes]:
    """The content of a file. A failure to make sense of it says that it is not `kind`."""
    try:
        yield read_file(path)
    except AnyopError as error:
        raise error.at(str(path)) from None
    except _MALFORMED as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise FormatError(f"this is not {kind}: {cause}").at(str(path)) from None


def check_text(**fields: object) -> None:
    for key, value in fields.items():
        if not isinstance(value, str):
            raise TypeError(f"its {key} is {value!r}, not text")


def check_version(fields: Mapping[str, Any], latest: int) -> None:
    if not isinstance(fields["version"], int):
        raise TypeError(f"its version is {fields['version']!r}, not an integer")
    if fields["version"] > latest:
        fact = f"it has version {fields['version']}, and this anyop reads up to {latest}"
        raise FormatError(fact, hint="Upgrade anyop.")
