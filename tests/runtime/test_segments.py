import numpy as np

import anyop
from anyop.runtime.segments import split
from tests.formats.onnx.models import assert_same, op_names, parse, run, run_peer

CONSTANTS = "int64 zero = {0}, int64 one = {1}"


def test_shape_arithmetic_stays_inside_a_segment():
    model = parse(f"""g (float[n] x) => (y) <{CONSTANTS}> {{
        a = Relu(x)  n = Size(a)  places = Range(zero, n, one)  y = Gather(a, places)
    }}""")
    assert len(split(anyop.load(model))) == 1


def test_a_segment_ends_where_elements_decide_a_shape():
    model = parse(f"""g (int64[n] x) => (y) <{CONSTANTS}> {{
        total = ReduceSum<keepdims=0>(x)  places = Range(zero, total, one)
        found = NonZero(places)  y = Neg(found)
    }}""")
    graph = anyop.load(model)
    assert [(op_names(each.graph), each.host, each.is_static) for each in split(graph)] == [
        (["ReduceSum"], (), True),
        (["Range"], (0,), True),
        (["NonZero"], (), False),
        (["Negative"], (), True),
    ]
    for x in np.array([[1, 2], [4, 1], [0, 0]]):
        assert_same(run(graph, x), run_peer(model, x))
