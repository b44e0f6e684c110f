"""Ops that draw random numbers."""

from __future__ import annotations

import numpy as np

from ....framework import DType, Value
from ....ops.creation import Random
from ....ops.elementwise import Add, Divide, Less, LessEqual, Multiply, Select, Subtract
from ....ops.indexing import Concat, Slice
from ....ops.normalization import Softmax
from ....ops.reduction import Cumulative, ReduceSum
from ....ops.shape import Expand, Identity, ShapeOf, Unsqueeze
from ..source import SourceNode, reads
from ..tensors import read_dtype
from .elementwise import cast_to


def _draw(node: SourceNode, shape: object, dtype: DType, distribution: str = "uniform") -> Value:
    seed = node.attribute("seed", None)
    if isinstance(seed, float):  # use a fraction's bits, so that 0.1 and 0.2 are different seeds
        seed = int(seed) if seed.is_integer() and abs(seed) < 2**32 else np.float32(seed).view("u4")
    return node.hosted(Random, shape=shape, dtype=dtype, distribution=distribution, seed=seed)


def _dtype(node: SourceNode, default: DType) -> DType:
    return read_dtype(node.attribute("dtype")) if node.has("dtype") else default


@reads("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def random(node: SourceNode) -> Value:
    like = node.input(0) if node.op_type.endswith("Like") else None
    shape = node.build(ShapeOf(), like) if like else node.attribute("shape")
    dtype = _dtype(node, like.dtype if like else DType.float32)
    if "Normal" in node.op_type:
        y = _draw(node, shape, dtype, "normal")
        shift, scale = node.attribute("mean", 0.0), node.attribute("scale", 1.0)
    else:
        y, shift = _draw(node, shape, dtype), node.attribute("low", 0.0)
        scale = node.attribute("high", 1.0) - shift
    y = y if scale == 1 else node.apply(Multiply(), y, scale)
    return y if shift == 0 else node.apply(Add(), y, shift)


@reads("Bernoulli", since=15)
def bernoulli(node: SourceNode) -> Value:
    """The schema's function body is not used: it gives 1 with probability 1 - p, instead of p."""
    p = cast_to(node, node.input(0), node.input(0).dtype.carrier)
    is_one = node.build(Less(), _draw(node, node.build(ShapeOf(), p), p.dtype), p)
    return cast_to(node, is_one, _dtype(node, node.input(0).dtype))


@reads("Multinomial", since=7)
def multinomial(node: SourceNode) -> Value:
    """A sample's class is the number of cumulative probabilities that a uniform draw has passed."""
    x = bounds = cast_to(node, node.input(0), node.input(0).dtype.carrier)
    but_last = Slice(starts=(0,), ends=(-1,), axes=(1,))
    for op in (Softmax(), Cumulative(axis=1), but_last, Unsqueeze(axes=(1,))):
        bounds = node.build(op, bounds)
    batch = node.build(ShapeOf(axes=(0,)), x)
    shape = node.apply(Concat(), batch, (node.attribute("sample_size", 1), 1))
    is_passed = node.build(LessEqual(), bounds, _draw(node, shape, x.dtype))
    return node.build(ReduceSum(axes=(2,)), cast_to(node, is_passed, _dtype(node, DType.int32)))


@reads("Dropout", since=7)
def dropout(node: SourceNode) -> list[Value]:
    x, ratio, training = node.input(0), node.optional(1), node.optional(2)
    shape = node.build(ShapeOf(), x)
    if not training or np.array_equal(node.build.known(training), False):  # type: ignore[arg-type]
        node.ignore("ratio", "seed")  # outside training nothing is dropped
        kept = node.constant(1, DType.bool if node.opset >= 10 else x.dtype)
        return [node.build(Identity(), x), node.hosted(Expand, kept, shape=shape)]
    wide = x.dtype.carrier
    ratio = cast_to(node, ratio, wide) if ratio else node.constant(0.5, wide)
    ratio = node.apply(Select(), training, ratio, 0)
    is_kept = node.build(LessEqual(), ratio, _draw(node, shape, wide))
    scaled = node.build(Divide(), cast_to(node, x, wide), node.apply(Subtract(), 1, ratio))
    return [cast_to(node, node.apply(Select(), is_kept, scaled, 0), x.dtype), is_kept]
