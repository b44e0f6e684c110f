"""A photo as a model's input."""

from __future__ import annotations

from io import BytesIO
from pathlib import Path

import numpy as np

from ..formats.files import read_file
from ..framework import Kind, TensorType, Type
from ..framework.errors import FormatError, InputError, UnsupportedError


def read_image(path: Path, wanted: Type, mean: str = "0", std: str = "1") -> np.ndarray:
    """A batch of one, upright, resized to the sizes that the model fixes and in its layout.

    A float input gets (pixel / 255 - mean) / std; an integer one the pixels, less 128 for int8.
    """
    try:
        from PIL import Image, ImageOps
    except ImportError:
        raise UnsupportedError("images need Pillow", hint="Install the `image` extra.") from None
    if not isinstance(wanted, TensorType) or len(shape := wanted.dims(4)) != 4:
        raise InputError(f"an image cannot be an input of type {wanted}")
    is_channels_last = shape[3] in (1, 3) and shape[1] not in (1, 3)
    height, width, channels = shape[1:] if is_channels_last else (*shape[2:], shape[1])
    content = BytesIO(read_file(path))
    try:
        image = ImageOps.exif_transpose(Image.open(content))
    except (OSError, Image.DecompressionBombError):
        raise FormatError("this is not a whole image, nor named .npy or .npz") from None
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips such pixels at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    size = (
        width if isinstance(width, int) else image.width,
        height if isinstance(height, int) else image.height,
    )
    image = image.convert("L" if channels == 1 else "RGB").resize(size, Image.Resampling.BILINEAR)
    pixels = np.atleast_3d(np.asarray(image, np.float32))
    if wanted.dtype.kind is Kind.FLOAT:
        count = pixels.shape[2]
        pixels = (pixels / 255 - _per_channel("mean", mean, count)) / _per_channel(
            "std", std, count
        )
    elif (mean, std) != ("0", "1"):
        raise InputError(f"--mean and --std are for float inputs, and this one is {wanted}")
    elif wanted.dtype.limits[1] < 255:
        pixels = pixels - 128
    pixels = pixels if is_channels_last else pixels.transpose(2, 0, 1)
    return np.ascontiguousarray(pixels[None], wanted.dtype.numpy)


def _per_channel(option: str, text: str, channels: int) -> np.ndarray:
    try:
        return np.broadcast_to(np.array(text.split(","), np.float32), channels)
    except ValueError:
        fact = f"--{option} takes one number, or {channels} separated by commas, not {text!r}"
        raise InputError(fact) from None
