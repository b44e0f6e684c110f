import pytest

from anyop.ops.elementwise import Add
from anyop.passes import JoinBias
from tests.passes.graphs import Sketch, assert_untouched, names, product, rewritten


@pytest.mark.parametrize("order", [1, -1])
def test_a_bias_joins_its_product(order):
    g = Sketch()
    graph = g.done(g(Add(), *[product(g), g.weight(4)][::order]))
    assert names(rewritten(JoinBias(), graph)) == ["MatMul+Add"]


def test_a_bias_stays_apart_where_gemm_cannot_say_it():
    g = Sketch()
    shared = product(g)
    assert_untouched(JoinBias(), g.done(shared, g(Add(), shared, g.weight(4))))
    assert_untouched(JoinBias(), g.done(g(Add(), product(g, 5), g.weight(4))))
    assert_untouched(JoinBias(), g.done(g(Add(), product(g), g.weight(5, 1, 4))))
