"""A photo as a model's input."""

from __future__ import annotations

import struct
import warnings
from contextlib import suppress
from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np

from ..framework import DType, Kind, TensorType, Type
from ..framework.errors import FormatError, InputError, LimitError
from .extras import needing_extra

if TYPE_CHECKING:
    from PIL.Image import Image

_MODES: dict[object, str] = {1: "L", 3: "RGB", 4: "RGBA"}  # by the number of channels
_BITS_PER_SAMPLE, _PHOTOMETRIC = 258, 262  # TIFF tags
_WHITE_IS_ZERO = 0


def decode_image(
    content: bytes, wanted: Type, mean: str | None = None, std: str | None = None
) -> np.ndarray:
    """A batch of one, upright, resized to the sizes that the model fixes and in its layout.

    A float input gets (pixel / 255 - mean) / std; an integer one the pixels, less 128 for int8.
    """
    with needing_extra("image"):
        from PIL.Image import Resampling
    image = _in_eight_bits(_open_upright(content))
    if not isinstance(wanted, TensorType) or len(shape := wanted.dims(4)) != 4:
        raise InputError(f"an image cannot be an input of type {wanted}, which has not four axes")
    is_channels_last = shape[3] in _MODES and shape[1] not in (1, 3)
    height, width, channels = shape[1:] if is_channels_last else (*shape[2:], shape[1])
    mode = _MODES.get(channels if isinstance(channels, int) else 3)
    if not mode or 0 in shape:
        raise InputError(f"an image has 1, 3 or 4 channels, and the model takes {wanted}")
    size = (
        width if isinstance(width, int) else image.width,
        height if isinstance(height, int) else image.height,
    )
    image = _converted(image, mode).resize(size, Resampling.BILINEAR)
    pixels = _scaled(np.atleast_3d(np.asarray(image, np.float32)), wanted.dtype, mean, std)
    pixels = pixels if is_channels_last else pixels.transpose(2, 0, 1)
    return np.ascontiguousarray(pixels[None], wanted.dtype.numpy)


def _open_upright(content: bytes) -> Image:
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with warnings.catch_warnings(action="ignore"):  # of odd metadata, and large photos
            image = Image.open(BytesIO(content))
            image.load()
            with suppress(struct.error, SyntaxError):  # viewers, too, disregard broken EXIF data
                ImageOps.exif_transpose(image, in_place=True)
            return image
    except UnidentifiedImageError:
        fact = "this is not a .npy or .npz file, nor an image that Pillow can identify"
        raise FormatError(fact, hint="JPEG, PNG, WebP, TIFF, BMP and GIF all work.") from None
    except Image.DecompressionBombError as error:
        raise LimitError(f"this image is too large: {error}") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise FormatError(f"this image is cut short or damaged: {error}") from None


def _in_eight_bits(image: Image) -> Image:
    """Pillow's own conversion clips deeper pixels at 255."""
    from PIL.Image import fromarray

    if image.mode[0] not in "IF":
        return image
    pixels = np.asarray(image)
    grey = (pixels >> _depth(image, pixels) - 8).astype(np.uint8)
    if _tiff_tag(image, _PHOTOMETRIC) == _WHITE_IS_ZERO:  # Pillow inverts only up to 8 bits
        grey = 255 - grey
    if "transparency" not in image.info:
        return fromarray(grey)
    alpha = np.where(pixels == image.info["transparency"], 0, 255).astype(np.uint8)
    return fromarray(np.dstack([grey, alpha]))


def _depth(image: Image, pixels: np.ndarray) -> int:
    """How many bits of a deep grey image are in use."""
    if image.mode == "F" or pixels.min() < 0 or pixels.max() > 0xFFFF:
        fact = f"this image has {pixels.dtype.name} pixels, so its white is not known"
        raise FormatError(fact, hint="Scale it as the model expects, and save it as .npy.")
    if image.mode == "I" and image.format != "PPM":
        # Signed or 32-bit pixels name no white. They come from 8-bit or 16-bit data.
        return 8 if pixels.max() <= 0xFF else 16
    return 12 if _tiff_tag(image, _BITS_PER_SAMPLE) == (12,) else 16


def _tiff_tag(image: Image, tag: int) -> object:
    return getattr(image, "tag_v2", {}).get(tag)


def _converted(image: Image, mode: str) -> Image:
    """What is transparent becomes white, as in a viewer: the colours under it are arbitrary."""
    from PIL.Image import alpha_composite, new

    if image.has_transparency_data and mode != "RGBA":
        image = alpha_composite(new("RGBA", image.size, "white"), image.convert("RGBA"))
    return (image.convert("RGB") if image.mode == "LAB" else image).convert(mode)


def _scaled(pixels: np.ndarray, dtype: DType, mean: str | None, std: str | None) -> np.ndarray:
    if dtype.kind is Kind.FLOAT:
        offset = _per_channel("mean", mean or "0", pixels.shape[2])
        divisor = _per_channel("std", std or "1", pixels.shape[2])
        if not divisor.all():
            raise InputError("pixels are divided by --std, so it cannot be 0")
        scaled: np.ndarray = (pixels / 255 - offset) / divisor
        return scaled
    if mean or std:
        raise InputError(f"--mean and --std are for float inputs, and this one is {dtype}")
    if dtype.bits < 8 or dtype.kind is Kind.BOOL:
        raise InputError(f"an input of type {dtype} cannot hold an image")
    return pixels - 128 if dtype is DType.int8 else pixels


def _per_channel(option: str, text: str, channels: int) -> np.ndarray:
    try:
        numbers = np.asarray_chkfinite(text.split(","), np.float32)
        return np.broadcast_to(numbers, channels)
    except ValueError:
        fact = f"--{option} takes one number, or {channels} separated by commas, not {text!r}"
        raise InputError(fact) from None
