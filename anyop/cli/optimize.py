"""anyop optimize"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated

import typer

from .. import passes as library
from ..formats import save
from ..formats.files import write_file
from ..framework import Graph
from ..framework.errors import GraphError, InputError, InvalidAttributeError
from ..passes import JoinBias, MixedPrecision, Pipeline, Report, default_pipeline
from ..passes.casts.precision import Conversion
from ..passes.rewrite import Pass
from ..quantization import Quantizer
from ..quantization.quantizer import PRECISIONS
from . import options
from .inputs import files_read, read_inputs
from .loading import load_model
from .model_files import model_files
from .outputs import check_outputs
from .quantize import quantized, timing_inputs
from .random_inputs import fill_inputs
from .samples import read_samples, sample_files
from .terminal import say, show_table


class Precision(StrEnum):
    float16 = "float16"
    bfloat16 = "bfloat16"
    int8 = "int8"
    int8_dynamic = "int8-dynamic"
    int8_weights = "int8-weights"
    int4_weights = "int4-weights"


def optimize(
    model: options.ModelPath,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[INPUT]...",
            help="Inputs as for `run`. To quantise: samples, each a file, or folders of them.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the result to this ONNX file.")
    ] = None,
    precision: Annotated[
        Precision | None,
        typer.Option(help="Convert to a half type, but for what would overflow, or quantise."),
    ] = None,
    passes: Annotated[
        str | None, typer.Option(metavar="PASS,...", help="Run just these, in this order.")
    ] = None,
    skip: Annotated[list[str] | None, typer.Option(metavar="PASS", help="Switch one off.")] = None,
    add: Annotated[
        list[str] | None,
        typer.Option(metavar="PASS", help="Run one more: anyop's, or yours as MODULE:NAME."),
    ] = None,
    list_passes: Annotated[bool, typer.Option(help="Only list the passes that would run.")] = False,
    check: Annotated[
        bool, typer.Option(help="Run the model after every pass, and stop if a result changes.")
    ] = False,
    tolerance: Annotated[
        float,
        typer.Option(
            min=0, callback=options.finite, help="The relative L2 distance that --check accepts."
        ),
    ] = 1e-4,
    native: Annotated[bool, typer.Option(help="Keep anyop's own ops in the file.")] = False,
    shape: options.Shapes = None,
    mean: options.Mean = None,
    std: options.Std = None,
    signature: options.Signature = None,
    input_shape: options.InputShapes = None,
    budget: Annotated[
        float | None,
        typer.Option(help="Keep nodes in float until the relative L2 error is below this."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE", help="Keep this node, or all that match, in float."),
    ] = None,
    block_size: Annotated[
        int | None, typer.Option(help="The weights that share a scale, if only they are rounded.")
    ] = None,
    html: options.Html = None,
    backend: options.BackendName = None,
    threads: options.Threads = None,
) -> None:
    """Optimise a model, convert it to half precision or quantise it, and save it as ONNX."""
    if precision and precision in PRECISIONS:
        if passes or skip or add or list_passes or check:
            raise InputError("quantising has its own passes, which cannot be chosen or checked")
        graph, files = load_model(model, signature, input_shape), sample_files(inputs or ())
        _check_outputs(output, html, [*model_files(model), *files])
        quantizer = Quantizer(
            read_samples(graph, files, mean, std),
            precision=precision.value,
            budget=budget,
            exclude=exclude or (),
            block_size=block_size,
            backend=backend,
            threads=threads,
            progress=True,
        )
        findings = quantized(graph, quantizer, timing_inputs(graph, files, shape, (mean, std)))
        findings.show()
        _save(findings.result.graph, output, native, model)
        if html:
            write_file(html, findings.page(model.name, precision.value).encode())
        return
    if any(each is not None for each in (budget, exclude, block_size, html, backend, threads)):
        options_given = "--budget, --exclude, --block-size, --html, --backend and --threads"
        raise InputError(f"{options_given} are for quantising", hint="Add --precision int8.")
    pipeline = _chosen(passes, options.split_commas(skip), options.split_commas(add))
    if list_passes:
        say(*pipeline.names)
        return
    if (inputs or shape) and not (precision or check):
        raise InputError("inputs are only used with --precision or --check")
    graph = load_model(model, signature, input_shape)
    _check_outputs(output, None, files_read(model, graph, inputs))
    feeds = read_inputs(graph, inputs, mean, std)
    feeds = fill_inputs(graph, feeds, shape) if shape or (check and not feeds) else feeds
    report = pipeline.run(graph, feeds if check else None, tolerance=tolerance)
    _show_stages(report, check)
    if report.change:
        raise GraphError(
            str(report.change), hint="Switch it off with --skip, or raise --tolerance."
        )
    graph = report.graph
    if precision:
        conversion = MixedPrecision(precision.value, [feeds] if feeds else []).convert(graph)
        _show_conversion(conversion)
        graph = conversion.graph
    _save(graph, output, native, model)


def _save(graph: Graph, output: Path | None, native: bool, model: Path) -> None:
    if not output:
        say("", "Nothing was saved: name a file with -o.")
        return
    save(graph, output, native=native)
    say("", f"Saved {output}: {_megabytes(output)}, from {_megabytes(model)}.")


def _check_outputs(output: Path | None, page: Path | None, read: Iterable[Path]) -> None:
    if not (output or page):
        return
    # The weights of a model too large for one file go beside it.
    check_outputs([output, output and Path(f"{output}.data"), page], read)
    if output and output.suffix.lower() in (".anyop", ".json", ".tflite"):
        fact = f"models are saved as ONNX, not as {output.suffix}"
        raise InputError(fact, hint="Name an .onnx file.")


def _chosen(passes: str | None, skip: Sequence[str], add: Sequence[str]) -> Pipeline:
    # A file keeps its QDQ groups, from which each runtime makes its own integer kernels.
    pipeline = default_pipeline().without("QdqToIntegers").adding(JoinBias())
    if passes is not None:
        pipeline = Pipeline([_find(name) for name in options.split_commas([passes])])
    return pipeline.adding(*map(_find, add)).without(*skip)


def _find(name: str) -> Callable[[Graph], Graph]:
    """A pass of ours by its name, or anyone's by its import path. A class gets its defaults."""
    if ":" in name and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found = resolve_name(name if ":" in name else f"{library.__name__}:{name}")
    except (ImportError, AttributeError, ValueError) as error:
        ours = (each for each in library.__all__ if _is_pass(getattr(library, each)))
        hint = f"anyop has {', '.join(ours)}. Name one of yours as MODULE:NAME."
        raise InvalidAttributeError(f"there is no pass {name!r}: {error}", hint=hint) from None
    refusal = f"{name} is not a pass that runs on its defaults"
    if not (callable(found) if ":" in name else _is_pass(found)):
        raise InvalidAttributeError(refusal)
    try:
        step: Callable[[Graph], Graph] = found() if isinstance(found, type) else found
    except TypeError as error:
        raise InvalidAttributeError(f"{refusal}: {error}") from None
    return step


def _is_pass(exported: object) -> bool:
    return isinstance(exported, type) and issubclass(exported, Pass)


def _show_stages(report: Report, is_checked: bool) -> None:
    header = ("pass", "rewrites", "nodes before", "after", "ms", *(["error"] if is_checked else []))
    rows: list[tuple[str | list[str], ...]] = [
        (
            stage.name,
            [f"{rule} x{count}" for rule, count in stage.rewrites.most_common()],
            str(stage.nodes_before),
            str(stage.nodes_after),
            f"{stage.seconds * 1e3:.1f}",
            *([] if stage.error is None else [f"{stage.error:.2g}"]),
        )
        for stage in report.stages
    ]
    show_table(header, rows, numeric=len(header) - 2)


def _show_conversion(conversion: Conversion) -> None:
    say()
    if conversion.kept:
        show_table(("kept in float32", "because"), conversion.kept)
    else:
        say("No node had to be kept in float32.")
    say()
    if conversion.errors:
        rows = [(name, f"{error:.2g}") for name, error in conversion.errors.items()]
        show_table(("output", "relative L2 error"), rows, numeric=1)
    else:
        say("Give sample inputs to find the nodes that would overflow, and to measure the error.")


def _megabytes(model: Path) -> str:
    sizes = (path.stat().st_size for path in model_files(model) if os.path.exists(path))
    return f"{sum(sizes) / 1e6:.4g} MB"
