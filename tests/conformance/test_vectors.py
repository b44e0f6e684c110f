import json
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from typer.testing import CliRunner

from anyop.cli.app import app
from anyop.framework.errors import AnyopError

DEVICE = Path(__file__).parents[2] / "examples" / "run_vectors.py"
CASES = ("--ops", "Conv,Exp,MaxPool,Quantize,SequenceInsert,TopK", "--examples", 2)


def conform(*arguments):
    return CliRunner().invoke(app, ["conform", *map(str, arguments)], catch_exceptions=False)


def results(report, *arguments):
    status = conform(*arguments, "--json", report).exit_code
    return status, {each["case"]: each for each in json.loads(report.read_text())["results"]}


def verdicts(found):
    return {name: each["verdict"] for name, each in found.items()}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "with space"
    assert conform("--export", folder, *CASES).exit_code == 0
    return folder


@pytest.fixture
def perfect(exported, tmp_path):
    """The folder as a device would leave it whose results are the expected ones."""
    folder = shutil.copytree(exported, tmp_path / "vectors")
    for path in folder.glob("*/*/output_*.pb"):
        shutil.copy(path, path.with_name(path.name.replace("output", "result")))
    return folder


def test_onnx_runtime_gets_the_same_verdicts_as_a_device_and_through_its_adapter(
    exported, tmp_path
):
    folder = shutil.copytree(exported, tmp_path / "vectors")
    assert "import anyop" not in DEVICE.read_text() and "from anyop" not in DEVICE.read_text()
    subprocess.run([sys.executable, DEVICE, folder], check=True)
    status, judged = results(tmp_path / "a.json", "--judge", folder)
    direct = results(tmp_path / "b.json", "-b", "onnxruntime", *CASES, "--failures", tmp_path)
    assert (status, verdicts(judged)) == (direct[0], verdicts(direct[1]))
    assert {"pass", "unsupported"} <= set(verdicts(judged).values())
    assert conform("--compare", tmp_path / "a.json", tmp_path / "b.json").exit_code == 0


def test_the_expected_outputs_pass(perfect, tmp_path):
    status, found = results(tmp_path / "report.json", "--judge", perfect)
    index = json.loads((perfect / "vectors.json").read_text())["cases"]
    assert status == 0
    assert verdicts(found) == {c["name"]: "pass" if "folder" in c else "unsupported" for c in index}


def scaled(path):
    y = numpy_helper.to_array(onnx.load_tensor(path))
    onnx.save_tensor(numpy_helper.from_array(y * y.dtype.type(1.01) + y.dtype.type(1)), path)


def widened(path):
    y = numpy_helper.to_array(onnx.load_tensor(path))
    onnx.save_tensor(numpy_helper.from_array(y.astype(np.complex128)), path)


@pytest.mark.parametrize(
    ("spoil", "verdict", "words"),
    [
        (scaled, "wrong", "test_data_set_0"),
        (widened, "wrong", "complex128"),
        (lambda path: path.write_bytes(path.read_bytes()[:-3]), "crash", "result_0.pb"),
        (lambda path: path.write_bytes(b""), "crash", "result_0.pb"),
        (lambda path: path.with_name("error.txt").write_text("no memory"), "crash", "no memory"),
        (Path.unlink, "unsupported", "no result"),
    ],
)
def test_a_spoilt_result_shows(perfect, tmp_path, spoil, verdict, words):
    spoil(perfect / "Conv-small-0" / "test_data_set_0" / "result_0.pb")
    status, found = results(tmp_path / "report.json", "--judge", perfect)
    assert found["Conv/small/0"]["verdict"] == verdict and words in found["Conv/small/0"]["detail"]
    assert status == (verdict != "unsupported")


def test_a_device_that_wrote_nothing_fails(exported):
    result = conform("--judge", exported)
    assert result.exit_code == 1 and "declined all of its" in result.output


def test_options_choose_the_form_of_the_models(tmp_path):
    form = ("--opset", 15, "--fixed-shapes", "--constant-weights")
    cases = ("--ops", "Conv,Reshape", "--examples", 3)
    assert conform("--export", tmp_path / "v", *cases, *form).exit_code == 0
    models = [onnx.load(path) for path in tmp_path.glob("v/*/model.onnx")]
    assert len(models) > 6
    for model in models:
        (x,) = model.graph.input
        assert [each.version for each in model.opset_import] == [15]
        assert all(dim.HasField("dim_value") for dim in x.type.tensor_type.shape.dim)
    assert conform("-b", "onnxruntime", "--ops", "Reshape", "--examples", 3, *form).exit_code == 0
    assert conform("-b", "portable", *cases, *form[2:]).exit_code == 0


def test_mistakes_are_refused(exported, tmp_path):
    for arguments, message in [
        (("--export", exported), "not empty"),
        (("--judge", tmp_path), "vectors.json"),
        (("--judge", exported, "--seed", 3), "cannot be used together"),
        (("--judge", exported, "--declares", "nothing"), "no caveat"),
        (("--opset", 7), "must be from 13"),
        (("--opset", 17, "--ops", "Abs"), "runtimes that take ONNX"),
    ]:
        with pytest.raises(AnyopError, match=message):
            conform(*arguments)


def test_vectors_of_version_1_are_judged_and_a_later_version_is_refused(tmp_path):
    ZipFile(Path(__file__).with_name("vectors-1.zip")).extractall(tmp_path)
    status, found = results(tmp_path / "report.json", "--judge", tmp_path)
    assert status == 0 and "pass" in verdicts(found).values()
    index = tmp_path / "vectors.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"version": 2}))
    with pytest.raises(AnyopError, match="it has version 2"):
        conform("--judge", tmp_path)
