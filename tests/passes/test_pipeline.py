from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import anyop
from anyop.framework import Preferences
from anyop.framework.errors import BackendError, GraphError, InvalidAttributeError
from anyop.framework.registry import get_backend, registered
from anyop.ops.activation import Relu, Tanh
from anyop.ops.convolution import Conv
from anyop.ops.elementwise import Add, Multiply, Subtract
from anyop.ops.indexing import Concat, Pad, Slice
from anyop.ops.linear import MatMul
from anyop.ops.normalization import BatchNorm, Softmax
from anyop.ops.pooling import AvgPool, MaxPool
from anyop.ops.reduction import ReduceMean
from anyop.ops.shape import Identity, Reshape, Transpose
from anyop.passes import FoldAffine, Fuse, Pipeline, Simplify, default_pipeline
from anyop.passes.rewrite import RulePass
from tests.passes.graphs import Sketch, chain, feeds, names, rewritten, values


def test_passes_are_listed_reordered_switched_off_and_added():
    def mine(graph):
        return graph

    pipeline = Pipeline([Simplify(), FoldAffine()]).adding(mine, before="FoldAffine")
    assert pipeline.names == ["Simplify", "mine", "FoldAffine"]
    assert pipeline.only("FoldAffine", "Simplify").names == ["FoldAffine", "Simplify"]
    assert pipeline.without("Simplify").adding(Fuse()).names == ["mine", "FoldAffine", "Fuse"]
    with pytest.raises(InvalidAttributeError, match="It has Simplify, mine, FoldAffine"):
        pipeline.without("Simplfy")
    with pytest.raises(InvalidAttributeError, match="is not a pass"):
        pipeline.adding(Simplify)


@pytest.mark.parametrize("broken", [lambda graph: None, lambda graph: replace(graph, nodes=())])
def test_a_pass_that_breaks_the_graph_is_named(broken):
    with pytest.raises(GraphError, match="in the pass <lambda>"):
        Pipeline([broken])(chain(Relu()))


SIDE = 3  # every value is a cube of this side, or broadcasts to one, so that any two can meet
CUBE = (SIDE,) * 4
SAME = {"pads_begin": (1,), "pads_end": (1,)}
GROW = Pad(pads_begin=(1,), pads_end=(1,), axes=(2, 3))


def steps(g, draw):
    """Each makes a cube from two others."""
    pick = lambda *options: draw(st.sampled_from(options))  # noqa: E731
    kernel, matrix = g(Multiply(), g.weight(*CUBE), g.number(0.04)), g.weight(SIDE, SIDE)
    vector = g.weight(SIDE)
    constants = (g.number(0), g.number(1), g.number(-0.5), vector, g.weight(SIDE, 1, 1), matrix)
    axis = lambda: draw(st.integers(0, 3))  # noqa: E731
    binary = lambda: pick(Add(), Subtract(), Multiply())  # noqa: E731

    def joined(a, b):
        along = axis()
        return g(Slice.of(starts=2, ends=2 + SIDE, axes=along), g(Concat(axis=along), a, b))

    return [
        lambda a, b: g(pick(Relu(), Tanh(), Identity()), a),
        lambda a, b: g(binary(), a, b),
        lambda a, b: g(binary(), *draw(st.permutations([a, pick(*constants)]))),
        lambda a, b: g(binary(), a, g(ReduceMean(axes=(axis(),), keep_dims=True), b)),
        lambda a, b: g(Transpose.of(order=draw(st.permutations(range(4)))), a),
        lambda a, b: g(Reshape(shape=CUBE), g(Reshape(shape=(-1, SIDE)), a)),
        lambda a, b: g(Conv(**SAME), a, kernel, pick(None, vector)),
        lambda a, b: g(Conv(), g(GROW, a), kernel),
        lambda a, b: g(pick(MaxPool, AvgPool)(kernel=(3,)), g(GROW, a)),
        lambda a, b: g(BatchNorm(), a, *[vector] * 4),
        lambda a, b: g(MatMul(), a, pick(matrix, b)),
        lambda a, b: g(Softmax(axis=axis()), a),
        joined,
    ]


@st.composite
def graphs(draw):
    g = Sketch()
    pool, options = [g.x(*CUBE), g.x(*CUBE)], steps(g, draw)
    for _ in range(draw(st.integers(1, 10))):
        a, b = (draw(st.sampled_from([pool[-1]] * 4 + pool)) for _ in "ab")
        pool.append(draw(st.sampled_from(options))(a, b))
    return g.done(pool[-1], *draw(st.lists(st.sampled_from(pool), max_size=2)))


@dataclass
class OnlyExact(RulePass):
    whole: RulePass

    def rules(self):
        return [each for each in self.whole.rules() if each.exact]


@settings(max_examples=60)
@given(graphs())
def test_rules_that_claim_to_be_exact_keep_every_bit(graph):
    passes = [OnlyExact(each) for each in default_pipeline().passes if isinstance(each, RulePass)]
    rewritten(Pipeline(passes), graph)


def backend_named(name):
    try:
        return get_backend(name)
    except BackendError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("name", registered())
def test_the_default_pipeline_keeps_values_and_is_idempotent(name):
    pipeline = default_pipeline(backend_named(name).preferences)

    @settings(max_examples=150)
    @given(graphs())
    def check(graph):
        once = rewritten(pipeline, graph, 1e-4)
        assert str(pipeline(once)) == str(once)

    check()


@pytest.mark.parametrize("name", registered())
def test_a_backend_gives_the_values_of_the_graph_as_it_was(name):
    backend = backend_named(name)

    @settings(max_examples=15)
    @given(graphs())
    def check(graph):
        results = anyop.compile(graph, name)(**feeds(graph)).values()
        for got, expected in zip(results, values(graph), strict=True):
            got = backend.namespace([got]).to_host(got)
            np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4)

    check()


def test_a_deep_graph_needs_no_recursion():
    pipeline = default_pipeline(Preferences(channels_last=True, fuses=True))
    assert names(pipeline(chain(*[Identity(), Transpose()] * 1500))) == []
