"""Real models, tensor by tensor: an equal final output can hide differences upstream."""

import numpy as np
import pytest
import tflite
from ai_edge_litert import schema_py_generated as schema

import anyop
from tests.formats.tflite.models import assert_same, litert, pack

SMALL = [
    "ad01_int8",
    "kws_ref_model",
    "vww_96_int8",
    "pretrainedResnet",
    "pretrainedResnet_quant",
    "mobilenet_v1_0.25_128_quant",
]
LARGE = ["tf2_mobilenet_v2_1.0_224_ptq", "deeplabv3_mnv2_dm05_pascal_quant"]


def noise(graph):
    (port,) = graph.inputs
    values = np.random.default_rng(0).integers(0, 256, [size or 1 for size in port.shape])
    return values.astype(port.dtype.numpy)


def computed(content):
    """The index of each tensor that an operator gives, by its name."""
    graph = tflite.Model.GetRootAs(content).Subgraphs(0)
    operators = (graph.Operators(i) for i in range(graph.OperatorsLength()))
    return {graph.Tensors(i).Name().decode(): i for op in operators for i in op.OutputsAsNumpy()}


@pytest.mark.parametrize(
    ("name", "backend"),
    [(name, "numpy") for name in SMALL + LARGE]
    + [(name, backend) for name in SMALL[1::3] for backend in ("portable", "jax")],
)
def test_every_tensor(corpus, name, backend):
    content = (corpus / "tflite" / f"{name}.tflite").read_bytes()
    graph, tensors = anyop.load(content), computed(content)
    x = noise(graph)
    oracle = litert(content, [x], preserve=True)
    for tensor, y in anyop.compile(graph, backend, outputs=list(tensors))(x).items():
        assert_same(np.asarray(y), oracle.get_tensor(tensors[tensor]), tensor)


@pytest.mark.parametrize("name", [*SMALL[:3], *SMALL[4:]])
def test_every_tensor_with_xnnpack(corpus, name):
    content = (corpus / "tflite" / f"{name}.tflite").read_bytes()
    graph, tensors = anyop.load(content, rounding="xnnpack"), computed(content)
    x = noise(graph)
    oracle = litert(with_outputs(content, tensors.values()), [x], xnnpack=True)
    for tensor, y in anyop.compile(graph, "portable", outputs=list(tensors))(x).items():
        assert_same(y, oracle.get_tensor(tensors[tensor]), tensor)


def with_outputs(content, indices):
    """XNNPACK keeps only the tensors that are outputs."""
    model = schema.ModelT.InitFromPackedBuf(content)
    model.subgraphs[0].outputs = list(indices)
    return pack(model)


@pytest.mark.parametrize("name", SMALL[:5])
def test_every_tensor_with_tflite_micro(corpus, name):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    content = (corpus / "tflite" / f"{name}.tflite").read_bytes()
    graph, tensors = anyop.load(content, rounding="tflite-micro"), computed(content)
    x = noise(graph)
    micro = runtime.Interpreter.from_bytes(
        with_outputs(content, tensors.values()), arena_size=1 << 22
    )
    micro.set_input(x, 0)
    micro.invoke()
    results = anyop.compile(graph, "portable", outputs=list(tensors))(x)
    for i, (tensor, y) in enumerate(results.items()):
        assert_same(y, micro.get_output(i), tensor)
