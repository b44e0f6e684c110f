import os
from io import BytesIO
from pathlib import PurePosixPath, PureWindowsPath
from urllib.parse import unquote
from zipfile import ZipFile

import ml_dtypes
import numpy as np
import pytest

from anyop.cli.arrays import decode_npy, decode_npz, encode_npz
from anyop.framework.errors import FormatError

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def saved(save, *arrays, **named):
    save(content := BytesIO(), *arrays, **named)
    return content.getvalue()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("x", [np.asfortranarray(X), X.astype(">f4"), X[0, 0, 1], X[:0]])
def test_any_layout_and_byte_order_is_read_as_a_plain_array(x, version):
    got = decode_npy(saved(np.lib.format.write_array, np.asarray(x), version))
    np.testing.assert_array_equal(got, np.asarray(x, np.float32), strict=True)
    assert got.flags.c_contiguous


@pytest.mark.parametrize(
    ("decode", "save"),
    [(decode_npy, np.save), (decode_npz, np.savez), (decode_npz, np.savez_compressed)],
)
def test_a_file_cut_anywhere_is_said_to_be(decode, save):
    content = saved(save, X)
    for length in range(len(content)):
        with pytest.raises(FormatError, match="cut short"):
            decode(content[:length])


def test_a_header_that_promises_terabytes_allocates_nothing():
    header = {"descr": "<f4", "fortran_order": False, "shape": (1 << 40,)}
    with pytest.raises(FormatError, match="it has 0 of its 4,398,046,511,104 bytes"):
        decode_npy(saved(np.lib.format.write_array_header_1_0, header))


@pytest.mark.parametrize(("decode", "save"), [(decode_npy, np.save), (decode_npz, np.savez)])
def test_nothing_is_unpickled(decode, save, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    with pytest.raises(FormatError, match="pickled Python objects"):
        decode(saved(save, np.array([Trap()])))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("x", [np.array(["a"]), np.zeros(2, "f4,i4"), X.astype(ml_dtypes.bfloat16)])
def test_elements_must_be_numbers(x):
    with pytest.raises(FormatError, match="not numbers"):
        decode_npy(saved(np.save, x))


def test_another_kind_of_archive_is_refused():
    with ZipFile(content := BytesIO(), "w") as archive:
        archive.writestr("tensor/data.pkl", b"")
    with pytest.raises(FormatError, match=r"'tensor/data\.pkl', which is no array"):
        decode_npz(content.getvalue())


def test_an_archive_keeps_ordinary_names_and_unzips_inside_its_folder():
    ordinary = ["file", "allow_pickle", "net/Softmax:0", "y:0", "résultat 1"]
    odd = [
        "../x",
        "..%2Fx",
        "a/../../x",
        "/x",
        "a//b",
        "./a",
        "..\\x",
        "C:/x",
        "a\0b",
        "a\0c",
        "\n",
    ]
    content = encode_npz({name: np.int32(i) for i, name in enumerate(ordinary + odd)})
    loaded = np.load(BytesIO(content))
    assert loaded.files[: len(ordinary)] == ordinary
    assert [unquote(key) for key in loaded.files] == ordinary + odd
    assert [loaded[key] for key in loaded.files] == list(range(len(loaded.files)))
    for kind in (PurePosixPath, PureWindowsPath):
        paths = list(map(kind, loaded.zip.namelist()))
        assert not any(path.root or ".." in path.parts for path in paths)
