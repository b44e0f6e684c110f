"""Writes small TFLite models, and runs models in LiteRT, tflite-micro and anyop."""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers

import anyop


@dataclass(eq=False)
class Tensor:
    """A tensor with `data` is a constant, unless it `is_fed`."""

    dtype: str
    shape: tuple = ()
    scale: object = None
    zp: int = 0
    axis: int = 0
    data: np.ndarray | None = None
    is_fed: bool = False
    blocks: tuple | None = None  # a tensor of scales, and how many codes each is for
    fields: dict = field(default_factory=dict)  # any others of the schema's


@dataclass
class Operator:
    op_type: str
    inputs: list
    outputs: list
    options: object = None  # a table of the schema, or a dict for a custom op
    intermediates: list = field(default_factory=list)


def constant(values, dtype="int32", **others):
    data = np.asarray(values, dtype)
    return Tensor(dtype, data.shape, data=data, **others)


def fed(values, dtype="int32", **others):
    return constant(values, dtype, is_fed=True, **others)


def options(kind, **fields):
    table = getattr(schema, f"{kind}OptionsT")()
    assert set(fields) <= set(vars(table))
    vars(table).update(fields)
    return table


def describe(*subgraphs):
    """A model in the schema's object form. A subgraph is (inputs, operators, outputs)."""
    model = schema.ModelT()
    model.version, model.buffers, model.operatorCodes = 3, [schema.BufferT()], []
    model.subgraphs = [_subgraph(model, *each) for each in subgraphs]
    return model


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def chain(*operators):
    """A model of one subgraph that gives every operator's results, and the arrays to feed it."""
    inputs = list(dict.fromkeys(t for each in operators for t in each.inputs if t and t.is_fed))
    outputs = [t for each in operators for t in each.outputs]
    return describe((inputs, operators, outputs)), [t.data for t in inputs]


def _subgraph(model, inputs, operators, outputs):
    used = [
        t for each in operators for t in (*each.inputs, *each.outputs, *each.intermediates) if t
    ]
    used += [t.blocks[0] for t in used if t.blocks]
    index = {t: i for i, t in enumerate(dict.fromkeys([*inputs, *used, *outputs]))}
    graph = schema.SubGraphT()
    graph.tensors = [_tensor(model, t, index) for t in index]
    graph.inputs, graph.outputs = [index[t] for t in inputs], [index[t] for t in outputs]
    graph.operators = [_operator(model, each, index) for each in operators]
    return graph


def _tensor(model, given, index):
    tensor = schema.TensorT()
    tensor.name, tensor.shape = f"t{index[given]}", list(given.shape)
    tensor.type = getattr(schema.TensorType, given.dtype.upper())
    if given.scale is not None:
        tensor.quantization = quantization = schema.QuantizationParametersT()
        quantization.scale = np.ravel(given.scale).tolist()
        quantization.zeroPoint = [given.zp] * len(quantization.scale)
        quantization.quantizedDimension = given.axis
    if given.blocks:
        tensor.quantization = quantization = schema.QuantizationParametersT()
        quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization
        quantization.details = schema.BlockwiseQuantizationT(
            index[given.blocks[0]], -1, given.blocks[1]
        )
    if given.data is not None and not given.is_fed:
        tensor.buffer = len(model.buffers)
        model.buffers.append(schema.BufferT())
        model.buffers[-1].data = np.frombuffer(given.data.tobytes(), np.uint8)
    vars(tensor).update(given.fields)
    return tensor


def _operator(model, given, index):
    code = schema.OperatorCodeT()
    code.builtinCode = getattr(schema.BuiltinOperator, given.op_type, schema.BuiltinOperator.CUSTOM)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    code.customCode = None if hasattr(schema.BuiltinOperator, given.op_type) else given.op_type
    code.version = 2 if given.op_type == "BROADCAST_TO" else 1  # its first
    operator = schema.OperatorT()
    operator.opcodeIndex = len(model.operatorCodes)
    model.operatorCodes.append(code)
    operator.inputs = [index[t] if t else -1 for t in given.inputs]
    operator.outputs = [index[t] for t in given.outputs]
    operator.intermediates = [index[t] for t in given.intermediates]
    if isinstance(given.options, dict):
        operator.customOptions = list(flexbuffers.Dumps(given.options))
    kind = type(given.options).__name__.removesuffix("T")
    for union in "BuiltinOptions", "BuiltinOptions2":
        if number := getattr(getattr(schema, union), kind, 0):
            setattr(operator, f"b{union[1:]}Type", number)
            setattr(operator, f"b{union[1:]}", given.options)
    return operator


def run_litert(content, inputs, *, xnnpack=False, optimised=False):
    return stream_litert(content, [inputs], xnnpack=xnnpack, optimised=optimised)[0]


def stream_litert(content, calls, *, xnnpack=False, optimised=False):
    """The outputs of one interpreter for the inputs of each call in turn."""
    kernels = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_REF
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if optimised else kernels
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
    ports = [port["index"] for port in interpreter.get_input_details()]
    for port, x in zip(ports, calls[0], strict=True):
        interpreter.resize_tensor_input(port, x.shape)
    interpreter.allocate_tensors()
    results = []
    for inputs in calls:
        for port, x in zip(ports, inputs, strict=True):
            interpreter.set_tensor(port, x)
        interpreter.invoke()
        results.append(
            [interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()]
        )
    return results


def run_micro(content, inputs):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    interpreter = runtime.Interpreter.from_bytes(content, arena_size=1 << 22)
    for i, x in enumerate(inputs):
        interpreter.set_input(x, i)
    interpreter.invoke()
    count = schema.Model.GetRootAs(content).Subgraphs(0).OutputsLength()
    return [interpreter.get_output(i) for i in range(count)]


def run_anyop(content, inputs, *, rounding=None, backend="portable"):
    model = anyop.compile(anyop.load(content, rounding=rounding), backend=backend)
    return [np.asarray(y) for y in model(*inputs).values()]


def assert_same(got, want, name=""):
    """Integers exactly, and floats to 1e-5 of the largest."""
    if want.dtype.kind == "c":
        want = np.stack([want.real, want.imag], axis=-1)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), name
    if want.dtype.kind == "f":
        atol = 1e-5 * np.abs(want[np.isfinite(want)]).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=0, atol=atol, err_msg=name)
    else:
        np.testing.assert_array_equal(got, want, err_msg=name)


def assert_all_same(got, want):
    for a, b in zip(got, want, strict=True):
        assert_same(a, b)
