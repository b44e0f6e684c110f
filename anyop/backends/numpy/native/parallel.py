"""Compiles many kernels on several cores.

That takes processes, since llvmlite lets only one thread into LLVM at a time. Whatever goes wrong
with one costs only time: this process then compiles its share.
"""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import llvmlite

from . import emit
from .machines import Cpu

_KERNELS_PER_PROCESS = 4  # at least; starting one takes as long as compiling two

machine = cache(emit.new_machine)


def object_codes(texts: Iterable[str], count: int, cpu: Cpu, cores: int) -> list[bytes]:
    """For `count` modules of IR, which may be generated while the processes start."""
    wanted = min(cores, count // _KERNELS_PER_PROCESS)
    if wanted < 2 or not _can_start_python():
        return emit.object_codes(list(texts), machine(*cpu))
    with ExitStack() as stack:
        helpers = [stack.enter_context(_Helper(cpu)) for _ in range(wanted)]
        every = list(texts)
        for text in sorted(every, key=len, reverse=True):  # its length tells how long each takes
            min(helpers, key=lambda helper: sum(map(len, helper.texts))).texts.append(text)
        for helper in helpers:
            helper.begin()
        codes = {text: code for helper in helpers for text, code in helper.results()}
    return [codes[text] for text in every]


def _can_start_python() -> bool:
    """In a frozen or embedded program, `sys.executable` would start that program again."""
    return Path(sys.executable or "").name.lower().startswith("python")


class _Helper:
    def __init__(self, cpu: Cpu) -> None:
        self.texts: list[str] = []
        self._cpu = cpu
        self._process: Popen[bytes] | None = None
        command = [sys.executable, "-P", "-S", emit.__file__, *cpu]
        settings = os.environ | {"PYTHONPATH": str(Path(llvmlite.__file__).parents[1])}
        with suppress(OSError):
            self._process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=settings)

    def begin(self) -> None:
        if self._process and self._process.stdin:
            with suppress(OSError), self._process.stdin as requests:
                pickle.dump(self.texts, requests)

    def results(self) -> Iterable[tuple[str, bytes]]:
        if self._process and self._process.stdout:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                return zip(self.texts, pickle.load(self._process.stdout), strict=True)
        return zip(self.texts, emit.object_codes(self.texts, machine(*self._cpu)), strict=True)

    def __enter__(self) -> _Helper:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            with suppress(OSError), self._process:  # which closes its pipes and waits for it
                self._process.kill()
