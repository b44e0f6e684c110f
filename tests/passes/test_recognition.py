import pytest

import anyop
from anyop.passes import Recognize, Simplify
from tests.formats.onnx.models import assert_same, normal, op_names, parse, run, run_peer

CONSTANTS = """float half = {0.5}, float one = {1}, float two = {2}, float three = {3},
    float zero = {0}, float six = {6}, float sixth = {0.16666667}, float root2 = {1.4142135},
    float inverse_root2 = {0.70710678}, float cubic = {0.044715}, float slope = {0.7978845608},
    float tiny = {1e-6}, float[4] gamma = {1, -2, 3, 4}, float[4] beta = {4, 3, 2, -1},
    float[3,1] column = {1, 2, 3}, float[1,1,1,1] deep_half = {0.5}, float[3] mask = {0, -9, 1}"""

ERF = "a = Div(x, root2) b = Erf(a) gate = Add(b, one) "
RAMP = "a = Add(x, three) gate = Clip(a, zero, six) "
CENTRED = "m = ReduceMean<axes=[-1]>(x) d = Sub(x, m) "
SPREAD = "p = Pow(d, two) v = ReduceMean<axes=[-1]>(p) e = Add(v, tiny) s = Sqrt(e) "
NORM = CENTRED + SPREAD + "n = Div(d, s) "
KEYS = "k = Relu(x) t = Transpose<perm=[0,2,1]>(k) "
WEIGH = "w = Softmax<axis=-1>(s) y = MatMul(w, x)"

RECOGNISED = [
    (["Gelu"], ERF + "c = Mul(x, gate) y = Mul(c, half)"),
    (["Gelu"], ERF + "c = Mul(half, x) y = Mul(gate, c)"),
    (["Gelu"], "a = Mul(x, inverse_root2) b = Erf(a) g = Add(one, b) c = Div(g, two)"
               "y = Mul(x, c)"),
    (["Gelu"], "a = Pow(x, three) b = Mul(a, cubic) c = Add(x, b) d = Mul(c, slope) e = Tanh(d)"
               "g = Add(e, one) h = Mul(x, half) y = Mul(h, g)"),
    (["Gelu"], "a = Mul(x, cubic) b = Mul(a, x) c = Add(b, one) s = Mul(x, slope) d = Mul(s, c)"
               "e = Tanh(d) g = Add(e, one) h = Mul(x, half) y = Mul(h, g)"),
    (["HardSwish"], RAMP + "c = Mul(x, gate) y = Div(c, six)"),
    (["HardSwish"], RAMP + "c = Mul(gate, sixth) y = Mul(c, x)"),
    (["HardSwish"], "gate = HardSigmoid<alpha=0.16666667>(x) y = Mul(x, gate)"),
    (["LayerNorm"], NORM + "g = Mul(n, gamma) y = Add(g, beta)"),
    (["LayerNorm"], NORM + "y = Add(beta, n)"),
    (["LayerNorm"], CENTRED + SPREAD + "r = Reciprocal(s) y = Mul(r, d)"),
    (["LayerNorm"], CENTRED + SPREAD + "again = Sub(x, m) y = Div(again, s)"),
    (["LayerNorm", "Multiply"], NORM + "g = Add(n, beta) y = Mul(g, gamma)"),
    (["LayerNorm", "Multiply"], NORM + "y = Mul(n, column)"),
    (["Relu", "Attention"], KEYS + "a = MatMul(x, t) b = Div(a, six) s = Add(mask, b)" + WEIGH),
    (["Relu", "Attention"], KEYS + "q = Mul(x, half) u = Mul(t, half) s = MatMul(q, u)" + WEIGH),
]  # fmt: skip

LEFT_ALONE = [
    ERF + "c = Mul(x, gate) y = Mul(c, sixth)",
    ERF + "c = Mul(x, gate) y = Mul(c, deep_half)",
    ERF + "n = Neg(x) c = Mul(n, gate) y = Mul(c, half)",
    "a = Mul(x, slope) b = Erf(a) g = Add(b, one) c = Mul(x, g) y = Mul(c, half)",
    "gate = HardSigmoid(x) y = Mul(x, gate)",
    "a = Add(x, three) gate = Clip(a, zero) c = Mul(x, gate) y = Div(c, six)",
    "m = ReduceMean<axes=[1]>(x) d = Sub(x, m)" + SPREAD + "y = Div(d, s)",
    CENTRED + SPREAD.replace("Pow(d", "Pow(x") + "y = Div(d, s)",
    KEYS + "s = MatMul(x, t) w = Softmax<axis=1>(s) y = MatMul(w, x)",
    KEYS + "a = MatMul(x, t) s = Div(two, a)" + WEIGH,
]


def model(nodes):
    return parse(f"g (float[n,3,4] x) => (y) <{CONSTANTS}> {{ {nodes} }}", 13)


@pytest.mark.parametrize(("names", "nodes"), RECOGNISED)
def test_pieces_become_one_op(names, nodes):
    graph, x = Recognize()(anyop.load(model(nodes))), 2 * normal(2, 3, 4)
    assert op_names(graph) == names
    assert_same(run(graph, x, backend="portable"), run_peer(model(nodes), x))


@pytest.mark.parametrize("nodes", LEFT_ALONE)
def test_near_misses_are_left_alone(nodes):
    graph = anyop.load(model(nodes))
    assert op_names(Recognize()(graph)) == op_names(graph)


def test_the_op_stands_for_all_its_source_nodes():
    (node,) = Recognize()(anyop.load(model(RECOGNISED[0][1]))).nodes
    assert set(node.sources) == {"a", "b", "gate", "c", "y"}


def test_half_types_keep_their_roundings():
    text = "g (float16[4] x) => (y) { g = HardSigmoid<alpha=0.16666667>(x) y = Mul(x, g) }"
    assert op_names(Recognize()(Simplify()(anyop.load(parse(text))))) == ["HardSigmoid", "Multiply"]
