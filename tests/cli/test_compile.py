from pathlib import Path

import numpy as np

import anyop
from anyop.codegen.session import Plans


def test_a_compiled_model_runs_as_its_source_does(cli):
    assert cli("compile", "model.onnx", "-o", "model.anyop").status == 0
    assert cli("run", "model.anyop", "x.npy") == cli("run", "model.onnx", "x.npy")
    status, text = cli("run", "model.anyop", "x.npy", "--input-shape", "image=1,3,4,6")
    assert status == 1 and "already compiled" in text


def test_a_range_of_sizes_is_planned_beforehand(cli, monkeypatch):
    assert cli("compile", "model.onnx", "--shape", "1-4x3x4x6", "-o", "m.anyop").status == 0
    monkeypatch.delattr(Plans, "make")
    model = anyop.restore("m.anyop")
    for batch in 1, 2, 3, 4:
        assert model(np.ones((batch, 3, 4, 6), np.float32))["file"].tolist() == [[1] * 3] * batch


def test_another_suffix_is_refused(cli):
    status, text = cli("compile", "model.onnx", "-o", "other.onnx")
    assert status == 1 and "ends in .anyop" in text and not Path("other.onnx").exists()
