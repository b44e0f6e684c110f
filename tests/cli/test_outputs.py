"""Every file that a command writes."""

import os
from pathlib import Path

import onnx
import pytest

import anyop.cli.run
import anyop.conformance.diff
import anyop.conformance.worker
import anyop.passes

WITH_MODEL = [
    "run model.onnx image=a=1.npy -o",
    "optimize model.onnx image=a=1.npy --check -o",
    "diff model.onnx image=a=1.npy -b portable,numpy --html",
]
CONFORM = "conform -b portable --ops Abs --examples 1 --known known.toml"
REPORTS = [f"{CONFORM} --{kind}" for kind in ("json", "html", "junit", "markdown")]


@pytest.fixture
def files(cli):
    """A function that gives the folder's content, in which the model has external data."""
    model = onnx.load("model.onnx")
    onnx.save(model, "model.onnx", save_as_external_data=True, location="w.data", size_threshold=30)
    Path("x.npy").rename("a=1.npy")
    Path("known.toml").write_text("version = 1")
    return lambda: {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.fixture
def refusal(cli, files, monkeypatch):
    """A function that gives a command's message, once it has neither worked nor written."""

    def work(*arguments, **options):
        pytest.fail("the work started")

    monkeypatch.setattr(anyop.cli.run, "compile", work)
    monkeypatch.setattr(anyop.passes.Pipeline, "run", work)
    monkeypatch.setattr(anyop.conformance.diff.Comparison, "run", work)
    monkeypatch.setattr(anyop.conformance.worker, "Worker", work)

    def refusal(command, *arguments):
        before = files()
        status, text = cli(*command.split(), *arguments)
        assert status == 1 and files() == before
        return text

    return refusal


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "victim"),
    [
        *((each, file) for each in WITH_MODEL for file in ("model.onnx", "w.data", "a=1.npy")),
        *((each, "known.toml") for each in REPORTS),
        ("run model.onnx a=1.npy --labels known.toml -o", "known.toml"),
    ],
)
def test_an_input_is_never_replaced(refusal, command, victim, link):
    if link:
        link(victim, "alias")
    assert "is also an input" in refusal(command, "alias" if link else Path(victim).absolute())


def test_nor_by_the_weights_of_a_large_result(refusal):
    assert "w.data: this is also an input" in refusal("optimize model.onnx -o w")


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("missing/out", "there is no folder missing"),
        ("known.toml/out", "there is no folder known.toml"),
        (".", "a folder, not a file"),
        ("pipe", "a device or a pipe"),
        ("loop", "cannot be written"),
        ("x" * 300, "name too long"),
    ],
)
@pytest.mark.parametrize("command", WITH_MODEL + REPORTS[:1])
def test_a_bad_path_is_found_before_the_work(refusal, command, path, message):
    os.mkfifo("pipe")
    os.symlink("loop", "loop")
    assert message in refusal(command, path)


def test_outputs_do_not_replace_each_other(refusal):
    assert "for two outputs" in refusal(CONFORM, "--json", "out", "--html", "./out")
    assert "for two outputs" in refusal(CONFORM, "--json", "out", "--failures", "out")


@pytest.mark.parametrize("command", [CONFORM, "diff model.onnx"])
def test_the_folder_for_reproducers_is_checked_too(refusal, command):
    assert "Not a directory" in refusal(command, "--failures", "a=1.npy/failures")


def test_a_reproducer_cannot_replace_an_input(refusal):
    Path("a=1.npy").rename("numpy-model-stem.zip")
    assert "might replace" in refusal("diff model.onnx numpy-model-stem.zip --failures .")


@pytest.mark.parametrize("command", WITH_MODEL + REPORTS[:1])
def test_a_failed_write_leaves_the_old_file_and_no_other(cli, files, command, monkeypatch):
    def fail(*arguments):
        raise OSError(28, "No space left on device")

    Path("out").write_text("old")
    before = files()
    monkeypatch.setattr(os, "replace", fail)
    status, text = cli(*command.split(), "out")
    assert status == 1 and "out: cannot be written: No space left" in text
    assert files() == before
