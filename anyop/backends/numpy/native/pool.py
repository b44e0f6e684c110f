"""Python threads that live inside one native call, and so never need the GIL."""

from __future__ import annotations

import atexit
import ctypes
import math
import os
import sys
from contextlib import suppress
from functools import cache
from threading import Thread
from typing import Any

import numpy as np

from ....framework.container import cpu_quota
from ....framework.deadline import check_deadline
from ....framework.memory import address_of
from ....framework.preparing import preparing
from .atomics import LINE
from .loader import KernelKey, compile_kernel
from .step_loop import CHUNK_BITS, MAX_THREADS, CallerLoop, Field, Header, WorkerLoop
from .target import runnable

# A call through CFUNCTYPE releases the GIL.
_Entry = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)
_allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_release_lock", ctypes.pythonapi))

CALLER_LOOP = CallerLoop()
UNINTERRUPTED_WORK = 500_000_000  # a thread's, in about 0.1 s
_STEPS_BETWEEN_MOVES = 16
_NEXT_STEP = int(Header.NEXT_STEP)

_pools: dict[int, Pool] = {}


def available_threads() -> int:
    """How many cores this process may run on and, in a container, has the quota for."""
    return math.ceil(min(_core_count(), cpu_quota(), MAX_THREADS))


def _core_count() -> int:
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return len(cores) if cores else os.cpu_count() or 1


def run_steps(words: np.ndarray, steps: range, threads: int) -> None:
    """Run some steps of a table. A call that finds the pool busy works alone, to the same bits."""
    loop, table = _entry(CALLER_LOOP), address_of(words)
    pool = _pool(threads).address if threads > 1 else 0
    words[_NEXT_STEP] = steps.start
    while words[_NEXT_STEP] < steps.stop:  # between turns Python can act on Ctrl-C
        check_deadline()
        loop(table, UNINTERRUPTED_WORK * threads, steps.stop, pool)


class Pool:
    """`threads - 1` workers. The caller is thread 0."""

    def __init__(self, threads: int) -> None:
        words = np.zeros(Field.END + LINE, np.int64)
        self._state = state = words[-words.ctypes.data // 8 % LINE :]
        self.address = state.ctypes.data
        libc: Any = ctypes.CDLL("kernel32" if sys.platform == "win32" else None)
        give_way = libc.SwitchToThread if sys.platform == "win32" else libc.sched_yield
        functions = {Field.YIELD: give_way, Field.ACQUIRE: _acquire, Field.RELEASE: _release}
        if sys.platform == "linux" and threads <= _core_count():
            functions[Field.GET_CPU] = libc.sched_getcpu
        for field, function in functions.items():
            state[field] = ctypes.cast(function, ctypes.c_void_p).value or 0
        state[Field.THREADS] = threads
        self._workers, loop = [], _entry(WorkerLoop())
        for thread in range(1, threads):
            state[Field.LOCKS + thread] = lock = _allocate_lock()
            _acquire(lock, 1)
            self._workers.append(Thread(None, self._work, "anyop", (loop, thread), daemon=True))
            self._workers[-1].start()

    def _work(self, loop: Any, thread: int) -> None:
        """Linux often wakes a worker on the caller's core, and can leave it there for seconds."""
        loop(self.address, 0, 0, thread)
        while not self._state[Field.STOPPED]:
            allowed, announced = os.sched_getaffinity(0), int(self._state[Field.ANNOUNCED])
            with suppress(OSError):  # there may be nowhere else to go
                os.sched_setaffinity(0, allowed - {int(self._state[Field.CALLER_CPU])})
                os.sched_setaffinity(0, allowed)
            loop(self.address, (announced >> CHUNK_BITS) + _STEPS_BETWEEN_MOVES, 0, thread)

    def stop(self) -> None:
        """Join the workers: one that still ran when its code was unloaded would crash the exit."""
        self._state[Field.STOPPED] = 1
        for thread, worker in enumerate(self._workers, start=1):
            _release(int(self._state[Field.LOCKS + thread]))
            worker.join()


@cache
def _entry(generator: KernelKey) -> Any:
    return _Entry(compile_kernel(generator, runnable()[-1]).address)


def _pool(threads: int) -> Pool:
    if threads not in _pools:
        with preparing:
            if threads not in _pools:
                _pools[threads] = Pool(threads)
    return _pools[threads]


@atexit.register
def _stop_pools() -> None:
    for pool in _pools.values():
        pool.stop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pools.clear)  # a child has none of the threads
