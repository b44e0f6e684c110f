"""Real oneDNN through its C API: a program that answers pickled jobs on its standard input.

It imports no NumPy, whose C++ runtime may be older than the library needs, and runs each job in a
process of its own, since oneDNN aborts on some inputs. Tensors are bytes in row-major order.
"""

import os
import pickle
import sys
from ctypes import (
    CDLL,
    Structure,
    addressof,
    byref,
    c_float,
    c_int,
    c_int64,
    c_size_t,
    c_uint8,
    c_void_p,
    create_string_buffer,
)

KINDS = """Abs AbsBackward Add AvgPool AvgPoolBackward BatchNormTrainingBackward
BatchNormForwardTraining BatchNormInference BiasAdd BiasAddBackward Clamp ClampBackward Concat
Convolution ConvolutionBackwardData ConvolutionBackwardWeights ConvTranspose
ConvTransposeBackwardData ConvTransposeBackwardWeights Dequantize Divide DynamicDequantize
DynamicQuantize Elu EluBackward End Exp GELU GELUBackward HardSwish HardSwishBackward Interpolate
InterpolateBackward LayerNorm LayerNormBackward LeakyReLU Log LogSoftmax LogSoftmaxBackward MatMul
Maximum MaxPool MaxPoolBackward Minimum Mish MishBackward Multiply PReLU PReLUBackward Quantize
Reciprocal ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReLU ReLUBackward
Reorder Round Sigmoid SigmoidBackward SoftMax SoftMaxBackward SoftPlus SoftPlusBackward Sqrt
SqrtBackward Square SquaredDifference StaticReshape StaticTranspose Subtract Tanh TanhBackward
TypeCast Wildcard HardSigmoid HardSigmoidBackward Select Pow GroupNorm GenIndex GreaterEqual RMSNorm
Dropout""".split()  # noqa: SIM905

#: The first code of each type of attribute, and the names that follow from it.
_RUNS = {
    "f32": (0x01, "alpha beta epsilon max min momentum"),
    "f32[]": (0x20, "scales"),
    "s64": (0x30, "axis begin_norm_axis groups"),
    "s64[]": (
        0x40,
        "axes dilations dst_shape kernel order output_padding pads_begin pads_end shape sizes "
        "src_shape strides weights_shape zps group_shape",
    ),
    "bool": (
        0x60,
        "exclude_pad keep_dims keep_stats per_channel_broadcast special_zero transpose_a "
        "transpose_b use_affine use_dst",
    ),
    "string": (
        0x80,
        "auto_broadcast auto_pad coordinate_transformation_mode data_format mode qtype "
        "rounding_type weights_format accumulation_mode",
    ),
}
ATTRIBUTES = {
    name: (code, type)
    for type, (first, names) in _RUNS.items()
    for code, name in enumerate(names.split(), first)
}
DTYPES = {"f16": 1, "bf16": 2, "f32": 3, "s32": 4, "s8": 5, "u8": 6, "boolean": 8}
DTYPES |= {"f8_e5m2": 9, "f8_e4m3": 10, "s4": 11, "u4": 12, "s64": 16}
UNKNOWN = -(2**63)

_CPU, _IN_ORDER, _STRIDED, _HOST_SCALAR, _UNIMPLEMENTED = 1, 1, 2, 3, 3
_FUSE, _KEEP_APART = 1, 2
Dims = c_int64 * 12


class Tensor(Structure):
    _fields_ = (
        ("id", c_size_t),
        ("ndims", c_int),
        ("dims", Dims),
        ("dtype", c_int),
        ("property", c_int),
        ("layout", c_int),
        ("strides", Dims),
    )


class Argument(Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


class Declined(Exception):
    """The library has no kernel, or refuses the graph."""


def call(name, *arguments):
    if status := getattr(LIBRARY, f"dnnl_{name}")(*arguments):
        raise Declined("unsupported" if status == _UNIMPLEMENTED else f"{name} gave {status}")


def fetch(type, name, *arguments):
    result = type()
    call(name, *arguments, byref(result))
    return result


def create(name, *arguments):
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


def counted(type, items):
    return c_size_t(len(items)), (type * len(items))(*items)


def dense(shape):
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return strides


def logical(tensor):
    shape = tensor["shape"]
    is_known = shape != [UNKNOWN]
    dims, strides = (shape, dense(shape)) if is_known else [[UNKNOWN] * 12] * 2
    property = _HOST_SCALAR if tensor.get("property_type") == "host_scalar" else 0
    rank, dtype = len(shape) if is_known else -1, DTYPES[tensor["dtype"]]
    return Tensor(tensor["id"], rank, Dims(*dims), dtype, property, _STRIDED, Dims(*strides))


def add_op(graph, id, op):
    handle = create("graph_op_create", c_size_t(id), KINDS.index(op["kind"]), b"op")
    for name, attribute in op.get("attrs", {}).items():
        (code, type), value = ATTRIBUTES[name], attribute["value"]
        if type == "string":
            call("graph_op_set_attr_str", handle, code, value.encode(), c_size_t(len(value)))
            continue
        element = {"f32": c_float, "s64": c_int64, "bool": c_uint8}[type.rstrip("[]")]
        count, values = counted(element, value if type.endswith("[]") else [value])
        count = c_size_t(0) if type in ("f32", "s64") else count
        call(f"graph_op_set_attr_{type.rstrip('[]')}", handle, code, values, count)
    for side in "input", "output":
        for tensor in op[f"{side}s"]:
            call(f"graph_op_add_{side}", handle, byref(logical(tensor)))
    call("graph_add_op", graph, handle)


def ports(partition, side):
    count = fetch(c_size_t, f"graph_partition_get_{side}_ports_num", partition)
    call(f"graph_partition_get_{side}_ports", partition, count, found := (Tensor * count.value)())
    return list(found)


def execute(partition, known, buffers, engine, stream):
    inputs, outputs = (
        [known[each.id] for each in ports(partition, "input")],
        ports(partition, "output"),
    )
    compiled = create("graph_compiled_partition_create", partition)
    pointers = (counted(c_void_p, list(map(addressof, side))) for side in (inputs, outputs))
    call("graph_partition_compile", partition, compiled, *next(pointers), *next(pointers), engine)
    for id in (each.id for each in outputs):
        known[id] = fetch(
            Tensor, "graph_compiled_partition_query_logical_tensor", compiled, c_size_t(id)
        )
        size = fetch(c_size_t, "graph_logical_tensor_get_mem_size", byref(known[id]))
        buffers[id] = create_string_buffer(size.value)

    def bound(port):
        tensor = known[port.id]
        if tensor.property == _HOST_SCALAR:
            return create("graph_tensor_create_scalar", byref(tensor), buffers[port.id])
        return create("graph_tensor_create", byref(tensor), engine, buffers[port.id])

    read, written = (counted(c_void_p, list(map(bound, side))) for side in (inputs, outputs))
    call("graph_compiled_partition_execute", compiled, stream, *read, *written)
    call("stream_wait", stream)


def run_graph(engine, stream, ops, feeds, fuse):
    """By id, the bytes, shape and strides of each tensor that a partition gives."""
    graph = create("graph_graph_create", _CPU)
    for id, op in enumerate(ops):
        add_op(graph, id, op)
    call("graph_graph_finalize", graph)
    call("graph_graph_filter", graph, _FUSE if fuse else _KEEP_APART)
    count = fetch(c_size_t, "graph_graph_get_partition_num", graph)
    call("graph_graph_get_partitions", graph, count, handles := (c_void_p * count.value)())
    known = {x["id"]: logical(x) for op in ops for x in op["inputs"] if x["id"] in feeds}
    buffers = {id: create_string_buffer(data) for id, data in feeds.items()}
    waiting = [each for each in map(c_void_p, handles) if ports(each, "output")]  # all but End
    if not all(fetch(c_uint8, "graph_partition_is_supported", each).value for each in waiting):
        raise Declined("unsupported")
    while waiting:
        ready = next(each for each in waiting if all(x.id in known for x in ports(each, "input")))
        execute(ready, known, buffers, engine, stream)
        waiting.remove(ready)
    made = {id: tensor for id, tensor in known.items() if id not in feeds}
    return {
        id: (buffers[id].raw, y.dims[: y.ndims], y.strides[: y.ndims]) for id, y in made.items()
    }


def run_resampling(engine, stream, is_linear, data, src, dst, size):
    """The forward primitive. `src` and `dst` are each dims and a dtype."""
    descriptors = [
        create("memory_desc_create_with_strides", len(dims), Dims(*dims), DTYPES[dtype], None)
        for dims, dtype in (src, dst)
    ]
    inference, algorithm, roles = 96, 0x2FFF0 + is_linear, (1, 17)
    name = "resampling_forward_primitive_desc_create"
    described = create(name, engine, inference, algorithm, None, *descriptors, None)
    buffers = create_string_buffer(data), create_string_buffer(size)
    arguments = [
        Argument(role, create("memory_create", descriptor, engine, buffer))
        for role, descriptor, buffer in zip(roles, descriptors, buffers, strict=True)
    ]
    primitive = create("primitive_create", described)
    call("primitive_execute", primitive, stream, 2, counted(Argument, arguments)[1])
    call("stream_wait", stream)
    return buffers[1].raw


def answer(function, arguments):
    """A job's result, or a string that says why there is none."""
    engine = create("engine_create", _CPU, c_size_t(0))
    try:
        return globals()[function](engine, create("stream_create", engine, _IN_ORDER), *arguments)
    except Declined as error:
        return str(error)


def serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the library may print
    while sys.stdin.buffer.peek(1):
        job = pickle.load(sys.stdin.buffer)
        if not os.fork():
            pickle.dump(answer(*job), replies)
            replies.flush()
            return
        if os.wait()[1]:
            pickle.dump("aborted", replies)
            replies.flush()


if __name__ == "__main__":
    LIBRARY = CDLL(sys.argv[1])
    serve()
