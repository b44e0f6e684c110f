import numpy as np

import anyop
from anyop.framework import DType, TensorType
from anyop.passes import Simplify
from anyop.passes.specialization import specialize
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


def test_a_branch_is_inlined_once_its_condition_is_known():
    graph = anyop.load(
        parse("""g (bool c, float[2] x) => (y) {
            y = If(c) <then_branch = t () => (r) { r = Relu(x) },
                       else_branch = e () => (r) { r = Neg(x) }>
        }""")
    )
    bound = specialize(graph, [value.type for value in graph.inputs], {0: np.array(False)})
    assert op_names(Simplify()(bound)) == ["Negative"]
