"""Arguments that several commands take."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", help="An ONNX, TFLite or oneDNN Graph file.")
]
Inputs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[INPUT]...",
        help="A .npy, .npz or image file, in the order of the model's inputs or as NAME=FILE.",
    ),
]
Shapes = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        metavar="[NAME=]1x3x224x224",
        help="The shape of an input that has no file, and is filled with seeded random values.",
    ),
]
Mean = Annotated[
    str | None,
    typer.Option(help="Subtracted from an image scaled to [0, 1]: one value, or R,G,B."),
]
Std = Annotated[
    str | None, typer.Option(help="What an image is then divided by: one value, or R,G,B.")
]
BackendName = Annotated[str | None, typer.Option("--backend", "-b", help="See `anyop backends`.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Default: every core available.")]
Rounding = Annotated[
    str | None,
    typer.Option(help="A TFLite model's integer arithmetic: reference, tflite-micro or xnnpack."),
]
Signature = Annotated[
    str | None,
    typer.Option(help="A TFLite model's entry point, which also names its inputs and outputs."),
]
InputShapes = Annotated[
    list[str] | None,
    typer.Option(
        "--input-shape",
        metavar="NAME=N,3,H,W",
        help="Replace the shape that the file gives an input. A name or -1 is a free length.",
    ),
]
Failures = Annotated[Path, typer.Option(help="The folder for reproducers.")]
Html = Annotated[Path | None, typer.Option(help="Write one self-contained page.")]

FAILURES = Path("anyop-failures")


def finite(number: float | None) -> float | None:
    """A callback for real options: "nan" passes every range check, and then every comparison."""
    if number is not None and not math.isfinite(number):
        raise typer.BadParameter(f"{number} is not a finite number.")
    return number


def split_commas(arguments: Sequence[str] | None) -> list[str]:
    return [name for each in arguments or () for name in each.replace(",", " ").split()]
