from unittest.mock import patch

import array_api_strict
import numpy as np
import onnx
import pytest

import anyop
from anyop.formats.onnx import custom_op
from anyop.formats.onnx.save import write_model
from anyop.formats.onnx.source import READERS
from anyop.formats.onnx.target import WRITERS
from anyop.framework import DType
from anyop.framework.errors import InvalidAttributeError, UnsupportedError
from anyop.framework.op import REGISTRY
from anyop.ops.elementwise import Elementwise
from tests.formats.onnx.models import assert_same, normal, parse, run

X = normal(3, 5)
WANTED = [X + np.sin(2 * X) ** 2 / 2]


@pytest.fixture(autouse=True)
def snake():
    @custom_op("com.example", version=2)
    class Snake(Elementwise):
        alpha: float = 1.0
        flags: tuple[bool, ...] = ()
        dtype: DType = DType.float32

        def compute(self, xp, x):
            return x + xp.sin(self.alpha * x) ** 2 / self.alpha

    yield Snake
    del REGISTRY["Snake"], WRITERS[Snake], READERS["com.example.Snake"]


def model(attributes="alpha=2.0", version=2):
    text = f"g (float[n,5] x) => (float[n,5] y) {{ y = com.example.Snake<{attributes}>(x) }}"
    return parse(text, domains=f', "com.example": {version}')


@pytest.mark.parametrize("backend", ["numpy", "jax", "portable"])
def test_it_runs_on_every_backend(backend):
    x = array_api_strict.asarray(X) if backend == "portable" else X
    assert_same(run(model(), x, backend=backend), WANTED)


@pytest.mark.parametrize("native", [False, True])
def test_it_is_saved_with_its_attributes(snake, native):
    saved = write_model(anyop.load(model("alpha=2.0, flags=[1, 0], dtype=10")), native=native)
    onnx.checker.check_model(saved, full_check=True)
    assert saved.graph.node[0].domain == ("anyop" if native else "com.example")
    assert anyop.load(saved).nodes[0].op == snake(alpha=2, flags=(True, False), dtype="float16")


def test_an_unknown_attribute_or_an_older_version_is_refused():
    with pytest.raises(UnsupportedError, match="Snake with the attribute beta"):
        anyop.load(model("beta=2.0"))
    with pytest.raises(UnsupportedError, match=r"com\.example\.Snake at opset 1"):
        anyop.load(model(version=1))


def test_the_default_domain_is_not_open():
    with pytest.raises(InvalidAttributeError, match="a domain of its own"):
        custom_op("")


def test_it_may_replace_a_reader_of_ours_and_take_the_name_of_a_composite():
    text = """g (float[1,1,3,4] x, float[1,3,2] t) => (float[] y, float[] z) {
        y = com.microsoft.RotaryEmbedding(x)  z = RotaryEmbedding(x, t, t)
    }"""
    source, x, table = parse(text, 23, ', "com.microsoft": 1'), normal(1, 1, 3, 4), normal(1, 3, 2)
    replaced = patch.dict(READERS["com.microsoft.RotaryEmbedding"])
    with patch.dict(REGISTRY), patch.dict(WRITERS), replaced:

        @custom_op("com.microsoft")
        class RotaryEmbedding(Elementwise):
            def compute(self, xp, x):
                return -x

        theirs, ours = run(
            write_model(anyop.load(source), native=True), x, table, backend="portable"
        )
    a, b = np.split(x, 2, -1)
    assert_same([theirs, ours], [-x, np.concatenate([a - b, a + b], -1) * np.tile(table, 2)])
