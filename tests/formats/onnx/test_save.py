from contextlib import suppress
from dataclasses import replace

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import anyop
from anyop.backends.numpy import NumpyBackend
from anyop.conformance.judge import judge
from anyop.conformance.subjects import open_subject
from anyop.conformance.suite import entries
from anyop.conformance.suite import op_names as conformance_ops
from anyop.formats.onnx import native, save
from anyop.formats.onnx.target import WRITERS
from anyop.framework import Builder, Constant, Deferred, DType, TensorType
from anyop.framework.errors import UnsupportedError
from anyop.framework.op import REGISTRY
from anyop.ops.elementwise import Add
from anyop.passes import default_pipeline
from tests.formats.onnx.models import assert_same, normal, parse, run, run_peer

optimize = default_pipeline(NumpyBackend.preferences)


@pytest.fixture
def network():
    """Its names are digits, as in old exports, so that they collide with any that we invent."""
    model = parse("""net (float[batch,3,height,8] "0") => (float[batch,places,16] "1")
        <int64[3] shape = {0, 16, -1}, float[16] ones = {1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1}> {
        [conv] "2" = Conv<pads=[1,1,1,1]>("0", w)
        [norm] "3" = BatchNormalization("2", ones, b, b, ones)
        [act] "4" = Relu("3")
        [pool] "5" = MaxPool<kernel_shape=[2,2], strides=[2,2]>("4")
        [flat] "6" = Reshape("5", shape)
        [turn] "7" = Transpose<perm=[0,2,1]>("6")
        [out] "1" = LayerNormalization("7", b)
    }""")
    weights = map(numpy_helper.from_array, (normal(16, 3, 3, 3), normal(16)), "wb")
    model.graph.initializer.extend(weights)
    return model


def test_every_op_has_a_writer_or_a_stated_refusal():
    ours = {kind for kind in REGISTRY.values() if kind.__module__.startswith("anyop.")}
    assert ours - WRITERS.keys() == {Constant, Deferred}  # the writer itself sees to these


@pytest.mark.parametrize("prepare", [lambda graph: graph, optimize], ids=["loaded", "optimised"])
def test_standard_onnx_passes_the_checker_and_keeps_names(network, prepare, tmp_path):
    anyop.save(prepare(anyop.load(network)), path := tmp_path / "out.onnx")
    saved, x = onnx.load(path), normal(2, 3, 6, 8)
    onnx.checker.check_model(saved, full_check=True)
    assert {node.domain for node in saved.graph.node} == {""}
    assert saved.graph.input == network.graph.input
    assert saved.graph.output == network.graph.output
    assert {"conv", "pool", "out"} <= {node.name for node in saved.graph.node}
    assert_same(run_peer(saved, x), run_peer(network, x))
    assert_same(run(anyop.load(path), x), run_peer(network, x))


@pytest.mark.parametrize("prepare", [lambda graph: graph, optimize], ids=["loaded", "optimised"])
def test_the_native_form_keeps_the_nodes_and_the_bits(network, prepare, tmp_path):
    def nodes(graph):
        made = (node for node in graph.nodes if not isinstance(node.op, Constant))
        return [(node.op.name, node.output.type, node.sources[1:]) for node in made]

    graph, x = prepare(anyop.load(network)), normal(2, 3, 6, 8)
    anyop.save(graph, path := tmp_path / "out.onnx", native=True)
    assert nodes(anyop.load(path)) == nodes(graph)
    assert_same(run(anyop.load(path), x), run(graph, x), 0, 0)


@pytest.mark.parametrize("name", conformance_ops())
def test_drawn_cases_of_each_op_are_saved_or_refused(name):
    def check(case, model):
        outcome = judge(open_subject("portable"), replace(case, graph=anyop.load(model)))
        assert not outcome.verdict.is_failure, f"{outcome.detail}\n{case.graph}"

    for case in (entry.make() for entry in list(entries(name, 0, 4))[:4]):
        check(case, save.write_model(case.graph, native=True))
        if all(x.dtype != np.float64 for x in case.arrays):  # ONNX's attributes have 32 bits
            with suppress(UnsupportedError):
                check(case, save.write_model(case.graph))


def test_a_fused_product_and_bias_is_one_gemm():
    model = parse("g (float[n,3] x, float[3,2] w, float[2] b) => (y) { y = Gemm(x, w, b) }")
    saved, inputs = (
        save.write_model(optimize(anyop.load(model))),
        (normal(4, 3), normal(3, 2), normal(2)),
    )
    assert [node.op_type for node in saved.graph.node] == ["Gemm"]
    assert_same(run_peer(saved, *inputs), run_peer(model, *inputs))


def test_a_later_native_version_is_refused(network):
    model = save.write_model(anyop.load(network), native=True)
    model.opset_import[1].version = native.VERSION + 1
    with pytest.raises(UnsupportedError, match="from a later anyop"):
        anyop.load(model)


def test_what_onnx_cannot_express_is_refused_by_name(tmp_path):
    build = Builder()
    x, build.sources = build.input("x", TensorType(DType.complex64, (2,))), ("sum",)
    graph = build.finish({"y": build(Add(), x, x)})
    with pytest.raises(UnsupportedError, match=r"Add.*sum.*complex64"):
        anyop.save(graph, tmp_path / "out.onnx")
    assert not list(tmp_path.iterdir())


def test_the_opset_rises_only_for_types_that_need_it():
    def opset(dtype):
        graph = anyop.load(parse(f"g ({dtype}[2] x) => (y) {{ y = Sin(x) }}", 22))
        return save.write_model(graph).opset_import[0].version

    assert (opset("float"), opset("bfloat16")) == (20, 22)


def test_outputs_may_be_inputs_weights_and_each_other():
    model = parse("""g (float[2] x) => (float[2] x, float[1] w, float[2] a, float[2] b)
        <float[1] w = {5}> { a = Relu(x) b = Relu(x) }""")
    saved, x = save.write_model(optimize(anyop.load(model))), normal(2)
    onnx.checker.check_model(saved, full_check=True)
    assert_same(run_peer(saved, x), run_peer(model, x))


def test_weights_that_one_file_cannot_hold_go_beside_it(monkeypatch, tmp_path):
    monkeypatch.setattr(save, "MAX_FILE_BYTES", 5000)
    weights = [normal(30, 50).T, normal(3000).astype(ml_dtypes.int4), normal(600).astype("f2")]
    build, path = Builder(), tmp_path / "out.onnx"
    anyop.save(build.finish(dict(zip("abc", map(build.constant, weights), strict=True))), path)
    assert path.stat().st_size < 1000 < (tmp_path / "out.onnx.data").stat().st_size
    onnx.checker.check_model(path, full_check=True)
    assert_same(
        [numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer], weights
    )
    anyop.save(anyop.load(path), path)  # over the very file that the graph has mapped
    assert_same(run(anyop.load(path)), weights, 0, 0)


def test_small_functions_keep_their_digits_next_to_zero():
    model = parse("g (float[n] x) => (float[n] a, float[n] b) { a = Expm1(x) b = Log1p(x) }", 29)
    x = np.float32([-1, -0.6, -1e-9, 0, 1e-6, 0.4, 20, np.inf])
    with np.errstate(divide="ignore"):
        wanted = [np.expm1(x), np.log1p(x)]
    assert_same(run_peer(save.write_model(anyop.load(model)), x), wanted, atol=0)
