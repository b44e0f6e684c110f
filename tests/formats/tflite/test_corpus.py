"""Real models, tensor by tensor: an equal final output can hide differences upstream."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import anyop
from tests.formats.tflite.models import assert_same, pack, run_litert, run_micro
from tests.formats.tflite.test_state import assert_streams_agree

FOR_MICRO = [
    "ad01_int8",
    "kws_ref_model",
    "pretrainedResnet",
    "pretrainedResnet_quant",
    "vww_96_int8",
]
MODELS = [
    *FOR_MICRO,
    "deeplabv3_mnv2_dm05_pascal_quant",
    "mobilenet_v1_0.25_128_quant",
    "tf2_mobilenet_v2_1.0_224_ptq",
]

ORACLES = {
    "reference": run_litert,
    "tflite-micro": run_micro,
    "xnnpack": lambda content, inputs: run_litert(content, inputs, xnnpack=True),
}


@pytest.mark.parametrize(
    ("name", "rounding", "backend"),
    [(name, rounding, "numpy") for name in MODELS for rounding in ("reference", "xnnpack")]
    + [(name, "tflite-micro", "portable") for name in FOR_MICRO]
    + [(name, "reference", "jax") for name in FOR_MICRO[1:4:2]],
)
def test_every_tensor(corpus, name, rounding, backend):
    content = (corpus / "tflite" / f"{name}.tflite").read_bytes()
    graph = anyop.load(content, rounding=rounding)
    (port,) = graph.inputs
    noise = np.random.default_rng(0).integers(0, 256, [size or 1 for size in port.shape])
    x = noise.astype(port.dtype.numpy)

    # The oracle gets a copy of the model in which every operator's result is an output.
    exposed = schema.ModelT.InitFromPackedBuf(content)
    main = exposed.subgraphs[0]
    main.outputs = [i for operator in main.operators for i in operator.outputs]
    names = [main.tensors[i].name.decode() for i in main.outputs]
    wanted = ORACLES[rounding](pack(exposed), [x])

    results = anyop.compile(graph, backend, outputs=names)(x)
    for tensor, want in zip(names, wanted, strict=True):
        assert_same(np.asarray(results[tensor]), want, tensor)


@pytest.mark.parametrize(
    "name", ["conv0", "hey_jarvis", "keyword_scrambled", "trained_lstm", "trained_lstm_int8"]
)
def test_several_calls(corpus, name):
    content = (corpus / "files" / f"{name}.tflite").read_bytes()
    graph, rng = anyop.load(content), np.random.default_rng(0)
    (port,) = graph.inputs
    reach = 1 if port.dtype.numpy.kind == "f" else port.dtype.limits[1]
    calls = [[rng.uniform(-reach, reach, port.shape).astype(port.dtype.numpy)] for _ in range(6)]
    assert_streams_agree(graph, content, calls, "numpy")
