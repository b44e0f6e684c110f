"""Composite ops, from the pieces that torch's two exporters leave."""

import numpy as np
import pytest

import anyop
from anyop.framework import Preferences
from anyop.ops.attention import MultiHeadAttention, RotaryEmbedding
from anyop.ops.normalization import RMSNorm
from anyop.passes import default_pipeline
from tests.formats.onnx.models import assert_same, normal, op_names, parse, run, run_peer

KEEPING = Preferences(_composites=(MultiHeadAttention, RMSNorm, RotaryEmbedding))
CONSTANTS = """float zero = {0}, float one = {1}, float two = {2}, float root = {0.6},
    float[4] gamma = {1,2,3,4}, int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i2 = {2},
    int64[1] i3 = {3}, int64[1] i4 = {4}, int64[1] i6 = {6}, int64[1] last = {-1},
    int64[5] open = {-1,-1,-1,-1,-1}, int64[5] ones = {1,1,1,1,1}"""
INPUTS = "float[n,6,s,4] q, float[n,2,t,4] k, float[n,2,t,4] v, float[s,t] mask, float[s,2] angles"


def model(nodes, inputs=INPUTS):
    return parse(f"g ({inputs}) => (y) <{CONSTANTS}> {{ {nodes} }}", 17)


def feeds(batch=2):
    mask = normal(3, 5)
    mask[1] = -np.inf
    return [
        normal(batch, 6, 3, 4),
        normal(batch, 2, 5, 4),
        2 - normal(batch, 2, 5, 4),
        mask,
        normal(3, 2),
    ]


def repeated(x, axis="i2", shape="i2, i3"):
    return f"""{x}n = Shape<end=1>({x})  {x}t = Shape<start=2, end=3>({x})
        {x}a = Concat<axis=0>({x}n, {shape}, {x}t, i4)  {x}b = Equal({x}a, open)
        {x}c = Where({x}b, ones, {x}a)  {x}d = Unsqueeze({x}, {axis})  {x}e = Expand({x}d, {x}c)
        {x}f = Concat<axis=0>({x}n, i6, {x}t, i4)  {x}6 = Reshape({x}e, {x}f) """


def attention(guard, keys="c = Transpose<perm=[0,1,3,2]>(k6)"):
    weights = "nan = IsNaN(w)  p = Where(nan, zero, w)" if guard else "p = Identity(w)"
    return f"""{keys}  a = Mul(q, root)  b = Mul(c, root)  d = MatMul(a, b)  e = Add(d, mask)
        w = Softmax(e)  {weights}  y = MatMul(p, v6)"""


def optimised(source, preferences, arrays):
    graph = default_pipeline(preferences)(anyop.load(source))
    assert_same(run(graph, *arrays, backend="portable"), run_peer(source, *arrays))
    assert op_names(default_pipeline(preferences)(graph)) == op_names(graph)
    return op_names(graph)


@pytest.mark.parametrize("guard", [False, True])
def test_repeated_heads_are_shared_whether_or_not_attention_is_kept(guard):
    source, arrays = model(repeated("k") + repeated("v") + attention(guard)), feeds()
    arrays[0][0, 0, 0, 0] = np.nan  # the guard clears this row too
    assert optimised(source, KEEPING, arrays) == ["MultiHeadAttention"]
    assert "Expand" not in optimised(source, Preferences(), arrays)


def test_heads_that_are_tiled_rather_than_repeated_stay_so():
    tiled = "".join(repeated(x, "i1", "i3, i2") for x in "kv")
    assert "Expand" in optimised(model(tiled + attention(True)), KEEPING, feeds())


def test_keys_that_were_transposed_flat_are_read_in_place():
    keys = """t = Shape<start=2, end=3>(k6)  f = Concat<axis=0>(last, t, i4)  g = Reshape(k6, f)
        h = Transpose<perm=[0,2,1]>(g)  j = Concat<axis=0>(i1, i6, i4, t)  c = Reshape(h, j)"""
    inputs = "float[1,6,s,4] q, float[1,6,t,4] k6, float[1,6,t,4] v6, float[s,t] mask"
    arrays = normal(1, 6, 3, 4), normal(1, 6, 5, 4), 2 - normal(1, 6, 5, 4), feeds()[3]
    source = model(attention(True, keys), inputs)
    assert optimised(source, KEEPING, arrays) == ["MultiHeadAttention"]
    assert "Reshape" not in optimised(source, Preferences(), arrays)


RMS = "a = Pow(q, two)  m = ReduceMean<axes=[-1]>(a)  e = Add(m, root)  r = Sqrt(e) "


@pytest.mark.parametrize(
    ("nodes", "is_found"),
    [
        (RMS + "i = Div(one, r)  x = Mul(q, i)  y = Mul(gamma, x)", True),
        (RMS + "y = Div(q, r)", True),
        (RMS + "y = Div(a, r)", False),
        (RMS.replace("-1", "1") + "y = Div(q, r)", False),
    ],
)
def test_rms_norm_is_put_together_only_for_a_backend_that_keeps_it(nodes, is_found):
    assert (optimised(model(nodes), KEEPING, feeds()) == ["RMSNorm"]) is is_found
    assert "RMSNorm" not in optimised(model(nodes), Preferences(), feeds())


ROTARY = """more = Neg(angles)  both = Concat<axis=1>(angles, angles)  c = Cos(both)  s = Sin(both)
    first = Slice(q, i0, i2, last)  second = Slice(q, i2, i6, last)  minus = Neg(second)
    turned = Concat<axis=-1>(minus, first)  a = Mul(q, c)  b = Mul(turned, s)  y = Add(a, b)"""


@pytest.mark.parametrize(
    ("nodes", "is_found"),
    [
        (ROTARY, True),
        (ROTARY.replace("(angles, angles)", "(angles, more)"), False),
        (ROTARY.replace("Neg(second)", "Neg(first)"), False),
    ],
)
def test_a_rotary_embedding_needs_tables_whose_halves_are_equal(nodes, is_found):
    assert ("RotaryEmbedding" in optimised(model(nodes), KEEPING, feeds())) is is_found
