import numpy as np
import pytest

from anyop.ops.convolution import Conv, ConvTranspose
from anyop.ops.elementwise import Add, Divide, Multiply, Subtract
from anyop.ops.linear import MatMul
from anyop.ops.normalization import BatchNorm
from anyop.passes import FoldAffine
from tests.passes.graphs import Sketch, assert_untouched, names, rewritten


def folded(graph):
    return names(rewritten(FoldAffine(), graph, 1e-5))


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize(
    ("op", "weight"),
    [
        (Conv(), (6, 4, 3)),
        (Conv(groups=2), (6, 2, 3)),
        (Conv(groups=2, weights_format="XIO"), (3, 2, 6)),
        (ConvTranspose(groups=2, weights_format="IOX"), (4, 3, 3)),
    ],
)
def test_batch_norm_folds_into_a_convolution(op, weight, has_bias):
    g = Sketch()
    y = g(op, g.x(2, 4, 5), g.weight(*weight), g.weight(6) if has_bias else None)
    assert folded(g.done(g(BatchNorm(), y, *(g.weight(6) for _ in range(4))))) == [op.name]


@pytest.mark.parametrize("kind", [Add, Subtract, Multiply, Divide])
def test_each_affine_step_folds_into_a_dense_layer(kind):
    g = Sketch()
    y = g(Add(), g(MatMul(), g.x("n", 2, 4), g.weight(4, 5)), g.weight(5))
    assert folded(g.done(g(kind(), y, g.weight(5)))) == ["MatMul", "Add"]


def test_scales_on_both_sides_of_a_product_fold_into_its_weight():
    g = Sketch()
    y = g(MatMul(), g(Divide(), g.x(2, 4), g.number(255)), g.weight(4, 5))
    assert folded(g.done(g(Multiply(), g.weight(5), y))) == ["MatMul"]


def test_scales_in_a_row_merge():
    g = Sketch()
    graph = g.done(g(Divide(), g(Multiply(), g.x(2), g.number(3)), g.number(2)))
    assert "= Multiply(%x0, 1.5)" in str(rewritten(FoldAffine(), graph, 1e-6))


def conv(g, dtype="float32"):
    return g(Conv(), g.x(1, 3, 3, dtype=dtype), g.weight(3, 3, 1, dtype=dtype))


def dense(g):
    return g(MatMul(), g.x(3, 3), g.weight(3, 3))


REFUSED = {
    "a scale along the length": lambda g: [g(Multiply(), conv(g), g.weight(3))],
    "a scale along the rows": lambda g: [g(Multiply(), dense(g), g.weight(3, 1))],
    "a scale that adds an axis": lambda g: [g(Multiply(), conv(g), g.weight(1, 1, 1, 1))],
    "a result that is also an output": lambda g: [y := conv(g), g(Multiply(), y, g.number(2))],
    "a constant minus the result": lambda g: [g(Subtract(), g.number(1), conv(g))],
    "a constant over the result": lambda g: [g(Divide(), g.number(1), dense(g))],
    "an infinite scale": lambda g: [g(Multiply(), conv(g), g.number(np.inf))],
    "a division by zero": lambda g: [g(Divide(), dense(g), g.number(0))],
    "a rounding in between": lambda g: [g(Add(), conv(g, "float16"), g.weight(dtype="float16"))],
    "a weight that is an input": lambda g: [
        g(Multiply(), g(MatMul(), g.x(3, 3), g.x(3, 3)), g.number(2))
    ],
    "a product with a vector": lambda g: [
        g(Multiply(), g(MatMul(), g.x(3, 3), g.weight(3)), g.weight(3))
    ],
    "an input scaled unevenly": lambda g: [
        g(MatMul(), g(Multiply(), g.x(3, 3), g.weight(3, 1)), g.weight(3, 3))
    ],
    "factors whose product overflows": lambda g: [
        g(Multiply(), g(Multiply(), g.x(3), g.number(1e30)), g.number(1e30))
    ],
    "statistics that are inputs": lambda g: [g(BatchNorm(), conv(g), *[g.x(3)] * 4)],
}


@pytest.mark.parametrize("case", REFUSED)
def test_nothing_folds_with(case):
    g = Sketch()
    assert_untouched(FoldAffine(), g.done(*REFUSED[case](g)))
