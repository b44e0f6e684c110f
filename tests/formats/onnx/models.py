"""Small models in ONNX's text form, and ways to run them."""

import numpy as np
import onnx.parser
import onnxruntime

import anyop


def parse(text, opset=21, domains=""):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}{domains}]> {text}')


def run(model, *inputs, backend="numpy"):
    graph = model if isinstance(model, anyop.Graph) else anyop.load(model)
    return list(anyop.compile(graph, backend)(*inputs).values())


def run_peer(model, *inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options)
    names = (port.name for port in session.get_inputs())
    return session.run(None, dict(zip(names, inputs, strict=True)))


def run_peer_unsaturated(model, x):
    """Without VNNI, ONNX Runtime's uint8 by int8 sums saturate unless its optimiser averts that."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not any(node.op_type in ("QLinearConv", "MatMulInteger") for node in model.graph.node):
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_same(got, wanted, rtol=1e-5, atol=1e-5):
    """Tensors, sequences and optionals have the same dtypes and shapes, and close elements."""
    if wanted is None:
        assert got is None
    elif isinstance(wanted, list):
        for each, other in zip(got, wanted, strict=True):
            assert_same(each, other, rtol, atol)
    else:
        got = np.asarray(got)
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "iub":
            np.testing.assert_array_equal(got, wanted)
        else:
            np.testing.assert_allclose(got.astype(float), wanted.astype(float), rtol, atol)


def op_names(graph):
    return [node.op.name for node in graph.nodes if node.op.name != "Constant"]
