"""Reads the model that a command names, as its options say."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from ..formats import load
from ..framework import Dim, Graph
from ..framework.errors import InputError


def load_model(
    path: Path,
    signature: str | None,
    input_shapes: Sequence[str] | None,
    rounding: str | None = None,
) -> Graph:
    shapes = dict(map(_named_shape, input_shapes or ()))
    return load(path, rounding=rounding, signature=signature, shapes=shapes)


def _named_shape(argument: str) -> tuple[str, list[Dim]]:
    name, _, text = argument.rpartition("=")
    lengths = [length.strip() for length in text.split("," if "," in text else "x")]
    if not name or not all(re.fullmatch(r"-1|\w+", length) for length in lengths):
        raise InputError(f"--input-shape takes NAME=SHAPE, such as x=N,3,H,W, not {argument!r}")
    return name, [int(each) if each.removeprefix("-").isdecimal() else each for each in lengths]
