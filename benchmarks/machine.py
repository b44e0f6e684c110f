"""What this machine can do at best, to hold every other figure against."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import CFUNCTYPE, c_int64
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from anyop.backends.numpy.native.compiler import KernelFunction
from anyop.backends.numpy.native.loader import compile_kernel
from anyop.backends.numpy.native.target import current_target
from anyop.framework import DType

if TYPE_CHECKING:
    from collections.abc import Callable

_CHAINS = 12
_TURNS = 5_000_000
_COPIED_BYTES = 8 << 20
_READ_BYTES = 1 << 30  # far more than any cache holds


@dataclass(frozen=True)
class _MultiplyAdds:
    def generate(self, f: KernelFunction) -> None:
        memory = f.pointer("memory", DType.float32, writes=True)
        factor, *sums = ((memory + i * f.lanes).load(f.lanes) for i in range(_CHAINS + 1))
        with f.loop(f.begin, f.end, carry=sums) as loop:
            loop.carried = [f.math("fmuladd", factor, factor, total) for total in loop.carried]
        for i, total in enumerate(loop.carried):
            (memory + i * f.lanes).store(total)


@cache
def peak_flops(threads: int) -> float:
    target = current_target()
    kernel = CFUNCTYPE(None, *[c_int64] * 4)(compile_kernel(_MultiplyAdds(), target).address)
    memory = np.zeros((_CHAINS + 1, target.lanes), np.float32)
    arguments = np.array([memory.ctypes.data])
    seconds = _best(lambda _: kernel(arguments.ctypes.data, 0, _TURNS, 0), threads)
    return threads * _TURNS * _CHAINS * target.lanes * 2 / seconds


@cache
def copy_bandwidth(threads: int) -> float:
    """Bytes read plus bytes written, each second."""
    source, target = np.ones((2, threads, _COPIED_BYTES // threads), np.uint8)
    return 2 * _COPIED_BYTES / _best(lambda i: np.copyto(target[i], source[i]), threads)


@cache
def read_bandwidth(threads: int) -> float:
    """Bytes read from main memory, each second."""
    source = np.ones((threads, _READ_BYTES // threads), np.uint8)
    return _READ_BYTES / _best(lambda i: source[i].max(), threads)


def _best(work: Callable[[int], object], threads: int) -> float:
    times = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(15):
            began = time.perf_counter()
            list(pool.map(work, range(threads)))
            times.append(time.perf_counter() - began)
    return min(times)
