import cv2
import jax
import numpy as np
import pytest
import torch
from jax.test_util import check_grads
from PIL import Image

from anyop import AnyopError, ops
from anyop.framework import DType
from anyop.framework.namespace import HOST
from anyop.ops.resampling import Resample
from benchmarks.resampling_agreement import MODES, ROWS, Row, by_library, differences

CROP = {"coordinate_transformation_mode": "tf_crop_and_resize"}


def noise(*shape, dtype="float32"):
    return np.random.default_rng(0).integers(0, 256, shape).astype(dtype)


@pytest.mark.parametrize(
    ("row", "dtype"),
    [(row, dtype) for row in ROWS for dtype in ("float32", "uint8") if row.takes(dtype)],
    ids=lambda value: value if isinstance(value, str) else "-".join(filter(None, value)),
)
def test_like_follows_the_library(row, dtype):
    if row.mode == "nearest":
        limit = 0
    elif dtype == "uint8":
        limit = 1 if row.like == "opencv" else 0
    else:
        limit = 255 * 300 * 2.0**-23  # the libraries hold positions up to 300 in float32
    count = 4 if row.like == "jax" else 24  # JAX compiles for every size
    assert max(errors.max() for errors in differences(row, dtype, count)) <= limit


@pytest.mark.parametrize(
    ("like", "size", "length"),
    [("torch", 26, 22), ("pillow", 2, 7), ("opencv", 6, 34), ("jax", 2, 41)],
)
def test_like_breaks_ties_as_the_library_does(like, size, length):
    x = np.arange(size, dtype=np.float32)[None]
    theirs = by_library(Row(like, "nearest"), x, (1, length))[0]
    centre = like in ("pillow", "jax")
    exact = (2 * np.arange(length) + centre) * size // (2 * length)
    assert not np.array_equal(theirs, exact)
    np.testing.assert_array_equal(ops.resample(x, sizes=length, axes=1, like=like)[0], theirs)


def test_a_colour_photo_is_pillows_bit_for_bit():
    x = noise(90, 61, 3, dtype="uint8")
    y = ops.resample(x[None], sizes=(32, 40), mode="cubic", like="pillow", data_format="NXC")
    np.testing.assert_array_equal(y[0], Image.fromarray(x).resize((40, 32)))


@pytest.mark.parametrize(("shape", "mode"), [((2, 3, 9), "linear"), ((1, 2, 4, 5, 6), "trilinear")])
def test_like_torch_at_other_ranks(shape, mode):
    x = torch.from_numpy(noise(*shape, dtype="float64"))
    want = torch.nn.functional.interpolate(x, scale_factor=1.7, mode=mode)
    torch.testing.assert_close(ops.resample(x, factors=1.7, mode="linear", like="torch"), want)


def test_like_onednn_lets_factors_choose_only_the_lengths():
    for size, factor, length in (5, 1.5, 7), (10, 0.7, 7), (100, 0.29, 29):
        y = ops.resample(np.arange(size), factors=factor, axes=0, like="onednn")
        np.testing.assert_array_equal(y, (2 * np.arange(length) + 1) * size // (2 * length))


def test_a_decimal_factor_keeps_its_ties():
    left = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    y = ops.resample(np.arange(100), factors=1.1, axes=0, **left)
    np.testing.assert_array_equal(y, np.arange(110) * 10 // 11)


def test_formats_and_axes_name_the_same_thing():
    x, options = noise(2, 3, 5, 7), {"sizes": (8, 4), "mode": "cubic"}
    want = ops.resample(x, **options).transpose(0, 2, 3, 1)
    last = x.transpose(0, 2, 3, 1)
    np.testing.assert_allclose(ops.resample(last, data_format="NXC", **options), want, atol=1e-4)
    np.testing.assert_allclose(ops.resample(last, axes=(-3, -2), **options), want, atol=1e-4)


def test_a_nan_reaches_only_the_outputs_that_weigh_it():
    x = np.array([0, 1, 2, 3, np.nan, 5, 6, 7, 8, 9])
    y = ops.resample(x, sizes=4, axes=0, mode="area")
    assert np.isnan(y).tolist() == [False, True, False, False]


def test_nearest_keeps_integers_that_no_float_holds():
    x = np.array([2**62 + 1, -(2**62) - 1])
    np.testing.assert_array_equal(ops.resample(x, factors=2, axes=0), np.repeat(x, 2))


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int16"])
@pytest.mark.parametrize("mode", MODES)
def test_a_plain_result_is_its_filters_in_turn(mode, dtype):
    x = noise(2, 11, 7, dtype=dtype)
    op = Resample(sizes=(10, 4), axes=(2, 1), mode=mode, antialias=mode == "cubic")
    assert op.is_plain(DType[dtype])
    assert [each.axis for each in op.filters(x.shape)] == [2, 1]
    y = x.astype(np.float32)
    for axis, indices, weights in op.filters(x.shape):
        assert indices.min() >= 0
        terms = np.moveaxis(y, axis, -1)[..., indices]
        terms = terms if weights is None else terms * weights.astype(np.float32)
        y = np.moveaxis(np.cumsum(terms, axis=-1)[..., -1], -1, axis)
    want = y if dtype == "float32" else op.to_codes(HOST, y, DType[dtype])
    np.testing.assert_array_equal(op.compute(HOST, x), want, strict=True)


def test_fills_and_rounding_between_axes_are_not_plain():
    assert not Resample(sizes=(3,), roi=(-0.5, 1), **CROP).is_plain(DType.float32)
    fixed = Resample(sizes=(3,), mode="linear", byte_arithmetic="fixed_point_22")
    assert not fixed.is_plain(DType.uint8)
    assert fixed.is_plain(DType.float32)


@pytest.mark.parametrize(
    "options",
    [
        *({"mode": mode} for mode in MODES),
        {"mode": "cubic", "antialias": True},
        {"mode": "linear", "roi": (-0.2, 0.1, 0.9, 1.3), **CROP},
    ],
    ids=str,
)
def test_jax_gradients_match_finite_differences(options):
    with jax.enable_x64(True):
        x = jax.numpy.asarray(noise(1, 2, 7, 4, dtype="float64") / 255)
        resize = jax.jit(lambda x: ops.resample(x, sizes=(3, 9), **options))
        check_grads(resize, (x,), order=1, modes=["rev"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either sizes or factors"),
        ({"sizes": 2, "factors": 2}, "either sizes or factors"),
        ({"sizes": (1, 2, 3)}, "3 entries for 2 axes"),
        ({"sizes": 10**18}, "no array"),
        ({"sizes": 10**20}, "fits 64 bits"),
        ({"factors": 0}, "positive"),
        ({"factors": 1e300}, "times as long"),
        ({"sizes": 2, "axes": (2, -2)}, "twice"),
        ({"sizes": 2, "axes": 0}, "axis 0 is empty"),
        ({"sizes": 2, "mode": "bilinear"}, "mode must be one of"),
        ({"sizes": 2, "like": "gimp"}, "like must be one of"),
        ({"sizes": 2, "like": "onednn", "mode": "cubic"}, "no mode 'cubic'"),
        ({"sizes": 2, "data_format": "NHWC"}, "data_format"),
        ({"sizes": 2, "antialias": True}, "antialias is for mode linear or cubic"),
        ({"sizes": 2, "roi": (0, 0, 1, 1)}, "need tf_crop_and_resize"),
        ({"sizes": 2, "roi": (0, 1), **CROP}, "roi has 2 entries"),
        ({"sizes": 2, "roi": (0, 0, 1, np.nan), **CROP}, "fractions"),
        ({"sizes": 2, "mode": "area", **CROP}, "half_pixel"),
        ({"factors": 2, "keep_aspect_ratio_policy": "not_larger"}, "goes with sizes"),
    ],
    ids=str,
)
def test_bad_options_are_named(options, message):
    with pytest.raises(AnyopError, match=message):
        ops.resample(np.zeros((0, 1, 4, 4), np.float32), **options)


def test_a_bare_image_needs_axes():
    with pytest.raises(AnyopError, match=r"axes=\(0, 1\)"):
        ops.resample(np.zeros((4, 4)), factors=2)


@pytest.mark.parametrize(("tone", "low", "high"), [(3_000, -0.1, 0.1), (10_000, -np.inf, -55)])
def test_a_windowed_sinc_keeps_speech_and_stops_what_would_alias(tone, low, high):
    x = np.sin(2 * np.pi * tone * np.arange(4410) / 44_100)
    y = ops.resample(x, sizes=1600, axes=0, mode="sinc")[160:-160]
    assert low < 10 * np.log10(2 * np.mean(y * y)) < high


@pytest.mark.parametrize("sizes", [(17, 9), (50, 61)])
def test_lanczos_is_that_of_pillow_and_opencv(sizes):
    x = np.random.default_rng(0).integers(0, 256, (31, 40), np.uint8)
    options = {"sizes": sizes, "axes": (0, 1), "mode": "lanczos"}
    by_pillow = Image.fromarray(x).resize(sizes[::-1], Image.Resampling.LANCZOS)
    np.testing.assert_array_equal(ops.resample(x, **options, like="pillow"), by_pillow)
    by_opencv = cv2.resize(np.float32(x), sizes[::-1], interpolation=cv2.INTER_LANCZOS4)
    got = ops.resample(np.float32(x), **options, like="opencv")
    np.testing.assert_allclose(got, by_opencv, atol=2e-3)
