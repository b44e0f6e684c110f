import numpy as np
import pytest
from onnx import helper

from anyop.formats.onnx import backend
from anyop.framework.errors import BackendError
from tests.formats.onnx.models import assert_same, normal, parse

MODEL = parse('g (float[n] "x.1") => (float[n] y, float[n] "z/0") {y = Relu("x.1") "z/0" = Neg(y)}')
X = normal(4)


@pytest.mark.parametrize("inputs", [X, [X], {"x.1": X}])
def test_outputs_come_by_position_and_by_name(inputs):
    outputs = backend.run_model(MODEL, inputs)
    assert_same([outputs[0], outputs["z/0"]], [X.clip(0), -X.clip(0)])


def test_another_backend_still_gives_numpy_arrays():
    assert isinstance(backend.prepare(MODEL, backend="jax").run([X]).y, np.ndarray)


def test_one_node_runs_at_the_opset_asked_for():
    node, x = helper.make_node("Softmax", ["x"], ["y"]), normal(1, 2, 3)
    assert backend.run_node(node, [x])[0].sum() == pytest.approx(2)
    assert backend.run_node(node, [x], opset_version=11)[0].sum() == pytest.approx(1)


def test_it_says_what_it_cannot_run():
    assert backend.is_compatible(MODEL)
    assert not backend.is_compatible(parse("g (string[1] x) => (y) { y = Identity(x) }"))
    assert backend.supports_device("CPU")
    with pytest.raises(BackendError, match="not on CUDA"):
        backend.prepare(MODEL, "CUDA")
