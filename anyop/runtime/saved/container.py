"""The bytes of a saved model: a preamble, the arrays, the documents, and a table of them.

Documents and the table are JSON. Arrays are little-endian and lie as they did in memory, so they
are used where they are mapped. The table also has a CRC-32 for each piece of all that precedes it.
"""

from __future__ import annotations

import json
import mmap
import os
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from threading import Thread
from typing import Any

import numpy as np

from ...framework.errors import FileError, FormatError, UnsupportedError
from ...framework.memory import ALIGNMENT, address_of, allocate, bytes_under, release_pages

MAGIC = b"\x89anyop\r\n"
VERSION = 1

#: The magic bytes, the version, the table's checksum, the table's offset and the file's length.
_PREAMBLE = struct.Struct("<8sIIQQ")
_PIECE = 16 << 20  # bytes under one checksum
_MOST_CHECKERS = 3  # threads, each of which has one piece in memory at a time
_LARGEST_ITEM = 16  # bytes
_AGAIN = "Copy it again, or save the model again."


class Writer:
    """Collects the contents of a file. Arrays that share memory share bytes in the file too."""

    def __init__(self) -> None:
        self._arrays: list[np.ndarray] = []
        self._documents: dict[str, bytes] = {}

    def add_array(self, array: np.ndarray) -> int:
        """The number by which `Reader.array` finds it."""
        self._arrays.append(array)
        return len(self._arrays) - 1

    def add_document(self, name: str, content: Any) -> None:
        self._documents[name] = _as_json(content)

    def chunks(self) -> list[bytes | memoryview]:
        """The whole file, in which no array has been copied."""
        body, offsets = _laid_out(self._arrays, _PREAMBLE.size)
        end, documents = _PREAMBLE.size + sum(map(len, body)), {}
        for name, text in self._documents.items():
            documents[name] = end, len(text), zlib.crc32(text)
            body.append(text)
            end += len(text)
        pieces = list(_checksums(body, _PREAMBLE.size))
        table = _as_json({"arrays": offsets, "documents": documents, "pieces": pieces})
        preamble = _PREAMBLE.pack(MAGIC, VERSION, zlib.crc32(table), end, end + len(table))
        return [preamble, *body, table]


def _as_json(content: Any) -> bytes:
    return json.dumps(content, separators=(",", ":")).encode()


def _laid_out(arrays: Sequence[np.ndarray], end: int) -> tuple[list[bytes | memoryview], list[int]]:
    """The bytes that follow offset `end`, and the offset of each array's first element.

    Arrays are taken in the order of their addresses, so one that overlaps those before it adds
    only what lies beyond them.
    """
    chunks: list[bytes | memoryview] = []
    offsets = [0] * len(arrays)
    memories = {i: bytes_under(array) for i, array in enumerate(arrays) if array.size}
    written = 0  # the address up to which memory is in the file
    for start, i in sorted((address_of(memory), i) for i, memory in memories.items()):
        if start >= written:
            # On a cache line, or as far past one as it takes to keep every element aligned.
            chunks.append(bytes(-end % ALIGNMENT + start % _LARGEST_ITEM))
            end, written = end + len(chunks[-1]), start
        offsets[i] = end + address_of(arrays[i]) - written
        chunks.append(memories[i][written - start :].data)
        end, written = end + len(chunks[-1]), written + len(chunks[-1])
    return chunks, offsets


def _checksums(chunks: Iterable[bytes | memoryview], start: int) -> Iterator[tuple[int, int, int]]:
    """The offset, length and checksum of each piece of `chunks`, which begin at `start`."""
    length = checksum = 0
    for chunk in chunks:
        rest = memoryview(chunk)
        while rest:
            part, rest = rest[: _PIECE - length], rest[_PIECE - length :]
            length, checksum = length + len(part), zlib.crc32(part, checksum)
            if length == _PIECE:
                yield start, length, checksum
                start, length, checksum = start + length, 0, 0
    yield start, length, checksum


class Reader:
    """A mapped file. Other threads check its arrays, which must not be used before `verify`."""

    def __init__(self, source: Path | bytes) -> None:
        self._content = content = _mapped(source)
        table = json.loads(_table_of(content))
        self._offsets, self._documents = table["arrays"], table["documents"]
        self._unchecked = iter(table["pieces"])
        self._is_damaged = False
        spare_cores = (os.cpu_count() or 1) - 1
        count = min(len(table["pieces"]) - 1, spare_cores, _MOST_CHECKERS)
        self._checkers = [Thread(target=self._check, name="anyop") for _ in range(count)]
        for thread in self._checkers:
            thread.start()

    def verify(self) -> None:
        """Return once every byte is known to be as it was written."""
        self._check()
        while self._checkers:
            self._checkers.pop().join()
        if self._is_damaged:
            raise _damaged()

    def __contains__(self, name: str) -> bool:
        return name in self._documents

    def document(self, name: str) -> Any:
        return json.loads(_checked(self._content, *self._documents[name]))

    def array(
        self, number: int, dtype: np.dtype[Any], shape: Sequence[int], strides: Sequence[int]
    ) -> np.ndarray:
        return np.ndarray(shape, dtype, self._content, self._offsets[number], strides)

    def _check(self) -> None:
        for offset, length, checksum in self._unchecked:
            piece = self._content[offset : offset + length]
            if zlib.crc32(piece.data) != checksum:
                self._is_damaged = True
            release_pages(piece)  # no call reads the source's weights, nor most of an embedding


def _mapped(source: Path | bytes) -> np.ndarray:
    """Bytes are copied, since kernels count on packed weights that start on a cache line."""
    if isinstance(source, bytes):
        copy = allocate([len(source)], np.dtype(np.uint8))
        copy[:] = np.frombuffer(source, np.uint8)
        copy.flags.writeable = False
        return copy
    try:
        with source.open("rb") as file:
            if not os.fstat(file.fileno()).st_size:  # which cannot be mapped
                return np.zeros(0, np.uint8)
            return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    except (OSError, ValueError) as error:  # the second is for a name that no file can have
        reason = getattr(error, "strerror", None) or error
        raise FileError(f"cannot be read: {reason}") from None


def _table_of(content: np.ndarray) -> bytes:
    if content[: len(MAGIC)].tobytes() != MAGIC:
        hint = "Read an ONNX, TFLite or oneDNN Graph file with anyop.load."
        raise FormatError("this is not a model that Model.save has written", hint=hint)
    if len(content) < _PREAMBLE.size:
        raise FormatError("this saved model is cut short", hint=_AGAIN)
    _, version, checksum, offset, length = _PREAMBLE.unpack_from(content.data)
    if version > VERSION:
        fact = f"this saved model has version {version}, but the newest known is {VERSION}"
        raise UnsupportedError(fact, hint="A later anyop wrote it, unless it is damaged.")
    if len(content) < length:
        sizes = f"it has {len(content):,} bytes, but needs {length:,}"
        raise FormatError(f"this saved model is cut short: {sizes}", hint=_AGAIN)
    if not version or len(content) > length:
        raise _damaged()
    return _checked(content, offset, length - offset, checksum)


def _checked(content: np.ndarray, offset: int, length: int, checksum: int) -> bytes:
    text = content[offset : offset + length].tobytes()
    if not text or zlib.crc32(text) != checksum:
        raise _damaged()
    return text


def _damaged() -> FormatError:
    return FormatError("this saved model is damaged: a checksum does not match", hint=_AGAIN)
