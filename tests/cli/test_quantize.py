from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import anyop
from tests.quantization.models import error, images, loaded, network

INT8 = ("optimize", "net.onnx", "samples", "--precision", "int8", "-o", "out.onnx")


@pytest.fixture
def cli(cli):
    anyop.save(network(), "net.onnx")
    Path("samples/cats").mkdir(parents=True)
    for number, sample in enumerate(images(8)):
        np.savez(f"samples/cats/{number}.npz", **sample)
    return cli


def test_a_folder_as_users_keep_it_gives_a_model_and_two_reports(cli):
    Image.radial_gradient("L").resize((12, 12)).save("samples/Photo=1.JPG")
    for stray in "labels.txt", ".DS_Store", "._Photo.JPG":
        Path("samples", stray).write_text("no sample")
    status, text = cli(*INT8, "--mean", "0.5", "--budget", "0.5", "--html", "report.html")
    assert status == 0 and error(anyop.load("out.onnx"), network(), images(4, seed=1)) < 0.02
    for report in text, Path("report.html").read_text():
        assert all(word in report for word in ("MB", " ms", "error of logits", "depthwise"))
    assert "<rect" in Path("report.html").read_text()


def test_weights_need_no_samples_and_names_stay_text(cli):
    text = 'g (float[1, 64] x) => (float[] y) { ["<script>"] y = MatMul (x, w) }'
    anyop.save(loaded(text, w=np.eye(64)), "dense.onnx")
    status, text = cli("optimize", "dense.onnx", "--precision", "int4-weights", "--html", "r.html")
    assert status == 0 and "Give samples" in text and "Nothing was saved" in text
    assert "&lt;script&gt;" in (page := Path("r.html").read_text()) and "<script" not in page


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"picture": np.zeros((1, 3, 8, 8), np.float32)}, "picture"),
        ({"image": np.zeros((1, 4, 8, 8), np.float32)}, "[1, 4, 8, 8]"),
        ({"image": np.full((1, 3, 8, 8), np.nan, np.float32)}, "NaN"),
    ],
)
def test_a_bad_sample_is_named_and_nothing_is_written(cli, arrays, message):
    np.savez("samples/odd.npz", **arrays)
    status, text = cli(*INT8, "--html", "report.html")
    assert status == 1 and "odd.npz" in text and message in text
    assert not Path("out.onnx").exists() and not Path("report.html").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--precision", "int8"), "needs samples"),
        (("empty", "--precision", "int8"), "has no images"),
        (("missing", "--precision", "int8"), "cannot be read"),
        (("samples", "--precision", "int8", "--mean", "1"), "no sample is one"),
        (("samples", "--precision", "int8", "--skip", "FoldAffine"), "its own passes"),
        (("--budget", "0.1"), "are for quantising"),
    ],
)
def test_mistakes_are_refused(cli, arguments, message):
    Path("empty").mkdir()
    status, text = cli("optimize", "net.onnx", *arguments, "-o", "out.onnx")
    assert status == 1 and message in text and not Path("out.onnx").exists()
