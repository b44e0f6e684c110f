import numpy as np
import pytest

import anyop
from anyop.framework.errors import ShapeError
from anyop.ops.convolution import Conv
from anyop.ops.normalization import LayerNorm
from anyop.ops.shape import Reshape, ShapeOf
from anyop.passes import ChannelsLast
from tests.backends.samples import load, real
from tests.passes.graphs import Sketch, names, rewritten

NORM = LayerNorm(begin_norm_axis=2, epsilon=0.01)


def between_convolutions(middle, shape, channels=12, dtype="float32"):
    g, ones = Sketch(), (1,) * (len(shape) - 2)
    x = g(Conv(), g.x(*shape, dtype=dtype), g.weight(channels, 3, *ones, dtype=dtype))
    y = middle(g, x)
    graph = g.done(g(Conv(), y, g.weight(2, channels, *ones, dtype=dtype)))
    return names(rewritten(ChannelsLast(), graph, 1e-4 if dtype == "float32" else 2e-2))


def in_groups(groups, batch=0, restored=None):
    def middle(g, x):
        y = g(NORM, g(Reshape(shape=(batch, groups, -1), special_zero=True), x))
        shape = restored or (x.shape if x.tensor.is_static else g(ShapeOf(), x))
        return g.hosted(Reshape, y, shape=shape).output

    return middle


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), ("n", 3, "h", "w"), (1, 3, "t"), (2, 3, 2, 3, 4)])
@pytest.mark.parametrize("middle", [lambda g, x: g(NORM, x), in_groups(4), in_groups(1)])
def test_a_norm_between_convolutions_takes_no_transpose(middle, shape):
    found = between_convolutions(middle, shape)
    assert found.count("Transpose") == 2 and "LayerNorm" not in found


def test_half_types_keep_their_statistics_in_float32():
    found = between_convolutions(in_groups(4), (2, 3, 4, 5), dtype="float16")
    assert found.count("Cast") == 2


@pytest.mark.parametrize(
    ("middle", "channels"),
    [
        (lambda g, x: g(NORM, x), 3),
        (lambda g, x: g(NORM, x, g.weight(5)), 12),
        (lambda g, x: g(LayerNorm(begin_norm_axis=3), x), 12),
        (in_groups(8), 12),
        (in_groups(4, batch=1), 12),
        (in_groups(4, restored=(2, 12, 5, 4)), 12),
    ],
    ids=["few channels", "a scale", "rows", "split channels", "across items", "another shape"],
)
def test_another_norm_stays(middle, channels):
    assert "LayerNorm" in between_convolutions(middle, (2, 3, 4, 5), channels)


def test_onnx_group_normalization_keeps_its_digits_far_from_zero():
    text = "g (float[2, 6, 50] x) => (y) {{ y = GroupNormalization <num_groups = {}> (x, a, b) }}"
    x, a, b = real(2, 6, 50) + 300, real(6), real(6)
    groups = x.astype(float).reshape(2, 3, -1)
    want = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    got = anyop.compile(load(text.format(3), a=a, b=b))(x)["y"]
    np.testing.assert_allclose(got, want.reshape(x.shape) * a[:, None] + b[:, None], atol=1e-3)
    with pytest.raises(ShapeError, match="do not make 4 groups"):
        load(text.format(4), a=a, b=b)
