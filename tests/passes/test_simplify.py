import numpy as np
import pytest

import anyop
from anyop.framework import DType, TensorType
from anyop.passes import EliminateCommonSubexpressions, Simplify
from anyop.passes.folding import specialize
from tests.formats.onnx.models import assert_same, normal, op_names, parse, run, run_peer

CONSTANTS = "int64[1] first = {0}, int64[1] second = {1}, int64[2] heads = {2, 3}"


def reshaping(order):
    return parse(f"""g (float[?,?,6] x) => (y) <{CONSTANTS}> {{
        s = Shape(x)  a = Gather(s, first)  b = Gather(s, second)
        shape = Concat<axis=0>({order}, heads)  y = Reshape(x, shape)
    }}""")


def test_a_reshape_that_keeps_sizes_in_place_needs_no_arithmetic():
    model, x = reshaping("a, b"), normal(4, 5, 6)
    graph = Simplify()(anyop.load(model))
    assert op_names(graph) == ["Reshape"]
    assert_same(run(graph, x), run_peer(model, x))


def test_one_that_moves_them_waits_for_the_sizes():
    graph = Simplify()(anyop.load(reshaping("b, a")))
    assert "ShapeOf" in op_names(graph)
    bound = specialize(graph, [TensorType(DType.float32, (4, 5, 6))], {})
    assert op_names(bound) == ["Reshape"]
    assert bound.outputs["y"].shape == (5, 4, 2, 3)


@pytest.mark.parametrize(("size", "names"), [(10, []), (10**6, ["Expand"])])
def test_folding_does_not_blow_a_model_up(size, names):
    model = parse(f"g () => (y) <int64[1] n = {{{size}}}> {{ y = ConstantOfShape(n) }}")
    assert op_names(Simplify()(anyop.load(model))) == names


def test_a_branch_is_inlined_once_its_condition_is_known():
    graph = anyop.load(
        parse("""g (bool c, float[2] x) => (y) {
            y = If(c) <then_branch = t () => (r) { r = Relu(x) },
                       else_branch = e () => (r) { r = Neg(x) }>
        }""")
    )
    bound = specialize(graph, [value.type for value in graph.inputs], {0: np.array(False)})
    assert op_names(Simplify()(bound)) == ["Negative"]


def test_a_loop_that_draws_random_numbers_is_never_folded():
    model = parse("""g () => (y) <int64 n = {2}, float[3] s = {0, 0, 0}> {
        y = Loop(n, "", s) <body = b (i, c, a) => (c, r) { r = RandomNormalLike(a) }>
    }""")
    assert op_names(Simplify()(anyop.load(model))) == ["Loop"]


def test_repeated_nodes_are_merged():
    model = parse(
        "g (float[2] x) => (y) { a = Elu(x) b = Elu(x) c = Elu<alpha=2.0>(x) y = Sum(a, b, c) }"
    )
    assert op_names(EliminateCommonSubexpressions()(anyop.load(model))).count("Elu") == 2
