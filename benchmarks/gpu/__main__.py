"""The whole first run on an NVIDIA GPU: the cupy, jax and torch backends, for results and speed.

python -m benchmarks.gpu [PART ...] [--out gpu-results] [--rehearse]

Needs CuPy, CUDA builds of torch and jax, onnxruntime (only to quantise) and the conformance extra,
but no network. Each check has a process of its own, so a crash or a hang costs only that check.
Exits with 1 if a check fails or a target is missed.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from anyop.cli.terminal import show_table

from .parts import PARTS
from .record import Record, Row, Status
from .rig import Rig
from .running import run_part

#: Seconds for one part, which leaves time to start and to stop within eight minutes.
LIMIT = 450.0


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: {' '.join(PARTS)}")
    parser.add_argument("--out", type=Path, default=Path("gpu-results"), help="for the results")
    parser.add_argument("--examples", type=int, default=4, help="conformance cases for each op")
    parser.add_argument("--limit", type=float, default=LIMIT, help="seconds for each part")
    parser.add_argument("--rehearse", action="store_true", help="on the emulator and the CPU")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}; there are: {', '.join(PARTS)}")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # three libraries share the GPU
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if options.rehearse:
        os.environ["JAX_PLATFORMS"] = "cpu"
    rig = Rig(options.out, options.examples, options.rehearse)

    rows: list[Row] = []
    for name in options.parts or PARTS:
        record = Record.start(options.out / f"{name}.jsonl", rig.is_rehearsal)
        run_part(PARTS[name], rig, record, options.limit)
        rows += record.rows()
    print()
    show_table(("check", "status", "result"), [row.cells() for row in rows])
    if rig.is_rehearsal:
        print("\nThis was a rehearsal: nothing ran on a GPU, and no time is a figure.")
    return any(row.status is not Status.OK for row in rows)


if __name__ == "__main__":
    sys.exit(main())
