"""The readers of ONNX Runtime's own ops, against ONNX Runtime."""

import numpy as np
import pytest

import anyop
from anyop.formats.onnx.save import write_model
from anyop.formats.onnx.source import READERS
from anyop.framework.errors import UnsupportedError
from tests.formats.onnx.microsoft_cases import CASES, Case, Fed, fed, real
from tests.formats.onnx.models import assert_same, op_names, run, run_peer


def assert_agree(got, wanted, tolerance):
    """Codes may differ by `tolerance`, and floats by that share of the largest."""
    for y, other in zip(got, wanted, strict=True):
        assert (y.dtype, y.shape) == (other.dtype, other.shape)
        reach = np.abs(other).max(initial=1) if other.dtype.kind == "f" else 1
        np.testing.assert_allclose(y * 1.0, other * 1.0, rtol=0, atol=tolerance * reach)


@pytest.mark.parametrize("name", CASES)
def test_a_node_means_what_onnx_runtime_computes(name):
    case = CASES[name]
    wanted = run_peer(case.model(), *case.feeds)
    graph = anyop.load(case.model(is_open=True))
    for model in (case.model(), graph, write_model(graph), write_model(graph, native=True)):
        assert_agree(run(model, *case.feeds, backend="portable"), wanted, case.tolerance)


def test_every_reader_has_cases():
    read = {name.removeprefix("com.microsoft.") for name in READERS if "microsoft" in name}
    untested = read - {case.op_type for case in CASES.values()}
    assert untested == {"*", "nchwc.*", "TransposeMatMul", "QLinearReduceMean"}


def test_a_mean_of_codes_which_onnx_runtime_defines_but_does_not_run():
    codes, coding = np.uint8([[10, 20, 60], [0, 255, 3]]), (np.float32(0.5), np.uint8(4))
    operands = Fed(codes), *coding, np.float32(0.25), np.uint8(1)
    case = Case("QLinearReduceMean", operands, {"axes": [1], "keepdims": 0}, "y", 0)
    assert_same(run(case.model(), codes, backend="portable"), [np.uint8([53, 165])])


def test_a_bnb4_weight_that_is_not_transposed():
    """ONNX Runtime's CPU kernel ignores transB, so it only supplies the weight."""
    case, x = CASES["MatMulBnb4-1"], fed(2, 5)
    probe = case._replace(operands=(Fed(np.eye(13, dtype=np.float32)), *case.operands[1:]))
    (columns,) = run_peer(probe.model(), *probe.feeds)
    case = case._replace(
        operands=(x, *case.operands[1:]), attributes=case.attributes | {"transB": 0}
    )
    assert_same(run(case.model(), x.array, backend="portable"), [x.array @ columns.T])


@pytest.mark.parametrize("first", [0, 1])
def test_packed_projections_mean_the_same_as_separate_ones(first):
    """ONNX Runtime takes them packed only on a GPU."""
    parts, bias = [fed(2, 3, 8) for _ in range(3)], real(24)
    packed = Fed(np.stack([each.array.reshape(2, 3, 2, 4) for each in parts[first:]], axis=3))
    separate = Case("MultiHeadAttention", (*parts, bias), {"num_heads": 2}, "y", 0)
    case = separate._replace(operands=(*[*parts[:first], packed, None, None][:3], bias))
    got = run(case.model(), *case.feeds, backend="portable")
    assert_same(got, run_peer(separate.model(), *separate.feeds))


def test_queries_and_keys_are_normalised_before_they_are_rotated():
    """ONNX Runtime takes these weights only on a GPU."""
    plain, gammas = CASES["GroupQueryAttention-later_prompt"], (real(16), real(16))
    attributes = plain.attributes | {"qk_norm_epsilon": 0.1, "k_norm_epsilon": 0.5}
    case = plain._replace(operands=(*plain.operands, *[None] * 5, *gammas), attributes=attributes)
    feeds = plain.feeds
    for i, epsilon in enumerate((0.1, 0.5)):
        heads = feeds[i].reshape(1, 3, -1, 16)
        heads = heads / np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon) * gammas[i]
        feeds[i] = heads.reshape(feeds[i].shape)
    assert_same(run(case.model(), *case.feeds, backend="portable"), run_peer(plain.model(), *feeds))


@pytest.mark.parametrize("backend", ["numpy", "jax"])
def test_a_padded_prompt_and_then_tokens_fill_a_buffer(backend):
    case = CASES["GroupQueryAttention-ragged_buffer"]
    model = case.model(is_open=True)
    compiled = anyop.compile(anyop.load(model), backend)
    ours = theirs = [np.zeros((2, 2, 10, 16), np.float32)] * 2
    for count, lengths in (4, [4, 2]), (1, [5, 3]), (1, [6, 4]):
        new = [real(2, count, 16 * heads) for heads in (4, 2, 2)]
        sizes = np.int32(lengths) - 1, np.array(max(lengths), np.int32)
        got, *ours = compiled(*new, *ours, *sizes).values()
        wanted, *theirs = run_peer(model, *new, *theirs, *sizes)
        assert_same(got[0], wanted[0])
        assert_same(got[1, :2], wanted[1, :2])  # the rest is padding
        assert ours[0].shape == theirs[0].shape


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("MatMulNBits-4_64_32", "BlockMatMul"),
        ("GatherBlockQuantized-4", "BlockGather"),
        ("GroupQueryAttention-token", "MultiHeadAttention"),
        ("SkipSimplifiedLayerNormalization-plain", "RMSNorm"),
    ],
)
def test_a_composite_is_read_whole(name, op):
    assert op in op_names(anyop.load(CASES[name].model()))


def changed(name, *operands, **attributes):
    case = CASES[name]
    return case._replace(
        operands=(*case.operands, *operands), attributes=case.attributes | attributes
    )


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (changed("Gelu-plain")._replace(op_type="MoE"), "com.microsoft.MoE.*custom_op"),
        (changed("Gelu-plain", mode=1), "Gelu with the attribute mode.*custom_op"),
        (changed("Attention-plain", num_heads="two"), "num_heads as STRING"),
        (changed("Attention-plain", do_rotary=1), "do_rotary=1.*custom_op"),
        (changed("Attention-plain", past_present_share_buffer=1), "shared buffer.*Export"),
        (changed("GroupQueryAttention-token", k_quant_type="PER_TENSOR"), "cache of floats"),
        (changed("MatMulNBits-flat", np.zeros(48, np.int32)), "g_idx.*desc_act"),
        (changed("MultiHeadAttention-cross", unidirectional=1), "across two sequences"),
        (changed("FusedGemm-Relu", activation="Selu"), "activation='Selu'"),
        (changed("LayerNormalization-plain", epsion=0.1), "the attribute epsion"),
    ],
)
def test_what_is_left_out_is_refused_by_name_with_a_remedy(case, message):
    with pytest.raises(UnsupportedError, match=f"(?s){message}"):
        anyop.load(case.model())


def test_a_misspelt_epsilon_that_changes_nothing_is_read():
    case = changed("LayerNormalization-plain", epsion=1e-5)
    assert_same(run(case.model(), *case.feeds), run_peer(case.model(), *case.feeds))
