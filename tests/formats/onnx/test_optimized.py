"""A file that ONNX Runtime runs before `anyop optimize`, it runs afterwards."""

import numpy as np
import pytest

import anyop
from anyop.formats.onnx.save import write_model
from anyop.passes import JoinBias, default_pipeline
from tests.formats.onnx.models import assert_same, normal, parse, run_peer


def assert_survives(model, *inputs):
    pipeline = default_pipeline().without("QdqToIntegers").adding(JoinBias())
    saved = write_model(pipeline(anyop.load(model)))
    assert_same(run_peer(saved, *inputs), run_peer(model, *inputs))


@pytest.mark.parametrize("lengths", ["constant scales", "given scales", "given sizes"])
@pytest.mark.parametrize(
    ("mode", "order"),
    [
        ("linear", [0, 3, 1, 2]),
        ("cubic", [0, 3, 1, 2]),
        ("linear", [0, 4, 1, 2, 3]),
        ("linear", [0, 2, 1]),
        ("linear", [2, 3, 0, 1]),
    ],
)
def test_a_resize_after_a_transpose(mode, order, lengths):
    x, scales = normal(*range(2, 2 + len(order))), np.float32([1, 1] + [2] * (len(order) - 2))
    sizes = np.int64(x.transpose(order).shape * scales)
    operands = {"constant scales": "fixed", "given scales": "scales", "given sizes": ", sizes"}
    rank, dims = len(order), ",".join("abcde"[: len(order)])
    model = parse(f"""g (float[{dims}] x, float[{rank}] scales, int64[{rank}] sizes) => (y)
        <float[{rank}] fixed = {{{", ".join(map(str, scales))}}}> {{
        t = Transpose<perm = {order}>(x)
        y = Resize<mode = "{mode}">(t, , {operands[lengths]}) }}""")
    assert_survives(model, x, scales, sizes)
