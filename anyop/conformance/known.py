"""The file of known failures."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from ..framework.errors import FormatError
from .documents import check_text, check_version, reading
from .graphs import GRAPH
from .selection import MODEL
from .suite import op_names

VERSION = 1
_ENTRY = "An entry is [[failure]], and then its backend, case and reason."


@dataclass(frozen=True)
class Known:
    """Cases of one op that `backend` fails. It is an error if the op runs and none of them does."""

    backend: str
    case: str  # "Conv", "Conv/small/3", or a pattern such as "MaxPool/ceil_*"
    reason: str

    def __post_init__(self) -> None:
        check_text(backend=self.backend, case=self.case, reason=self.reason)
        if not self.reason.strip():
            raise FormatError(f"the failure of {self.case} has no reason")
        if self.op not in op_names(besides=[GRAPH, MODEL]):
            raise FormatError(f"the case {self.case!r} does not start with the name of an op")

    @property
    def op(self) -> str:
        return self.case.partition("/")[0]

    def covers(self, backend: str, case: str) -> bool:
        patterns = (self.case, f"{self.case}/*")
        return backend == self.backend and any(fnmatchcase(case, each) for each in patterns)


def read_known(path: Path) -> list[Known]:
    with reading(path, "a file of known failures") as content:
        fields = tomllib.loads(content.decode("utf-8-sig"))
        check_version(fields, VERSION)
        if unknown := fields.keys() - {"version", "failure"}:
            raise FormatError(f"it has a key {min(unknown)!r}", hint=_ENTRY)
        entries = fields.get("failure", [])
        if not isinstance(entries, list):
            raise FormatError("its failures are not a list", hint=_ENTRY)
        for number, entry in enumerate(entries, start=1):
            if entry.keys() != {"backend", "case", "reason"}:
                raise FormatError(f"failure {number} has the keys {list(entry)}", hint=_ENTRY)
        return [Known(**entry) for entry in entries]
