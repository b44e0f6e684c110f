"""Small graphs for the passes' tests, and what to compare of them."""

import numpy as np

from anyop.framework import Builder, DType, TensorType
from anyop.framework.evaluate import evaluate
from anyop.framework.namespace import HOST
from anyop.framework.verify import verify
from anyop.ops.elementwise import Cast
from anyop.ops.linear import MatMul


class Sketch(Builder):
    """A builder with short ways to make inputs, weights and casts."""

    def x(self, *shape, dtype="float32"):
        return self.input(f"x{len(self.inputs)}", TensorType(DType.of(dtype), shape))

    def weight(self, *shape, dtype="float32"):
        values = np.random.default_rng(len(self.nodes)).uniform(0.5, 1.5, shape)
        return self.constant(values, DType.of(dtype))

    def number(self, values):
        return self.constant(values, DType.float32)

    def cast(self, x, dtype):
        return self(Cast.of(dtype=dtype), x)

    def done(self, *outputs):
        return self.finish({f"y{i}": value for i, value in enumerate(outputs)})


def chain(*ops):
    g = Sketch()
    x = g.x(8)
    for i, op in enumerate(ops):
        x = g.node(op, [x], (f"n{i}",)).output
    return g.done(x)


def product(g, *batch):
    return g(MatMul(), g.x(*batch, 2, 3), g.weight(3, 4))


def feeds(graph):
    rng = np.random.default_rng(0)
    return {
        v.name: np.asarray(rng.standard_normal([d if isinstance(d, int) else 3 for d in v.shape]))
        .astype(v.dtype.numpy)
        for v in graph.inputs
    }  # fmt: skip


def values(graph, inputs=None):
    return evaluate(graph, HOST, list((inputs or feeds(graph)).values()))


def names(graph):
    return [node.op.name for node in graph.nodes if node.op.name != "Constant"]


def rewritten(step, graph, tolerance=0.0):
    """`step(graph)`, once it is known to be well formed and to give the same results."""
    result = step(graph)
    verify(result)
    for got, expected in zip(values(result), values(graph), strict=True):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        got, expected = got.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)
    return result


def assert_untouched(step, graph):
    assert str(step(graph)) == str(graph)
