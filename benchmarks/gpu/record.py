"""The results of one part, in a file that is complete after every row."""

from __future__ import annotations

import json
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

VERSION = 1


class Status(StrEnum):
    OK = "ok"
    MISSED = "missed"  # a target for speed
    FAILED = "failed"


class Row(NamedTuple):
    check: str
    result: str
    status: Status
    seconds: Mapping[str, float] = {}  # of a call, for each of the rivals

    def cells(self) -> tuple[str, str, str]:
        times = [f"{name} {each * 1e3:.3f} ms" for name, each in self.seconds.items()]
        return self.check, self.status, "; ".join([" ".join(self.result.split()), *times])


def holding(is_right: bool) -> Status:
    return Status.OK if is_right else Status.FAILED


class Record(NamedTuple):
    """Lines of JSON: a heading, and then the rows. Several processes may add to it."""

    path: Path

    @classmethod
    def start(cls, path: Path, is_rehearsal: bool) -> Record:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"version": VERSION, "rehearsal": is_rehearsal}) + "\n")
        return cls(path)

    def add(self, row: Row) -> None:
        with self.path.open("ab", buffering=0) as file:
            file.write(json.dumps(row._asdict()).encode() + b"\n")
        print(*row.cells(), sep=": ", flush=True)

    def rows(self) -> list[Row]:
        _, *rows = map(json.loads, self.path.read_text().splitlines())
        return [Row(**row | {"status": Status(row["status"])}) for row in rows]
