import tracemalloc

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import anyop
from anyop.backends.numpy.native.target import runnable
from anyop.conformance.adapters import OpenVino
from anyop.framework.errors import AnyopError
from anyop.quantization import Quantizer, static, weights
from tests.formats.onednn.graphs import case
from tests.formats.onnx.models import normal, run_peer, run_peer_unsaturated
from tests.quantization.models import (
    distance,
    encoder,
    error,
    images,
    loaded,
    network,
    results,
    sentences,
)

UNSEEN = images(8, seed=1)


@pytest.fixture(scope="module")
def quantized():
    return anyop.quantize(network(), iter(images(16)))


def test_it_is_near_the_float_model_and_has_the_same_bits_everywhere(quantized):
    got = results(quantized, UNSEEN)
    assert 0 < distance(got, results(network(), UNSEEN)) < 0.01
    for backend in "jax", "portable":
        assert_array_equal(results(quantized, UNSEEN, backend), got)


def test_every_layer_reaches_an_integer_kernel(quantized):
    (program,) = anyop.compile(quantized, "numpy").programs.values()
    text = str(program.graph)
    assert text.count("IntegerConv(") == 4 and text.count("IntegerMatMul(") == 1
    assert " Conv(" not in text and " MatMul(" not in text


def run_openvino_unsaturated(path, feeds):
    """Without VNNI its uint8 by int8 sums saturate, so there it has to take them in float."""
    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    if runnable()[0].dot_bytes == "pmaddubsw":
        settings["LP_TRANSFORMS_MODE"] = "NO"
    return OpenVino().core.compile_model(path, "CPU", settings)(feeds)[0]


@pytest.mark.parametrize(
    ("model", "precision", "most"),
    [
        ("network", "int8", 0.01),
        ("network", "int8-weights", 0.01),
        ("encoder", "int8", 0.03),
        ("encoder", "int8-dynamic", 0.02),
        ("encoder", "int8-weights", 0.015),
        ("encoder", "int4-weights", 0.1),
    ],
)
def test_other_runtimes_run_the_file(model, precision, most, tmp_path):
    graph, draw = (network(), images) if model == "network" else (encoder(), sentences)
    samples = draw(16) if precision == "int8" else None
    anyop.save(anyop.quantize(graph, samples, precision=precision), path := tmp_path / "q.onnx")
    anyop.save(graph, source := tmp_path / "float.onnx")
    assert path.stat().st_size < 0.5 * source.stat().st_size
    onnx.checker.check_model(path, full_check=True)
    (sample,) = draw(1, seed=1)
    for got in (
        results(anyop.load(path), [sample]),
        run_peer_unsaturated(onnx.load(path), *sample.values()),
        run_openvino_unsaturated(path, sample),
    ):
        assert 0 < distance(np.ravel(got), results(graph, [sample])) < most


def test_samples_improve_the_rounding_of_weights():
    inputs = normal(600, 8) @ normal(8, 64) + normal(600, 64) / 10  # whose columns move together
    samples = [{"x": rows} for rows in np.split(inputs, 6)]
    graph = loaded("g (float[N, 64] x) => (float[] y) { y = MatMul (x, w) }", w=normal(64, 32))
    plain, fed = (anyop.quantize(graph, s, precision="int4-weights") for s in (None, samples[1:]))
    assert error(fed, graph, samples[:1]) < 0.5 * error(plain, graph, samples[:1])


def test_a_bias_makes_up_for_the_rounding_of_weights(monkeypatch):
    samples = [{"x": normal(n, 64) / 100 + 1} for n in range(50, 54)]
    text = "g (float[N, 64] x) => (float[] y) { y = Gemm (x, w, b) }"
    graph = loaded(text, w=normal(64, 32), b=normal(32))
    corrected = error(anyop.quantize(graph, samples, precision="int4-weights"), graph, samples)
    monkeypatch.setattr(weights.Rounded, "corrected", lambda self, bias: bias)
    plain = error(anyop.quantize(graph, samples, precision="int4-weights"), graph, samples)
    assert corrected < 0.7 * plain


def test_uneven_channels_are_equalised(monkeypatch):
    gains = np.geomspace(1, 300, 16)
    text = """g (float[1, 3, H, W] image) => (float[] y) {
        a = Conv (image, first)  b = Relu (a)  y = Conv <group = 16> (b, second)
    }"""
    first, second = normal(16, 3, 3, 3), normal(16, 1, 3, 3)
    graph = loaded(text, first=(first.T * gains).T, second=(second.T / gains).T)
    even = error(anyop.quantize(graph, images(16)), graph, UNSEEN)
    monkeypatch.setattr(static, "equalized", lambda placement, *_: placement.graph)
    assert even < 0.3 * error(anyop.quantize(graph, images(16)), graph, UNSEEN)


def test_a_channel_that_the_samples_leave_quiet_keeps_its_range():
    text = """g (float[1, 8, 4, 4] x) => (float[] y) {
        a = Conv (x, same)  b = Relu (a)  y = Conv (b, same)
    }"""
    graph = loaded(text, same=np.eye(8)[..., None, None])
    loud, quiet = abs(normal(9, 8, 4, 4)), np.float32([1] + [0.05] * 7)[:, None, None]
    quantized = anyop.quantize(graph, [{"x": x[None] * quiet} for x in loud])
    assert error(quantized, graph, [{"x": np.minimum(loud[:1], 2)}]) < 0.02


def test_a_budget_keeps_the_most_sensitive_nodes_in_float(quantized):
    budget = error(quantized, network(), UNSEEN) / 2
    graph, errors, nodes = Quantizer(images(32), budget=budget).convert(network())
    assert error(graph, network(), UNSEEN) <= budget and errors["logits"] <= budget
    assert any(node.is_quantized for node in nodes)
    assert not max(nodes, key=lambda node: node.error).is_quantized
    assert sum(node.share for node in nodes) == pytest.approx(1)


def test_a_budget_that_nothing_fits_gives_the_float_model_and_a_warning():
    with pytest.warns(UserWarning, match="no node could be quantised"):
        graph = anyop.quantize(network(), images(4), budget=1e-6)
    assert error(graph, network(), UNSEEN) < 1e-6


def test_nodes_are_excluded_by_name_or_pattern():
    graph, _, nodes = Quantizer(images(4), exclude=["stem", "he*"]).convert(network())
    (program,) = anyop.compile(graph, "numpy").programs.values()
    assert {"stem", "head"}.isdisjoint(node.name for node in nodes)
    assert str(program.graph).count("IntegerConv(") == 3 and " MatMul(" in str(program.graph)


@pytest.mark.parametrize("backend", ["jax", "portable", "torch"])
def test_any_backend_calibrates(backend):
    assert error(anyop.quantize(network(), images(8), backend=backend), network(), UNSEEN) < 0.01


def test_tflite_and_onednn_models_are_quantised(corpus, tmp_path):
    dump = case("MatMul", normal(20, 30), normal(30, 40)).text.encode()
    for graph in anyop.load(corpus / "tflite" / "pretrainedResnet.tflite"), anyop.load(dump):
        rng = np.random.default_rng(0)
        shapes = {v.name: [n if isinstance(n, int) else 1 for n in v.shape] for v in graph.inputs}
        samples = [{k: rng.random(s, np.float32) for k, s in shapes.items()} for _ in range(8)]
        anyop.save(anyop.quantize(graph, samples), path := tmp_path / "q.onnx")
        (program,) = anyop.compile(anyop.load(path), "numpy").programs.values()
        assert "Integer" in str(program.graph)
        got = np.ravel(run_peer(path, *samples[0].values()))
        assert distance(got, results(graph, samples[:1])) < 0.05


def test_memory_does_not_grow_with_the_samples():
    def peak(count):
        rng = np.random.default_rng(0)
        samples = ({"image": rng.random((1, 3, 64, 64), np.float32)} for _ in range(count))
        tracemalloc.start()
        try:
            anyop.quantize(network(), samples)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few = peak(8)
    assert peak(128) < few + 1e6  # 128 samples alone take 6 MB


@pytest.mark.parametrize(
    "changed",
    [
        {"w1": normal(16, 3, 3, 3) * (np.arange(16) % 2)[:, None, None, None]},
        {"w1": np.zeros((16, 3, 3, 3))},
        {"b1": np.full(16, -1e4)},
    ],
    ids=["dead channels", "a constant activation", "a dead layer"],
)
def test_what_is_dead_or_constant_is_no_error(changed):
    graph = network(**changed)
    assert error(anyop.quantize(graph, images(8)), graph, UNSEEN) < 0.02


X = images(1)[0]["image"]


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([], {}, "needs samples"),
        (None, {"precision": "int4-weights", "budget": 0.1}, "needs samples"),
        ([{"image": X}], {"budget": 0.1}, "at least two"),
        ([X], {}, "a dict of inputs by name"),
        ([{"image": X}, {"imag": X}], {}, "sample 1(?s:.*)'imag'"),
        ([{"image": X[:, :2]}], {}, "sample 0"),
        ([{"image": X * np.inf}], {}, "NaN or infinite"),
        ([{"image": np.full_like(X, 3e38)}], {}, "NaN or infinite on a sample"),
        ([{"image": X}], {"exclude": "stme"}, "no node named 'stme'"),
        ([{"image": X}], {"exclude": "*"}, "nothing to quantise"),
        ([{"image": X}], {"precision": "int3"}, "precision must be"),
        ([{"image": X}], {"budget": float("nan")}, "budget must be"),
        ([{"image": X}], {"block_size": 32}, "has no blocks"),
    ],
)
def test_bad_input_is_named(samples, options, message):
    with pytest.raises(AnyopError, match=message):
        anyop.quantize(network(), samples, **options)


def test_a_quantised_model_is_refused(quantized):
    for graph in quantized, anyop.quantize(encoder(), precision="int4-weights"):
        with pytest.raises(AnyopError, match="already quantised"):
            anyop.quantize(graph, precision="int8-weights")
