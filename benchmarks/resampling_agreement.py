"""How closely `ops.resample(like=...)` follows each library.

python -m benchmarks.resampling_agreement
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np
import torch
from PIL import Image

from anyop import ops

MODES = ("nearest", "linear", "cubic", "area")
VARIANTS: dict[str, dict[str, Any]] = {
    "": {},
    "antialias": {"antialias": True},
    "align_corners": {"coordinate_transformation_mode": "align_corners"},
    "exact": {"coordinate_transformation_mode": "half_pixel", "nearest_mode": "round_prefer_ceil"},
}


class Row(NamedTuple):
    like: str
    mode: str
    variant: str = ""

    def takes(self, dtype: str) -> bool:
        """JAX returns floats for integer images, and torch has no area of them."""
        is_float_only = self.like == "jax" or self[:2] == ("torch", "area")
        return dtype == "float32" or self.mode == "nearest" or not is_float_only


ROWS = [
    *(Row("torch", mode) for mode in MODES),
    Row("torch", "nearest", "exact"),
    *(Row("torch", mode, name) for name in ("antialias", "align_corners") for mode in MODES[1:3]),
    *(Row(like, mode) for like in ("pillow", "opencv", "jax") for mode in MODES),
]


def by_library(row: Row, x: np.ndarray, sizes: Any = None, factors: Any = None) -> np.ndarray:
    """A grey image resized by the library itself."""
    if row.like == "torch":
        mode = {"linear": "bilinear", "cubic": "bicubic"}.get(row.mode, row.mode)
        return torch.nn.functional.interpolate(
            torch.from_numpy(x)[None, None],
            sizes,
            factors,
            "nearest-exact" if row.variant == "exact" else mode,
            align_corners=row.variant == "align_corners" or None,
            antialias=row.variant == "antialias",
        )[0, 0].numpy()
    if row.like == "opencv":
        fy, fx = factors or (0, 0)
        flag = getattr(cv2, f"INTER_{row.mode.upper()}")
        return cv2.resize(x, sizes and sizes[::-1], fx=fx, fy=fy, interpolation=flag)
    sizes = sizes or tuple(int(size * f) for size, f in zip(x.shape, factors, strict=True))
    if row.like == "jax":
        return np.asarray(jax.image.resize(x, sizes, row.mode))
    name = {"linear": "BILINEAR", "cubic": "BICUBIC", "area": "BOX"}.get(row.mode, "NEAREST")
    return np.asarray(Image.fromarray(x).resize(sizes[::-1], Image.Resampling[name]))


def differences(row: Row, dtype: str, count: int) -> Iterator[np.ndarray]:
    """For `count` images of noise from 0 to 255, by how much each pixel differs."""
    rng = np.random.default_rng(0)
    for case in range(count):
        x = rng.integers(0, 256, rng.integers(10, 200, 2)).astype(dtype)
        if case % 2:
            target = {"factors": tuple((rng.integers(4, 60, 2) / 20).tolist())}
        else:
            target = {"sizes": tuple(rng.integers(2, 300, 2).tolist())}
        theirs = by_library(row, x, **target)
        options = {"mode": row.mode, "like": row.like, **target, **VARIANTS[row.variant]}
        ours = ops.resample(x, axes=(0, 1), backend="portable", **options)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), (x.shape, options)
        yield np.abs(ours.astype(np.float64) - theirs).ravel()


def summary(row: Row, dtype: str) -> str:
    if not row.takes(dtype):
        return "-"
    errors = np.concatenate(list(differences(row, dtype, 100)))
    if not errors.any():
        return "equal"
    if dtype == "float32":
        return f"{errors.max():.0e}"
    return f"{errors.max():.0f}, in {100 * np.mean(errors > 0):.2g}% of pixels"


def measure() -> Iterator[list[str]]:
    for row in ROWS:
        mode = ", ".join(filter(None, row[1:]))
        yield [row.like, mode, summary(row, "float32"), summary(row, "uint8")]


if __name__ == "__main__":
    for cells in measure():
        print(*cells, sep="  ")
