import pytest

from anyop.ops.convolution import Conv, ConvTranspose
from anyop.passes.weights import LayOutWeights
from tests.passes.graphs import Sketch, assert_untouched, rewritten


@pytest.mark.parametrize("op", [Conv(), ConvTranspose(weights_format="OIX")])
@pytest.mark.parametrize(("layout", "shape"), [("XIO", (2, 3, 4, 5)), ("OXI", (5, 2, 3, 4))])
def test_a_constant_weight_is_transposed(op, layout, shape):
    g = Sketch()
    graph = g.done(g(op, g.x(1, 4, 6, 6), g.weight(5, 4, 2, 3)))
    node = rewritten(LayOutWeights(layout), graph, 1e-5).nodes[-1]
    assert (node.op.weights_format, node.input(1).shape) == (layout, shape)


def test_a_weight_that_is_an_input_stays_as_it_is():
    g = Sketch()
    assert_untouched(LayOutWeights("XIO"), g.done(g(Conv(), g.x(1, 4, 6, 6), g.x(5, 4, 2, 3))))
