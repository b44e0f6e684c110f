"""The inputs that a model is calibrated on: checked once, and then read as often as needed."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO, Any, TypeAlias, overload

import numpy as np

from ..framework import Array, DType, Graph, Kind
from ..framework.errors import AnyopError, InputError
from ..framework.namespace import HOST, namespace_of
from ..runtime.signature import admit, arrange, map_tensors, require_arrays, tensors

Sample: TypeAlias = dict[str, Array]


def checked(graph: Graph, samples: Iterable[object]) -> Iterator[Sample]:
    """Each sample as NumPy arrays, once it is known to fit `graph`."""
    for number, sample in enumerate(samples):
        try:
            yield require_fit(graph, sample)
        except AnyopError as error:
            raise located(error, f"sample {number}") from None


def require_fit(graph: Graph, sample: object) -> Sample:
    """`sample` as NumPy arrays, if it has the graph's inputs and all their values are finite."""
    if not isinstance(sample, Mapping) or not all(isinstance(name, str) for name in sample):
        names = ", ".join(f"{value.name!r}: ..." for value in graph.inputs)
        fact = f"a sample is a dict of inputs by name, not {type(sample).__name__}"
        raise InputError(fact, hint=f"Write it as {{{names}}}.")
    given = arrange(graph, (), sample)
    require_arrays(graph, given)
    arrays = admit(graph, HOST, [map_tensors(to_host, x) for x in given])
    named = {value.name: x for value, x in zip(graph.inputs, arrays, strict=True)}
    for name, x in named.items():
        reals = (each for each in tensors([x]) if DType.of(each.dtype).kind in Kind.INEXACT)
        if not all(np.isfinite(each).all() for each in reals):
            raise InputError(f"the input {name!r} has values that are NaN or infinite")
    return named


def located(error: AnyopError, place: str) -> AnyopError:
    """`error`, with the sample or its file in front of the node or input that it names."""
    error.where = f"{place}, {error.where}" if error.where else place
    return error


def to_host(x: Array) -> np.ndarray:
    return namespace_of(x).to_host(x)


class Stored(Sequence[Sample]):
    """Samples in a temporary file, of which only the one being read is in memory."""

    def __init__(self, file: IO[bytes], offsets: Sequence[int]) -> None:
        self._file, self._offsets = file, offsets

    def __len__(self) -> int:
        return len(self._offsets)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> Stored: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Stored(self._file, self._offsets[index])
        self._file.seek(self._offsets[index])
        return pickle.load(self._file)  # the file has no name, so only `stored` wrote to it

    def split(self, every: int) -> tuple[Stored, Stored]:
        """Most of the samples, and one in `every` of them, which includes the last."""
        few = self._offsets[::-every][::-1]
        most = sorted({*self._offsets} - {*few})
        return Stored(self._file, most), Stored(self._file, few)

    def spread(self, count: int) -> Stored:
        """At most `count` samples, from all over the sequence."""
        return self[:: max(len(self) // count, 1)][:count]


@contextmanager
def stored(samples: Iterable[Sample]) -> Iterator[Stored]:
    """Calibration takes several passes, and a generator allows only one."""
    with TemporaryFile() as file:
        offsets = []
        for sample in samples:
            offsets.append(file.tell())
            pickle.dump(sample, file, pickle.HIGHEST_PROTOCOL)
        yield Stored(file, offsets)
