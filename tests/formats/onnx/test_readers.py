"""What ONNX's own cases leave out, old opsets above all, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import anyop
from anyop.formats.onnx.save import write_model
from tests.formats.onnx.models import assert_same, normal, parse, run, run_peer

#: An opset, and nodes from x, which is [2, 4, 4, 6], to y.
NODES = [
    *((opset, f"y = {op}{axis}(x)")
      for opset in (7, 11, 13)
      for op in ("Softmax", "LogSoftmax", "Hardmax")
      for axis in ("", "<axis=2>")),
    *((opset, f"y = Reduce{op}<axes=[1,-1], keepdims=0>(x)")
      for opset in (7, 12)
      for op in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")),
    (13, "a = Abs(x) y = ReduceLogSum(a)"),
    (17, "y = ReduceMean<axes=[2]>(x)"),
    (13, "a = Constant<value_ints=[2]>() y = ReduceSum(x, a)"),
    (18, "y = ReduceMax<noop_with_empty_axes=1>(x)"),
    (7, "y = Clip<min=-0.5>(x)"),
    (10, "y = Clip<min=-0.5, max=0.25>(x)"),
    (11, 'm = Constant<value=float {0.5}>() y = Clip(x, "", m)'),
    (7, "y = Pad<pads=[0,0,1,2,0,1,0,-1], value=3.0>(x)"),
    (10, 'y = Pad<pads=[0,0,1,2,0,0,3,1], mode="reflect">(x)'),
    (11, 'p = Constant<value=int64[8] {0,0,1,2,0,0,3,1}>() y = Pad<mode="edge">(x, p)'),
    (7, "a, y = Split<axis=3, split=[1,5]>(x)"),
    (11, "a, y, b = Split<axis=-1>(x)"),
    (13, "s = Constant<value_ints=[3,1]>() y, a = Split<axis=1>(x, s)"),
    (7, "a = Unsqueeze<axes=[0,3]>(x) y = Squeeze<axes=[3]>(a)"),
    (11, "a = Unsqueeze<axes=[-1,1]>(x) y = Squeeze(a)"),
    (9, "y = Slice<starts=[1,-3], ends=[100,-1], axes=[3,1]>(x)"),
    (9, "y, i = TopK<k=2, axis=1>(x)"),
    (7, "y = Dropout<ratio=0.3>(x)"),
    (7, "y = Flatten<axis=3>(x)"),
    (7, "y = Selu<alpha=1.5>(x)"),
    (9, "y = Shrink<lambd=0.7, bias=0.1>(x)"),
    (7, "y = Softsign(x)"),
    (10, "y = ThresholdedRelu(x)"),
    (12, "y = Celu<alpha=2.0>(x)"),
    (9, "y = MeanVarianceNormalization(x)"),
    (7, "y = LRN<size=3, alpha=0.5>(x)"),
    (7, "y = DepthToSpace<blocksize=2>(x)"),
    (11, 'y = DepthToSpace<blocksize=2, mode="CRD">(x)'),
    (7, "y = SpaceToDepth<blocksize=2>(x)"),
    (7, "y = GlobalLpPool<p=3>(x)"),
    (11, "y = LpPool<kernel_shape=[2,3], pads=[1,0,0,1], p=1>(x)"),
    (8, "a, i = MaxPool<kernel_shape=[2,3], pads=[1,0,0,1], storage_order=1>(x) y = Cast<to=1>(i)"),
    (9, "a, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)"
        "y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(a, i)"),
    (7, "r = Constant<value=float[2,5] {1,0,1,9,6, 0,2.5,3,4,20}>()"
        "y = MaxRoiPool<pooled_shape=[2,3], spatial_scale=0.5>(x, r)"),
    (10, "r = Constant<value=float[1,4] {0.5,1,4,3.5}>() i = Constant<value=int64[1] {1}>()"
         "y = RoiAlign<output_height=2, output_width=3>(x, r, i)"),
    (16, 'g = Constant<value=float[2,1,2,2] {-1.7,0.2,0.3,2.9,0,0,-0.6,1.1}>()'
         'y = GridSample<mode="bicubic", padding_mode="reflection">(x, g)'),
    (7, "s = Constant<value=float[4] {1,2,3,4}>() y = InstanceNormalization(x, s, s)"),
    (7, "s = Constant<value=float[4] {1,2,3,4}>() y = BatchNormalization(x, s, s, s, s)"),
    (17, "s = Constant<value=float[4,1] {1,2,3,4}>() y = LayerNormalization(x, s)"),
    (21, "s = Constant<value=float[4] {1,2,3,4}>() y = GroupNormalization<num_groups=2>(x, s, s)"),
    (11, "s = SplitToSequence<axis=1, keepdims=0>(x) e = SequenceErase(s) n = SequenceLength(s)"
         "y = ConcatFromSequence<axis=-1, new_axis=1>(e)"),
]  # fmt: skip

LOOPS = [
    """g (float[n] x) => (float[?] y, float[?] sums) <int64 trips = {3}, bool yes = {1}> {
        y, sums = Loop(trips, yes, x) <body = b (int64 i, bool c, float[?] a) => (d, longer, sum) {
            d = Identity(c)  longer = Concat<axis=0>(a, x)  sum = ReduceSum<keepdims=0>(longer)
        }>
    }""",
    """g (float[n] x) => (float[n] y, float[?,n] a, float[?,n] b) <bool yes = {1}, float z = {50}> {
        y, a, b = Loop("", yes, x) <body = b (int64 i, bool c, float[n] s) => (d, next, r, t) {
            next = Add(s, s)  top = ReduceMax<keepdims=0>(next)  d = Less(top, z)
            r = If(d) <then_branch = t () => (float[n] u) { u = Mul(x, s) },
                       else_branch = e () => (float[n] u) { u = Neg(x) }>
            t = Identity(x)
        }>
    }""",
    """g (float[n] x) => (float[?] y) <int64 trips = {3}, bool yes = {1}> {
        none = SequenceEmpty()
        all = Loop(trips, yes, none) <body = b (int64 i, bool c, seq(float[]) s) => (d, more) {
            d = Identity(c)  k = Cast<to=1>(i)  item = Mul(x, k)  more = SequenceInsert(s, item)
        }>
        y = ConcatFromSequence<axis=0>(all)
    }""",
    """g (float[n] x) => (float[n] y, float[n,?] rows) <int64[1] one = {1}> {
        column = Unsqueeze(x, one)  table = Sub(column, x)
        y, rows = Scan(x, table) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            scan_output_axes=[-1], scan_output_directions=[1],
            body = b (float[n] s, float[n] item) => (float[n] next, float[n] row) {
                next = Add(s, item)  row = Mul(next, x)
            }>
    }""",
]


def check_against_peer(model, *inputs):
    wanted = run_peer(model, *inputs)
    assert_same(run(model, *inputs), wanted)
    saved = write_model(anyop.load(model))
    onnx.checker.check_model(saved, full_check=True)
    assert_same(run_peer(saved, *inputs), wanted)


@pytest.mark.parametrize(("opset", "nodes"), NODES)
def test_each_version_has_its_own_meaning(opset, nodes):
    x, model = normal(2, 4, 4, 6), parse(f"g (float[n,4,h,6] x) => (y) {{ {nodes} }}", opset)
    rank = run_peer(model, x)[0].ndim
    model.graph.output[0].type.CopyFrom(onnx.helper.make_tensor_type_proto(1, [None] * rank))
    check_against_peer(model, x)


@pytest.mark.parametrize("text", LOOPS)
def test_bodies_read_outer_values_and_change_shape(text):
    check_against_peer(parse(text), np.float32([1, -2, 3]))


@pytest.mark.parametrize(
    ("cell", "gates", "attributes"),
    [
        ("LSTM", 4, 'direction="bidirectional", clip=0.4'),
        ("LSTM", 4, 'direction="reverse", input_forget=1'),
        ("GRU", 3, 'direction="bidirectional", linear_before_reset=1'),
        ("GRU", 3, 'activations=["HardSigmoid", "LeakyRelu"], activation_alpha=[0.3, 0.1],'
                   "activation_beta=[0.4]"),
        ("RNN", 1, 'direction="reverse", activations=["Relu"]'),
    ],
)  # fmt: skip
def test_recurrent_layers_with_ragged_lengths(cell, gates, attributes):
    ways, rows = 1 + ("bidirectional" in attributes), 3 * gates
    model = parse(
        f"""g (float[t,n,2] x, float[{ways},{rows},2] w, float[{ways},{rows},3] r,
               float[{ways},{2 * rows}] b, int32[n] lengths)
               => (float[t,?,n,3] y, float[?,n,3] h) {{
            y, h = {cell}<hidden_size=3, {attributes}>(x, w, r, b, lengths)
        }}""",
        opset=7,
    )
    weights = normal(ways, rows, 2), normal(ways, rows, 3) / 2, normal(ways, 2 * rows)
    check_against_peer(model, normal(5, 3, 2), *weights, np.int32([5, 1, 3]))


class TestRandom:
    def test_a_seed_fixes_the_draws_on_every_backend(self):
        model = parse("g () => (y) { y = RandomUniform<shape=[9], seed=0.25>() }")
        assert_same(run(model, backend="jax"), run(model), 0, 0)

    def test_without_one_no_draws_are_merged_or_repeated(self):
        draw = "RandomNormal<shape=[9]>()"
        text = f"g () => (y) {{ a = {draw} b = {draw} y = Sub(a, b) }}"
        model = anyop.compile(anyop.load(parse(text)))
        assert model()["y"].all()
        assert (model()["y"] != model()["y"]).all()

    @pytest.mark.parametrize(
        ("node", "mean", "deviation"),
        [
            ("RandomNormalLike<mean=3.0, scale=2.0, seed=1.0>", 3, 2),
            ("RandomUniformLike<low=-1.0, high=5.0, seed=1.0>", 2, 3**0.5),
            ("Bernoulli<seed=1.0>", 0.2, 0.4),
        ],
    )
    def test_distributions(self, node, mean, deviation):
        model = parse(f"g (float[n] x) => (y) {{ y = {node}(x) }}")
        (y,) = run(model, np.full(20000, 0.2, np.float32))
        np.testing.assert_allclose((y.mean(), y.std()), (mean, deviation), rtol=0.04)

    def test_multinomial_takes_log_probabilities(self):
        model = parse("g (float[1,3] x) => (y) { y = Multinomial<sample_size=20000, seed=1.0>(x) }")
        (y,) = run(model, np.log(np.float32([[1, 6, 3]])))
        assert (y.dtype, y.shape) == (np.int32, (1, 20000))
        np.testing.assert_allclose(np.bincount(y[0]) / y.size, [0.1, 0.6, 0.3], atol=0.01)


def test_an_stft_whose_frame_length_contradicts_its_window_is_refused():
    model = parse("""g (float[1, 32, 1] x, float[8] window) => (float[] y)
            <int64 step = {4}, int64 length = {6}> { y = STFT (x, step, window, length) }""")
    with pytest.raises(anyop.AnyopError, match="frame_length is 6, but the window has 8"):
        anyop.load(model)
