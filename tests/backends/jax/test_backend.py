"""What XLA would do to results if left alone, and the programs that it is given."""

from functools import partial

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anyop
from anyop import ops
from anyop.framework import emulation
from anyop.framework.namespace import HOST
from anyop.framework.registry import get_backend
from tests.backends.samples import assert_agree, codes, load, real, rng, unet

SCALE = np.float32(0.0371)
NEAR_TIES = ((rng.integers(-120, 120, (4, 500)) + 0.5) * SCALE).astype(np.float32)
GATHER = """g (float[3] x, int64[N] i) => (float[N] y) { [lookup] y = Gather (x, i) }"""


@pytest.fixture
def xp():
    return get_backend("jax").namespace([])


def lowered(model, x):
    return jax.jit(model).lower(x).as_text()


@pytest.mark.parametrize(
    "run",
    [
        lambda f: f(jnp.asarray(NEAR_TIES), SCALE),
        lambda f: jax.jit(f)(NEAR_TIES, SCALE),
        lambda f: jax.jit(lambda x: f(x, SCALE))(NEAR_TIES),
        lambda f: jax.jit(lambda s: f(jnp.asarray(NEAR_TIES), s))(SCALE),
        lambda f: jax.jit(jax.vmap(jax.vmap(lambda x: f(x, SCALE))))(NEAR_TIES),
    ],
    ids=["direct", "jit", "constant scale", "constant input", "vmap"],
)
def test_quantize_is_exact_on_near_ties(run):
    want = np.round(NEAR_TIES / SCALE)
    assert np.any(want != np.round(NEAR_TIES * (1 / SCALE)))
    assert_array_equal(run(ops.quantize), want)


def test_a_rounded_product_is_neither_contracted_nor_merged(xp):
    a, b, c = real(3, 2000)
    assert_array_equal(jax.jit(lambda a, b, c: xp.rounded(a * b) + c)(a, b, c), a * b + c)
    assert_array_equal(jax.jit(lambda a: xp.rounded(a * SCALE) + SCALE)(a), a * SCALE + SCALE)
    assert_array_equal(jax.jit(lambda a: xp.rounded(a * SCALE) * SCALE)(a), a * SCALE * SCALE)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_roundings_are_kept(dtype):
    def square(x):
        return ops.cast(ops.multiply(ops.cast(x, dtype), ops.cast(x, dtype)), "float32")

    x = real(2000)
    want = (x.astype(dtype).astype(np.float32) ** 2).astype(dtype).astype(np.float32)
    assert_array_equal(jax.jit(square)(x), want)


def test_a_direct_call_has_64_bits_and_changes_no_setting():
    assert ops.add(np.int64([2**40]), 5, backend="jax").tolist() == [2**40 + 5]
    assert ops.add(np.float64([1]), 2**-40, backend="jax").tolist() == [1 + 2**-40]
    assert jnp.arange(2).dtype == jnp.int32
    assert jax.default_matmul_precision.value is None


def test_indices_may_be_int32_as_jax_makes_them():
    model, x, i = anyop.compile(load(GATHER)), jnp.asarray([1.0, 2, 3]), jnp.asarray([2, -3])
    assert model(x, i)["y"].tolist() == jax.jit(model)(x, i)["y"].tolist() == [3, 1]


def test_a_transform_without_64_bits_refuses_what_does_not_fit():
    model = anyop.compile(load(GATHER), "jax")
    with pytest.raises(anyop.AnyopError, match="int64 is held as int32"):
        jax.jit(lambda x: model(x, np.int64([2**32])))(real(3))
    with pytest.raises(anyop.AnyopError, match=r"no float64(?s:.*)enable_x64"):
        jax.jit(anyop.compile(unet(np.float64)))(real(1, 3, 4, 4))


def test_a_direct_call_reports_an_index_out_of_range():
    with pytest.raises(anyop.AnyopError, match="Gather 'lookup': an index is outside"):
        anyop.compile(load(GATHER), "jax")(real(3), np.int64([3]))


def test_a_model_is_one_program_of_lax_ops_in_full_precision():
    x = real(1, 3, 4, 4)
    text = lowered(anyop.compile(unet()), x)
    assert text.count("func.func private @_partitioned") == 1
    assert text.count("stablehlo.convolution") == text.count("HIGHEST>]") == 3
    assert "reduce_window" in text
    assert text.count("stablehlo.transpose") == 2  # to and from channels-last; none of a weight
    with jax.default_matmul_precision("bfloat16"):
        assert "HIGHEST" not in lowered(anyop.compile(unet()), x)


def test_weights_are_arguments_that_all_sizes_share():
    model = anyop.compile(unet(), "jax")
    model(real(1, 3, 4, 4))
    before = sum(array.shape == (3, 3, 4, 4) for array in jax.live_arrays())
    model(real(2, 3, 6, 6))
    assert sum(array.shape == (3, 3, 4, 4) for array in jax.live_arrays()) == before > 0


def test_donating_an_output_leaves_the_model_whole():
    graph = load("g (float[2] x) => (float[2] y, float[2] w) { y = Add (x, w) }", w=real(2))
    model, x = anyop.compile(graph, "jax"), jnp.ones(2)
    want = jax.tree.map(np.array, model(x))
    jax.tree.map(lambda y: y.delete(), model(x))
    jax.tree.map(assert_agree, model(x), want)


@pytest.mark.parametrize("x_dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("weight_dtype", [np.int8, np.uint8])
def test_integer_sums_are_exact_beyond_float32(x_dtype, weight_dtype):
    x, weight = codes(x_dtype, 1, 4, 5, 1200) | 96, codes(weight_dtype, 3, 2, 2, 1200) | 96
    given = {"x_zp": 1, "weight_zp": 2, "pads_begin": 1, "strides": 2, "weights_format": "OXI"}
    got, want = (
        ops.integer_conv(x, weight, data_format="NXC", backend=name, **given)
        for name in ("jax", "portable")
    )
    assert_array_equal(got, want)
    a, b = x[0, 0], weight[0, 0].T
    assert_array_equal(ops.integer_matmul(a, b, backend="jax"), a.astype(int) @ b.astype(int))


@pytest.mark.parametrize("reduction", ["none", "add", "multiply", "maximum", "minimum"])
def test_scatter_keeps_to_its_definition_where_rows_repeat(xp, reduction):
    arrays = real(5, 2), np.int32([3, 0, 3, 3, 0]), real(5, 2)
    got = jax.jit(lambda *arrays: xp.scatter(*arrays, reduction))(*arrays)
    assert_agree(got, emulation.scatter(HOST, *arrays, reduction))


def test_nan_wins_a_maximum_that_xla_vectorises():
    x = real(1, 64, 28, 31)
    x[0, ::5, 3, 7] = np.nan
    for function in partial(ops.max_pool, kernel=2, strides=2), partial(ops.reduce_max, axes=1):
        assert_array_equal(function(jnp.asarray(x)), function(x, backend="portable"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("function", [ops.conv, ops.conv_transpose])
def test_nan_stays_in_its_group(function, dtype):
    x, weight = np.ones((1, 4, 6), dtype), np.ones((4, 1, 2), dtype)
    x[:, 0] = np.nan
    y = np.asarray(function(x, weight, groups=4, strides=2, backend="jax"))
    assert np.isnan(y[0, :, 0]).tolist() == [True, False, False, False]


@pytest.mark.parametrize(("side", "stride"), [(1, 1), (2, 2), (4, 2)])
@pytest.mark.parametrize(
    "nodes",
    [
        "y = ConvInteger<pads = [1,1,1,1], strides = [S,S]>(x, w)",
        "p = Pad(x, pads) y = ConvInteger<strides = [S,S]>(p, w)",
    ],
)
def test_a_padded_int8_convolution_of_a_small_image_is_exact(nodes, side, stride):
    graph = load(f"""g (int8[1,96,{side},{side}] x, int8[48,96,3,3] w) => (y)
        <int64[8] pads = {{0,0,1,1,0,0,1,1}}> {{ {nodes.replace("S", str(stride))} }}""")
    x = rng.integers(0, 99, (1, 96, side, side), np.int8)
    w = rng.integers(-30, 30, (48, 96, 3, 3), np.int8)
    padded = np.pad(x[0].astype(int), ((0, 0), (1, 1), (1, 1)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    wanted = np.einsum("chwij,ocij->ohw", windows[:, ::stride, ::stride], w)
    assert_array_equal(anyop.compile(graph, "jax")(x, w)["y"][0], wanted)
