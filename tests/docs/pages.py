"""The pages of the manual, and the code blocks in them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]

_FENCED = re.compile(r"^( *)```(.*)\n((?s:.*?))^\1```$", re.MULTILINE)
_FILE_NAME = re.compile(r"# (?:At the end of )?([\w/.-]+\.(?:py|toml))\n")


class Block(NamedTuple):
    language: str
    text: str
    line: int
    output: str | None = None  # a text block that follows at once

    @property
    def file(self):
        """The path that a comment on the first line gives it."""
        found = _FILE_NAME.match(self.text)
        return found and Path(found[1])


def blocks(page):
    text, found, end = page.read_text(encoding="utf-8"), [], 0
    for fence in _FENCED.finditer(text):
        indent, language, body = fence.groups()
        body = re.sub(f"(?m)^{indent}", "", body)
        if language == "text" and found and not text[end : fence.start()].strip():
            found[-1] = found[-1]._replace(output=body)
        else:
            found.append(Block(language, body, text.count("\n", 0, fence.start()) + 1))
        end = fence.end()
    return found


def prose(page):
    return _FENCED.sub("", page.read_text(encoding="utf-8"))
