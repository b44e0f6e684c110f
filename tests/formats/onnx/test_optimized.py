"""A file that ONNX Runtime runs before `anyop optimize`, it runs afterwards."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest

import anyop
from anyop.formats.onnx.save import write_model
from anyop.passes import JoinBias, MixedPrecision, default_pipeline
from tests.formats.onnx.models import assert_same, normal, parse, run_peer


def assert_survives(model, *inputs):
    pipeline = default_pipeline().without("QdqToIntegers").adding(JoinBias())
    saved = write_model(pipeline(anyop.load(model)))
    assert_same(run_peer(saved, *inputs), run_peer(model, *inputs))


@pytest.mark.parametrize("lengths", ["constant scales", "given scales", "given sizes"])
@pytest.mark.parametrize(
    ("mode", "order"),
    [
        ("linear", [0, 3, 1, 2]),
        ("cubic", [0, 3, 1, 2]),
        ("linear", [0, 4, 1, 2, 3]),
        ("linear", [0, 2, 1]),
        ("linear", [2, 3, 0, 1]),
    ],
)
def test_a_resize_after_a_transpose(mode, order, lengths):
    x, scales = normal(*range(2, 2 + len(order))), np.float32([1, 1] + [2] * (len(order) - 2))
    sizes = np.int64(x.transpose(order).shape * scales)
    operands = {"constant scales": "fixed", "given scales": "scales", "given sizes": ", sizes"}
    rank, dims = len(order), ",".join("abcde"[: len(order)])
    model = parse(f"""g (float[{dims}] x, float[{rank}] scales, int64[{rank}] sizes) => (y)
        <float[{rank}] fixed = {{{", ".join(map(str, scales))}}}> {{
        t = Transpose<perm = {order}>(x)
        y = Resize<mode = "{mode}">(t, , {operands[lengths]}) }}""")
    assert_survives(model, x, scales, sizes)


def run_peer_with_its_optimizer(model, x):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})


@pytest.mark.parametrize("move", ["Transpose<perm = [0, 3, 1, 2]>(d)", "Reshape(d, shape)"])
def test_int8_codes_that_are_moved_as_real_numbers(move):
    model = parse(
        f"""g (int8[1, 4, 4, 2] x) => (y)
        <float scale = {{0.5}}, int8 zero = {{3}}, int64[2] shape = {{4, 8}}> {{
        d = DequantizeLinear(x, scale, zero) moved = {move} y = Sin(moved) }}""",
        opset=13,
    )
    x, saved = np.arange(32, dtype=np.int8).reshape(1, 4, 4, 2), write_model(anyop.load(model))
    assert_same(run_peer_with_its_optimizer(saved, x), run_peer_with_its_optimizer(model, x))


def test_a_cubic_resize_to_sizes_with_channels_last():
    model = parse("""g (float[1, 5, 6, 3] x) => (y) <int64[2] sizes = {8, 9}> {
        t = Transpose<perm = [0, 3, 1, 2]>(x)
        r = Resize<mode = "cubic", axes = [2, 3]>(t, , , sizes)
        y = Transpose<perm = [0, 2, 3, 1]>(r) }""")
    x, saved = normal(1, 5, 6, 3), write_model(default_pipeline()(anyop.load(model)))
    assert_same(run_peer_with_its_optimizer(saved, x), run_peer(model, x))


@pytest.mark.parametrize(
    ("dtype", "nodes"),
    [
        ("double", "y = LeakyRelu(x)"),
        ("double", "a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six)"),
        (
            "double",
            """m = ReduceMean<axes = [1]>(x) c = Sub(x, m) s = Mul(c, c)
            v = ReduceMean<axes = [1]>(s) e = Add(v, three) r = Sqrt(e) y = Div(c, r)""",
        ),
        ("double", "t = Transpose(x) p = MatMul(x, t) s = Softmax(p) y = MatMul(s, x)"),
        ("int32", "y = PRelu(x, three)"),
        ("bool", "y = Trilu(x)"),
    ],
)
def test_types_for_which_a_runtime_has_only_some_ops(dtype, nodes):
    numbers = f"{dtype} zero = {{0}}, {dtype} three = {{3}}, {dtype} six = {{6}}"
    model = parse(f"g ({dtype}[3,4] x) => (y) <{numbers}> {{ {nodes} }}", 16)
    assert_survives(model, (normal(3, 4) * 4).astype(dtype))


def test_metadata_doc_strings_and_the_version_are_kept(tmp_path):
    model = parse("g (float[3] x) => (float[3] y) { [gate] r = Relu(x) y = Identity(r) }")
    model.model_version, model.domain = 7, "org.example"
    graph = model.graph
    for i, part in enumerate([model, graph, graph.node[0], graph.input[0], graph.output[0]]):
        part.doc_string = f"note {i}"
        part.metadata_props.add(key="alphabet", value=f"\n abc\u4e2d{i}")
    loaded = anyop.load(model)
    assert loaded.metadata == {"alphabet": "\n abc\u4e2d0"}

    def rebuild(graph):
        return anyop.Graph(graph.inputs, graph.nodes, graph.outputs)

    optimised = MixedPrecision()(default_pipeline().adding(rebuild)(loaded))
    assert pickle.loads(pickle.dumps(optimised)).description == loaded.description
    for native in (False, True):
        anyop.save(default_pipeline()(loaded), path := tmp_path / "out.onnx", native=native)
        saved = onnx.load(path)
        assert (saved.model_version, saved.domain, saved.doc_string) == (7, "org.example", "note 0")
        assert saved.metadata_props == model.metadata_props
        assert anyop.load(path).description == loaded.description


@pytest.mark.parametrize(
    "node", ["Conv(z, w)", "LayerNormalization(z, s)", "InstanceNormalization(z, s, s)"]
)
def test_a_node_whose_rank_an_if_decides(node):
    model = parse(f"""g (float[1,2,2,n] x) => (y) <int64[1] last = {{3}}, int64[1] one = {{1}},
        float[1,2,1] w = {{1, 2}}, float[2] s = {{1, 2}}> {{
        n = Shape<start = 3>(x) c = Equal(n, one)
        z = If(c) <then_branch = a () => (p) {{ p = Squeeze(x, last) }},
                   else_branch = b () => (q) {{ q = Identity(x) }}>
        y = {node} }}""")
    assert_survives(model, normal(1, 2, 2, 1))
