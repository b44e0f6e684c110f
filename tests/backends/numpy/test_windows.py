"""Windows at sizes that the drawn graphs do not reach, each against its definition."""

import numpy as np
import pytest

import anyop
from anyop.framework import Builder, TensorType
from anyop.ops.convolution import Conv
from anyop.ops.pooling import AvgPool, MaxPool, MinPool
from tests.backends.numpy.guards import guarded_copy, guards
from tests.backends.numpy.test_kernels import assert_agrees


def atrous(*dilations, pads=None):
    pads = pads or dilations
    return Conv(groups=20, dilations=dilations, pads_begin=pads, pads_end=pads, data_format="NXC")


def pool(kind, *kernel, **attributes):
    pads = tuple(size // 2 for size in kernel)
    return kind(kernel=kernel, pads_begin=pads, pads_end=pads, **attributes)


#: The kernel that is expected, the op, its dtype and its operands' shapes.
CASES = {
    "taps in the padding": ("window", atrous(12, 9), "f4", (2, 33, 40, 20), (20, 1, 3, 3)),
    "only the middle tap": ("window", atrous(36, 36), "f4", (1, 33, 30, 20), (20, 1, 3, 3)),
    "windows with no data": (
        "window",
        atrous(9, 9, pads=(25, 9)),
        "f4",
        (1, 7, 30, 20),
        (20, 1, 3, 3),
    ),
    "rows in phases": ("window", atrous(4, 4), "f8", (1, 25, 30, 20), (20, 1, 3, 3)),
    "wide depthwise": ("window", atrous(1, 1), "f4", (1, 18, 44, 20), (20, 1, 15, 31)),
    "one padded row": ("stencil", Conv(pads_begin=(2, 0)), "f4", (1, 1, 1, 40), (1, 1, 3, 2)),
    "long filter": ("stencil", Conv(), "f4", (1, 1, 9000), (1, 1, 4500)),
    "decimating filter": ("stencil", Conv(strides=(10,)), "f4", (1, 1, 9000), (1, 1, 401)),
    "long mean": ("stencil", pool(AvgPool, 2003), "f4", (1, 1, 5000)),
    "long maximum": ("stencil", pool(MaxPool, 2003), "u1", (1, 1, 5000)),
    "tall mean": ("stencil", pool(AvgPool, 601, 3), "f8", (1, 1, 700, 40)),
    "several blocks": ("pool", pool(AvgPool, 9, 131), "f4", (1, 1, 20, 2050)),
    "mask": ("pool", pool(MinPool, 2, 2), "?", (1, 1, 20, 300)),
    "bytes of RGB": ("pool", pool(AvgPool, 5, 7, data_format="NXC"), "u1", (1, 20, 70, 3)),
}


@pytest.mark.parametrize("side", ["start", "end"])
@pytest.mark.parametrize("name", CASES)
def test_a_window_equals_its_definition_and_stays_inside_its_buffers(name, side):
    kernel, op, dtype, *shapes = CASES[name]
    rng, build = np.random.default_rng(0), Builder()
    levels = {"u1": 256, "?": 4}.get(dtype)
    arrays = [rng.integers(levels, size=s) if levels else rng.normal(size=s) for s in shapes]
    feeds = {f"x{i}": guarded_copy(x.astype(dtype), side) for i, x in enumerate(arrays)}
    operands = [build.input(key, TensorType.of(x)) for key, x in feeds.items()]
    graph = build.finish({"y": build(op, *operands)})
    with guards(side):
        model = anyop.compile(graph, "numpy")
        got, kernels = model(**feeds)["y"], {step.kernel for step in model.reports(feeds)}
    assert kernel in kernels
    assert_agrees(got, anyop.compile(graph, "portable")(**feeds)["y"])
