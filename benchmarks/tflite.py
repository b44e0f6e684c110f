"""A TFLite model on the numpy backend, beside LiteRT with XNNPACK on as many threads.

    python benchmarks/tflite.py MODEL.tflite [--threads 2] [--rounding reference] [--limit 1.25]

Each engine has a process of its own, so that no thread pool spins during the other's turn. Turns
alternate, and medians are compared. Exits 1 above the limit, or if anyop's result is not that of
the LiteRT kernels whose rounding it has.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

# This file's folder comes first on the path, where its name would hide the schema's package.
sys.path = [each for each in sys.path if Path(each) != Path(__file__).resolve().parent]

ROUNDS = 5
SECONDS_PER_TURN = 0.4

Arrays = list[np.ndarray]
Engine = Callable[[Arrays], Arrays]

_worker: dict[str, Engine] = {}


def anyop_engine(options: argparse.Namespace) -> Engine:
    import anyop

    graph = anyop.load(options.model, rounding=options.rounding)
    model = anyop.compile(graph, backend="numpy", threads=options.threads)
    return lambda inputs: list(model(*inputs).values())


def litert_engine(options: argparse.Namespace, kernels: str = "AUTO") -> Engine:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        options.model,
        num_threads=options.threads,
        experimental_op_resolver_type=OpResolverType[kernels],
    )
    interpreter.allocate_tensors()
    sources = [port["index"] for port in interpreter.get_input_details()]
    results = [port["index"] for port in interpreter.get_output_details()]

    def run(inputs: Arrays) -> Arrays:
        for index, x in zip(sources, inputs, strict=True):
            interpreter.set_tensor(index, x)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in results]

    return run


def noise(path: str) -> Arrays:
    from ai_edge_litert.interpreter import Interpreter

    rng, ports = np.random.default_rng(0), Interpreter(path).get_input_details()
    draws = ((rng.integers(0, 256, port["shape"]), np.dtype(port["dtype"])) for port in ports)
    return [(x if dtype.itemsize == 1 else x / 256).astype(dtype) for x, dtype in draws]


def start(
    make: Callable[[argparse.Namespace], Engine], options: argparse.Namespace, inputs: Arrays
) -> Arrays:
    _worker["engine"] = make(options)
    return _worker["engine"](inputs)


def turn(inputs: Arrays) -> list[float]:
    engine, times = _worker["engine"], []
    end = time.perf_counter() + SECONDS_PER_TURN
    while len(times) < 3 or time.perf_counter() < end:
        began = time.perf_counter()
        engine(inputs)
        times.append(time.perf_counter() - began)
    time.sleep(0.15)  # lets this engine's threads stop spinning
    return times


def agree(got: np.ndarray, want: np.ndarray) -> bool:
    allowed = 1e-3 * np.abs(want).max() if want.dtype.kind == "f" else 0
    return got.shape == want.shape and np.allclose(got, want, rtol=0, atol=allowed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounding", choices=("reference", "xnnpack"), default="reference")
    parser.add_argument("--limit", type=float, default=1.25)
    options = parser.parse_args()

    inputs, spawn = noise(options.model), get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as ours, ProcessPoolExecutor(1, spawn) as theirs:
        got = ours.submit(start, anyop_engine, options, inputs).result()
        want = theirs.submit(start, litert_engine, options, inputs).result()
        times: dict[ProcessPoolExecutor, list[float]] = {ours: [], theirs: []}
        for _ in range(ROUNDS):
            for pool, taken in times.items():
                taken += pool.submit(turn, inputs).result()
    if options.rounding == "reference":
        want = litert_engine(options, "BUILTIN_REF")(inputs)

    anyop_ms, litert_ms = (statistics.median(taken) * 1e3 for taken in times.values())
    is_right = all(agree(a, b) for a, b in zip(got, want, strict=True))
    print(
        f"{Path(options.model).name}, {options.threads} threads: anyop {anyop_ms:.2f} ms, "
        f"LiteRT with XNNPACK {litert_ms:.2f} ms, ratio {anyop_ms / litert_ms:.2f}; "
        f"the result {'is' if is_right else 'IS NOT'} that of LiteRT's {options.rounding} kernels"
    )
    return int(not is_right or anyop_ms > options.limit * litert_ms)


if __name__ == "__main__":
    sys.exit(main())
