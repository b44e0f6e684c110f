"""Keeps a subject in a process of its own, so that a crash or a hang costs only one case."""

from __future__ import annotations

import json
import os
import pickle
import shlex
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from subprocess import PIPE, Popen, TimeoutExpired
from threading import Thread
from typing import IO, Any, NamedTuple, Self

from ..framework.errors import BackendError
from .case import Case
from .judge import Outcome, Verdict

#: Seconds that one case may take.
TIMEOUT = 60.0
_START_TIMEOUT = 300.0
_SERVER = f"{__package__}.server"


class About(NamedTuple):
    """What a subject says of itself."""

    description: str
    caveats: tuple[str, ...]


class Worker:
    """Raises BackendError if the subject cannot start.

    `python` is a command that starts another Python to run it in, perhaps on another machine.
    `opset` is that of the models that an adapter gets.
    """

    def __init__(
        self,
        name: str,
        timeout: float = TIMEOUT,
        python: Sequence[str] = (),
        opset: int | None = None,
    ) -> None:
        self.name = name
        self.timeout = timeout
        self.python = python
        self.opset = opset
        self._is_busy = False
        greeting = self._start()
        self.about = About(greeting["description"], tuple(greeting["caveats"]))
        self.is_adapter: bool = greeting["is_adapter"]
        self.machine: dict[str, str] = greeting["machine"]

    @property
    def options(self) -> list[str]:
        """What `anyop conform` needs, beside the name, to start the same worker."""
        python = ["--python", shlex.join(self.python)] if self.python else []
        return python + (["--opset", str(self.opset)] if self.opset and self.is_adapter else [])

    def judge(self, case: Case) -> Outcome:
        self.submit(case)
        return self.outcome()

    def submit(self, case: Case) -> None:
        """Start on `case`, and leave the caller free until it asks for the `outcome`."""
        has_ended = self._process.poll() is not None
        if self._is_busy or has_ended:  # a late answer must not pass for this
            self.close()
            self._start()
        self._is_busy = True
        self._send(case)

    def outcome(self) -> Outcome:
        answer = self._receive(self.timeout)
        self._is_busy = False
        return Outcome(Verdict(answer.pop("verdict")), **answer)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(OSError):  # it may hold the rest of a case that nobody reads
            self._requests.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> dict[str, Any]:
        command = [*(self.python or [sys.executable]), "-P", "-m", _SERVER]
        same_modules = {} if self.python else {"PYTHONPATH": os.pathsep.join(sys.path)}
        try:
            self._process = Popen(command, stdin=PIPE, stdout=PIPE, env=os.environ | same_modules)
        except OSError as error:
            raise BackendError(f"{command[0]} could not start: {error.strerror}") from None
        assert self._process.stdin
        self._requests = self._process.stdin
        # A thread does the reading, since Windows cannot wait for a pipe with a time limit.
        self._answers: SimpleQueue[bytes] = SimpleQueue()
        Thread(target=_collect, args=(self._process.stdout, self._answers), daemon=True).start()
        self._send((self.name, self.opset))
        answer = self._receive(_START_TIMEOUT)
        if "description" in answer:
            return answer
        self.close()
        if "fact" in answer:
            raise BackendError(answer["fact"], hint=answer["hint"])
        raise BackendError(f"{self.name} could not start: {answer['detail']}")

    def _send(self, request: object) -> None:
        with suppress(OSError):  # if the process has ended, `_receive` says how
            pickle.dump(request, self._requests)
            self._requests.flush()

    def _receive(self, timeout: float) -> dict[str, Any]:
        try:
            if line := self._answers.get(timeout=timeout):
                return dict(json.loads(line))
            code = self._process.wait(timeout)
        except (Empty, TimeoutExpired):
            self.close()
            return {"verdict": Verdict.TIMEOUT, "detail": f"no answer in {timeout:g} s"}
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return {"verdict": Verdict.CRASH, "detail": f"its process ended: {cause}"}


def _collect(stream: IO[bytes], answers: SimpleQueue[bytes]) -> None:
    """Queue each answer, and then an empty one. A launcher may print other lines first."""
    with stream:
        for line in stream:
            if line.startswith(b'{"') and line.endswith(b"\n"):
                answers.put(line)
    answers.put(b"")
