"""Products and gathers with weights of 2, 4 or 8 bits."""

from __future__ import annotations

from ....framework import DType
from ....framework.errors import FormatError, UnsupportedError
from ....ops.blocked import BlockGather, BlockMatMul, unpacked
from ....ops.indexing import Gather
from ....ops.linear import Gemm
from ....ops.quantization import Dequantize
from ....ops.support.terms import Term
from ..source import SourceNode
from .domain import positive, reads_contrib

_ACCURACY_LEVELS = {0: None, 1: None, 2: DType.float16, 3: DType.bfloat16, 4: DType.int8}

# The values of the 16 codes in bitsandbytes' two formats, as fractions of a block's largest value.
_FP4_MAGNITUDES = (0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4)
_FP4 = (*_FP4_MAGNITUDES, *(-each for each in _FP4_MAGNITUDES))
_NF4 = (
    -1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635,
    -0.18477343022823334, -0.09105003625154495, 0.0, 0.07958029955625534, 0.16093020141124725,
    0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941,
    0.7229568362236023, 1.0,
)  # fmt: skip


@reads_contrib("MatMulNBits")
def matmul_n_bits(node: SourceNode) -> Term:
    if node.optional(4):
        hint = "Quantise the model again without reordering its activations (desc_act=False)."
        raise UnsupportedError("MatMulNBits with g_idx", hint=hint)
    node.choice("weight_prepacked", 0, [0])
    op = BlockMatMul(
        depth=positive(node, "K"),
        block_size=positive(node, "block_size"),
        bits=node.choice("bits", 4, [2, 4, 8]),
        activations=node.choice("accuracy_level", 0, _ACCURACY_LEVELS),
    )
    # Older tools wrote the scales and the zero points flat.
    rows = positive(node, "N"), -1
    codes, scales = node.term(1).reshape(rows), node.term(2).reshape(rows)
    if zps := node.optional_term(3):
        zps = zps.reshape(rows)
        if zps.dtype is DType.uint8:
            zps = unpacked(zps, op.bits).slice(1, 0, op.blocks)
    return node.term(0).apply(op, codes, scales, zps, node.optional_term(5))


@reads_contrib("MatMulBnb4")
def matmul_bnb4(node: SourceNode) -> Term:
    """Blocks run across the ends of rows, and the high half of a byte comes first."""
    node.ignore("training_mode")  # it only keeps what a gradient would need
    x, largest = node.term(0), node.term(2)
    shape = positive(node, "N"), positive(node, "K")
    pairs = unpacked(node.term(1).reshape((-1, 1)), 4)
    pairs = pairs.apply(Gather(axis=1), x.constant([1, 0], DType.int64))
    codes = pairs.reshape((-1,)).slice(0, 0, shape[0] * shape[1])
    if not node.has("quant_type"):
        raise FormatError("its attribute quant_type is missing")
    shares = largest.constant(node.choice("quant_type", 0, {0: _FP4, 1: _NF4}))
    op = Dequantize(group_shape=(positive(node, "block_size"),))
    weight = shares.apply(Gather(), codes.cast(DType.int32)).apply(op, largest).reshape(shape)
    return x.apply(Gemm(transpose_b=bool(node.attribute("transB", 1))), weight)


@reads_contrib("GatherBlockQuantized")
def gather_block_quantized(node: SourceNode) -> Term:
    codes, indices, scales = (node.term(i) for i in range(3))
    bits, zps = node.choice("bits", 4, [2, 4, 8]), node.optional_term(3)
    is_packed = codes.dtype is DType.uint8  # any other type says its own width
    if is_packed and zps:
        zps = unpacked(zps, bits).slice(-1, 0, scales.length(-1))
    block_axis = node.attribute("quantize_axis", 1)
    op = BlockGather(
        block_size=node.attribute("block_size", 128) or _whole_axis(codes, block_axis),
        axis=node.attribute("gather_axis", 0),
        block_axis=block_axis,
        bits=bits if is_packed else None,
    )
    return codes.apply(op, indices, scales, zps)


def _whole_axis(codes: Term, axis: int) -> int:
    length = codes.length(axis)
    if isinstance(length, Term) or codes.dtype is DType.uint8:
        raise UnsupportedError(f"GatherBlockQuantized with block_size=0 on {codes.type}")
    return length
