from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from anyop.cli.images import decode_image
from anyop.framework import DType, TensorType
from anyop.framework.errors import AnyopError, FormatError

PIXELS = TensorType(DType.uint8, (1, None, None, 3))
ORANGE, GREY, WHITE = (255, 51, 0), (51,) * 3, (255,) * 3


def saved(image, format="PNG", **options):
    image.save(content := BytesIO(), format, **options)
    return content.getvalue()


def filled(mode, colour):
    return Image.new(mode, (8, 8), colour)


@pytest.mark.parametrize(
    ("content", "rgb"),
    [
        pytest.param(saved(filled("1", 1)), WHITE, id="one bit"),
        pytest.param(saved(filled("L", 51), "JPEG"), GREY, id="grey"),
        pytest.param(saved(filled("LA", (51, 255))), GREY, id="grey and alpha"),
        pytest.param(saved(filled("P", ORANGE), "GIF"), ORANGE, id="palette"),
        pytest.param(saved(filled("P", ORANGE), transparency=b"\0"), WHITE, id="clear palette"),
        pytest.param(saved(filled("RGBA", (*ORANGE, 255))), ORANGE, id="opaque"),
        pytest.param(saved(filled("RGBA", (0, 0, 0, 204))), GREY, id="translucent"),
        pytest.param(saved(filled("CMYK", (0, 204, 255, 0)), "JPEG"), ORANGE, id="CMYK"),
        pytest.param(saved(filled("I;16", 51 * 257)), GREY, id="16-bit"),
        pytest.param(saved(filled("I;16B", 51 * 257), "TIFF"), GREY, id="16-bit big-endian"),
        pytest.param(saved(filled("I;16", 51 * 257), "PPM"), GREY, id="16-bit PGM"),
        pytest.param(saved(filled("I;16", 255), "PPM"), (0, 0, 0), id="dark 16-bit PGM"),
        pytest.param(saved(filled("I;16", 255), "TIFF"), (0, 0, 0), id="dark 16-bit"),
        pytest.param(saved(filled("I;16", 0), transparency=0), WHITE, id="clear 16-bit"),
        pytest.param(
            saved(filled("I;16", 51 * 257), transparency=51 * 257 + 1), GREY, id="opaque 16-bit"
        ),
        pytest.param(
            saved(filled("I;16", 204 * 257), "TIFF", tiffinfo={262: 0}), GREY, id="white is zero"
        ),
        pytest.param(saved(filled("I", 51), "TIFF"), GREY, id="bytes as int32"),
        pytest.param(saved(filled("I", 51 * 257), "TIFF"), GREY, id="16 bits as int32"),
        pytest.param(
            saved(filled("RGB", ORANGE), exif=b"Exif\0\0II*\0\xff"), ORANGE, id="bad EXIF"
        ),
    ],
)
@pytest.mark.filterwarnings("error")
def test_every_kind_of_pixel_becomes_rgb(content, rgb):
    np.testing.assert_array_equal(decode_image(content, PIXELS), np.full((1, 8, 8, 3), rgb))


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_a_photo_is_turned_upright(format):
    pixels, exif = np.arange(6, dtype=np.uint8).reshape(2, 3), Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    got = decode_image(saved(Image.fromarray(pixels), format, exif=exif), PIXELS)
    np.testing.assert_array_equal(got[0, ..., 0], np.rot90(pixels, -1))


@pytest.mark.parametrize(
    ("dtype", "shape", "pixel"),
    [
        ("int8", (1, 2, 5, 3), (127, -77, -128)),
        ("uint8", (1, 2, 5, 4), (*ORANGE, 255)),
        ("uint8", (1, 1, 2, 5), 106),
        ("float32", (1, 3, 2, 4), np.reshape((1, 0.2, 0), (3, 1, 1))),
    ],
)
def test_the_model_decides_the_size_layout_and_range(dtype, shape, pixel):
    got = decode_image(saved(filled("RGB", ORANGE)), TensorType(DType.of(dtype), shape))
    np.testing.assert_array_equal(got, np.full(shape, pixel, dtype), strict=True)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF"])
def test_half_an_image_is_refused(format):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    content = saved(Image.fromarray(noise), format)
    with pytest.raises(FormatError, match="cut short"):
        decode_image(content[: len(content) // 2], PIXELS)


@pytest.mark.parametrize(
    ("mode", "dtype", "shape", "options", "message"),
    [
        ("F", "float32", (1, 3, 2, 2), {}, "white is not known"),
        ("RGB", "float32", (1, 10), {}, "cannot be an input"),
        ("RGB", "float32", (1, 8, 2, 2), {}, "1, 3 or 4 channels"),
        ("RGB", "bool", (1, 3, 2, 2), {}, "cannot hold an image"),
        ("RGB", "uint8", (1, 3, 2, 2), {"mean": "0.5"}, "for float inputs"),
        ("RGB", "float32", (1, 3, 2, 2), {"mean": "1,2"}, "or 3 separated by commas"),
        ("RGB", "float32", (1, 3, 2, 2), {"mean": "nan"}, "takes one number"),
        ("RGB", "float32", (1, 3, 2, 2), {"std": "1,0,1"}, "cannot be 0"),
    ],
)
def test_what_cannot_be_meant_is_refused(mode, dtype, shape, options, message):
    with pytest.raises(AnyopError, match=message):
        decode_image(saved(filled(mode, 0), "TIFF"), TensorType(DType.of(dtype), shape), **options)
