"""One-node models of ONNX Runtime's own ops, over their attributes and optional inputs."""

from itertools import product
from typing import NamedTuple

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper, numpy_helper

RNG = np.random.default_rng(0)
DEFAULT_DOMAIN = ("LayerNormalization", "SimplifiedLayerNormalization")


class Fed(NamedTuple):
    """An operand that is an input of the graph. Any other array is a weight."""

    array: np.ndarray


class Case(NamedTuple):
    op_type: str
    operands: tuple
    attributes: dict
    outputs: str  # a letter for each output, or "-" for one that is left out
    tolerance: float

    @property
    def feeds(self):
        return [each.array for each in self.operands if isinstance(each, Fed)]

    def model(self, *, is_open=False):
        """With `is_open`, the inputs have ranks and no lengths."""
        names = ["" if each is None else f"x{i}" for i, each in enumerate(self.operands)]
        inputs, weights = [], []
        for name, each in zip(names, self.operands, strict=True):
            if isinstance(each, Fed):
                shape = [None] * each.array.ndim if is_open else each.array.shape
                element = helper.np_dtype_to_tensor_dtype(each.array.dtype)
                inputs.append(helper.make_tensor_value_info(name, element, shape))
            elif name:
                weights.append(numpy_helper.from_array(np.asarray(each), name))
        outputs = [each.replace("-", "") for each in self.outputs]
        domain = "" if self.op_type in DEFAULT_DOMAIN else "com.microsoft"
        node = helper.make_node(self.op_type, names, outputs, domain=domain, **self.attributes)
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs if name]
        for port in ports:
            if port.name == "s":  # ONNX Runtime cannot infer the type of scores
                port.type.tensor_type.elem_type = TensorProto.FLOAT
        opsets = [helper.make_opsetid("", 14), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph([node], "g", inputs, ports, weights)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


CASES = {}


def case(op_type, title, *operands, outputs="y", tolerance=2e-5, **attributes):
    CASES[f"{op_type}-{title}"] = Case(op_type, operands, attributes, outputs, tolerance)


def real(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


def fed(*shape, dtype=np.float32):
    return Fed(real(*shape, dtype=dtype))


def whole(low, high, *shape, dtype=np.int32):
    return RNG.integers(low, high, shape).astype(dtype)


def octets(*shape, dtype=np.uint8):
    return whole(0, 256, *shape, dtype=dtype)


def int32(values):
    return Fed(np.array(values, np.int32))


def activations():
    x, bias = fed(2, 3, 8), real(8)
    case("Gelu", "plain", x)
    case("BiasGelu", "plain", x, bias)
    case("FastGelu", "plain", x)
    case("FastGelu", "bias", x, bias)
    case("QuickGelu", "plain", x)
    case("QuickGelu", "alpha", x, alpha=1.0)


def fused_products():
    for a, b, batch_a, batch_b in product((0, 1), repeat=4):
        left, right = [4, 5][:: -1 if a else 1], [5, 6][:: -1 if b else 1]
        left = (left[0], 2, 3, left[1]) if batch_a else (2, 3, *left)
        right = (right[0], 2, 3, right[1]) if batch_b else (2, 3, *right)
        flags = {"transA": a, "transB": b, "transBatchA": batch_a, "transBatchB": batch_b}
        case(
            "FusedMatMul", f"{a}{b}{batch_a}{batch_b}", fed(*left), fed(*right), alpha=0.5, **flags
        )
    case("FusedMatMul", "vector", fed(5), real(6, 5), transA=1, transB=1)

    parameters = {"LeakyRelu": [0.2], "HardSigmoid": [0.3, 0.4]}
    parameters |= {name: [] for name in ("Relu", "Sigmoid", "Tanh")}
    image = fed(2, 4, 5, 5), real(6, 2, 3, 3)
    window = {"group": 2, "pads": [1, 0, 1, 2], "strides": [2, 1]}
    for name, given in (parameters | {"Clip": [-1.0, 2.0]}).items():
        listed = {"activation_params": given} if given else {}
        case("FusedConv", name, *image, real(6), activation=name, **window, **listed)
    case("FusedConv", "sum", *image, None, fed(2, 6, 3, 5), activation="Relu", **window)
    parameters |= {"Elu": [0.7], "ThresholdedRelu": [0.5], "Softplus": [], "Softsign": []}
    for name, given in parameters.items():
        named = dict(zip(("activation_alpha", "activation_beta"), given, strict=False))
        flags = {"alpha": 0.5, "beta": 2.0, "transB": 1}
        case("FusedGemm", name, fed(3, 4), real(5, 4), real(5), activation=name, **flags, **named)


def normalizations():
    x, skip, gamma, beta, bias = fed(2, 3, 8), fed(2, 3, 8), real(8), real(8), real(8)
    case("LayerNormalization", "plain", x, gamma)
    case("LayerNormalization", "all", x, real(3, 8), real(3, 8), outputs="yms", axis=1, epsilon=0.1)
    case("SimplifiedLayerNormalization", "plain", x, gamma)
    case("SimplifiedLayerNormalization", "all", x, real(3, 8), outputs="ys", axis=1, epsilon=0.1)
    for op_type, extra in (
        ("SkipLayerNormalization", [beta]),
        ("SkipSimplifiedLayerNormalization", []),
    ):
        case(op_type, "plain", x, skip, gamma)
        case(op_type, "sum", x, skip, gamma, *extra, bias, outputs="y--t", epsilon=0.1)
        case(op_type, "statistics", x, skip, gamma, outputs="yms")
        case(op_type, "shared_skip", x, fed(3, 8), gamma)
        case(op_type, "rows", fed(3, 8), fed(3, 8), gamma)
        halves = (fed(2, 3, 8, dtype=np.float16) for _ in range(2))
        case(op_type, "half", *halves, gamma.astype(np.float16), outputs="y--t", tolerance=2e-3)

    ids, segments, positions = (Fed(whole(0, n, 2, 5)) for n in (9, 2, 7))
    words, places, mask = real(9, 8), real(7, 8), int32([[1, 1, 1, 0, 0], [1] * 5])
    plain = ids, None, words, places, None, gamma, beta
    full = ids, segments, words, places, real(2, 8), gamma, beta, mask, positions
    case("EmbedLayerNormalization", "plain", *plain, outputs="yn")
    case("EmbedLayerNormalization", "all", *full, outputs="ynt", epsilon=0.1, mask_index_type=1)
    case(
        "EmbedLayerNormalization",
        "shared_positions",
        *plain,
        None,
        Fed(whole(0, 7, 1, 5)),
        outputs="yn",
    )


def blocked_weights():
    for bits, depth, block in (4, 64, 32), (4, 40, 16), (2, 48, 16), (8, 40, 16), (4, 20, 128):
        count, title = -(-depth // block), f"{bits}_{depth}_{block}"
        operands = fed(2, 3, depth), octets(5, count, block * bits // 8), real(5, count) / 2**bits
        sizes = {"K": depth, "N": 5, "bits": bits, "block_size": block}
        zps = octets(5, -(-count * bits // 8))
        case("MatMulNBits", title, *operands, **sizes)
        case("MatMulNBits", f"{title}_zps_bias", *operands, zps, None, real(5), **sizes)
    sizes = {"K": 48, "N": 5, "block_size": 16}
    x, codes, scales = fed(3, 48), octets(5, 3, 8), real(5, 3) / 16
    case("MatMulNBits", "flat", x, codes, scales.ravel(), octets(10), **sizes)
    case("MatMulNBits", "real_zps", x, codes, scales, real(5, 3) + 8, **sizes)
    case("MatMulNBits", "int8_allowed", x, codes, scales, accuracy_level=4, tolerance=2e-2, **sizes)
    halves = fed(3, 48, dtype=np.float16), codes, scales.astype(np.float16)
    case("MatMulNBits", "half", *halves, tolerance=2e-3, **sizes)

    for kind in (0, 1):
        sizes = {"K": 13, "N": 5, "block_size": 16, "quant_type": kind}
        case("MatMulBnb4", kind, fed(2, 13), octets(33), real(5), **sizes)

    ids = Fed(np.array([[0, 5, -1], [2, -6, 3]]))
    for bits in (2, 4, 8):
        operands = octets(6, 6 * bits), ids, real(6, 3)
        zps = octets(6, -(-3 * bits // 8))
        case("GatherBlockQuantized", f"{bits}", *operands, bits=bits, block_size=16)
        case("GatherBlockQuantized", f"{bits}_zps", *operands, zps, bits=bits, block_size=16)
    case("GatherBlockQuantized", "outside", octets(6, 64), int32([6, 1, -7]), real(6, 1))
    for axis, blocked, dtype in (0, 1, "int4"), (1, 0, "uint4"), (1, 1, "int4"), (-1, 1, "uint4"):
        counts = [2 if i == blocked else n for i, n in enumerate((18, 20, 6))]
        codes, zps = (
            whole(0, 8, *n, dtype=getattr(ml_dtypes, dtype)) for n in ((18, 20, 6), counts)
        )
        axes = {"gather_axis": axis, "quantize_axis": blocked, "block_size": 16}
        case(
            "GatherBlockQuantized",
            f"{dtype}_{axis}{blocked}",
            codes,
            ids,
            real(*counts),
            zps,
            **axes,
        )


def masks(queries, keys):
    seen = whole(0, 2, 2, queries, keys)
    seen[..., 0] = 1
    return {
        "lengths": int32([keys, 2]),
        "padding": Fed(seen[:, 0]),
        "all_padding": Fed(seen[:, 0] * np.int32([[0], [1]])),
        "by_query": Fed(seen),
    }


def packed_attention():
    x, weights, bias, past = fed(2, 4, 6), real(6, 24) / 2, real(24), fed(2, 2, 2, 3, 4)
    layer, heads = (x, weights, bias), {"num_heads": 2}
    case("Attention", "plain", *layer, **heads)
    case("Attention", "causal", *layer, unidirectional=1, scale=0.3, outputs="yp", **heads)
    case("Attention", "widths", *layer, qkv_hidden_sizes=[6, 6, 12], **heads)
    case("Attention", "bias", *layer, int32([4, 3]), None, fed(1, 2, 4, 4), **heads)
    case("Attention", "starts", *layer, int32([4, 3, 1, 0]), **heads)
    for name, mask in masks(4, 4).items():
        case("Attention", name, *layer, mask, mask_filter_value=-3.0, **heads)
    mask = masks(4, 7)["padding"]
    case("Attention", "past", *layer, mask, past, unidirectional=1, outputs="yp", **heads)

    codes = Fed(octets(2, 4, 6)), octets(6, 24), bias, np.float32(0.01)
    case("QAttention", "plain", *codes, np.float32(0.001), tolerance=2e-4, **heads)
    others = abs(real(24)) / 200, mask, np.uint8(120), octets(24), past
    case("QAttention", "all", *codes, *others, unidirectional=1, outputs="yp", **heads)


def multi_head_attention():
    op_type, heads = "MultiHeadAttention", {"num_heads": 2}
    own, cross = [fed(2, 3, 8) for _ in range(3)], (fed(2, 3, 8), fed(2, 5, 8), fed(2, 5, 12))
    apart, past = (fed(2, 2, 5, 4), fed(2, 2, 5, 4)), (fed(2, 2, 4, 4), fed(2, 2, 4, 4))
    case(op_type, "cross", *cross, real(28), scale=0.3, **heads)
    case(op_type, "cached_cross", own[0], *apart, np.pad(real(8), (0, 16)), **heads)
    case(op_type, "causal", *own, unidirectional=1, outputs="ykv", **heads)
    case(op_type, "lone_query", fed(2, 1, 8), *cross[1:], unidirectional=1, **heads)
    case(op_type, "bias", *cross, None, None, fed(2, 1, 3, 5), **heads)
    for name, mask in masks(3, 5).items():
        case(op_type, name, *cross, None, mask, mask_filter_value=-3.0, **heads)
    mask = masks(3, 7)["padding"]
    case(
        op_type, "past", *own, real(24), mask, None, *past, unidirectional=1, outputs="ykv", **heads
    )
    case(op_type, "scores", *own, None, mask, None, *past, outputs="ykvs", **heads)


def grouped_attention():
    angles = np.outer(np.arange(12), np.linspace(0.1, 1, 8)).astype(np.float32)
    tables = np.cos(angles), np.sin(angles)

    def step(title, queries, cached, lengths, *extra, total=None, depth=16, packed=False, **rest):
        batch, total = len(lengths), total or max(lengths)
        new = [fed(batch, queries, heads * depth) for heads in (4, 2, 2)]
        new = [fed(batch, queries, 8 * depth), None, None] if packed else new
        past = [None if cached is None else fed(batch, 2, cached, depth) for _ in range(2)]
        for cache, (item, length) in product(filter(None, past), enumerate(lengths)):
            cache.array[item, :, length:] = 0  # ONNX Runtime clears the rows that are not in use
        sizes = int32(np.subtract(lengths, 1)), int32(total)
        rest |= {"num_heads": 4, "kv_num_heads": 2, "outputs": "ykv"}
        case("GroupQueryAttention", title, *new, *past, *sizes, *extra, **rest)

    step("prompt", 5, None, [5, 5])
    step("empty_cache", 5, 0, [5], packed=True, scale=0.2)
    step("token", 1, 6, [7, 7])
    step("later_prompt", 3, 4, [7], *tables, do_rotary=1)
    step("ragged_buffer", 1, 10, [7, 3], *tables, do_rotary=1, rotary_interleaved=1)
    step("prompt_in_buffer", 4, 10, [4], *tables, do_rotary=1, packed=True)
    step("total_is_capacity", 3, 10, [7], *tables, do_rotary=1, total=10)
    step("partial_rotary", 1, 6, [7], *tables, do_rotary=1, depth=32)
    step("positions", 1, 6, [7, 7], *tables, Fed(np.array([[9], [2]])), do_rotary=1)
    step("window", 6, None, [6], local_window_size=3)
    step("window_token", 1, 8, [9, 5], local_window_size=3)
    step("softcap", 4, 2, [6], softcap=1.5)
    step("both_ways", 4, 2, [6], causal=0)
    step("bias", 1, 10, [7, 5], None, None, None, fed(2, 1, 1, 7))
    step("smooth", 4, None, [4], smooth_softmax=1)
    step("sinks", 4, 2, [6], None, None, None, None, real(4))


def rotary_embeddings():
    tables, each = (real(9, 4), real(9, 4)), Fed(whole(0, 9, 2, 3, dtype=np.int64))
    first = Fed(np.array([5]))
    case("RotaryEmbedding", "merged", fed(2, 3, 16), each, *tables)
    case("RotaryEmbedding", "apart", fed(2, 5, 3, 8), each, *tables, interleaved=1)
    case("RotaryEmbedding", "first_position", fed(2, 3, 16), first, *tables, num_heads=2)
    partial = {"num_heads": 2, "rotary_embedding_dim": 8}
    case("RotaryEmbedding", "partial", fed(2, 3, 24), each, *tables, **partial)


def on_codes(dtype):
    """ONNX Runtime's kernels round in their own ways, so codes may differ by one."""
    name, middle = dtype.__name__, 128 if dtype is np.uint8 else 0

    def coding(scale, zp=3):
        return np.float32(scale), dtype(middle + zp)

    def coded(*shape, scale=0.02, zp=-5):
        return Fed(octets(*shape, dtype=dtype)), *coding(scale, zp)

    def quantized(op_type, title, *operands, **attributes):
        case(op_type, f"{name}_{title}", *operands, tolerance=1, **attributes)

    x, image = coded(2, 3, 8), coded(2, 3, 6, 5)
    quantized("QLinearAdd", "", *x, *coded(8, scale=0.03), *coding(0.04))
    quantized("QLinearMul", "", *x, *coded(3, 1), *coding(0.05))
    quantized("QLinearSigmoid", "", *x, *coding(1 / 256, -128))
    quantized("QLinearLeakyRelu", "", *x, *coding(0.02), alpha=0.3)
    for opset in (12, 13):
        quantized("QLinearSoftmax", opset, *x, *coding(1 / 256, -128), opset=opset, axis=1)
    quantized("QLinearConcat", "", *coding(0.03), *x, *coded(2, 1, 8, scale=0.04), axis=1)
    quantized("QLinearWhere", "", Fed(real(3, 8) > 0), *x, *coded(8, scale=0.04), *coding(0.03))
    for last, counted in product((0, 1), repeat=2):
        window = {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1], "strides": [2, 1]}
        window |= {"channels_last": last, "count_include_pad": counted}
        quantized("QLinearAveragePool", f"{last}{counted}", *image, *coding(0.015), **window)
    for last in (0, 1):
        quantized("QLinearGlobalAveragePool", last, *image, *coding(0.01), channels_last=last)
    # Weights of 7 bits keep ONNX Runtime's sums from saturating on a CPU without VNNI.
    weight = whole(-64, 64, 4, 5, 2, 2, dtype=np.int8), abs(real(4)) / 100, np.zeros(4, np.int8)
    quantized("QLinearConv", "", *image, *weight, *coding(0.1), whole(-99, 99, 4), channels_last=1)

    b = whole(-64, 64, 6, 8, dtype=np.int8), abs(real(6)) / 100, np.zeros(6, np.int8)
    a, bias = coded(8, 3), whole(-999, 999, 6)
    flags = {"transA": 1, "transB": 1, "alpha": 0.5}
    quantized("QGemm", "codes", *a, *b, bias, *coding(0.05), **flags)
    case("QGemm", f"{name}_real", *a, *b, **flags)
    for title, scales, zps in ("one", real(1), np.int8([3])), ("each", real(6), np.int8(real(6))):
        product_of = x[0], b[0].T, x[1], scales / 50
        case("MatMulIntegerToFloat", f"{name}_{title}", *product_of, x[2], zps, real(6))
    case("MatMulIntegerToFloat", f"{name}_no_zps", *product_of)


def dynamic_quantization():
    x, codes = fed(2, 3, 8), octets(8, 6)
    case("DynamicQuantizeMatMul", "plain", x, codes, np.float32(0.01))
    case("DynamicQuantizeMatMul", "all", x, codes, real(6) / 50, octets(6), real(6))
    for dtype in (np.uint8, np.int16, np.uint16):
        scales, zps = abs(real(3)) / 20, whole(0, 99, 3, dtype=dtype)
        case("QuantizeLinear", dtype.__name__, x, scales, zps, axis=1, tolerance=0)
        case(
            "DequantizeLinear", dtype.__name__, Fed(octets(2, 3, dtype=dtype)), scales, zps, axis=1
        )

    # ONNX Runtime also rounds the activations to 8 bits.
    for direction, ways, each in ("forward", 1, ()), ("bidirectional", 2, (16,)):
        weights = [whole(-64, 64, ways, n, 16, dtype=np.int8) for n in (8, 4)]
        coding = (
            RNG.uniform(0.002, 0.006, (ways, *each)).astype("f4"),
            np.zeros((ways, *each), "i1"),
        )
        states = real(ways, 32), int32([2, 1, 2]), fed(ways, 3, 4), fed(ways, 3, 4), real(ways, 12)
        operands = x, *weights, *(states if each else [None] * 5), *coding, *coding
        rest = {"direction": direction, "hidden_size": 4, "outputs": "yhc", "tolerance": 1e-2}
        case("DynamicQuantizeLSTM", direction, *operands, **rest)


activations()
fused_products()
normalizations()
blocked_weights()
packed_attention()
multi_head_attention()
grouped_attention()
rotary_embeddings()
on_codes(np.uint8)
on_codes(np.int8)
dynamic_quantization()
