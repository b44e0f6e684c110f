"""Runs the CPU benchmarks, and writes their tables, the chart and the README's figures.

python -m benchmarks [FILE.tflite | DECODER.onnx ...] [--only SECTION ...]
"""

from __future__ import annotations

import argparse
import os
import platform
import statistics
from collections.abc import Iterable, Sequence
from importlib.metadata import version

import llvmlite.binding as llvm

from anyop.backends.numpy.native.target import current_target

from . import headline, models, operators, quantization, startup, streams, zoo
from .harness import Timing, ratio
from .machine import copy_bandwidth, peak_flops, read_bandwidth
from .pages import rewrite, table

PACKAGES = ("onnxruntime", "openvino", "torch", "jax", "opencv-python-headless", "pillow")


def times(timings: dict[str, Timing], names: Sequence[str]) -> list[str]:
    cells = [f"{timings[name].seconds * 1e3:.2f}" if name in timings else "" for name in names]
    return [*cells, f"**{ratio(timings):.2f}**"]


def models_table(rows: Sequence[models.Row]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row.timings))
    cells = [[row.name, *times(row.timings, names), f"{row.share_of_peak:.0%}"] for row in rows]
    return table(["Model", *names, "Ratio", "Of FMA peak"], cells) + mean(rows)


def mean(rows: Sequence[models.Row | operators.Row | streams.Row]) -> str:
    value = statistics.geometric_mean(ratio(row.timings) for row in rows)
    return f"\n\nGeometric mean of the ratios: {value:.2f}."


def shown(rows: Iterable[object]) -> list:
    return [print(row, flush=True) or row for row in rows]


def machine() -> str:
    return (
        f"{os.cpu_count()} cores of `{llvm.get_host_cpu_name()}` ({current_target().name}), "
        f"{platform.system()}, Python {platform.python_version()}. On two threads it reaches "
        f"{peak_flops(2) / 1e9:.0f} GFLOP/s in float32, copies at "
        f"{copy_bandwidth(2) / 1e9:.0f} GB/s and reads main memory at "
        f"{read_bandwidth(2) / 1e9:.0f} GB/s.\n"
        f"Peers: {', '.join(f'{name} {version(name)}' for name in PACKAGES)}."
    )


def models_section(names: Sequence[str]) -> str:
    return models_table(shown(models.measure(name, 2) for name in names))


def streams_section(decoders: Sequence[str]) -> str:
    rows = shown(streams.measure(name, 2) for name in [*streams.STREAMS, *decoders])
    names = list(streams.ENGINES)
    header = ["Stream", *names, "Ratio", "New over repeated", "Of bandwidth"]
    cells = (
        [r.name, *times(r.timings, names), f"{r.new_over_repeated:.2f}", r.share_of_bandwidth]
        for r in rows
    )
    return table(header, cells) + mean(rows)


def operators_section() -> str:
    rows, libraries = shown(operators.measure()), ("anyop", "torch", "opencv")
    cells = ([row.name, *times(row.timings, libraries), row.share] for row in rows)
    return table(["Call", *libraries, "Ratio", "Share"], cells) + mean(rows)


def startup_section() -> str:
    cells = ([r.name, f"{r.seconds:.2f}", f"{r.megabytes:.0f}"] for r in shown(startup.measure()))
    return table(["Runtime", "Seconds", "Peak MB"], cells)


def quantization_section() -> str:
    return table(["Measure", "anyop", "ONNX Runtime's quantiser"], shown(quantization.measure()))


def resampling_section() -> str:
    from . import resampling_agreement  # which imports JAX and torch

    return table(["`like`", "Mode", "float32", "uint8"], resampling_agreement.measure())


def main() -> None:
    sections = {
        "machine": machine,
        "two-threads": lambda: models_section(names),
        "streams": lambda: streams_section(decoders),
        "operators": operators_section,
        "startup": startup_section,
        "quantization": quantization_section,
        "resampling": resampling_section,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*")
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    options = parser.parse_args()
    decoders = [path for path in options.files if path.endswith(".onnx")]
    names = [*zoo.REPORTED, *(path for path in options.files if path not in decoders)]
    for section in options.only:
        rewrite(section, sections[section]())
    headline.write()


if __name__ == "__main__":
    main()
