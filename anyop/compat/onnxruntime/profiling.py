"""The times of a session's calls, as a trace that Chrome and Perfetto open."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from ...formats.files import write_file


class Profile:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._path = f"{prefix}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}.json"
        self._events: list[dict[str, object]] = []

    @contextmanager
    def timing(self) -> Iterator[None]:
        began = time.time_ns()
        yield
        times = {"ts": (began - self.start_ns) // 1000, "dur": (time.time_ns() - began) // 1000}
        place = {"pid": os.getpid(), "tid": threading.get_native_id()}
        kind = {"cat": "Session", "name": "model_run", "ph": "X", "args": {}}
        self._events.append({**kind, **place, **times})

    def write(self) -> str:
        write_file(Path(self._path), json.dumps(self._events).encode())
        return self._path
