import numpy as np
import pytest

from anyop.framework import DType, Preferences
from anyop.ops.blocked import BlockMatMul
from anyop.ops.linear import MatMul
from anyop.ops.quantization import Dequantize
from anyop.passes import default_pipeline
from anyop.passes.block_weights import PackBlockWeights
from tests.passes.graphs import Sketch, assert_untouched, names, rewritten


def product(dtype, group_shape, counts, has_zps=False):
    g, rng = Sketch(), np.random.default_rng(0)
    codes, zps = (
        g.constant(rng.integers(*dtype.limits, shape, endpoint=True), dtype)
        for shape in ((40, 32), counts)
    )
    weight = g(
        Dequantize(group_shape=group_shape), codes, g.weight(*counts), zps if has_zps else None
    )
    return g.done(g(MatMul(), g.x("n", 40), weight))


@pytest.mark.parametrize("has_zps", [False, True])
@pytest.mark.parametrize("dtype", [DType.int4, DType.uint4, DType.int2, DType.int8])
def test_blocks_down_the_columns_are_packed(dtype, has_zps):
    graph = product(dtype, (16, 1), (3, 32), has_zps)
    pipeline = default_pipeline(Preferences(_composites=(BlockMatMul,)))
    assert names(rewritten(pipeline, graph, 1e-4)) == ["BlockMatMul"]


def test_blocks_along_the_rows_are_left_alone():
    assert_untouched(PackBlockWeights(), product(DType.int4, (1, 16), (40, 2)))
