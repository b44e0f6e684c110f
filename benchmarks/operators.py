"""Single eager calls on NumPy arrays, beside PyTorch and OpenCV, all on every available core.

python -m benchmarks.operators
"""

from __future__ import annotations

import statistics
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from anyop import ops
from anyop.backends.numpy.native.pool import available_threads

from .harness import Run, Timing, distance, race, ratio
from .machine import copy_bandwidth, peak_flops

FULL_HD, HD = (1080, 1920), (720, 1280)


class Row(NamedTuple):
    name: str
    timings: dict[str, Timing]
    share: str  # of what the machine can do

    def __str__(self) -> str:
        times = "  ".join(f"{k} {t.seconds * 1e3:6.2f} ms" for k, t in self.timings.items())
        return f"{self.name:44} ratio {ratio(self.timings):.2f}  {times}  {self.share}"


def _normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _conv(library: str, x: np.ndarray, weight: np.ndarray, groups: int) -> Run:
    pads = weight.shape[-1] // 2
    if library == "anyop":
        return partial(ops.conv, x, weight, pads=pads, groups=groups)
    import torch

    operands = torch.from_numpy(x), torch.from_numpy(weight)
    return lambda: torch.nn.functional.conv2d(*operands, padding=pads, groups=groups).numpy()


def _resample(library: str, image: np.ndarray, mode: str) -> Run:
    """Linear, or cubic with antialiasing, which OpenCV lacks."""
    antialias = mode == "cubic"
    if library == "anyop":
        options = {"antialias": True, "cubic_coeff_a": -0.5} if antialias else {}
        return partial(ops.resample, image, sizes=HD, axes=(0, 1), mode=mode, **options)
    if library == "opencv":
        import cv2

        return partial(cv2.resize, image, HD[::-1], interpolation=cv2.INTER_LINEAR)
    import torch

    batch = torch.from_numpy(image).permute(2, 0, 1)[None]
    resize = partial(torch.nn.functional.interpolate, mode=f"bi{mode}", antialias=antialias)
    return lambda: resize(batch, HD)[0].permute(1, 2, 0).numpy()


def _quantize(library: str, x: np.ndarray) -> Run:
    if library == "anyop":
        return partial(ops.quantize, x, 0.02, 3, dtype="uint8")
    import torch

    warnings.simplefilter("ignore")  # its quantised tensors are deprecated
    tensor = torch.from_numpy(x)
    return lambda: _codes(torch.quantize_per_tensor(tensor, 0.02, 3, torch.quint8))


def _codes(quantized: object) -> np.ndarray:
    """Without `int_repr`'s copy, which would count against torch."""
    import torch

    codes = torch.empty(0, dtype=torch.uint8).set_(quantized.untyped_storage())
    return codes.numpy().reshape(quantized.shape)


def _race(
    make: Callable[..., Run], libraries: tuple[str, ...], *operands: object
) -> dict[str, Timing]:
    timings = race({name: partial(make, name, *operands) for name in ("anyop", *libraries)})
    # Conventions differ at the edges and in the rounding of bytes.
    if not (error := distance(timings["anyop"].result, timings["torch"].result)) < 0.01:
        raise SystemExit(f"{make.__name__}: the result is {error:.1e} from torch's")
    return timings


def _bandwidth_row(name: str, x: np.ndarray, timings: dict[str, Timing]) -> Row:
    seconds, y = timings["anyop"]
    share = (x.nbytes + y.nbytes) / seconds / copy_bandwidth(available_threads())
    return Row(name, timings, f"{share:.0%} of copy")


def measure() -> Iterator[Row]:
    for size, inputs, outputs, kernel, groups in (
        (56, 64, 64, 3, 1),
        (28, 512, 128, 1, 1),
        (56, 144, 144, 3, 144),
    ):
        x, weight = (
            _normal(1, inputs, size, size),
            _normal(outputs, inputs // groups, kernel, kernel),
        )
        timings = _race(_conv, ("torch",), x, weight, groups)
        share = (
            2 * weight.size * size**2 / timings["anyop"].seconds / peak_flops(available_threads())
        )
        kind = "depthwise" if groups > 1 else "conv"
        name = f"{kind} {kernel}x{kernel}, {inputs} to {outputs} at {size}x{size}"
        yield Row(name, timings, f"{share:.0%} of FMA peak")
    pixels = np.random.default_rng(0).integers(0, 256, (*FULL_HD, 3), np.uint8)
    for image in pixels.astype(np.float32), pixels:
        for mode, libraries in ("linear", ("torch", "opencv")), ("cubic", ("torch",)):
            name = f"resample 1080p to 720p, {mode}, {image.dtype}"
            yield _bandwidth_row(name, image, _race(_resample, libraries, image, mode))
    x = _normal(*FULL_HD, 3)
    yield _bandwidth_row("quantize 1080p to uint8", x, _race(_quantize, ("torch",), x))


if __name__ == "__main__":
    ratios = []
    for row in measure():
        print(row, flush=True)
        ratios.append(ratio(row.timings))
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}")
