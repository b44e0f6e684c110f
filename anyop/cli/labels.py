"""Names for a classifier's classes."""

from __future__ import annotations

from pathlib import Path

from ..formats.files import read_file
from ..formats.mistakes import refuse_failed_download
from ..framework.errors import FormatError


def read_labels(path: Path) -> list[str]:
    """One to a line. Blank lines count, since a line's number is its class, but for the last."""
    content = read_file(path)
    try:
        refuse_failed_download(content)
        text = content.decode("utf-8-sig")
    except FormatError as error:
        raise error.at(str(path)) from None
    except UnicodeDecodeError:
        raise FormatError("this is not UTF-8 text", hint="Save it so.").at(str(path)) from None
    return [line.strip() for line in text.rstrip().splitlines()]
