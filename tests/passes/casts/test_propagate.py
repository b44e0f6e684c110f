import json
from itertools import product

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import anyop
from anyop.framework import DType
from anyop.framework.errors import InvalidAttributeError
from anyop.framework.op import REGISTRY
from anyop.ops.activation import Relu, Sigmoid, Tanh
from anyop.ops.elementwise import Add, Cast, Maximum, Multiply
from anyop.ops.indexing import Gather, Split
from anyop.ops.normalization import Softmax
from anyop.ops.shape import Expand, ShapeOf, Transpose
from anyop.ops.structure import If
from anyop.passes import PropagateCasts, Strategy
from anyop.passes.casts.op_types import OP_TYPES
from tests.passes.graphs import Sketch, assert_untouched, names, rewritten

MOVING = [Strategy.INSERT_AND_REDUCE, Strategy.FLOOD_FILL, Strategy.MIN_CUT]


def casts(graph):
    return names(graph).count("Cast")


def between_casts(*ops, half="float16"):
    g = Sketch()
    x = g.cast(g.x(2, 3, dtype=half), "float32")
    for op in ops:
        x = g(op, *[x] * (2 if isinstance(op, Add | Multiply) else 1))
    return g.done(g.cast(x, half))


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
@pytest.mark.parametrize("strategy", [*MOVING, ~Strategy.NONE])
def test_casts_meet_and_cancel(strategy, half):
    graph = between_casts(Transpose(), Add(), Relu(), half=half)
    result = rewritten(PropagateCasts(2, strategy), graph)
    assert names(result) == ["Transpose", "Add", "Relu"]


@pytest.mark.parametrize(
    ("op", "level", "allow", "left"),
    [
        (Tanh(), 0, [], 2),
        (Tanh(), 1, [], 0),
        (Tanh(), -1, ["Tanh"], 2),
        (Add(), 1, [], 2),
        (Add(), 3, [], 0),
        (Multiply(), 2, [], 2),
        (Multiply(), 0, ["Mul"], 0),
        (Softmax(), 0, [], 0),
    ],
)
def test_level_and_allow_say_what_may_move(op, level, allow, left):
    assert casts(rewritten(PropagateCasts(level, allow=allow), between_casts(op))) == left


def test_no_strategy_only_cleans_up_and_keeps_a_rounding():
    g = Sketch()
    x = g.x(4)
    rounded = g.cast(g.cast(g.cast(x, "float32"), "float16"), "float32")
    graph = g.done(g(Relu(), rounded), g.cast(x, "float16"), g.cast(rounded, "float16"))
    assert names(rewritten(PropagateCasts(1, Strategy.NONE), graph)) == ["Cast", "Cast", "Relu"]
    assert_untouched(PropagateCasts(-1), graph)


def test_only_insertion_converts_a_graph_that_has_no_casts():
    g = Sketch()
    graph = g.done(g(Relu(), g.x(4)))
    assert_untouched(PropagateCasts(1, Strategy.FLOOD_FILL | Strategy.MIN_CUT), graph)
    both = PropagateCasts(1, Strategy.INSERT_AND_REDUCE | Strategy.FLOOD_FILL, dtype="bfloat16")
    assert "bfloat16[4] = Relu" in str(rewritten(both, graph, 1e-2))


def test_narrows_of_all_the_parts_of_a_split_become_one():
    g = Sketch()
    parts = g.node(Split(parts=2), [g.x(4)]).outputs
    graph = g.done(*(g.cast(part, "float16") for part in parts))
    assert names(rewritten(PropagateCasts(), graph)) == ["Cast", "Split"]


def test_reading_a_shape_takes_no_cast():
    g = Sketch()
    x = g.cast(g.x("n", dtype="float16"), "float32")
    graph = g.done(g.cast(g(Relu(), x), "float16"), g(ShapeOf(), x))
    assert casts(rewritten(PropagateCasts(), graph)) == 0


@pytest.mark.parametrize(("constant", "left"), [(0.5, 0), (1e6, 2), (1e-12, 2)])
def test_a_constant_is_converted_if_it_fits(constant, left):
    g = Sketch()
    y = g(Add(), g.cast(g.x(4, dtype="float16"), "float32"), g.number(constant))
    graph = g.done(g.cast(y, "float16"))
    assert casts(rewritten(PropagateCasts(2), graph)) == left


def test_the_bodies_of_control_flow_are_handled():
    g, body = Sketch(), between_casts(Relu())
    condition, x = g.x(dtype="bool"), g.x(2, 3, dtype="float16")
    graph = g.done(g(If(then_branch=body, else_branch=body), condition, x))
    assert "Cast" not in str(rewritten(PropagateCasts(), graph))


def test_weighed_by_bytes_a_cast_goes_to_the_smaller_tensor():
    g = Sketch()
    rows = g(Gather(), g.x(1000, 4), g.constant([1, 2]))
    spread = g(Expand(shape=(100, 4)), g.cast(g.x(1, 4, dtype="float16"), "float32"))
    graph = g.done(g.cast(rows, "float16"), spread)
    result = rewritten(PropagateCasts(2, Strategy.MIN_CUT, weigh="bytes"), graph)
    assert {n.output.shape for n in result.nodes if isinstance(n.op, Cast)} == {(2, 4), (1, 4)}


def test_exact_mode_passes_selections_but_not_arithmetic():
    exact = PropagateCasts(exact=True)
    assert casts(exact(between_casts(Transpose(), Relu()))) == 0
    result = exact(between_casts(Relu(), Tanh(), Transpose()))
    assert names(result) == ["Relu", "Cast", "Tanh", "Cast", "Transpose"]


ONNX_BODIES = {
    "Sum": "y = Sum (wide, wide, c)",
    "Gemm": "y = Gemm <transB = 1, alpha = 0.5> (wide, wide, c)",
    "Resize": "y = Resize (wide, , scales)",
}


@pytest.mark.parametrize("strategy", MOVING)
@pytest.mark.parametrize("op_type", ONNX_BODIES)
def test_onnx_ops_with_operands_of_other_kinds(op_type, strategy, tmp_path):
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 21]>
        g (float16[2, 2] x, float[2] scales) => (float16[?, ?] z) <float[2] c = {{1, 2}}> {{
            wide = Cast <to = 1> (x)
            {ONNX_BODIES[op_type]}
            z = Cast <to = 10> (y)
        }}"""
    )
    anyop.save(PropagateCasts(0, strategy, [op_type])(anyop.load(model)), tmp_path / "out.onnx")
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    assert casts(anyop.load(tmp_path / "out.onnx")) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"allow": ["Matmul"]}, "Did you mean 'MatMul'"),
        ({"strategy": 2}, "must be a Strategy"),
        ({"weigh": "time"}, "'count' or 'bytes'"),
        ({"dtype": "int8"}, "float16 or bfloat16"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InvalidAttributeError, match=message):
        PropagateCasts(**options)


def test_every_op_type_names_an_op():
    import anyop.formats.onnx.load  # noqa: F401  (registers the ops that only files make)

    assert set(OP_TYPES.values()) <= set(REGISTRY)
    assert {name for name in OP_TYPES if not onnx.defs.has(name)} == {"BiasGelu", "FastGelu"}


@st.composite
def graphs(draw, roundings=True):
    """Float32 nodes between inputs and outputs of either type."""
    g = Sketch()
    pool = [
        g.x(3) if draw(st.booleans()) else g.cast(g.x(3, dtype="float16"), "float32") for _ in "ab"
    ]
    pool.append(g.weight(3))
    for _ in range(draw(st.integers(1, 8))):
        op = draw(st.sampled_from([Relu(), Tanh(), Sigmoid(), Add(), Maximum(), Multiply()]))
        count = 2 if isinstance(op, Add | Maximum | Multiply) else 1
        y = g(op, *(draw(st.sampled_from(pool[::-1])) for _ in range(count)))
        is_rounded = roundings and draw(st.integers(0, 4)) == 0
        pool.append(g.cast(g.cast(y, "float16"), "float32") if is_rounded else y)
    chosen = [pool[-1], *draw(st.lists(st.sampled_from(pool[3:]), max_size=3))]
    return g.done(*(g.cast(y, "float16") if draw(st.booleans()) else y for y in chosen))


def fewest_casts(graph, movable):
    """Try every assignment of types: a value takes a cast if it is wanted in the other type."""

    def origin(value):
        is_cast = value.producer and isinstance(value.producer.op, Cast)
        return value.producer.input(0) if is_cast else value

    nodes = [node for node in graph.nodes if not isinstance(node.op, Cast)]
    free, counts = [node for node in nodes if isinstance(node.op, movable)], []
    for choice in product([DType.float16, DType.float32], repeat=len(free)):
        chosen = dict(zip(free, choice, strict=True))
        reads = [(v, chosen.get(node, DType.float32)) for node in nodes for v in node.operands]
        reads += [(v, v.dtype) for v in graph.outputs.values()]
        wanted = ((origin(v), dtype) for v, dtype in reads if origin(v).constant is None)
        counts.append(len({v for v, dtype in wanted if dtype != chosen.get(v.producer, v.dtype)}))
    return min(counts)


@settings(max_examples=200)
@given(graphs(roundings=False))
def test_min_cut_equals_brute_force(graph):
    result = rewritten(PropagateCasts(2, Strategy.MIN_CUT, ["Max"]), graph, 2e-2)
    assert casts(result) == fewest_casts(graph, (Relu, Tanh, Add, Maximum))


@settings(max_examples=200)
@given(graphs(), st.sampled_from(MOVING), st.integers(0, 2))
def test_exact_mode_changes_no_value_and_the_other_few(graph, strategy, level):
    rewritten(PropagateCasts(level, strategy, ["Max", "Mul"], exact=True), graph)
    rewritten(PropagateCasts(level, strategy, ["Max", "Mul"]), graph, 2e-2)


def test_no_graph_of_onnx_runtimes_keeps_more_casts_than_there(corpus):
    folder, fewer, least = corpus / "cast-graphs", 0, 0
    named = {"FloodFill": Strategy.FLOOD_FILL, "InsertAndReduce": Strategy.INSERT_AND_REDUCE}
    for row in json.loads((folder / "expected.json").read_text()):
        graph = anyop.load(folder / row["file"])
        left, cut = (
            casts(PropagateCasts(row["level"], strategy, row["allow"])(graph))
            for strategy in (named[row["strategy"]], Strategy.MIN_CUT)
        )
        assert casts(graph) == row["casts_before"]
        assert cut <= left <= row["expected_casts"]
        fewer, least = fewer + (left < row["expected_casts"]), least + cut
    assert (fewer, least) == (15, 280)


def test_a_long_chain_needs_no_recursion():
    graph = between_casts(*[Relu()] * 1500)
    assert [casts(PropagateCasts(1, each)(graph)) for each in MOVING] == [0, 0, 0]
