"""Weights as codes: with a scale for each output channel, or for each block of a matrix."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..framework import DType, Value
from .layers import Layer
from .ranges import LEAST_SCALE
from .rounding import Moments, round_weights

LARGEST_CODE = 127  # -128 stays unused, so that the codes are symmetric
#: The shares of a block's range that its codes may cover. With few codes, clipping the outermost
#: weight a little often serves the others.
_COVERS = {4: np.linspace(1.05, 0.75, 7), 8: np.ones(1)}
_WEIGHTS_AT_ONCE = 1 << 16  # which stay in the cache while all of those are tried


class Rounded(NamedTuple):
    """A layer's weight as codes, in its own layout."""

    codes: np.ndarray
    scales: np.ndarray
    zero_points: np.ndarray | None
    #: What rounding takes from the mean of each output channel, if samples tell.
    drift: np.ndarray | None
    error: float  # relative L2

    def corrected(self, bias: np.ndarray | None) -> np.ndarray | None:
        """The bias with which the layer's results keep their mean."""
        if bias is None or self.drift is None:
            return bias
        return np.asarray(bias + self.drift, np.float32)


class LayerInputs:
    """Collects the moments of what each weight multiplies."""

    def __init__(self, layers: Sequence[Layer], samples: int) -> None:
        self.readers: dict[Value, list[Layer]] = {}
        self._moments: dict[Hashable, Moments] = {}
        for layer in layers:
            # The results of a transposed convolution each meet other taps, so have no one patch.
            if samples and not layer.is_transposed:
                self.readers.setdefault(layer.x, []).append(layer)
                self._moments[layer.weight_key] = Moments(layer, samples)

    def add(self, value: Value, x: np.ndarray) -> None:
        for layer in self.readers.get(value, ()):
            self._moments[layer.weight_key].add(layer, x)

    def take(self, layer: Layer) -> Moments | None:
        """The moments for a weight, which are large, and so are forgotten here."""
        moments = self._moments.pop(layer.weight_key, None)
        return moments if moments and moments.is_usable else None


def by_weight(layers: Sequence[Layer]) -> list[list[Layer]]:
    """The layers, with those together that share a weight."""
    sharers: Mapping[Hashable, list[Layer]] = {layer.weight_key: [] for layer in layers}
    for layer in layers:
        sharers[layer.weight_key].append(layer)
    return list(sharers.values())


def per_channel(layer: Layer, moments: Moments | None, least_scales: ArrayLike = 0) -> Rounded:
    """Symmetric int8 codes. The scales are shaped to broadcast with them."""
    matrices = layer.matrices()
    scales = np.maximum(np.abs(matrices).max(2).reshape(-1) / LARGEST_CODE, least_scales)
    scales = _usable(scales).reshape(*matrices.shape[:2], 1)
    if layer.is_transposed:  # whose output axis spans one group, so that all share its scales
        scales = scales.max(0, keepdims=True)
    codes = round_weights(matrices, scales, (-LARGEST_CODE, LARGEST_CODE), moments)
    weight = layer.as_weight(codes.astype(np.int8))
    effects = _effects(matrices, codes * scales, moments)
    return Rounded(weight, layer.along_outputs(scales), None, *effects)


def in_blocks(layer: Layer, moments: Moments | None, bits: int, block_size: int) -> Rounded:
    """A product's weight as unsigned codes, with parameters for each block down a column."""
    matrices, highest = layer.matrices(), 2**bits - 1
    _, columns, depth = matrices.shape
    importance = moments.squares() if moments else np.ones((1, depth))
    importance = np.broadcast_to(np.float32(importance / importance.max()), (columns, depth))
    blocks, importance = (each.reshape(-1, block_size) for each in (matrices[0], importance))
    count = max(_WEIGHTS_AT_ONCE // block_size, 1)
    batches = (slice(start, start + count) for start in range(0, len(blocks), count))
    fitted = np.hstack([_fit_blocks(blocks[each], importance[each], bits) for each in batches])
    scales, zero_points = fitted.reshape(2, columns, -1)
    steps, zeros = (np.repeat(each, block_size, 1)[None] for each in (scales, zero_points))
    offsets = round_weights(matrices, steps, (-zeros, highest - zeros), moments)
    dtype = (DType.uint4 if bits == 4 else DType.uint8).numpy
    codes = layer.as_weight((offsets + zeros).astype(np.uint8)).astype(dtype)
    zero_points = zero_points.T.astype(np.uint8, order="C").astype(dtype)
    return Rounded(
        codes, scales.T.copy(), zero_points, *_effects(matrices, offsets * steps, moments)
    )


def by_row(table: np.ndarray) -> Rounded:
    """Symmetric int8 codes, with a scale for each vector along the last axis."""
    scales = _usable(np.abs(table).max(-1, keepdims=True) / LARGEST_CODE)
    codes = np.rint(table / scales)
    return Rounded(codes.astype(np.int8), scales, None, *_effects(table, codes * scales, None))


def _fit_blocks(blocks: np.ndarray, importance: np.ndarray, bits: int) -> np.ndarray:
    """The scale and zero point of each row of `blocks` that leave the least weighted error."""
    highest = 2**bits - 1
    blocks, importance = blocks.T.copy(), importance.T.copy()  # NumPy sums short rows slowly
    low, high = np.minimum(blocks.min(0), 0), np.maximum(blocks.max(0), 0)
    best, least_errors = np.zeros((2, len(low)), np.float32), np.full(len(low), np.inf)
    for cover in _COVERS[bits]:
        scales = _usable((high - low) * cover / highest)
        zeros = np.clip(np.rint((highest - (low + high) / scales) / 2), 0, highest)
        offsets = np.clip(np.rint(blocks / scales), -zeros, highest - zeros)
        # For these codes, least squares gives a slightly better scale.
        weighted = importance * offsets
        norms = (weighted * offsets).sum(0)
        np.divide((weighted * blocks).sum(0), norms, out=scales, where=norms > 0)
        errors = (importance * (blocks - offsets * scales) ** 2).sum(0)
        best = np.where(errors < least_errors, (_usable(scales), zeros), best)
        least_errors = np.minimum(errors, least_errors)
    return best


def _usable(scales: np.ndarray) -> np.ndarray:
    """A channel whose weights are all zero still needs a positive scale."""
    return np.asarray(np.maximum(scales, LEAST_SCALE), np.float32)


def _effects(
    exact: np.ndarray, rounded: np.ndarray, moments: Moments | None
) -> tuple[np.ndarray | None, float]:
    lost = exact - rounded
    error = float(np.linalg.norm(lost) / (np.linalg.norm(exact) or 1))
    return moments.mean_result(lost) if moments else None, error
