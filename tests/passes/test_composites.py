"""Decompositions on every kind of shape. Conformance cases check what they compute."""

import numpy as np
import pytest

import anyop
from anyop.formats.onnx.save import write_model
from anyop.framework import Backend, DType, Override, Preferences, TensorType, Trait, verify
from anyop.framework.evaluate import evaluate
from anyop.framework.namespace import HOST
from anyop.ops.attention import MultiHeadAttention, RotaryEmbedding, UpdateCache
from anyop.ops.blocked import BlockGather, BlockMatMul
from anyop.ops.linear import Gemm
from anyop.ops.normalization import LocalResponseNorm, RMSNorm
from anyop.ops.quantization import Dequantize, Quantize
from anyop.ops.reduction import Mean
from anyop.passes import ExpandComposites, default_pipeline
from tests.formats.onnx.models import assert_same, normal, parse, run, run_peer
from tests.passes.graphs import Sketch, assert_untouched, names

QKV = normal(2, 6, 3, 4), normal(2, 2, 5, 4), normal(2, 2, 5, 8)
CODES = np.arange(0, 240, 10, np.uint8).reshape(3, 8)
CALLS = {
    "gemm": (Gemm(alpha=0.5, transpose_b=True), normal(2, 3), normal(4, 3), normal(4)),
    "mean": (Mean(), normal(2, 3), normal(3), normal(2, 1)),
    "rms_norm": (RMSNorm(begin_norm_axis=1), normal(2, 3, 4), normal(4)),
    "lrn": (LocalResponseNorm(size=3), normal(2, 5, 3, 2)),
    "lrn_nxc": (LocalResponseNorm(size=4, data_format="NXC"), normal(2, 3, 5)),
    "causal": (MultiHeadAttention(right_window=0), *QKV),
    "mask_by_head": (MultiHeadAttention(), *QKV, normal(6, 3, 5) > 0),
    "mask_by_item": (MultiHeadAttention(), *QKV, normal(2, 1, 3, 5)),
    "no_queries": (MultiHeadAttention(left_window=1), normal(2, 6, 0, 4), *QKV[1:]),
    "everything": (
        MultiHeadAttention(softcap=2.0, left_window=2, right_window=0, scores="weights"),
        *(*QKV, normal(5), np.array([2, 1]), np.array([5, 4]), normal(6)),
    ),
    "rotary": (RotaryEmbedding(), normal(2, 3, 8), normal(3, 4), normal(1, 4)),
    "partial_rotary": (
        RotaryEmbedding(rotary_dim=4, interleaved=True),
        *(normal(2, 3, 7), normal(3, 2), normal(1, 2)),
    ),
    "cache": (UpdateCache(), normal(2, 3, 6, 4), normal(2, 3, 2, 4), np.array([0, 4])),
    "product": (BlockMatMul(depth=13, block_size=8), normal(2, 13), CODES, normal(3, 2)),
    "gather": (BlockGather(block_size=8, bits=4), CODES, np.array([[2, -1, 3]]), normal(3, 2)),
    "dequantize": (Dequantize(group_shape=(2, 3)), CODES, normal(2, 3), CODES[:1, :3]),
    "quantize": (Quantize(group_shape=(1, 4)), normal(3, 7), normal(3, 2) / 10),
}
SHAPES = {
    "static": lambda shape: shape,
    "symbolic": lambda shape: tuple(n if n == 1 else f"n{n}" for n in shape),
    "unknown": lambda shape: (None,) * len(shape),
    "no_rank": lambda shape: None,
}


def one_node(op, *arrays, shapes="static"):
    g = Sketch()
    types = [TensorType(DType.of(x.dtype), SHAPES[shapes](x.shape)) for x in arrays]
    return g.done(*g.node(op, [g.input(f"x{i}", each) for i, each in enumerate(types)]).outputs)


@pytest.mark.parametrize("shapes", SHAPES)
@pytest.mark.parametrize("name", CALLS)
def test_an_expansion_needs_no_lengths_and_waits_for_ranks(name, shapes):
    op, *arrays = CALLS[name]
    wanted = list(evaluate(one_node(op, *arrays), HOST, arrays))
    expanded = ExpandComposites()(one_node(op, *arrays, shapes=shapes))
    verify(expanded)
    is_whole = any(Trait.COMPOSITE in node.op.traits for node in expanded.nodes)
    assert shapes == "no_rank" or not is_whole
    assert_same(run(expanded, *arrays, backend="portable"), wanted)


@pytest.mark.parametrize("shapes", ["static", "unknown"])
@pytest.mark.parametrize("name", [name for name in CALLS if name != "no_queries"])
def test_onnx_runtime_runs_what_is_saved(name, shapes):
    op, *arrays = CALLS[name]
    graph = one_node(op, *arrays, shapes=shapes)
    assert_same(run_peer(write_model(graph), *arrays), list(evaluate(graph, HOST, arrays)))


def test_a_backend_keeps_what_it_lists_or_overrides():
    class Overriding(Backend):
        overrides = {RMSNorm: Override(lambda op, xp, x, gamma: x)}  # noqa: RUF012

    graph = one_node(*CALLS["rms_norm"])
    assert_untouched(default_pipeline(Overriding.preferences), graph)
    assert_untouched(default_pipeline(Preferences(_composites=(RMSNorm,))), graph)
    assert "RMSNorm" not in names(default_pipeline(Backend.preferences)(graph))


def test_half_weights_are_not_widened_for_saving():
    op, *arrays = CALLS["gemm"]
    assert_untouched(default_pipeline(), one_node(op, *(x.astype(np.float16) for x in arrays)))
    assert names(default_pipeline()(one_node(op, *arrays)))[1] == "MatMul"


def test_grouped_heads_reach_the_attention_kernel_unrepeated():
    graph = default_pipeline(Preferences())(one_node(*CALLS["causal"]))
    (attention,) = (node for node in graph.nodes if node.op.name == "Attention")
    assert [each.shape[1:3] for each in attention.operands[:3]] == [(2, 3), (2, 1), (2, 1)]


def test_packed_weights_are_dequantised_once_however_large():
    g = Sketch()
    codes, scales = g.constant(np.zeros((512, 256), np.uint8)), g.weight(512, 16)
    graph = g.done(g(BlockMatMul(depth=512, block_size=32), g.x("n", 512), codes, scales))
    assert names(default_pipeline(Preferences())(graph)) == ["MatMul"]


def test_an_elementwise_override_is_not_given_blocks():
    class Overriding(Backend):
        overrides = {Dequantize: Override(lambda op, xp, *operands: None)}  # noqa: RUF012

    op, *arrays = CALLS["dequantize"]
    assert Overriding().override(Dequantize(), HOST, arrays)
    assert not Overriding().override(op, HOST, arrays)


def test_a_file_keeps_its_composites_through_saving():
    text = """g (float[n,2,3,4] x, float[4] s) => (float[] y) {
        r = RMSNormalization(x, s)  a = Attention<is_causal=1>(r, x, x)  l = LRN<size=3>(a)
        y = Mean(l, x, s)
    }"""
    saved = write_model(anyop.load(parse(text, 23)))
    assert [each.op_type for each in saved.graph.node] == [
        "RMSNormalization",
        "Attention",
        "LRN",
        "Mean",
    ]
