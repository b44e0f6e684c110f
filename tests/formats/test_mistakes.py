"""Files as people really have them: the wrong ones are named, and the right ones work."""

import gzip
import io
import json
import pickle
import zipfile

import numpy as np
import pytest

import anyop
from anyop.framework.errors import FileError, FormatError
from tests.formats.onednn.cases import RECIPES
from tests.formats.onednn.graphs import Values
from tests.formats.onnx.models import parse
from tests.formats.tflite.models import pack
from tests.formats.tflite.test_load import dense

ONNX = parse("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Mul(x, w) }")
MODELS = {
    "onnx": ONNX.SerializeToString(),
    "tflite": pack(dense()[0]),
    "json": next(iter(RECIPES.values()))(Values(0)).text.encode(),
}


def zipped(name):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(name, b"")
    return content.getvalue()


@pytest.mark.parametrize("suffix", MODELS)
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (b"\n\n<!DOCTYPE html>\n<html>", "HTML"),
        (b"\xef\xbb\xbf<HTML><head>", "HTML"),
        (zipped("model.onnx"), "zip archive"),
        (zipped("archive/data.pkl"), "PyTorch checkpoint"),
        (gzip.compress(MODELS["onnx"], mtime=0), "gzip archive"),
        (pickle.dumps({}, 4), "never unpickles"),
        (b'\x0a\0\0\0\0\0\0\0{"w": {}}', "safetensors"),
        (b'{"hidden_size": 384}', "not a oneDNN graph"),
        (b"[1, 2]", "not a oneDNN graph"),
    ],
)
def test_the_wrong_file_is_named(content, words, suffix, tmp_path):
    (path := tmp_path / f"model.{suffix}").write_bytes(content)
    with pytest.raises(FormatError, match=f"(?s)model.{suffix}.*{words}"):
        anyop.load(path)


@pytest.mark.parametrize("content", MODELS.values(), ids=MODELS)
def test_a_download_that_stopped_anywhere_is_said_to_be_cut_short(content):
    for length in range(8, len(content) - 8, 7):
        with pytest.raises(FormatError, match="cut short"):
            anyop.load(content[:length])


@pytest.mark.parametrize(("name", "words"), [("none.onnx", "No such file"), (".", "a folder")])
def test_what_is_no_file_is_named(name, words, tmp_path):
    with pytest.raises(FileError, match=words):
        anyop.load(tmp_path / name)


@pytest.mark.parametrize("suffix", MODELS)
@pytest.mark.parametrize("name", ["MODEL.{}", "mes modèles/réseau (1).{}", "model", "model.bin"])
def test_the_name_does_not_matter(name, suffix, tmp_path):
    path = tmp_path / name.format(suffix.upper())
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(MODELS[suffix])
    assert str(anyop.load(path)) == str(anyop.load(MODELS[suffix]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it(encoding):
    text = json.dumps(json.loads(MODELS["json"]), indent=2).replace("\n", "\r\n")
    assert str(anyop.load(text.encode(encoding))) == str(anyop.load(MODELS["json"]))


def test_a_failed_save_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def no_room(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "model.onnx").write_bytes(b"old")
    monkeypatch.setattr("os.fsync", no_room)
    with pytest.raises(FileError, match="No space left"):
        anyop.save(anyop.load(ONNX), path)
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {path.name: b"old"}


def test_a_bool_stored_as_any_byte_is_true():
    model = parse("g (bool[2] x) => (bool[2] y) <bool[2] w = {1, 0}> { y = Equal(x, w) }")
    model.graph.initializer[0].ClearField("int32_data")
    model.graph.initializer[0].raw_data = b"\x02\x00"
    assert anyop.compile(anyop.load(model))(np.array([True, False]))["y"].all()
