"""The samples that a model is calibrated on, from the files and folders on the command line."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..framework import Graph
from ..framework.errors import AnyopError, InputError
from ..quantization.samples import Sample, located, require_fit
from .inputs import read_inputs

_ARRAYS = (".npy", ".npz")
_IMAGES = (".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp")


def sample_files(arguments: Sequence[str]) -> list[Path]:
    """Each file is one sample. A folder gives the arrays and images in it and in its subfolders."""
    found: list[Path] = []
    for path in map(Path, arguments):
        if not os.path.isdir(path):
            found.append(path)
        elif inside := sorted(each for each in path.rglob("*") if _is_sample(each, path)):
            found += inside
        else:
            raise InputError("this folder has no images, and no .npy or .npz files").at(str(path))
    return found


def read_samples(
    graph: Graph, files: Sequence[Path], mean: str | None, std: str | None
) -> Iterator[Sample]:
    """The samples are read one at a time, so that any number of them fits in memory."""
    if (mean or std) and all(path.suffix.lower() in _ARRAYS for path in files):
        raise InputError("--mean and --std apply to images, and no sample is one")
    for path in files:
        scaling = (None, None) if path.suffix.lower() in _ARRAYS else (mean, std)
        feeds = read_inputs(graph, [str(path)], *scaling)
        try:
            yield require_fit(graph, feeds)
        except AnyopError as error:
            raise located(error, str(path)) from None


def _is_sample(path: Path, folder: Path) -> bool:
    """Hidden files, such as the ._photo.jpg that macOS leaves, are not."""
    is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
    return path.suffix.lower() in _ARRAYS + _IMAGES and not is_hidden and not path.is_dir()
