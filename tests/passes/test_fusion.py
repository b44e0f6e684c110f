from anyop.ops.activation import Relu, Sigmoid
from anyop.ops.elementwise import Add, Multiply
from anyop.ops.linear import MatMul
from anyop.passes import Fuse
from tests.passes.graphs import Sketch, assert_untouched, names, product, rewritten


def fused(graph):
    return names(rewritten(Fuse((MatMul,)), graph))


def test_a_product_leads_its_bias_and_a_gate_that_reads_it_twice():
    g = Sketch()
    y = g(Add(), product(g), g.weight(4))
    assert fused(g.done(g(Multiply(), y, g(Sigmoid(), y)))) == ["MatMul+Add+Sigmoid+Multiply"]


def test_a_group_has_one_anchor():
    g = Sketch()
    assert fused(g.done(g(Add(), product(g), product(g)))) == ["MatMul", "MatMul+Add"]


def test_a_value_that_is_needed_outside_ends_its_group():
    g = Sketch()
    y = g(Relu(), product(g))
    assert fused(g.done(y, g(Sigmoid(), y))) == ["MatMul+Relu", "Sigmoid"]


def test_what_is_broadcast_is_not_computed_over_and_over():
    g = Sketch()
    assert_untouched(Fuse(), g.done(g(Multiply(), g.x(5, 4), g(Sigmoid(), g.x(1, 4)))))
