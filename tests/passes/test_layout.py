import pytest

from anyop.ops.activation import Relu, Tanh
from anyop.ops.convolution import Conv
from anyop.ops.elementwise import Add, Multiply
from anyop.ops.indexing import Concat, Pad, Slice
from anyop.ops.normalization import Softmax
from anyop.ops.pooling import MaxPool
from anyop.ops.reduction import ArgMax, ReduceMean
from anyop.ops.shape import ShapeOf, Transpose
from anyop.passes import ChannelsLast, SinkTransposes
from tests.passes.graphs import Sketch, assert_untouched, names, rewritten

THERE, BACK = Transpose(order=(1, 2, 0)), Transpose(order=(2, 0, 1))

BETWEEN = {
    "an activation": lambda g, t: g(Relu(), t),
    "a constant": lambda g, t: g(Add(), t, g.weight(4, 2)),
    "a vector": lambda g, t: g(Multiply(), t, g.x(2)),
    "another transpose": lambda g, t: g(Concat(axis=1), t, g(THERE, g.x(2, 3, 5))),
    "a softmax": lambda g, t: g(Softmax(axis=0), t),
    "a slice": lambda g, t: g(Slice(starts=(1,), ends=(3,), axes=(1,)), t),
    "a pad": lambda g, t: g(Pad(pads_begin=(0, 1, 2)), t),
    "a mean": lambda g, t: g(ReduceMean(axes=(0,), keep_dims=True), t),
}


@pytest.mark.parametrize("case", BETWEEN)
def test_transposes_cancel_across(case):
    g = Sketch()
    graph = g.done(g(BACK, BETWEEN[case](g, g(THERE, g.x(2, 3, 4)))))
    assert "Transpose" not in names(rewritten(SinkTransposes(), graph, 1e-6))


@pytest.mark.parametrize("op", [ReduceMean(axes=(2,)), ArgMax(axis=2), ShapeOf()])
def test_a_transpose_vanishes_with_the_axis_that_it_moved(op):
    g = Sketch()
    graph = g.done(g(op, g(THERE, g.x(2, 3, 4))))
    assert names(rewritten(SinkTransposes(), graph, 1e-6)) == [op.name]


def test_transposes_that_do_not_cancel_merge():
    g = Sketch()
    graph = rewritten(SinkTransposes(), g.done(g(THERE, g(THERE, g.x(2, 3, 4)))))
    assert "= Transpose(%x0, order=(2, 0, 1))" in str(graph)


def test_sinking_never_adds_a_transpose():
    g = Sketch()
    t = g(THERE, g.x(2, 3, 4))
    assert_untouched(SinkTransposes(), g.done(g(Relu(), t), g(Tanh(), t)))
    assert_untouched(SinkTransposes(), g.done(g(Add(), t, g.x(3, 4, 2))))


def test_a_residual_network_is_transposed_only_at_its_ends():
    g = Sketch()
    x = g(Conv(), g.x("n", 3, 6, 6), g.weight(4, 3, 1, 1))
    for _ in range(150):
        y = g(Conv(), x, g(Multiply(), g.weight(4, 4, 1, 1), g.number(1e-3)))
        x = g(Relu(), g(Add(), x, y))
    graph = rewritten(ChannelsLast(), g.done(g(MaxPool(kernel=(2,)), x)), 1e-4)
    assert [i for i, name in enumerate(names(graph)) if name == "Transpose"] == [0, 603]


def test_what_is_channels_last_stays_so():
    g = Sketch()
    graph = g.done(g(MaxPool(kernel=(2,), data_format="NXC"), g.x(1, 4, 4, 3)))
    assert_untouched(ChannelsLast(), graph)
