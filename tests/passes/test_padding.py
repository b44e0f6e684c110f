import numpy as np
import pytest

from anyop.ops.activation import Relu
from anyop.ops.convolution import Conv
from anyop.ops.indexing import Pad
from anyop.ops.pooling import AvgPool, MaxPool
from anyop.passes import FoldPads
from tests.passes.graphs import Sketch, assert_untouched, names, rewritten

SPATIAL = Pad(pads_begin=(1, 0), pads_end=(1, 1), axes=(2, 3))


def padded(op, pad=SPATIAL, fill=0, rectified=False):
    g = Sketch()
    x = g(Relu(), g.x(1, 2, 6, 6)) if rectified else g.x(1, 2, 6, 6)
    x = g(pad, x, g.number(fill))
    return g.done(g(op, x, g.weight(2, 2, 3, 3)) if isinstance(op, Conv) else g(op, x))


@pytest.mark.parametrize(
    "graph",
    [
        padded(Conv(strides=(2,), pads_begin=(1,))),
        padded(Conv(auto_pad="valid")),
        padded(AvgPool(kernel=(3,))),
        padded(AvgPool(kernel=(3,), pads_end=(1,), exclude_pad=False)),
        padded(MaxPool(kernel=(3,), strides=(2,)), fill=-np.inf),
        padded(MaxPool(kernel=(3,), strides=(2,)), rectified=True),
        padded(MaxPool(kernel=(2,), data_format="NXC"), Pad.of(pads_end=1, axes=1), -np.inf),
    ],
)
def test_a_pad_becomes_the_windows_own(graph):
    assert "Pad" not in names(rewritten(FoldPads(), graph, 1e-6))


@pytest.mark.parametrize(
    "graph",
    [
        padded(Conv(), fill=1),
        padded(Conv(auto_pad="same_upper")),
        padded(Conv(), Pad.of(pads_begin=1, axes=2, mode="reflect")),
        padded(Conv(), Pad.of(pads_begin=-1, axes=2)),
        padded(Conv(), Pad.of(pads_begin=1, axes=0)),
        padded(MaxPool(kernel=(3,))),
        padded(MaxPool(kernel=(1,)), rectified=True),
        padded(AvgPool(kernel=(3,), pads_end=(1,))),
        padded(AvgPool(kernel=(2,), strides=(2,), rounding_type="ceil")),
    ],
)
def test_a_pad_that_the_window_would_do_otherwise_stays(graph):
    assert_untouched(FoldPads(), graph)
