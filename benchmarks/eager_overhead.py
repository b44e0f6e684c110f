"""What `anyop.ops` adds to NumPy's import, and a warm call on tiny arrays to its arithmetic.

    python benchmarks/eager_overhead.py [--rounds 30]

The arithmetic is the op's own `compute`, called directly. Each figure is the best of the rounds,
which alternate between the two. Exits 1 if a figure is above its limit.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from anyop import ops
from anyop.framework.registry import get_backend

LIMIT_MICROSECONDS = 30
LIMIT_IMPORT_SECONDS = 0.15
CALLS_PER_ROUND = 200
TIME_IMPORT = "import numpy, timeit; print(timeit.timeit('from anyop import ops', number=1))"

x = np.ones((1, 2, 4, 4), np.float32)
weight, codes = np.ones((2, 2, 3, 3), np.float32), x.astype(np.int8)

CALLS = {
    "relu": partial(ops.relu, x),
    "add": partial(ops.add, x, x),
    "matmul": partial(ops.matmul, x, x),
    "softmax": partial(ops.softmax, x),
    "conv": partial(ops.conv, x, weight, strides=2, pads=1),
    "max_pool": partial(ops.max_pool, x, 2, strides=2),
    "resample": partial(ops.resample, x, factors=(2, 2), mode="linear"),
    "quantize": partial(ops.quantize, x, 0.02, 3),
    "dequantize": partial(ops.dequantize, codes, 0.02, 3),
}


def arithmetic(call: Callable[[], Any]) -> Callable[[], Any]:
    """The body of the one op that `call` runs, on the operands that it gets."""
    backend = get_backend("numpy")
    with patch.object(backend, "run", wraps=backend.run) as run:
        call()
    run.assert_called_once()
    op, xp, operands, _ = run.call_args.args
    return partial(op.compute, xp, *operands)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=30)
    rounds = parser.parse_args().rounds
    print(f"{'µs':12}{'call':>8}{'arithmetic':>12}{'added':>8}")
    added = []
    for name, call in CALLS.items():
        pair = call, arithmetic(call)
        seconds = [[timeit.timeit(f, number=CALLS_PER_ROUND) for f in pair] for _ in range(rounds)]
        whole, body = np.min(seconds, axis=0) / CALLS_PER_ROUND * 1e6
        added.append(whole - body)
        print(f"{name:12}{whole:8.1f}{body:12.1f}{added[-1]:8.1f}")
    command = [sys.executable, "-c", TIME_IMPORT]
    importing = min(float(subprocess.check_output(command)) for _ in range(rounds))
    print(f"the import adds {importing:.3f} s")
    return int(max(added) > LIMIT_MICROSECONDS or importing > LIMIT_IMPORT_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
