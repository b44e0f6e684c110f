import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

import anyop
from anyop.cli.app import app
from anyop.framework import Builder, DType, TensorType
from anyop.framework.errors import AnyopError
from anyop.ops.linear import MatMul

ODD_NAME = "../<script>$(x)"


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def model(tmp_path):
    build = Builder()
    y = build.input("x", TensorType(DType.float32, ("n", 4)))
    for name in (ODD_NAME, "second", "third"):
        weight = build.constant(np.arange(16).reshape(4, 4) / 7, DType.float32)
        y = build.node(MatMul(), (y, weight), (name,)).output
    anyop.save(build.finish({"y": y}), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("backends", ["float64,numpy", "onnxruntime,jax"])
def test_backends_that_agree(model, backends):
    result = invoke("diff", model, "--backends", backends)
    assert result.exit_code == 0 and "None of 3 kernels diverges" in result.output


def test_the_node_is_named_plotted_and_replayed(model, tmp_path):
    pair, page = "numpy,tests.conformance.faults:Miscompiled", tmp_path / "page.html"
    result = invoke("diff", model, "--backends", pair, "--html", page, "--failures", tmp_path)
    assert result.exit_code == 1
    assert "The first node that diverges is 'second' (MatMul)" in result.output
    assert page.read_text().count("<circle") == 3 and "<script>" not in page.read_text()
    _, *replay = shlex.split(result.output.partition("Replay it with: ")[2])
    assert "wrong" in invoke(*replay).output
    assert invoke("diff", model, "--backends", pair, "--tolerance", 0.02).exit_code == 0


def test_bad_arguments_are_refused(model, tmp_path):
    with pytest.raises(AnyopError, match="takes two names"):
        invoke("diff", model, "--backends", "numpy")
    np.save(tmp_path / "x.npy", np.ones((2, 5), np.float32))
    with pytest.raises(AnyopError, match="the model takes float32"):
        invoke("diff", model, tmp_path / "x.npy")
