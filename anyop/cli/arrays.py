"""NumPy's .npy and .npz files. Nothing in them is ever unpickled."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from io import BytesIO
from tokenize import TokenError
from urllib.parse import quote
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import numpy as np
from numpy.lib import format as npy

from ..framework import DType
from ..framework.errors import AnyopError, FormatError

NPY_START, NPZ_START = npy.MAGIC_PREFIX, b"PK"

_RELATIVE_PATH = re.compile(r"(?!.:/)[^/\\%]+(/[^/\\%]+)*")


def storable(dtype: DType) -> DType:
    """The type in which a file holds `dtype`: the format names no narrow type but float16."""
    return dtype if dtype is DType.float16 else dtype.carrier


def archive_key(name: str) -> str:
    """`name`, percent-encoded if unzipping would write it elsewhere or under another name."""
    is_plain = name.isprintable() and _RELATIVE_PATH.fullmatch(name)
    return name if is_plain and not {".", ".."} & {*name.split("/")} else quote(name, safe="")


def decode_npy(content: bytes) -> np.ndarray:
    """The array, in C order and this machine's byte order."""
    file = BytesIO(content)
    try:
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if min(shape, default=0) < 0:
            raise ValueError(f"its shape is {shape}")
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise FormatError(f"this is not a .npy file, or its header is cut short: {error}") from None
    if dtype.hasobject:
        hint = "Save one array of numbers with numpy.save, or several with numpy.savez."
        raise FormatError("this holds pickled Python objects, which are never loaded", hint=hint)
    if dtype.kind not in "biufc":
        hint = "Save a type that NumPy lacks, such as bfloat16, as float32."
        fact = f"this holds elements of type {dtype}, not numbers"
        raise FormatError(fact, hint=hint if dtype.kind == "V" else "")
    present, needed = len(content) - file.tell(), math.prod(shape) * dtype.itemsize
    if present < needed:
        raise FormatError(f"this is cut short: it has {present:,} of its {needed:,} bytes of data")
    array = np.load(BytesIO(content), allow_pickle=False)
    return np.asarray(array, dtype.newbyteorder("="), order="C")


def decode_npz(content: bytes) -> dict[str, np.ndarray]:
    try:
        with ZipFile(BytesIO(content)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
    except (BadZipFile, ZlibError, EOFError, OSError, RuntimeError, ValueError) as error:
        raise FormatError(f"this .npz file is cut short or damaged: {error}") from None
    if not members:
        raise FormatError("this archive holds no arrays")
    arrays = {}
    for name, member in members.items():
        if not name.endswith(".npy"):
            hint = "Save tensors with numpy.savez; torch.save writes pickles."
            raise FormatError(f"this archive holds {name!r}, which is no array", hint=hint)
        try:
            arrays[name.removesuffix(".npy")] = decode_npy(member)
        except AnyopError as error:
            raise FormatError(f"in {name!r}, {error.args[0]}", hint=error.hint) from None
    return arrays


def encode_npy(array: np.ndarray) -> memoryview:
    content = BytesIO()
    np.save(content, np.asarray(array, storable(DType.of(array.dtype)).numpy))
    return content.getbuffer()


def encode_npz(arrays: Mapping[str, np.ndarray]) -> memoryview:
    """numpy.savez takes names as keywords, so it would refuse an output called "file"."""
    content = BytesIO()
    with ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            archive.writestr(f"{archive_key(name)}.npy", encode_npy(array))
    return content.getbuffer()
