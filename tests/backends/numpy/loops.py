"""Small graphs that reach the kernels which are more than a map: each returns all its results."""

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from anyop import AnyopError
from anyop.framework import DType, TensorType
from anyop.ops.addressing import ScatterElements, ScatterND
from anyop.ops.einsum import Einsum
from anyop.ops.fourier import Fourier
from anyop.ops.indexing import Slice
from anyop.ops.integer_bilinear import IntegerBilinear
from anyop.ops.recurrent import Recurrent
from anyop.ops.reduction import ArgMax, Cumulative, ReduceMax, ReduceMin, ReduceProd, TopK
from anyop.ops.selection import NonMaxSuppression, NonZero
from anyop.ops.shape import Expand, Transpose, inverse
from anyop.ops.warping import GridSample, RoiAlign
from tests.backends.numpy.graphs import Case, Sketch

REAL = ("float32", "float32", "float64", "int64", "int32", "uint32", "uint8", "int8")


class LoopSketch(Sketch):
    def given(self, array):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = array
        return self.build.input(name, TensorType.of(array))

    def in_any_layout(self, array):
        """`array` as the transpose of an input."""
        order = self.draw(st.permutations(range(array.ndim)))
        stored = self.given(array.transpose(order).copy())
        return self.build(Transpose.of(order=inverse(order)), stored)

    def with_ties(self, shape, dtype):
        array = self.values(shape, dtype)
        if self.one_of(True, False):
            array = self.rng.choice(array.ravel()[:3], shape)
        if array.dtype.kind == "f" and self.one_of(True, False):
            special = np.nan, np.nan, np.inf, -np.inf, 0.0, -0.0
            array.flat[self.rng.integers(array.size, size=len(special))] = special
        return self.in_any_layout(array)

    def shape(self):
        shape = [self.one_of(1, 2, 3, 19) for _ in range(self.one_of(0, 1, 2))]
        shape.insert(self.one_of(len(shape), 0), self.one_of(1, 5, 16, 70, 300))
        return shape, self.draw(st.integers(0, len(shape) - 1))

    def flag(self):
        return self.one_of(False, True)

    def results(self, op, *operands):
        return self.build.node(op, operands).outputs


def recurrent(s):
    cell, gates, functions = s.one_of(("LSTM", 4, 3), ("GRU", 3, 2), ("RNN", 1, 1))
    direction, ways = s.one_of(("bidirectional", 2), ("forward", 1), ("reverse", 1))
    names = ["Tanh", "HardSigmoid", "Softsign"] * 2
    op = Recurrent.of(
        cell=cell,
        direction=direction,
        activations=s.one_of((), (), names[: functions * ways]),
        alphas=0.3,
        clip=s.one_of(None, 0.5),
        linear_before_reset=cell == "GRU" and s.flag(),
        input_forget=cell == "LSTM" and s.flag(),
    )
    time, batch, size = s.one_of(4, 1, 7), s.one_of(1, 2, 5, 14), s.one_of(160, 17, 3, 32)
    place = s.one_of(s.build.constant, s.build.constant, s.given)
    weights = [place(s.values((ways, gates * size, n), "f4") / n**0.5) for n in (5, size)]
    others = [s.weight((ways, 2 * gates * size)), s.given(s.rng.integers(0, time + 1, batch, "i4"))]
    others += [s.input((ways, batch, size))]
    if cell == "LSTM":
        others += [s.input((ways, batch, size)), s.weight((ways, 3 * size))]
    x = s.in_any_layout(s.values((time, batch, 5), "f4"))
    return s.results(op, x, *weights, *(s.one_of(each, None) for each in others))


def cumulative(s):
    (shape, axis), function = s.shape(), s.one_of("sum", "prod")
    op = Cumulative(function=function, axis=axis, exclusive=s.flag(), reverse=s.flag())
    return s.results(op, s.with_ties(shape, s.one_of(*REAL)))


def folds(s):
    (shape, _), kind = s.shape(), s.one_of(ReduceProd, ReduceMax, ReduceMin)
    x = s.values(shape, "int32") if kind is ReduceProd else s.rng.random(shape) < s.one_of(0.1, 0.9)
    axes = sorted(s.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1)))
    return s.results(kind.of(axes=axes, keep_dims=s.flag()), s.in_any_layout(x))


def arg_max(s):
    shape, axis = s.shape()
    op = ArgMax(axis=axis, keep_dims=s.flag(), last=s.flag(), smallest=s.flag())
    return s.results(op, s.with_ties(shape, s.one_of(*REAL)))


def top_k(s):
    shape, axis = s.shape()
    op = TopK(k=min(s.one_of(3, 1, 20, 300, 0), shape[axis]), axis=axis, smallest=s.flag())
    return s.results(op, s.with_ties(shape, s.one_of(*REAL)))


def suppression(s):
    items, classes, count, dtype = *s.ints(1, 3, 2), s.one_of(90, 1, 17), s.one_of("f4", "f8")
    boxes = s.given(s.rng.integers(0, 12, (items, count, 4)).astype(dtype))
    scores = s.with_ties((items, classes, count), dtype)
    limit, overlap = s.given(np.array(s.one_of(999, 3, 0))), np.float32([s.one_of(0.5, 0.0, 0.9)])
    floor = s.one_of(None, s.build.constant(np.float32(0.25)))
    op = NonMaxSuppression(centered=s.flag())
    return s.results(op, boxes, scores, limit, s.build.constant(overlap), floor)


def non_zero(s):
    shape = s.one_of(s.shape()[0], s.shape()[0], ())
    x = s.values(shape, s.one_of(*REAL)) * (s.rng.random(shape) < s.one_of(0.03, 0.9))
    return s.results(NonZero(), s.given(np.asarray(s.one_of(x, x != 0))))


def scatter(s):
    (shape, axis), dtype = s.shape(), s.one_of(*REAL)
    reduction = s.one_of("none", "add", "multiply", "maximum", "minimum")
    if s.flag():
        op = ScatterElements(axis=axis, reduction=reduction)
        listed = [s.one_of(n, 1 + n // 2) for n in shape]
        listed[axis] = s.one_of(7, 1, 40, 0)
        stored = s.one_of(listed, [n if i == axis else 1 for i, n in enumerate(listed)])
        positions = s.rng.integers(-shape[axis], shape[axis], stored, s.one_of("i8", "i4"))
        indices = s.build(Expand.of(shape=listed), s.in_any_layout(positions))
    else:
        op, named = ScatterND(reduction=reduction), np.array(shape[: axis + 1])
        listed = s.one_of((9,), (), (2, 3))
        indices = s.given(s.rng.integers(-named, named, (*listed, len(named))))
        listed = (*listed, *shape[axis + 1 :])
    updates = s.in_any_layout(np.asarray(s.values(listed, dtype)))
    return s.results(op, s.with_ties(shape, dtype), indices, updates)


def warp(s):
    rank, dtype = s.one_of(2, 1, 3), s.one_of("float32", "float32", "uint8", "float64", "int32")
    op = GridSample(
        mode=s.one_of("linear", "nearest", *["cubic"] * (rank < 3)),
        padding_mode=s.one_of("zeros", "border", "reflection"),
        align_corners=s.flag(),
    )
    batch = s.one_of(1, 2)
    x = s.in_any_layout(s.values((batch, s.one_of(1, 3, 20), *s.ints(1, 9, rank)), dtype))
    grid = s.values((batch, *s.ints(1, (40, 20, 4)[rank - 1], rank), rank), s.one_of("f4", "f8"))
    if s.flag():
        grid.flat[s.rng.integers(grid.size, size=3)] = np.nan, np.inf, -1e30
    return s.results(op, x, s.in_any_layout(grid))


def regions(s):
    op = RoiAlign(
        height=s.one_of(2, 1, 7),
        width=s.one_of(3, 1),
        spatial_scale=s.one_of(1.0, 0.25),
        mode=s.one_of("avg", "max"),
        sampling_ratio=s.one_of(0, 2),
        half_pixel=s.flag(),
    )
    count, dtype = s.one_of(5, 1), s.one_of("f4", "f4", "f8")
    x = s.in_any_layout(s.values((2, s.one_of(20, 1, 32), *s.ints(1, 30, 2)), dtype))
    corners = s.given(s.rng.uniform(-5, 30, (count, 4)).astype(dtype))
    return s.results(op, x, corners, s.given(s.rng.integers(-2, 2, count)))


def integer_bilinear(s):
    op = IntegerBilinear(
        sizes=s.ints(1, 30, 2),
        coordinate_transformation_mode=s.one_of("half_pixel", "align_corners", "asymmetric"),
        weights=s.one_of("fixed_point_10", "fixed_point_11", "float32"),
    )
    shape = (s.one_of(1, 2), *s.ints(1, 9, 2), s.one_of(21, 1, 3, 32))
    return s.results(op, s.input(shape, s.one_of("uint8", "int8", "int16")))


def transposition(s):
    shape = s.one_of(1, 2), s.one_of(70, 16, 21), s.one_of(1, 3), s.one_of(130, 33, 10)
    array = s.values(shape, s.one_of(*REAL, "float16"))
    x = s.in_any_layout(s.one_of(array, array, array > 0))
    x = s.build(Slice(starts=(0,), ends=(-1,), axes=(-1,)), x)
    return [s.epilogue(x) if x.dtype is DType.float32 else x]


def einsum(s):
    equation = s.one_of("bhqd,bhkd->bhqk", "ij,jk,kl->li", "iij,jk->ki", "ab,cb->c", "i,j", "iji")
    terms = equation.partition("->")[0].split(",")
    sizes = {label: s.one_of(3, 1, 17) for label in sorted(set("".join(terms)))}
    operands = (s.weight([s.one_of(sizes[k], sizes[k], 1) for k in term]) for term in terms[1:])
    return s.results(Einsum(equation=equation), s.input([sizes[k] for k in terms[0]]), *operands)


def fourier(s):
    shape, axis = s.shape()
    op = Fourier(axis=axis, length=s.one_of(None, 4, 21), inverse=s.flag(), onesided=s.flag())
    parts = 1 if op.onesided and not op.inverse else s.one_of(1, 2)
    return s.results(op, s.in_any_layout(s.values((*shape, parts), s.one_of("f4", "f4", "f8"))))


#: Each family, and the kernel that it is there to test.
FAMILIES = {
    recurrent: "recurrence",
    cumulative: "scan",
    folds: "scan",
    arg_max: "scan",
    top_k: "select",
    suppression: "suppress",
    non_zero: "list",
    scatter: "scatter",
    warp: "sample",
    regions: "sample",
    integer_bilinear: "sample",
    transposition: "map",
    einsum: "gemm",
    fourier: "fourier",
}


@st.composite
def graphs(draw, family):
    sketch = LoopSketch(draw)
    try:
        results = family(sketch)
    except AnyopError:
        assume(False)
    return Case((sketch.build.finish({f"y{i}": y for i, y in enumerate(results)}), sketch.feeds))
