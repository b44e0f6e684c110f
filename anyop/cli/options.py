"""Arguments that several commands take."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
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
    str, typer.Option(help="Subtracted from an image scaled to [0, 1]: one value, or R,G,B.")
]
Std = Annotated[str, typer.Option(help="What an image is then divided by: one value, or R,G,B.")]
BackendName = Annotated[str | None, typer.Option("--backend", "-b", help="See `anyop backends`.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Default: every core available.")]
Rounding = Annotated[
    str | None,
    typer.Option(help="A TFLite model's integer arithmetic: reference, tflite-micro or xnnpack."),
]
