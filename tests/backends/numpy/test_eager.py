"""Which eager calls reach kernels, and how few plans they take."""

from unittest import mock

import numpy as np
import pytest

from anyop import ops
from anyop.backends.numpy.linked import LinkedCpuPlan
from anyop.codegen.session import Plans
from anyop.framework.eager import call
from anyop.ops.normalization import RMSNorm

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def spying(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


#: For a number that every length grows with: a function, its arrays and its options.
CALLS = {
    "filter": lambda n: (ops.conv, [normal(1, 1, n, n + 9), normal(1, 1, n // 30, n // 40)], {}),
    "conv": lambda n: (ops.conv, [normal(1, 8, n // 3, 91), normal(8, 8, 3, 3)], {"pads": 1}),
    "max_pool": lambda n: (ops.max_pool, [normal(1, 1, n, n + 9)], {"kernel": 9, "pads": 4}),
    "avg_pool": lambda n: (ops.avg_pool, [normal(1, 1, n, n + 9)], {"kernel": 41, "pads": 4}),
    "pad": lambda n: (
        ops.pad,
        [normal(n, 2 * n)],
        {"pads_begin": n // 30, "pads_end": n // 20, "mode": "symmetric"},
    ),
    "resample": lambda n: (
        ops.resample,
        [normal(1, 1, n, n + 9)],
        {"sizes": (n + 70, 2 * n), "mode": "linear"},
    ),
    "gelu": lambda n: (ops.gelu, [normal(n, n + 9)], {}),
    "composite": lambda n: (
        lambda *arrays, **options: call(RMSNorm(begin_norm_axis=-1), *arrays, **options),
        [normal(n, n + 9), normal(n + 9)],
        {},
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_with_new_sizes_and_weights_runs_kernels_and_plans_nothing(name):
    def check(n):
        function, arrays, options = CALLS[name](n)
        want = function(*arrays, **options, backend="portable")
        np.testing.assert_allclose(function(*arrays, **options), want, atol=1e-4)

    check(300)
    with spying(Plans, "make") as make, spying(LinkedCpuPlan, "run") as run:
        check(333)
        check(412)
    assert (make.call_count, run.call_count) == (0, 2)
    assert not run.call_args.args[0].portable


@pytest.mark.parametrize(
    "quick_in_numpy",
    [
        lambda: ops.conv(normal(1, 8, 9, 9), normal(8, 8, 3, 3)),
        lambda: ops.add(normal(600, 600), normal(600)),
        lambda: ops.matmul(normal(300, 300), normal(300, 300)),
        lambda: ops.softmax(normal(600, 600).T),
    ],
    ids=["small", "one pass", "a product", "transposed"],
)
def test_a_call_that_kernels_would_slow_runs_its_definition(quick_in_numpy):
    with spying(LinkedCpuPlan, "run") as run:
        quick_in_numpy()
    run.assert_not_called()


def test_a_result_gives_up_its_memory_only_once_all_its_views_are_gone():
    x = normal(1, 1, 700, 700)
    want = ops.max_pool(x, 3, backend="portable")
    first = ops.max_pool(x, 3)
    address, row = first.ctypes.data, first[0, 0, 5]
    del first
    second = ops.max_pool(-x, 3)
    assert not np.shares_memory(second, row)
    np.testing.assert_array_equal(row, want[0, 0, 5])
    del row
    assert ops.max_pool(x, 3).ctypes.data == address
