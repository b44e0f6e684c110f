"""Keeps large weights in a temporary file, so that they take memory only while they are read.

Kernels read packed copies of the weights. The originals are needed again only to plan for other
sizes, or to save the model. The file has no name, so nothing can change it, and it goes when its
last array does. Mapping the model's own file instead would let a new `cp` corrupt a running model.
"""

from __future__ import annotations

import mmap
from collections.abc import Iterable
from contextlib import suppress
from tempfile import TemporaryFile

import numpy as np

from .graph import Graph
from .memory import ALIGNMENT, address_of, bytes_under, owner_of, release_pages, trim_heap
from .op import Constant

#: Smaller models, and smaller arrays, stay in memory.
LEAST_TOTAL_BYTES, LEAST_ARRAY_BYTES = 16 << 20, 16 << 10


def spilled(chunks: Iterable[bytes | memoryview]) -> list[np.ndarray]:
    """A read-only copy of each of one or more chunks. Raises OSError if no folder has room."""
    spans = []
    with TemporaryFile() as file:
        for chunk in chunks:
            file.write(bytes(-file.tell() % ALIGNMENT))
            spans.append(slice(file.tell(), file.tell() + len(chunk)))
            file.write(chunk)
        file.flush()
        content = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    return [content[span] for span in spans]


def spill_constants(graph: Graph) -> None:
    """Move the large constants that are not yet in some file, such as weights that passes made."""
    new = [c for c in _large_constants(graph) if not isinstance(owner_of(c.value), mmap.mmap)]
    if sum(bytes_under(constant.value).nbytes for constant in new) < LEAST_TOTAL_BYTES:
        return
    with suppress(OSError):  # they then stay where they are
        copies = spilled(bytes_under(constant.value).data for constant in new)
        for constant, copy in zip(new, copies, strict=True):
            # A constant is frozen, but none of its elements changes.
            object.__setattr__(constant, "value", _laid_out_like(constant.value, copy))
    trim_heap()


def _laid_out_like(array: np.ndarray, memory: np.ndarray) -> np.ndarray:
    offset = address_of(array) - address_of(bytes_under(array))
    return np.ndarray(array.shape, array.dtype, memory, offset, array.strides)


def release_constants(graph: Graph) -> None:
    """Let those that are in a file leave memory, now that they have been read."""
    for constant in _large_constants(graph):
        release_pages(bytes_under(constant.value))


def _large_constants(graph: Graph) -> list[Constant]:
    constants = dict.fromkeys(node.op for node in graph.nodes if isinstance(node.op, Constant))
    return [each for each in constants if each.value.nbytes >= LEAST_ARRAY_BYTES]
