import pytest
from numpy.testing import assert_array_equal

import anyop
from anyop.compat import onnxruntime as ort
from tests.compat.models import SHIFT, X, described, errors


@pytest.fixture
def path(tmp_path):
    model = anyop.compile(anyop.load(SHIFT))
    model(X)
    model.save(tmp_path / "model.anyop")
    return tmp_path / "model.anyop"


def test_a_saved_model_is_the_same_session(path):
    def facts(session):
        ports = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
        return [*map(described, ports), session.get_modelmeta()]

    restored, loaded = ort.InferenceSession(path), ort.InferenceSession(SHIFT)
    assert facts(restored) == facts(loaded)
    for feed in {"x": X}, {"x": X, "w": X[0]}:
        assert_array_equal(restored.run(None, feed), loaded.run(None, feed))


def test_machine_code_is_not_run_under_another_name(path):
    for source in path.read_bytes(), path.rename(path.with_suffix(".onnx")):
        with pytest.raises(errors(ort).InvalidProtobuf, match="machine code"):
            ort.InferenceSession(source)


def test_its_lengths_cannot_be_fixed_afterwards(path):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("N", 2)
    with pytest.raises(errors(ort).NotImplemented, match="saved model"):
        ort.InferenceSession(path, options)
