"""The pages of the manual that are written from the code. `make docs` writes them all."""

from pathlib import Path

from . import api, ops

_DOCS = Path(__file__).parents[1]
_NOTICE = "<!-- `make docs` writes this page, and a test fails if it is out of date. -->"


def pages() -> dict[Path, str]:
    """What each generated page should hold."""
    writers = {"api.md": api.page, "ops.md": ops.page}
    return {_DOCS / name: f"{_NOTICE}\n\n{write()}" for name, write in writers.items()}
