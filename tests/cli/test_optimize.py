import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import anyop
from anyop.cli.app import app
from anyop.framework.errors import AnyopError
from anyop.ops.elementwise import Add, Exp, Log, Multiply
from anyop.ops.linear import MatMul
from tests.passes.graphs import Sketch


def optimize(*arguments):
    result = CliRunner().invoke(app, ["optimize", *map(str, arguments)], catch_exceptions=False)
    return " ".join(result.output.split())


def op_types(path):
    onnx.checker.check_model(path, full_check=True)
    return [node.op_type for node in onnx.load(path).graph.node]


def shortcut(graph):
    return replace(graph, outputs={"y0": graph.inputs[0]})


@pytest.fixture
def model(tmp_path):
    g = Sketch()
    y = g(Add(), g(MatMul(), g.x("n", 64), g.number(np.eye(64))), g.weight(64))
    y = g.node(Exp(), [g(Multiply(), y, g.number(2))], ("grow",)).output
    anyop.save(g.done(g(Log(), y)), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


def test_it_optimises_reports_and_saves(model, out):
    assert "FoldAffine fold_affine_into_matmul x1 5 4" in optimize(model, "--check", "-o", out)
    assert op_types(out) == ["Gemm", "Exp", "Log"]


def test_half_precision_says_what_it_kept_and_runs_elsewhere(model, out, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    x = np.full((2, 64), 10, np.float32)
    np.save(tmp_path / "x.npy", x)
    text = optimize(model, tmp_path / "x.npy", "--precision", "float16", "-o", out)
    assert "Exp 'grow' its values reach" in text and "relative L2 error" in text
    assert out.stat().st_size < 0.55 * model.stat().st_size
    got, expected = (onnxruntime.InferenceSession(p).run(None, {"x0": x}) for p in (out, model))
    np.testing.assert_allclose(got, expected, rtol=2e-3)


def test_bfloat16_is_saved_as_standard_onnx(model, out):
    assert "Give sample inputs" in optimize(model, "--precision", "bfloat16", "-o", out)
    assert op_types(out) == ["Cast", "Gemm", "Exp", "Log", "Cast"]


def test_passes_are_chosen_by_name(model):
    chosen = ("--passes", "FoldPads,Simplify,Recognize", "--skip", "Simplify")
    listed = optimize(model, *chosen, "--add", "PropagateCasts", "--list-passes")
    assert listed == "FoldPads Recognize PropagateCasts"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--check", "--add", f"{__name__}:shortcut"], "shortcut changed the output 'y0'"),
        (["--add", "Fold"], "anyop has ChannelsLast"),
        (["--add", "Strategy"], "is not a pass"),
        (["--add", "os:sep"], "is not a pass"),
        (["--add", "zipfile:ZipFile"], "is not a pass that runs on its defaults"),
        (["--skip", "Fold"], "no pass named 'Fold'"),
        (["--shape", "1x64"], "only used with"),
    ],
)
def test_nothing_is_saved_after_an_error(model, out, arguments, message):
    with pytest.raises(AnyopError, match=message):
        optimize(model, *arguments, "-o", out)
    assert not out.exists()


def test_a_name_for_another_format_is_refused(model, tmp_path):
    with pytest.raises(AnyopError, match="saved as ONNX"):
        optimize(model, "-o", tmp_path / "out.tflite")


def test_a_pass_is_found_in_the_current_folder(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    Path("my_passes.py").write_text("def tidy(graph):\n    return graph\n")
    listed = cli("optimize", "model.onnx", "--passes", "my_passes:tidy", "--list-passes")
    assert listed == (0, "tidy\n")
