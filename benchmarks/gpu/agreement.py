"""Checks of results: the conformance suite, int8 bits, CUDA streams and foreign arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

import anyop
from anyop import ops
from anyop.conformance.results import Report
from anyop.conformance.runner import Runner
from anyop.conformance.selection import Selection
from anyop.conformance.worker import Worker
from anyop.formats.files import write_file
from anyop.framework.registry import get_backend

from .. import zoo
from .record import Row, Status, holding
from .rig import BACKENDS, Rig, on_host


def describe(backend: str, rig: Rig) -> Iterator[Row]:
    yield Row(backend, get_backend(rig.backend(backend)).describe(), Status.OK)


def conformance(backend: str, names: Sequence[str], rig: Rig) -> Iterator[Row]:
    """A row for each op that fails, and one for them all. The report grows op by op."""
    share = 0.01 if rig.is_rehearsal else 1
    selection = Selection(examples=rig.examples, graphs=rig.examples, share=share)
    with Worker(rig.subject(backend)) as worker:
        report = Report(selection.seed, rig.examples, {worker.name: worker.about}, share=share)
        runner = Runner([worker], rig.folder / "failures", selection)
        for op in names:
            results = list(runner.run(op))
            report.results += results
            write_file(rig.folder / f"{backend}-{names[0]}.json", report.to_json().encode())
            if failures := [each for each in results if each.is_failure]:
                first = f"{failures[0].case}: {failures[0].detail}"
                yield Row(f"{op} on {backend}", f"{len(failures)} fail, as {first}", Status.FAILED)
                worker.close()  # the next op gets a CUDA context that has met no error
    counts = report.total(worker.name).counts
    result = ", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items()))
    yield Row(f"{names[0]} and more on {backend}", result, holding(report.passed))


def same_bits(name: str, backend: str, rig: Rig) -> Iterator[Row]:
    graph, x = anyop.load(zoo.model(name)), zoo.feeds(name)["input"]
    want = anyop.compile(graph, "numpy")(x)["output"]
    model, placed = rig.compile(graph, backend), rig.put(x, backend)
    # From the second call on, cupy replays CUDA graphs.
    wrong = max(np.sum(on_host(model(placed)["output"]) != want) for _ in range(3))
    yield Row(f"{name} on {backend}", f"{wrong} values differ from the CPU's", holding(not wrong))


def cuda_streams(rig: Rig) -> Iterator[Row]:
    """Calls from two streams share the model's arena, and must not meet in it."""
    name = rig.sizes.int8_models[-1]
    model = rig.compile(anyop.load(zoo.model(name)), "cupy")
    inputs = [rig.put(zoo.feeds(name, seed)["input"], "cupy") for seed in range(2)]
    alone = [on_host(model(x)["output"]) for x in inputs]
    cuda = get_backend(rig.backend("cupy")).device().cupy.cuda
    streams, results = [cuda.Stream(non_blocking=True) for _ in inputs], []
    for _ in range(rig.sizes.calls):
        for stream, x, want in zip(streams, inputs, alone, strict=True):
            with stream:
                results.append((model(x)["output"], want))
    for stream in streams:
        stream.synchronize()
    wrong = sum(not np.array_equal(on_host(got), want) for got, want in results)
    yield Row("two CUDA streams", f"{wrong} of {len(results)} calls differ", holding(not wrong))


def exchange(source: str, rig: Rig) -> Iterator[Row]:
    """A backend that is chosen by name takes the arrays of any library."""
    host = np.arange(-3, 3, dtype=np.float32)
    x = rig.pinned(host) if source == "pinned" else rig.put(host, source)
    for backend in ("numpy", *BACKENDS):
        with anyop.use_backend(rig.backend(backend)):
            got = on_host(ops.quantize(x, scales=0.5, zps=1))
        is_right = np.array_equal(got, 2 * host + 1)
        yield Row(f"{source} arrays on {backend}", str(got), holding(is_right))
