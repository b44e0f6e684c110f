"""Each of the 43 attributes changes a result, a type or a refusal."""

import numpy as np
import pytest

import anyop
from anyop.formats.onednn.attributes import ATTRIBUTES
from anyop.formats.onednn.schema import SCHEMAS
from tests.formats.onednn import library
from tests.formats.onednn.graphs import Values, case

v = Values(0)
X, VECTOR, POSITIVE, WEIGHT = v.real(4, 4, 4), v.real(4), v.positive(4), v.real(2, 4, 4)
CODES, DY = v.whole(4, 4, 4, dtype="s8"), v.real(4, 2, 4)
WINDOW = {"strides": [2], "pads_begin": [0], "pads_end": [0]}
CONV, POOL = WINDOW | {"dilations": [1]}, WINDOW | {"kernel": [2]}
STATISTICS = {"epsilon": 0.1, "dst": ["f32"] * 5}
PLAIN = {"use_affine": False, "keep_stats": False}

#: A kind, its inputs, its other attributes, and two values.
CHANGES = {
    "accumulation_mode": ("MatMul", [X, X], {}, "strict", "f16"),
    "alpha": ("Elu", [X], {}, 1, 2),
    "auto_broadcast": ("Add", [X, VECTOR], {}, "numpy", "none"),
    "auto_pad": ("MaxPool", [X], POOL | {"kernel": [3]}, "SAME_UPPER", "SAME_LOWER"),
    "axes": ("ReduceSum", [X], {}, [0], [1]),
    "axis": ("SoftMax", [X], {}, 0, 1),
    "begin_norm_axis": ("RMSNorm", [X], {}, -1, 1),
    "beta": ("SoftPlus", [X], {}, 1, 2),
    "coordinate_transformation_mode": (
        "Interpolate", [X], {"mode": "linear", "sizes": [7]}, "half_pixel", "align_corners"
    ),
    "data_format": ("BiasAdd", [X, VECTOR], {}, "NXC", "NCX"),
    "dilations": ("Convolution", [X, WEIGHT], CONV, [1], [2]),
    "dst_shape": ("ConvolutionBackwardData", [DY, WEIGHT], CONV, [4, 4, 4], [4, 5, 4]),
    "epsilon": ("RMSNorm", [X], {}, 1e-5, 1),
    "exclude_pad": ("AvgPool", [X], POOL | {"pads_begin": [1]}, True, False),
    "group_shape": (
        "DynamicDequantize", [CODES, X[:2]], {"qtype": "per_group", "dst": ["f32"]},
        [2, 1, 1], [1, 2, 1],
    ),
    "groups": ("GroupNorm", [X], PLAIN, 1, 2),
    "keep_dims": ("ReduceMax", [X], {"axes": [1]}, False, True),
    "keep_stats": ("LayerNorm", [X], PLAIN, False, True),
    "kernel": ("MaxPool", [X], POOL, [2], [1]),
    "max": ("Clamp", [X], {"min": 0}, 1, 2),
    "min": ("Clamp", [X], {"max": 2}, 0, 1),
    "mode": ("GELU", [X], {}, "gelu_erf", "gelu_tanh"),
    "momentum": ("BatchNormForwardTraining", [X, VECTOR, POSITIVE], STATISTICS, 0.5, 0.9),
    "order": ("StaticTranspose", [X], {}, [0, 2, 1], [1, 0, 2]),
    "output_padding": ("ConvTranspose", [X, WEIGHT], CONV, [0], [1]),
    "pads_begin": ("Convolution", [X, WEIGHT], CONV, [0], [1]),
    "pads_end": ("Convolution", [X, WEIGHT], CONV, [0], [2]),
    "per_channel_broadcast": ("PReLU", [X, VECTOR], {"data_format": "NCX"}, True, False),
    "qtype": ("Quantize", [X], {"scales": POSITIVE, "dst": ["s8"]}, "per_channel", "per_tensor"),
    "rounding_type": ("MaxPool", [X], POOL | {"kernel": [3]}, "floor", "ceil"),
    "scales": ("Quantize", [X], {"dst": ["s8"]}, [1], [0.5]),
    "shape": ("StaticReshape", [X], {"special_zero": False}, [64], [-1, 2]),
    "sizes": ("Interpolate", [X], {"mode": "nearest"}, [3], [5]),
    "special_zero": ("StaticReshape", [X], {"shape": [0, 16]}, True, False),
    "src_shape": ("AvgPoolBackward", [DY], POOL | {"exclude_pad": 1}, [4, 4, 4], [4, 5, 4]),
    "strides": ("Convolution", [X, WEIGHT], CONV, [1], [2]),
    "transpose_a": ("MatMul", [X, X], {}, False, True),
    "transpose_b": ("MatMul", [X, X], {}, False, True),
    "use_affine": ("LayerNorm", [X, VECTOR, VECTOR], PLAIN, True, False),
    "use_dst": ("TanhBackward", [X, X], {}, True, False),
    "weights_format": ("Convolution", [X, X], CONV, "XIO", "OIX"),
    "weights_shape": ("ConvolutionBackwardWeights", [X, DY], CONV, [2, 4, 4], [1, 4, 4]),
    "zps": ("Dequantize", [CODES], {"scales": [1], "dst": ["f32"]}, [0], [3]),
}  # fmt: skip


def outcome(name, value):
    kind, inputs, others, *_ = CHANGES[name]
    results = case(kind, *inputs, **others | {name: value}).run("portable")
    return [(y.dtype, y.shape, y.tobytes()) for y in results.values()]


def test_the_sets_are_whole():
    used = {name for schema in SCHEMAS.values() for name in schema.attributes}
    assert CHANGES.keys() == ATTRIBUTES.keys() == library.ATTRIBUTES.keys() == used
    assert (len(CHANGES), len(library.KINDS)) == (43, 88)
    assert SCHEMAS.keys() == set(library.KINDS) - {"Wildcard"}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_shows(name):
    first, second = CHANGES[name][3:]
    before = outcome(name, first)
    if name in (
        "auto_broadcast",
        "group_shape",
        "keep_stats",
        "qtype",
        "special_zero",
        "use_affine",
    ):
        with pytest.raises(anyop.AnyopError):
            outcome(name, second)
    else:
        assert outcome(name, second) != before


@pytest.mark.parametrize("name", [k for k, each in CHANGES.items() if isinstance(each[3], str)])
def test_either_letter_case(name):
    value = CHANGES[name][3]
    assert outcome(name, value.upper()) == outcome(name, value.lower())


@pytest.mark.parametrize("name", CHANGES)
def test_a_value_of_the_wrong_type_is_refused(name):
    with pytest.raises(anyop.AnyopError, match=f"{CHANGES[name][0]} .*{name} must be .*'wrong'"):
        outcome(name, "wrong")


@pytest.mark.parametrize("backend", ["numpy", "jax"])
def test_accumulators(backend):
    def total(terms, mode):
        graph = case("MatMul", np.float32([terms]), np.ones((3, 1), "f4"), accumulation_mode=mode)
        return graph.run(backend)[2].item()

    assert [total([2048, 1, 1], mode) for mode in ("strict", "any", "f16")] == [2050, 2050, 2048]
    assert total([2**24, 1, -(2**24)], "s32") == 1
    assert total([0.25, 0.25, 0.75], "s32") == 1


def test_dequantised_operands_accumulate_their_codes():
    graph = case("Dequantize", CODES, dst=["f32"], scales=[0.125]).then("Square")
    graph.ops[1] |= {"kind": "MatMul", "inputs": graph.ops[1]["inputs"] * 2}
    graph.ops[1]["attrs"] = {"accumulation_mode": {"type": "string", "value": "s32"}}
    np.testing.assert_array_equal(graph.run()[2], CODES.astype(int) @ CODES / 64)
