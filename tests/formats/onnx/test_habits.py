"""Files that bend the specification, and that ONNX Runtime runs with one evident meaning."""

import numpy as np
import pytest

import anyop
from anyop.formats.onnx.save import write_model
from anyop.framework.errors import ShapeError, UnsupportedError
from tests.formats.onnx.models import assert_same, normal, parse, run, run_peer

X = normal(2, 3, 4, 5)
YES, NO = np.asarray(True), np.asarray(False)
backends = pytest.mark.parametrize("backend", ["numpy", "jax", "portable"])


def assert_as_peer(model, *inputs, backend="portable"):
    """As loaded, and once it is saved."""
    wanted = run_peer(model, *inputs)
    assert_same(run(model, *inputs, backend=backend), wanted)
    assert_same(run_peer(write_model(anyop.load(model)), *inputs), wanted)


def on_image(body, opset, shape="[2,3,4,5]"):
    return parse(f"g (float{shape} x) => (y) {body}", opset)


@pytest.mark.parametrize(
    ("body", "opset"),
    [
        ("{ y = Affine<alpha = 2.0, beta = 1.0>(x) }", 7),
        ("{ y = Scale<scale = 2.0>(x) }", 7),
        ("{ y = ImageScaler<scale = 0.5, bias = [1.0, 2.0, 3.0]>(x) }", 7),
        ("{ y = ScaledTanh<alpha = 2.0, beta = 0.5>(x) }", 7),
        ("{ y = ParametricSoftplus<alpha = 2.0, beta = 0.5>(x) }", 7),
        ("{ y = ThresholdedRelu<alpha = 0.3>(x) }", 9),
        ("{ y = Crop<border = [1, 0, 2, 1]>(x) }", 7),
        ("{ y = Crop<border = [2, 1, 0, 0], scale = [2, 3]>(x) }", 7),
        ("<int64[1] a = {1}, int64[1] b = {3}> { y = DynamicSlice(x, a, b, b) }", 9),
        ("<int64[1] a = {1}, int64[1] b = {3}> { y = DynamicSlice(x, a, b) }", 9),
        ("{ y = MeanVarianceNormalization(x) }", 7),
        ("{ y = MeanVarianceNormalization<across_channels = 1>(x) }", 7),
        ("{ y = MeanVarianceNormalization<normalize_variance = 0>(x) }", 7),
        ("{ y = MeanVarianceNormalization<axes = [2, 2, 3]>(x) }", 13),
        ("{ y = ReduceSum<axes = [1, 1]>(x) }", 11),
        ("{ y = ReduceMean<axes = [1, -3], keepdims = 0>(x) }", 11),
        ("{ u = Unsqueeze<axes = [0]>(x) y = Squeeze<axes = [0, 0, -5]>(u) }", 11),
        ('{ y = MaxPool<kernel_shape = [3,3], pads = [1,0,2,1], auto_pad = "VALID">(x) }', 19),
        ('{ y = AveragePool<kernel_shape=[3,3], pads=[1,0,2,1], auto_pad="SAME_UPPER">(x) }', 19),
        ('<string[1] labels = {"cat"}> { y = Relu(x) }', 13),
        ('{ note = Constant<value_string = "cat">() y = Relu(x) }', 13),
        ("<int64[1] k = {1}> { y = Trilu(x, k) }", 14),
    ],
)
def test_it_means_what_it_means_to_onnx_runtime(body, opset):
    assert_as_peer(on_image(body, opset), X)


def test_statistics_may_be_kept_for_each_position():
    model = parse("""g (float[2,3,4,5] x, float[3,4,5] a, float[3,4,5] b) => (y)
        { y = BatchNormalization<spatial = 0>(x, a, b, a, b) }""", 8)  # fmt: skip
    assert_as_peer(model, X, X[0], abs(X[1]))


@pytest.mark.parametrize("axes", [[], [1], [2, -2, 0]])
def test_the_axes_of_a_reduction_may_be_any_number(axes):
    model = parse("g (float[2,3,4,5] x, int64[n] axes) => (y) { y = ReduceSum(x, axes) }")
    assert_as_peer(model, X, np.int64(axes))


def test_float16_is_standardised_in_float32():
    x = (X * 300).astype(np.float16)  # whose squares overflow
    wide = x.astype(float)
    wanted = (wide - wide.mean((0, 2, 3), keepdims=True)) / wide.std((0, 2, 3), keepdims=True)
    model = parse("g (float16[2,3,4,5] x) => (y) { y = MeanVarianceNormalization(x) }", 13)
    assert_same(run(model, x, backend="portable"), [wanted.astype(np.float16)], 2e-3, 0)


@pytest.mark.parametrize("bounds", ["", ", zero", ", , zero"])
def test_an_omitted_bound_clips_an_infinity(bounds):
    model = parse(f"g (float[3] x) => (y) <float zero = {{0}}> {{ y = Clip(x{bounds}) }}", 11)
    assert_as_peer(model, np.float32([-np.inf, 1, np.inf]))


def test_a_scalar_may_be_given_as_a_vector_of_one():
    model = parse("g (float[3] x, float gain) => (y) { y = Mul(x, gain) }")
    assert_as_peer(model, normal(3), normal(1))


@backends
@pytest.mark.parametrize("declared", ["[a,b]", "[]", None])
@pytest.mark.parametrize(("shape", "axis"), [((0, 0), 0), ((0, 7), 0), ((3, 0), 1)])
def test_an_empty_part_may_have_other_lengths(shape, axis, declared, backend):
    model = parse(f"""g (float{declared or list(shape)} empty, float[2,3] x) => (y)
        {{ j = Concat<axis = {axis}>(empty, x, empty) y = Relu(j) }}""")
    x = normal(2, 3)
    assert_same(run(model, normal(*shape), x, backend=backend), [np.maximum(x, 0)])


def test_parts_that_are_not_empty_must_still_match():
    model = parse("g (float[n,7] a, float[2,3] b) => (y) { y = Concat<axis = 0>(a, b) }")
    assert_same(run(model, normal(0, 7), normal(2, 3)), [normal(2, 3)])
    with pytest.raises(ShapeError, match="may differ only along axis 0"):
        run(model, normal(1, 7), normal(2, 3))


def stacking(given, row):
    return parse(f"""g (float{given} x, int64 n) => (y) {{ y = Loop(n, "") <body =
        b (int64 i, bool c) => (bool d, float{row} r) {{ d = Identity(c) r = Gather(x, i) }}> }}""")


@backends
@pytest.mark.parametrize(
    ("given", "row"), [("[N,K]", "[K]"), ("[N,?]", "[4]"), ("[]", "[4]"), ("[3,4]", "[?]")]
)
def test_a_loop_that_never_runs_keeps_its_trailing_lengths(given, row, backend):
    model, x = anyop.compile(anyop.load(stacking(given, row)), backend), normal(3, 4)
    for trips in (0, 2):
        assert_same(model(x, np.asarray(trips))["y"], x[:trips])


@backends
@pytest.mark.parametrize("count", ["n", '""'])
def test_a_loop_without_a_condition_stops_when_its_body_says_so(count, backend):
    model = parse(f"""g (float x, int64 n) => (y) <float limit = {{30}}> {{
        y = Loop({count}, "", x) <body = b (int64 i, bool c, float p) => (bool d, float q) {{
        q = Add(p, p) d = Less(q, limit) }}> }}""")
    assert_as_peer(model, np.ones((), np.float32), np.asarray(10), backend=backend)


FAULTS = {
    "at load": "a = Reshape(x, four)",
    "when folded": "w = Gather(four, four) c = Cast<to = 1>(w) a = Mul(x, c)",
    "when planned": "n = Shape(z) a = Reshape(x, n)",
}


@backends
@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
@pytest.mark.parametrize("names", [("then", "else"), ("else", "then")])
def test_a_fault_is_harmless_until_its_branch_is_taken(names, fault, backend):
    source = parse(f"""g (float[3] x, float[n] z, bool c) => (y) <int64[1] four = {{4}}> {{
        y = If(c) <{names[0]}_branch = f () => (a) {{ {fault} }},
                   {names[1]}_branch = s () => (b) {{ b = Neg(x) }}> }}""")
    model, x = anyop.compile(anyop.load(source), backend), normal(3)
    faulty, sound = (YES, NO) if names[0] == "then" else (NO, YES)
    assert_same(model(x, normal(4), sound)["y"], -x)
    with pytest.raises(anyop.AnyopError, match=r"cannot be reshaped|is outside axis"):
        model(x, normal(4), faulty)


CHANNELS = "<float[3] s = {1, 2, 3}, uint8[3] z = {1, 2, 3}>"
NEED_A_RANK = [
    f"{CHANNELS} {{ y = InstanceNormalization(x, s, s) }}",
    f"{CHANNELS} {{ y = BatchNormalization(x, s, s, s, s) }}",
    f"{CHANNELS} {{ y = GroupNormalization<num_groups = 3>(x, s, s) }}",
    f"{CHANNELS} {{ q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }}",
    "{ y = GlobalAveragePool(x) }",
    "{ y = GlobalLpPool(x) }",
    "{ y = Hardmax<axis = 1>(x) }",
    "<int64[3] n = {2, 1, 2}> { y = ReverseSequence(x, n) }",
    "<int64 n = {3}, int64[2] v = {0, 1}> { i = Cast<to = 7>(x) y = OneHot<axis = 1>(i, n, v) }",
    "<float s = {2}> { y, mean = LayerNormalization<axis = 1>(x, s) }",
]


@pytest.mark.parametrize("body", NEED_A_RANK)
def test_no_op_needs_a_rank_at_load(body):
    model = anyop.compile(anyop.load(on_image(body, 21, "[]")), "portable")
    for x in (normal(2, 3, 4), normal(2, 3, 4, 5)):
        x = np.round(2 * x)
        assert_same(list(model(x).values()), run_peer(on_image(body, 21, list(x.shape)), x))


def test_a_rank_that_the_op_cannot_take_is_refused_when_it_comes():
    with pytest.raises(ShapeError, match="must have rank 3 or 4"):
        run(on_image("{ y = Hardmax<axis = 2>(x) }", 21, "[]"), normal(*[1] * 9))


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        ("StringNormalizer(x)", "has no strings"),
        ("Cast<to = 8>(x)", "has no strings"),
        ("ai.onnx.ml.ZipMap(x)", "the array API has no place"),
        ("com.microsoft.BeamSearch(x)", "a whole search"),
    ],
)
def test_what_stays_out_is_refused_with_the_reason(node, reason):
    domains = ', "ai.onnx.ml": 1, "com.microsoft": 1'
    with pytest.raises(UnsupportedError, match=reason):
        anyop.load(parse(f"g (float[2] x) => (y) {{ y = {node} }}", 21, domains))


@pytest.mark.parametrize("above", ["Greater", "GreaterOrEqual"])
def test_the_atan2_that_torch_exports_is_zero_at_the_origin(above):
    model = parse(f"""g (float[5,1] y, float[4] x) => (z) <float zero = {{0}},
        float pi = {{3.1415927}}> {{ slope = Div(y, x) a = Atan(slope) up = {above}(y, zero)
        plus = Add(a, pi) minus = Sub(a, pi) turned = Where(up, plus, minus)
        left = Less(x, zero) z = Where(left, turned, a) }}""")
    y, x = np.float32([[-2], [-0.0], [0], [1e-3], [5]]), np.float32([-3, -1e-3, 0, 4])
    (theirs,) = run_peer(model, y, x)
    assert np.isnan(theirs).sum() == 2
    assert_same(run(model, y, x), [np.nan_to_num(theirs)])
    assert_same(run_peer(write_model(anyop.load(model)), y, x), [np.nan_to_num(theirs)])


def test_an_unsupported_op_beside_a_faulty_branch_is_named():
    model = parse("""g (float[3] x, bool c) => (y) <int64[1] four = {4}> {
        y = If(c) <then_branch = f () => (a) { a = Reshape(x, four) },
                   else_branch = s () => (b) { b = Unheard(x) }> }""")
    with pytest.raises(UnsupportedError, match="the op Unheard"):
        anyop.load(model)
