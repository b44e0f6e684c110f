"""Terminal output. Names come from users' files, so nothing printed is markup or a control code."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Iterable, Sequence
from textwrap import indent
from typing import TextIO, TypeVar

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

from ..framework import Graph
from ..framework.errors import FileError

T = TypeVar("T")

_UNFOLDED = 100_000  # columns: in a pipe a row is one line, for grep


def say(*lines: str) -> None:
    """Print each string as one line, whatever is in it."""
    _write(sys.stdout, "\n".join(map(_printable, lines)) + "\n")


def say_block(text: object) -> None:
    """Print what has lines of its own, such as a failure."""
    say(*_lines(str(text)))


def say_graph(title: str, graph: Graph) -> None:
    say_block(f"{title}\n{indent(str(graph), '  ')}")


def complain(text: str) -> None:
    _write(sys.stderr, "".join(f"{_printable(line)}\n" for line in _lines(text)))


def show_table(
    header: Sequence[str], rows: Iterable[Sequence[str | list[str]]], numeric: int = 0
) -> None:
    """Print a table whose last `numeric` columns are aligned right. A list is a cell's lines."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for i, title in enumerate(header):
        is_numeric = i >= len(header) - numeric
        table.add_column(
            _printable(title), justify="right" if is_numeric else "left", overflow="fold"
        )
    for row in rows:
        cells = ([cell] if isinstance(cell, str) else cell for cell in row)
        table.add_row(*("\n".join(map(_printable, lines)) for lines in cells))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNFOLDED
    with console.capture() as captured:
        console.print(table)
    _write(sys.stdout, "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()))


def with_progress(items: Sequence[T]) -> Iterable[T]:
    console = Console(stderr=True)
    return track(items, "Running", console=console, transient=True, disable=not console.is_terminal)


def _lines(text: str) -> list[str]:
    """All but the first are indented, so that a line break in a name cannot forge a message."""
    first, *others = text.split("\n")
    return [first, *(line if line.startswith(" ") else f"  {line}" for line in others)]


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _write(stream: TextIO, text: str) -> None:
    """A reader that has left, as `head` does, costs a command neither its files nor its status."""
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:  # or Python would flush again as it exits
            os.dup2(nowhere.fileno(), stream.fileno())
        is_closed_on_windows = sys.platform == "win32" and error.errno == errno.EINVAL
        if not (isinstance(error, BrokenPipeError) or is_closed_on_windows):
            raise FileError(f"the output cannot be written: {error.strerror}") from None
