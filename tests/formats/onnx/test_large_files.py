import mmap
import tempfile

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx import numpy_helper

import anyop
from anyop.framework.errors import FormatError
from anyop.framework.memory import owner_of
from tests.formats.onnx.models import normal, parse

X, WEIGHT, GAIN = normal(2, 2048), normal(2048, 2100), normal(2100)


@pytest.fixture
def path(tmp_path):
    model = parse("g (float[2, 2048] x) => (float[] y) { z = MatMul (x, w)  y = Mul (z, gain) }")
    model.doc_string = "kept"
    model.graph.initializer.extend(map(numpy_helper.from_array, (WEIGHT, GAIN), ("w", "gain")))
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def largest_is_mapped(graph):
    constants = (value.constant for value in graph.values() if value.constant is not None)
    return isinstance(owner_of(max(constants, key=np.size)), mmap.mmap)


def assert_right(model):
    assert_allclose(model(X)["y"], X @ WEIGHT * GAIN, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("as_bytes", [False, True])
def test_weights_leave_the_heap_and_outlive_their_file(path, as_bytes):
    graph = anyop.load(path.read_bytes() if as_bytes else path)
    path.write_bytes(b"a new model")
    model = anyop.compile(graph, "numpy")
    (program,) = model.programs.values()
    assert largest_is_mapped(graph) and largest_is_mapped(program.graph)
    assert graph.description.doc_string == "kept"
    assert_right(model)


def test_without_a_temporary_folder_they_stay_in_memory(path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(path.parent / "missing"))
    graph = anyop.load(path)
    assert not largest_is_mapped(graph)
    assert_right(anyop.compile(graph, "numpy"))


def test_a_large_file_that_is_cut_or_wrong_says_so(path):
    model = onnx.load(path)
    path.write_bytes(path.read_bytes()[:-9000])
    with pytest.raises(FormatError, match="cut short"):
        anyop.load(path)
    model.graph.initializer[0].dims[1] += 1
    onnx.save(model, path)
    with pytest.raises(FormatError, match="the tensor 'w' cannot be read"):
        anyop.load(path)
