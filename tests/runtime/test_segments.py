import jax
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


def test_an_if_on_a_switch_takes_few_plans_and_can_be_traced():
    model = parse(f"""g (float[2] x, int64 step) => (float[2] y) <{CONSTANTS}> {{
        is_first = Equal(step, zero)
        y = If(is_first) <then_branch = a () => (float[2] p) {{ p = Relu(x) }},
                          else_branch = b () => (float[2] q) {{ q = Neg(x) }}>
    }}""")
    graph, x = anyop.load(model), np.float32([1, -2])
    compiled = anyop.compile(graph, "numpy")
    for step in map(np.array, range(6)):
        assert_same(list(compiled(x, step).values()), run_peer(model, x, step))
    (program,) = compiled.programs.values()
    (plans,) = program.saving_session().every_plan().values()
    assert len(plans) <= 3  # for 0, for 1 and for the rest
    assert jax.jit(anyop.compile(graph, "jax"))(x, 3)["y"].tolist() == [-1, 2]
