"""Names for a classifier's classes."""

from __future__ import annotations

from pathlib import Path

from ..formats.files import read_file
from ..framework.errors import FormatError


def read_labels(path: Path) -> list[str]:
    """One to a line. Blank lines count, since a line's number is its class, but for the last."""
    try:
        text = read_file(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise FormatError("this is not UTF-8 text", hint="Save it so.").at(str(path)) from None
    if not text.strip():
        raise FormatError("this file has no labels").at(str(path))
    return [line.strip() for line in text.rstrip().splitlines()]
