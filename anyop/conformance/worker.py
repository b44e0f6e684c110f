"""Keeps a subject in a process of its own, so that a crash or a hang costs only one case."""

from __future__ import annotations

import gc
import multiprocessing
import signal
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, Self

from ..framework.errors import AnyopError, BackendError
from .case import Case
from .judge import Outcome, Verdict, judge
from .subjects import open_subject

#: Seconds that one case may take.
TIMEOUT = 60.0
_START_TIMEOUT = 300.0


class About(NamedTuple):
    """What a subject says of itself."""

    description: str
    caveats: tuple[str, ...]


class Worker:
    """Raises BackendError if the subject cannot start."""

    def __init__(self, name: str, timeout: float = TIMEOUT) -> None:
        self.name = name
        self.timeout = timeout
        self._is_busy = False
        self.about = self._start()

    def judge(self, case: Case) -> Outcome:
        self.submit(case)
        return self.outcome()

    def submit(self, case: Case) -> None:
        """Start on `case`, and leave the caller free until it asks for the `outcome`."""
        if self._is_busy or not self._process.is_alive():  # a late answer must not pass for this
            self.close()
            self._start()
        self._is_busy = True
        self._pipe.send(case)

    def outcome(self) -> Outcome:
        outcome: Outcome = self._receive(self.timeout)
        self._is_busy = False
        return outcome

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> About:
        context = multiprocessing.get_context("spawn")  # a fork would copy running thread pools
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(self.name, theirs), daemon=True)
        self._process.start()
        theirs.close()
        answer = self._receive(_START_TIMEOUT)
        if isinstance(answer, About):
            return answer
        self.close()
        if isinstance(answer, AnyopError):
            raise answer
        raise BackendError(f"{self.name} could not start: {answer.detail}")

    def _receive(self, timeout: float) -> Any:
        try:
            if self._pipe.poll(timeout):
                return self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join(timeout)
            self.close()
            code = self._process.exitcode or 0
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            return Outcome(Verdict.CRASH, f"its process ended: {cause}")
        self.close()
        return Outcome(Verdict.TIMEOUT, f"no answer in {timeout:g} s")


def _serve(name: str, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    try:
        subject = open_subject(name)
    except AnyopError as error:
        pipe.send(error)
        return
    pipe.send(About(subject.describe(), tuple(sorted(subject.caveats))))
    gc.freeze()  # or each full collection walks the imported libraries again
    try:
        while True:
            pipe.send(judge(subject, pipe.recv()))
    except EOFError:
        return
