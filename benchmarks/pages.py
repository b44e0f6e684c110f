"""Writes figures into the manual, between `<!-- section -->` and `<!-- end -->`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PERFORMANCE = ROOT / "docs" / "performance.md"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def rewrite(section: str, text: str, page: Path = PERFORMANCE) -> None:
    opening, closing = f"<!-- {section} -->\n", "<!-- end -->"
    before, rest = page.read_text("utf-8").split(opening)
    page.write_text(f"{before}{opening}{text}\n{closing}{rest.split(closing, 1)[1]}", "utf-8")


def written(section: str) -> str:
    rest = PERFORMANCE.read_text("utf-8").split(f"<!-- {section} -->\n")[1]
    return rest.split("\n<!-- end -->")[0]


def rows_of(section: str) -> list[dict[str, str]]:
    """A table as it stands in the manual, so that a summary can follow any part of a run."""
    lines = (line for line in written(section).splitlines() if line.startswith("|"))
    header, _, *rows = ([cell.strip(" *") for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]
