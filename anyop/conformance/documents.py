"""What the suite's files share: a version, and one way to refuse what is not such a file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from ..formats.files import read_file
from ..framework.errors import AnyopError, FormatError

VERSION = 1


@contextmanager
def reading(path: Path, kind: str) -> Iterator[bytes]:
    """The content of a file. A failure to make sense of it says that it is not `kind`."""
    try:
        yield read_file(path)
    except AnyopError as error:
        raise error.at(str(path)) from None
    except (ValueError, TypeError, LookupError, AttributeError, BadZipFile) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise FormatError(f"this is not {kind}: {cause}").at(str(path)) from None


def check_version(fields: Mapping[str, Any]) -> None:
    if fields["version"] > VERSION:
        fact = f"it has version {fields['version']}, and this anyop reads up to {VERSION}"
        raise FormatError(fact, hint="Upgrade anyop.")
