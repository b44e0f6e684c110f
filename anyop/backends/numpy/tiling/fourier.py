"""Fourier transforms: the factors and roots of a length, for each size."""

from __future__ import annotations

import math

import numpy as np

from ....codegen.emitter import DeclinedError
from ....codegen.loop_tasks import FourierTask
from ....codegen.views import merge_axes, table
from ....framework import DType
from ....framework.lengths import computed
from ..emitter import Arguments, CpuEmitter
from ..kernels.epilogue import grid
from ..kernels.fourier import Fourier
from .loops import own_memory

#: Beyond these, the portable body is quicker: it has vectors along one signal, and a way round
#: large prime factors.
_LONGEST, _LARGEST_FACTOR = 8192, 127


def tile_fourier(emitter: CpuEmitter, task: FourierTask) -> None:
    x, y, length, lanes = task.source, task.result, task.length, emitter.target.lanes
    if length > _LONGEST:
        raise DeclinedError(f"a transform of more than {_LONGEST} points has no kernel")
    if computed(_largest_factor, length) > _LARGEST_FACTOR:
        raise DeclinedError(f"its length has a prime factor above {_LARGEST_FACTOR}")
    source, result = merge_axes([view.at(-1, 0).at(-1, 0) for view in (x, y)])
    units, sizes = grid(math.prod(source.shape[:-1]), source.shape[-1], lanes)
    passes = computed(_count_factors, length)
    arguments: Arguments = {
        **sizes,
        "length": length,
        "divisor": length if task.is_inverse else 1,
        "passes": passes,
        "factors": table(_factors, length, shape=(passes,), dtype=DType.int64),
        "roots": table(_roots, length, task.is_inverse, shape=(length, 2), dtype=x.dtype),
    }
    for name, view in ("source", x), ("result", y):
        arguments[f"{name}.count"] = view.shape[-2]
        arguments[f"{name}.step"], arguments[f"{name}.part"] = view.strides[-2:]
    own_memory(emitter, "spectra", 4 * length * lanes, x.dtype, arguments)
    kernel = Fourier(
        emitter.access("source", source, arguments),
        int(x.shape[-1]),
        task.is_mirrored,
        emitter.access("result", result, arguments).for_any_shape(),
        int(y.shape[-1]),
    )
    emitter.launch(kernel, arguments, units, units * length * 256)


def _factors(length: int) -> np.ndarray:
    """Primes, but 4 for two 2s, which is as much arithmetic in half the passes."""
    found = []
    for factor in (4, *range(2, math.isqrt(length) + 1)):
        while length % factor == 0:
            found.append(factor)
            length //= factor
    return np.array(found + [length] * (length > 1 or not found))


def _count_factors(length: int) -> int:
    return len(_factors(length))


def _largest_factor(length: int) -> int:
    return int(_factors(length).max())


def _roots(length: int, is_inverse: bool) -> np.ndarray:
    angles = np.arange(length) * (2 * np.pi / length) * (1 if is_inverse else -1)
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)
