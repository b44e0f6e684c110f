"""Small valid files of each format, which between them use every reader."""

import warnings
from typing import NamedTuple

import onnx
from onnx.backend.test.case.node import collect_testcases

import anyop
from anyop.backends.numpy import NumpyBackend
from anyop.formats.onnx.save import write_model
from anyop.passes import default_pipeline
from tests.formats.onednn.cases import RECIPES
from tests.formats.onednn.graphs import Values
from tests.formats.onnx import microsoft_cases
from tests.formats.onnx.models import normal, parse
from tests.formats.onnx.test_load import FUNCTIONS
from tests.formats.onnx.test_node_cases import REFUSED, as_value, is_listed
from tests.formats.tflite import test_load as whole
from tests.formats.tflite import test_ports, test_state
from tests.formats.tflite.cases import CASES
from tests.formats.tflite.models import chain, pack

LARGEST = 30_000  # bytes of a file, or of what it is fed


class Seed(NamedTuple):
    """`feeds` serve, by position, for as long as they fit the inputs of a mutant."""

    content: bytes
    feeds: tuple = ()


_NETWORKS = (
    """g (float[1,3,8,8] x) => (float[] y) <float[4,3,3,3] w, float[4] b, float[4,1,3,3] d,
            float[4,5] m> {
        c = Conv<pads=[1,1,1,1], strides=[1,1], dilations=[1,1]>(x, w, b)  r = Relu(c)
        e = Conv<group=4, auto_pad="SAME_UPPER", strides=[2,2]>(r, d)
        p = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(e)
        a = GlobalAveragePool(p)  f = Flatten<axis=1>(a)  h = MatMul(f, m)  y = Softmax<axis=1>(h)
    }""",
    """g (float[n,2,4,4] x) => (float[] y) <float[2,2,2,2] w, float[4] s = {1,1,2,2},
            int64[8] pads = {0,0,1,1,0,0,1,1}> {
        t = ConvTranspose<strides=[2,2], output_padding=[0,0]>(x, w)
        r = Resize<mode="linear">(x, "", s)  c = Concat<axis=1>(t, r)
        p = Pad<mode="reflect">(c, pads)  y = AveragePool<kernel_shape=[3,3], pads=[0,0,0,0]>(p)
    }""",
    """g (float[1,2,5,5] x) => (float[] y) <float s = {0.05}, int8 z = {1},
            int8[2,2,1,1] w = {1,-2,3,4}, float[2] t = {0.1,0.2}> {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)
        v = DequantizeLinear<axis=0>(w, t)  c = Conv<strides=[1,1]>(d, v)
        k = QuantizeLinear(c, s, z)  y = DequantizeLinear(k, s, z)
    }""",
    """g (float[n,6] x) => (float[] y) <float[6,6] table, float[6] g, int64[2] i = {0,5},
            int64[3] shape = {-1,2,3}, int64[1] from = {0}, int64[1] to = {2}> {
        e = Gather<axis=0>(table, i)  j = Concat<axis=0>(e, x)  l = LayerNormalization(j, g)
        r = Reshape(l, shape)  t = Transpose<perm=[0,2,1]>(r)  s = Slice(t, from, to)
        y = ReduceSum<keepdims=0>(s, to)
    }""",
    """g (float[2] x) => (float[] y, float[] z) <int64 n = {3}> {
        y, z = Loop(n, "", x) <body = b (int64 i, bool c, float[2] a) => (bool d, float[2] s,
                float[2] r) { d = Identity(c)  s = Add(a, x)  r = Neg(s) }>
    }""",
    "g (float[2] x, bool c) => (float[2] y) { y = f.Outer<slope=2.0>(x, c) }" + FUNCTIONS,
    """g (float[1,2,n] x, bool c) => (float[] y) <int64[1] last = {2}, float[2] s = {1,2}> {
        z = If(c) <then_branch = a () => (p) { p = Unsqueeze(x, last) },
            else_branch = b () => (q) { q = Neg(x) }>
        n = InstanceNormalization(z, s, s)  y = GlobalAveragePool(n)
    }""",
    """g (float[n,3] x) => (float[] y) <int64[1] wrong = {7}, int64 n = {2}, float zero = {0}> {
        z = Loop(n, "") <body = l (int64 i, bool c) => (bool d, float[3] r) {
            r = Gather(x, i)  d = Less(i, n) }>
        a = Abs(z)  s = ReduceSum<keepdims=0>(a)  c = Less(s, zero)
        y = If(c) <then_branch = t () => (p) { p = Reshape(s, wrong) },
            else_branch = e () => (q) { q = Concat<axis=0>(z, x) }>
    }""",
)
_AT_OPSET_8 = """g (float[1,2,4,5] x) => (float[] y) <int64[1] a = {0}, int64[1] b = {2},
        float[2,3,2] s = {1,2,3,4,5,6,1,2,3,4,5,6}> {
    i = ImageScaler<scale=0.5, bias=[1.0,2.0]>(x)  c = Crop<border=[1,1,0,0], scale=[3,2]>(i)
    f = Affine<alpha=2.0, beta=1.0>(c)  m = MeanVarianceNormalization<across_channels=1>(f)
    n = BatchNormalization<spatial=0>(m, s, s, s, s)  t = ScaledTanh<alpha=2.0, beta=0.5>(n)
    p = ParametricSoftplus<alpha=2.0, beta=0.5>(t)  r = ThresholdedRelu<alpha=0.0>(p)
    k = Scale<scale=2.0>(r)  y = DynamicSlice(k, a, b, b)
}"""


def onnx_seeds(corpus, is_wide):
    """A wide run also has ONNX's operator tests, which are slow to collect."""
    networks = [_with_weights(parse(text, domains=', "f": 1')) for text in _NETWORKS]
    networks.append(parse(_AT_OPSET_8, 8))
    seeds = [Seed(model.SerializeToString()) for model in networks]
    optimise = default_pipeline(NumpyBackend.preferences)
    for seed in [*seeds, *(onednn_seeds(None, False)[::3] if is_wide else ())]:
        native = write_model(optimise(anyop.load(seed.content)), native=True)
        seeds.append(Seed(native.SerializeToString(), seed.feeds))
    if is_wide:
        seeds = seeds * 6 + list(_operator_tests())
    seeds += _microsoft_seeds(is_wide)
    return _small([*seeds, *_files(corpus, "reported/*/*.onnx")])


def tflite_seeds(corpus, is_wide):
    models = [chain(case(0)) for case in list(CASES.values())[:: 1 if is_wide else 5]]
    others = [whole.sparse_weights(), whole.flatten_then_dense(3), whole.composite(1)]
    others += [make() for make in (*test_state.RESOURCE_MODELS, test_state.growing_history)]
    others += [test_ports.with_signatures(), test_ports.upsampler()]
    models += [*others, whole.branching(True), whole.looping(2)] * (6 if is_wide else 2)
    seeds = _small(Seed(pack(described), tuple(feeds)) for described, feeds in models)
    return [*seeds, *_files(corpus, "tflite/kws_ref_model.tflite")]


def onednn_seeds(corpus, is_wide):
    cases = [recipe(Values(i)) for recipe in RECIPES.values() for i in range(4 if is_wide else 1)]
    seeds = [Seed(case.text.encode(), tuple(case.feeds.values())) for case in cases]
    real = _files(corpus, "onednn-graphs/pattern/*/*.json")[::4]
    return _small([*seeds, *real])


def _microsoft_seeds(is_wide):
    """Every case of ONNX Runtime's own ops, or else the last one of each op."""
    cases = microsoft_cases.CASES.values()
    cases = cases if is_wide else {case.op_type: case for case in cases}.values()
    return [Seed(case.model().SerializeToString(), tuple(case.feeds)) for case in cases]


def _with_weights(model):
    for info in model.graph.value_info:
        shape = [dim.dim_value for dim in info.type.tensor_type.shape.dim]
        model.graph.initializer.append(onnx.numpy_helper.from_array(normal(*shape), info.name))
    return model


def _operator_tests():
    """A few of each op, as they are and with all inputs but the first as weights."""
    with warnings.catch_warnings(action="ignore"):  # the cases overflow on purpose
        cases = [each for each in collect_testcases() if not is_listed(each, REFUSED)]
    by_op = {}
    for case in cases:
        if "_expanded" not in case.name:
            by_op.setdefault(case.model.graph.node[0].op_type, []).append(case)
    for group in by_op.values():
        for case in group[:: -(-len(group) // 5)]:
            model, feeds = onnx.ModelProto(), as_value(case.data_sets[0][0])
            model.CopyFrom(case.model)
            yield Seed(model.SerializeToString(), tuple(feeds))
            if feeds[1:] and all(hasattr(x, "dtype") for x in feeds):
                names = [port.name for port in model.graph.input]
                weights = map(onnx.numpy_helper.from_array, feeds[1:], names[1:])
                model.graph.initializer.extend(weights)
                del model.graph.input[1:]
                yield Seed(model.SerializeToString(), tuple(feeds[:1]))


def _files(corpus, pattern):
    return [Seed(path.read_bytes()) for path in sorted(corpus.glob(pattern))] if corpus else []


def _small(seeds):
    return [
        seed
        for seed in seeds
        if max(len(seed.content), sum(getattr(x, "nbytes", 0) for x in seed.feeds)) <= LARGEST
    ]
