"""One plan serves many sizes, on both backends that generate kernels."""

import pickle

import numpy as np
import pytest

import anyop
from anyop.backends.numpy.kernels.transposing import TransposingMap
from anyop.codegen.session import Plans
from anyop.framework import Builder, DType, TensorType
from anyop.framework.errors import InputError
from anyop.framework.namespace import HOST
from anyop.framework.registry import get_backend
from anyop.ops.activation import Gelu
from anyop.ops.convolution import Conv
from anyop.ops.linear import MatMul
from anyop.ops.shape import Reshape, Transpose
from tests.backends.samples import assert_agree, load, real, unet

I64 = np.int64


@pytest.fixture(params=["numpy", "emulated"])
def backend(request):
    if request.param == "emulated":
        request.getfixturevalue("emulated")
    return request.param


@pytest.fixture
def plans(monkeypatch):
    """Each plan that gets made."""
    made, make = [], Plans.make

    def record(self, given):
        made.append(make(self, given))
        return made[-1]

    monkeypatch.setattr(Plans, "make", record)
    return made


def assert_serves(graph, backend, calls, plans, count, *, all_in_kernels=True):
    model, reference = anyop.compile(graph, backend), anyop.compile(graph, "portable")
    for inputs in calls:
        for got, want in zip(model(*inputs).values(), reference(*inputs).values(), strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            assert_agree(got, want)
    assert len(plans) == count
    if all_in_kernels:
        assert {each.reason for _, treatments in plans for each in treatments} == {""}


def test_a_network_has_one_plan_for_all_its_image_sizes(backend, plans):
    sizes = [(2, 3, 18, 20), (3, 3, 16, 18), (2, 3, 18, 18), (2, 3, 20, 22)]
    assert_serves(unet(), backend, [[real(*size)] for size in sizes], plans, 1)


def test_an_activation_between_an_image_and_its_tokens_transposes_nothing(plans):
    build = Builder()
    image = build.input("x", TensorType(DType.float32, (1, 12, "width", 32)))
    planes = build(Transpose(order=(0, 3, 1, 2)), image)
    rows = build(Gelu(), build(Reshape(shape=(1, 32, -1)), planes))
    y = build(MatMul(), build(Transpose(order=(0, 2, 1)), rows), build.constant(real(32, 16)))
    calls = [[real(1, 12, width, 32)] for width in (10, 13)]
    assert_serves(build.finish({"y": y}), "numpy", calls, plans, 1)
    ((plan, _),) = plans
    assert not any(isinstance(step.kernel, TransposingMap) for step in plan.steps)


def test_a_depthwise_layer_has_one_plan_for_wide_and_narrow_images(plans):
    build = Builder()
    x = build.input("x", TensorType(DType.float32, (1, 8, "width", 20)))
    op = Conv(groups=20, pads_begin=(1, 1), pads_end=(1, 1), data_format="NXC")
    graph = build.finish({"y": build(op, x, build.constant(real(20, 1, 3, 3)))})
    assert_serves(graph, "numpy", [[real(1, 8, w, 20)] for w in (30, 7, 6, 2)], plans, 1)


def test_dilated_and_wide_layers_have_one_plan_for_every_length_of_a_signal(plans):
    build = Builder()
    x = build.input("x", TensorType(DType.float32, (1, 256, "length")))
    depthwise = Conv(groups=256, dilations=(9,), pads_begin=(9,), pads_end=(9,))
    y = build(depthwise, x, build.constant(real(256, 1, 3)))
    y = build(Conv(pads_begin=(1,), pads_end=(1,)), y, build.constant(real(256, 256, 3) / 30))
    calls = [[real(1, 256, length)] for length in (33, 11, 17, 23, 300)]
    assert_serves(build.finish({"y": y}), "numpy", calls, plans, 1)


def test_padding_that_follows_the_parity_of_a_size_takes_no_new_plan(plans):
    graph = load(
        """g (float[1, 3, H, W] x) => (y) {
            a = Conv <auto_pad = "SAME_UPPER", strides = [2, 2]> (x, u)
            b = MaxPool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1> (a)
            c = Conv <auto_pad = "SAME_LOWER", strides = [2, 2]> (b, v)
            d = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (c)
            y = ConvTranspose <strides = [2, 2]> (d, v)
        }""",
        u=real(8, 3, 3, 3) / 8,
        v=real(8, 8, 3, 3) / 8,
    )
    calls = [[real(1, 3, 40 + i, 75 - i)] for i in range(9)]
    assert_serves(graph, "numpy", calls, plans, 1)


DECODER = """g (int64[1, new] ids, float[1, 2, past, 16] keys) => (y, present) {
    embedded = Gather (table, ids)
    split = Reshape (embedded, heads)
    query = Transpose <perm = [0, 2, 1, 3]> (split)
    present = Concat <axis = 2> (keys, query)
    shape = Shape (present)       total = Gather (shape, two)
    earlier = Shape (keys)        start = Gather (earlier, two)
    rows = Range (start, total, one)
    columns = Range (zero, total, one)
    column = Unsqueeze (rows, last)
    sees = LessOrEqual (columns, column)
    turned = Transpose <perm = [0, 1, 3, 2]> (present)
    scores = MatMul (query, turned)
    masked = Where (sees, scores, never)
    weights = Softmax (masked)
    y = MatMul (weights, present)
}"""


def decoder():
    numbers = {"zero": I64(0), "one": I64(1), "two": I64(2), "last": I64([-1])}
    heads, never = I64([1, -1, 2, 16]), np.float32(-1e9)
    return load(DECODER, table=real(50, 32), heads=heads, never=never, **numbers)


def decoding(new, past):
    return [np.arange(new)[None] * 3 % 50 - 4, real(1, 2, past, 16)]


def test_a_decoder_has_one_plan_for_prompts_and_one_for_tokens(plans):
    calls = [decoding(*each) for each in [(5, 0), (1, 5), (1, 16), (9, 0), (1, 700), (1, 2)]]
    assert_serves(decoder(), "numpy", calls, plans, 2)


def test_lengths_of_zero_and_one_work(backend, plans):
    calls = [decoding(*each) for each in [(3, 3), (1, 1), (1, 0), (2, 4)]]
    assert_serves(decoder(), backend, calls, plans, 3)


def test_a_bad_index_is_reported_and_the_model_still_works(backend):
    model = anyop.compile(decoder(), backend)
    for index in 50, -51:
        with pytest.raises(InputError, match=r"Gather.*outside axis 0, whose length is 50"):
            model(I64([[1, index, 2]]), real(1, 2, 3, 16))
    assert model(*decoding(3, 3))["y"].shape == (1, 2, 3, 16)


def test_a_size_that_is_computed_in_floating_point_stays_free(backend, plans):
    graph = load(
        """g (float[N] x) => (y) {
            n = Shape (x)   f = Cast <to = 1> (n)   scaled = Mul (f, share)
            up = Ceil (scaled)   end = Cast <to = 7> (up)
            head = Slice (x, start, end)   y = Div (head, f)
        }""",
        share=np.float32(0.6),
        start=I64([0]),
    )
    assert_serves(graph, backend, [[real(n)] for n in (25, 10, 13, 50, 5)], plans, 1)


def test_a_size_that_the_data_gives_stays_free(backend, plans):
    graph = load(
        "g (int64[1] n, float[1] x) => (y) { wide = Expand (x, n)  y = Neg (wide) }",
    )
    assert_serves(graph, backend, [[I64([n]), real(1)] for n in (3, 70, 2)], plans, 1)


def test_an_if_on_a_size_is_a_guard(backend, plans):
    graph = load(
        """g (float[N] x) => (y) {
            n = Size (x)   is_long = Greater (n, four)
            y = If (is_long) <then_branch = t () => (r) { r = Relu (x) },
                              else_branch = e () => (r) { r = Concat <axis = 0> (x, x) }>
        }""",
        four=I64(4),
    )
    assert_serves(graph, backend, [[real(n)] for n in (5, 4, 9, 2)], plans, 2)


def test_a_portable_step_has_attributes_for_each_size(plans):
    graph = load(
        """g (float[1, N, 1] x, float[K] other) => (y) {
            length = Size (other)   y = DFT (x, length)
        }"""
    )
    calls = [[real(1, n, 1), real(k)] for n, k in [(9, 8200), (8, 9000), (20, 8193)]]
    assert_serves(graph, "numpy", calls, plans, 1, all_in_kernels=False)
    assert any(each.reason for each in plans[0][1])


def test_the_number_of_best_elements_may_be_free(plans):
    graph = load(
        """g (float[N] x, float[K] other) => (y, indices) {
            k = Shape (other)   y, indices = TopK (x, k)
        }"""
    )
    calls = [[real(n), real(k)] for n, k in [(9, 3), (5, 5), (20, 2)]]
    assert_serves(graph, "numpy", calls, plans, 1)
    with pytest.raises(anyop.AnyopError, match="has 3 elements, not the 4 wanted"):
        anyop.compile(graph, "numpy")(real(3), real(4))


@pytest.mark.parametrize(("cell", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_a_recurrent_layer_has_one_plan_for_every_length_and_batch(cell, gates, plans):
    graph = load(
        f"""g (float[T, N, 3] x, int32[N] lengths) => (y, last) {{
            y, last = {cell} <hidden_size = 20, direction = "bidirectional"> (x, w, r, , lengths)
        }}""",
        w=real(2, 20 * gates, 3),
        r=real(2, 20 * gates, 20) / 8,
    )
    sizes = [(5, 2), (9, 30), (2, 13), (40, 3)]
    calls = [[real(t, n, 3), np.arange(n, dtype=np.int32) % (t + 1)] for t, n in sizes]
    assert_serves(graph, "numpy", calls, plans, 1)


LOOPS = {
    "scans": "a = CumSum (x, two)   y = ArgMax <axis = 3> (a)",
    "scatter": "i = ArgMax <axis = 2> (x)   u = Slice (x, zeros, ones, twos)"
    "   y = ScatterElements <axis = 2> (x, i, u)",
    "warp": "g = Transpose <perm = [0, 2, 3, 1]> (x)   y = GridSample (x, g)",
    "einsum": 'y = Einsum <equation = "nchw,ndhw->ncd"> (x, x)',
    "regions": "y = RoiAlign <output_height = 2> (x, boxes, zeros)",
    "spectrum": "s = Unsqueeze (x, last)   y = DFT (s, , two)",
    "mask": "m = Relu (x)   y = NonZero (m)",
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_has_one_plan_for_all_sizes(name, plans):
    graph = load(
        f"g (float[N, 2, H, W] x) => (y) {{ {LOOPS[name]} }}",
        two=I64(2),
        last=I64([-1]),
        boxes=np.float32([[0.5, 1, 3, 4.5]]),
        **{name: I64([n]) for n, name in enumerate(("zeros", "ones", "twos"))},
    )
    calls = [[real(*size)] for size in [(2, 2, 5, 7), (3, 2, 19, 4), (4, 2, 6, 33)]]
    assert_serves(graph, "numpy", calls, plans, 2 if name == "mask" else 1)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("factor", [2.0, 1.7])
def test_resampling_keeps_its_plan(mode, factor, plans):
    graph = load(
        f"""g (float[1, H, W, 8] x) => (y) {{ y = Resize <mode = "{mode}"> (x, "", scales) }}""",
        scales=np.float32([1, factor, factor, 1]),
    )
    assert_serves(graph, "numpy", [[real(1, 9 + i, 20 - i, 8)] for i in range(5)], plans, 1)


@pytest.mark.parametrize("name", ["numpy", "jax", "portable"])
def test_axes_of_one_name_may_differ(name):
    graph = load("""g (float[N, N] x, float[N, N] like) => (y) {
        shape = Shape (like)   y = Reshape (x, shape)
    }""")
    model = anyop.compile(graph, name)
    for a, b in [(4, 4), (4, 4)], [(2, 6), (3, 4)], [(6, 2), (2, 6)]:
        x = real(*a)
        np.testing.assert_array_equal(model(x, real(*b))["y"], x.reshape(b))


def test_a_plan_is_data_that_another_session_can_link():
    backend, graph = get_backend("numpy"), decoder()
    optimised = anyop.compile(graph, "numpy").program(backend).graph
    plan, _ = Plans(backend.session(HOST, 1), optimised).make(((1, 3), (1, 2, 4, 16)))
    linked = backend.session(HOST, 1).link(pickle.loads(pickle.dumps(plan)))
    inputs = decoding(7, 11)
    y, _ = linked.run(linked.sized(tuple(x.shape for x in inputs)), inputs)
    assert_agree(y, anyop.compile(graph, "portable")(*inputs)["y"])
    assert linked.sized(((1, 1), (1, 2, 4, 16))) is None


def test_plans_are_bounded_even_where_every_size_needs_its_own():
    graph = load("g (float[1, C, 3] x) => (y) { y = MaxPool <kernel_shape = [1]> (x) }")
    backend = get_backend("numpy")
    known = Plans(backend.session(HOST, 1), graph)
    for channels in range(2, 37):  # a window kernel has its channels built in
        known.bind(((1, channels, 3),))
    assert len(known.linked) == 32
