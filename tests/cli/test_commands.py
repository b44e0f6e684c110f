import sys

import numpy as np
import pytest
from PIL import Image

import anyop
from anyop.cli import main
from anyop.framework import Builder, DType, TensorType
from anyop.ops.convolution import Conv
from anyop.ops.indexing import Pad
from anyop.ops.reduction import ReduceMean


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command in a folder with model.onnx, which gives each channel's mean."""
    build = Builder()
    x = build.input("image", TensorType(DType.float32, ("n", 3, 4, 6)))
    build.sources = ("[red]stem\x1b[2J",)
    y = build(Conv(), x, build.constant(np.eye(3, dtype=np.float32)[..., None, None]))
    build.sources = ("mirror",)
    y = build(Pad(pads_begin=(0,), pads_end=(4,), axes=(2,), mode="wrap"), y)
    monkeypatch.chdir(tmp_path)
    anyop.save(build.finish({"file": build(ReduceMean(axes=(2, 3)), y)}), "model.onnx")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["anyop", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code or 0, "".join(capsys.readouterr())

    return run


X = np.arange(72, dtype=np.float32).reshape(1, 3, 4, 6)


@pytest.mark.parametrize("argument", ["x.npy", "image=x.npy", "named.npz", "plain.npz"])
def test_run_reads_arrays_and_writes_outputs(cli, argument):
    np.save("x.npy", X)
    np.savez("named.npz", image=X)
    np.savez("plain.npz", X)
    status, text = cli("run", "model.onnx", argument, "-o", "out.npz", "--top", "2")
    assert status == 0
    assert [line.split()[1] for line in text.splitlines()[-2:]] == ["2", "1"]
    np.testing.assert_allclose(np.load("out.npz")["file"], X.mean((2, 3)))


@pytest.mark.parametrize(
    ("mode", "colour", "rgb"),
    [
        ("RGB", (255, 51, 0), (1, 0.2, 0)),
        ("RGBA", (255, 51, 0, 255), (1, 0.2, 0)),
        ("L", 51, (0.2,) * 3),
        ("I;16", 51 * 257, (0.2,) * 3),
    ],
)
def test_run_normalises_a_photo_of_any_kind_and_size(cli, mode, colour, rgb):
    Image.new(mode, (20, 9), colour).save("mon café.PNG")
    options = "--mean", "0.1,0.2,0.3", "--std", "0.5", "-o", "out.npz"
    assert cli("run", "model.onnx", "mon café.PNG", *options)[0] == 0
    want = (np.array([rgb]) - [0.1, 0.2, 0.3]) / 0.5
    np.testing.assert_allclose(np.load("out.npz")["file"], want, atol=1e-6)


def test_a_photo_is_turned_upright(tmp_path):
    from anyop.cli.images import read_image

    pixels, exif = np.arange(6, dtype=np.uint8).reshape(2, 3), Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    Image.fromarray(pixels).save(tmp_path / "a.png", exif=exif)
    got = read_image(tmp_path / "a.png", TensorType(DType.uint8, (1, None, None, 1)))
    np.testing.assert_array_equal(got[0, ..., 0], np.rot90(pixels, -1))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["last.npy"], ["ShapeError", "stem", "float32[1, 4, 6, 3]", "order=(0, 3, 1, 2)"]),
        (["double.npy"], ["DTypeError", "stem", "got float64[1, 3, 4, 6]", "to float32"]),
        (["wrong.npz"], ["no input named 'imag'", "did you mean 'image'", "stem"]),
        (["imag=last.npy"], ["no input named 'imag'", "'image'"]),
        ([], ["'image' is missing"]),
        (["absent.npy"], ["absent.npy", "No such file"]),
        (["model.onnx"], ["not a whole image"]),
        (["pickled.npy"], ["not a NumPy file of plain arrays"]),
        (["last.npy", "-o", "last.npy"], ["also an input"]),
        (["--random", "-b", "tpu"], ["no backend named 'tpu'"]),
        (["--shape", "3by4"], ["not a shape"]),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(cli, arguments, words):
    np.save("last.npy", X.transpose(0, 2, 3, 1))
    np.save("double.npy", X.astype(float))
    np.save("pickled.npy", np.array([{}]))
    np.savez("wrong.npz", imag=X)
    status, text = cli("run", "model.onnx", *arguments)
    assert status == 1
    assert [word for word in words if word not in text] == []
    assert "Traceback" not in text and "\x1b" not in text


def test_inspect_and_bench_say_which_nodes_have_no_kernel(cli):
    inspected, timed = cli("inspect", "model.onnx"), cli("bench", "model.onnx", "--seconds", "0")
    for status, text in inspected, timed:
        assert status == 0
        assert "These ran their portable bodies: Pad 'mirror'" in text
        assert "[red]stem\\x1b[2J" in text
    assert "data_format='NXC'" in inspected[1].partition("After the passes")[2]
    assert "GFLOP/s" in timed[1] and "gemm" in timed[1]


def test_demo_and_backends(cli):
    status, text = cli("demo")
    assert status == 0 and "All agree" in text
    available = [line.split()[:2] for line in cli("backends")[1].splitlines()]
    assert ["numpy", "yes"] in available and ["portable", "yes"] in available
