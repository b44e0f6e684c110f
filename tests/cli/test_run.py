from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import anyop
from anyop.ops.elementwise import Negative, Subtract
from tests.formats.tflite.models import pack
from tests.formats.tflite.test_ports import with_signatures
from tests.passes.graphs import Sketch

MEANS = [[11.5, 35.5, 59.5]]


@pytest.mark.parametrize(
    "argument", ["x.npy", "image=x.npy", "image=~/x.npy", "named.npz", "plain.npz", "é =1.NPY", "x"]
)
def test_it_reads_arrays_and_writes_outputs(cli, argument, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    np.savez_compressed("named.npz", image=np.load("x.npy"))
    np.savez("plain.npz", np.load("x.npy"))
    for copy in ("é =1.NPY", "x"):
        Path(copy).write_bytes(Path("x.npy").read_bytes())
    status, text = cli("run", "model.onnx", argument, "-o", "out.npz", "--top", "2")
    assert status == 0
    assert [line.split()[1] for line in text.splitlines()[-2:]] == ["2", "1"]
    np.testing.assert_allclose(np.load("out.npz")["file"], MEANS)


def test_only_a_single_output_goes_into_a_npy_file(cli):
    assert cli("run", "model.onnx", "x.npy", "-o", "out.NPY").status == 0
    np.testing.assert_allclose(np.load("out.NPY"), MEANS)
    g = Sketch()
    x = g.x(2)
    anyop.save(g.done(g(Negative(), x), g(Subtract(), x, x)), "two.onnx")
    assert "has 2 outputs" in cli("run", "two.onnx", "--random", "-o", "two.npy").text


def test_unnamed_arrays_of_an_archive_go_in_order(cli):
    g = Sketch()
    anyop.save(g.done(g(Subtract(), g.x(), g.x())), "minus.onnx")
    np.savez("both.npz", np.float32(5), np.float32(3))
    assert cli("run", "minus.onnx", "both.npz").text == "y0: float32[], from 2 to 2\n"
    assert "but holds 2 arrays" in cli("run", "minus.onnx", "x0=both.npz").text


def test_a_type_that_files_cannot_name_goes_in_and_out_widened(cli):
    g = Sketch()
    anyop.save(g.done(g(Negative(), g.x(2, dtype="bfloat16"))), "half.onnx")
    np.save("exact.npy", np.float32([1.5, -3]))
    np.save("inexact.npy", np.float32([1.5, 0.1]))
    assert cli("run", "half.onnx", "exact.npy", "-o", "y.npy").status == 0
    np.testing.assert_array_equal(np.load("y.npy"), np.float32([-1.5, 3]), strict=True)
    assert "cannot hold these values exactly" in cli("run", "half.onnx", "inexact.npy").text


def test_a_photo_is_resized_and_normalised(cli):
    Image.new("RGB", (20, 9), (255, 51, 0)).save("mon café.PNG")
    options = "--mean", "0.1, 0.2, 0.3", "--std", "0.5", "-o", "out.npz"
    assert cli("run", "model.onnx", "mon café.PNG", *options).status == 0
    np.testing.assert_allclose(np.load("out.npz")["file"], [[1.8, 0, -0.6]], atol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "tea\ncafé au lait\nmilk",
        "\ufefftea\r\ncafé au lait\r\nmilk\r\n\r\n",
        "tea \rcafé au lait\rmilk",
    ],
)
def test_labels_name_the_largest_entries(cli, text):
    Path("labels.txt").write_bytes(text.encode())
    rows = cli("run", "model.onnx", "x.npy", "--labels", "labels.txt").text.splitlines()[-3:]
    assert [row.rsplit(maxsplit=3)[0] for row in rows] == ["milk", "café au lait", "tea"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("last.npy", ["ShapeError", "stem", "float32[1, 4, 6, 3]", "order=(0, 3, 1, 2)"]),
        ("double.npy", ["DTypeError", "stem", "got float64[1, 3, 4, 6]", "to float32"]),
        ("wrong.npz", ["no input named 'imag'", "did you mean 'image'", "stem"]),
        ("imag=last.npy", ["no input named 'imag'", "'image'"]),
        ("", ["'image' is missing"]),
        ("x.npy x.npy", ["more inputs were given than the 1"]),
        ("absent.npy", ["absent.npy", "No such file"]),
        ("x" * 300, ["name too long"]),
        (".", ["a folder, not a file"]),
        ("model.onnx", ["model.onnx: this is not a .npy or .npz file, nor an image"]),
        ("empty.npy", ["empty.npy: this file is empty"]),
        ("pointer.png", ["pointer.png", "Git LFS pointer"]),
        ("page.npz", ["page.npz", "HTML"]),
        ("x.npy --mean 0.5", ["apply to images"]),
        ("x.npy --labels pointer.png", ["Git LFS pointer"]),
        ("x.npy --labels four.txt", ["4 labels", "'file' has 3"]),
        ("x.npy --labels x.npy", ["x.npy: this is not UTF-8"]),
        ("x.npy --shape 1x3x4x6", ["no input left"]),
        ("--random -b tpu", ["no backend named 'tpu'"]),
        ("--shape 3by4", ["not a shape"]),
        ("--shape 1,3,4,7", ["got float32[1, 3, 4, 7]"]),
        (f"--shape {10**20}x3x4x6", ["the input 'image' would take", "limit"]),
    ],
)
def test_a_mistake_gets_a_message(cli, arguments, words):
    x = np.load("x.npy")
    np.save("last.npy", x.transpose(0, 2, 3, 1))
    np.save("double.npy", x.astype(float))
    np.savez("wrong.npz", imag=x)
    Path("empty.npy").touch()
    Path("four.txt").write_text("background\na\nb\nc\n")
    Path("page.npz").write_text("\n<!DOCTYPE html>\n<html></html>")
    Path("pointer.png").write_text("version https://git-lfs.github.com/spec/v1\noid 0\nsize 9\n")
    status, text = cli("run", "model.onnx", *arguments.split())
    assert status == 1
    assert [word for word in words if word not in text] == []


def test_a_signature_and_an_input_shape(cli):
    Path("two.tflite").write_bytes(pack(with_signatures()[0]))
    np.save("three.npy", np.float32([1, 2, 4]))
    choices = "--signature", "add", "--input-shape", "a=N", "--input-shape", "b=-1"
    assert cli("run", "two.tflite", "three.npy", "three.npy", "-o", "y.npz", *choices).status == 0
    assert np.load("y.npz")["total"].tolist() == [2, 4, 8]
    assert "It has 'add', 'subtract'" in cli("inspect", "two.tflite", "--signature", "x").text
    assert "takes NAME=SHAPE" in cli("inspect", "model.onnx", "--input-shape", "1x3").text
