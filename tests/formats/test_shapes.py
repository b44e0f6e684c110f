"""`load(..., shapes=)`. TFLite's cases are with that format's tests."""

import numpy as np
import pytest

import anyop
from anyop.framework.errors import InputError, InvalidAttributeError, ShapeError
from tests.formats.onednn.graphs import case
from tests.formats.onnx.models import normal, parse

FLATTEN = """g (float[1,2,3] x) => (float[1,6] y, int64[3] s) <float[1,2,3] r> {
    r = Relu(x)  y = Flatten(r)  s = Shape(r)
}"""


def test_onnx():
    proto = parse(FLATTEN)
    before, x = proto.SerializeToString(), normal(4, 5, 3)
    graph = anyop.load(proto, shapes={"x": ("n", None, np.int64(3))})
    got = anyop.compile(graph, "portable")(x)
    np.testing.assert_array_equal(got["y"], x.clip(0).reshape(4, 15))
    assert (got["s"].tolist(), graph.inputs[0].shape) == ([4, 5, 3], ("n", None, 3))
    assert proto.SerializeToString() == before


def test_onednn():
    a, b = normal(5, 3), normal(3, 4)
    content = case("MatMul", a[:2], b).text.encode()
    name = anyop.load(content).inputs[0].name
    (y,) = anyop.compile(anyop.load(content, shapes={name: (5, 3)}), "portable")(a, b).values()
    np.testing.assert_allclose(y, a @ b, rtol=1e-5)


@pytest.mark.parametrize(
    ("shapes", "error", "message"),
    [
        ({"z": (1, 2, 3)}, InputError, "names 'z', which is no input(?s:.*)are 'x'"),
        ({"x": (2, 3)}, ShapeError, r"\[2, 3\] has another rank"),
        ({"x": (1, 2.5, 3)}, InvalidAttributeError, "has the length 2.5"),
        ({"x": (1, -2, 3)}, InvalidAttributeError, "has the length -2"),
        ({"x": "1x2x3"}, InvalidAttributeError, "must be a tuple"),
        ([(1, 2, 3)], InvalidAttributeError, "must map the names of inputs"),
    ],
)
def test_refusals(shapes, error, message):
    with pytest.raises(error, match=message):
        anyop.load(parse(FLATTEN), shapes=shapes)
