"""Runs each check in a process of its own, since one CUDA error spoils all later work there."""

from __future__ import annotations

import os
import signal
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import get_context

from .parts import Check, Part
from .record import Record, Row, Status
from .rig import Rig


def run_part(part: Part, rig: Rig, record: Record, limit: float) -> None:
    deadline = time.monotonic() + limit
    checks = part.checks(rig)

    def run(index: int) -> None:
        # At most twice its fair share of what is left, so that a hang cannot starve the others.
        share = min(1, 2 * part.side_by_side / (len(checks) - index))
        run_check(checks[index], rig, record, share * (deadline - time.monotonic()))

    pool = ThreadPoolExecutor(1 if rig.is_rehearsal else part.side_by_side)
    try:
        list(pool.map(run, range(len(checks))))
    finally:
        pool.shutdown(cancel_futures=True)  # after Ctrl-C, no further check starts


def run_check(check: Check, rig: Rig, record: Record, seconds: float) -> None:
    if seconds <= 0:
        record.add(Row(check.name, "not run: its part had no time left", Status.FAILED))
        return
    process = get_context("spawn").Process(target=_in_its_process, args=(check, rig, record))
    process.start()
    process.join(seconds)
    if process.is_alive():
        record.add(Row(check.name, f"stopped after {seconds:.0f} s", Status.FAILED))
    elif process.exitcode:
        record.add(Row(check.name, f"its process ended with {process.exitcode}", Status.FAILED))
    process.kill()
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)  # with the workers that it started
    process.join()


def _in_its_process(check: Check, rig: Rig, record: Record) -> None:
    os.setpgrp()
    try:
        for row in check.rows(rig):
            record.add(row)
    except Exception as error:
        traceback.print_exc()
        record.add(Row(check.name, f"{type(error).__name__}: {error}", Status.FAILED))
