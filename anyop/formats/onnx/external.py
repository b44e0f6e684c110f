"""The files beside a model that hold its weights."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx import TensorProto

from ...framework.errors import FormatError
from ...framework.limits import Limit
from ..files import map_file
from .large_files import APART

_FETCH = "Copy or download it too, into the folder of the model."


class ExternalData:
    """Those of the model at `path`, or of one that did not come from a file."""

    def __init__(self, path: Path | None, apart: Sequence[np.ndarray]) -> None:
        self.path = path
        self._apart = {str(i): data for i, data in enumerate(apart)}
        self._files: dict[Path, np.ndarray] = {}
        self._taken: Counter[Path] = Counter()

    def read(self, proto: TensorProto, length: int) -> np.ndarray:
        """The `length` bytes of a tensor, mapped."""
        where = {entry.key: entry.value for entry in proto.external_data}
        if (data := self._apart.pop(where.get(APART, ""), None)) is not None:
            if len(data) != length:
                raise FormatError(f"it has {len(data):,} bytes of data, but needs {length:,}")
            return data
        location, offset = where.get("location", ""), int(where.get("offset", 0))
        if offset < 0 or int(where.get("length", length)) != length:
            raise FormatError(f"its offset and length do not make the {length:,} bytes it needs")
        path = self._find(location)
        if path not in self._files:
            self._files[path] = map_file(path)
        data = self._files[path]
        if len(data) < offset + length:
            fact = f"{location!r} has {len(data):,} bytes, but needs {offset + length:,} or more"
            raise FormatError(fact, hint="It was cut short, or is a Git LFS pointer. " + _FETCH)
        self._taken[path] += length
        if self._taken[path] > len(data):  # tensors overlap, and each may need a copy
            Limit.constant_bytes.spend(length, "the weights that share their bytes")
        return data[offset : offset + length]

    def _find(self, location: str) -> Path:
        """A file in the model's folder, or a link there to one beside what the model links to.

        The second is how the Hugging Face cache keeps a model.
        """
        if self.path is None:
            raise FormatError("it is kept in another file, so the model must be loaded by its path")
        named = Path(os.path.abspath(self.path.parent / location))
        real, folder = (Path(os.path.realpath(each)) for each in (named, self.path.parent))
        is_beside = real.parent == Path(os.path.realpath(self.path)).parent
        is_named_inside = named.is_relative_to(os.path.abspath(self.path.parent))
        if not (real.is_relative_to(folder) or (is_beside and is_named_inside)):
            raise FormatError(f"{location!r} is, or links to, a file outside the model's folder")
        if not real.is_file():
            raise FormatError(f"its external data file {location!r} is missing", hint=_FETCH)
        return real
