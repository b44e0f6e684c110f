import tracemalloc

import numpy as np
import pytest

from anyop.conformance.diff import Comparison
from anyop.conformance.judge import judge
from anyop.conformance.subjects import Float64, OnBackend, Subject
from anyop.framework import Builder, DType, TensorType
from anyop.framework.errors import UnsupportedError
from anyop.ops.activation import Relu
from anyop.ops.convolution import Conv
from anyop.ops.elementwise import Add
from anyop.ops.normalization import BatchNorm, Softmax
from tests.conformance.faults import FAULTS, Miscompiled, Planted

rng = np.random.default_rng(0)
X = rng.standard_normal((1, 8, 9, 9), np.float32)


def network():
    """Three residual blocks: conv0, norm0, add0, relu0, conv1, ..."""
    build = Builder()
    y = build.input("x", TensorType(DType.float32, ("n", 8, None, None)))

    def add(name, op, *operands):
        return build.node(op, operands, (name,)).output

    def weights(*shape):
        return build.constant(rng.uniform(0.1, 1, shape) - 0.5 * (len(shape) > 1), DType.float32)

    for i in range(3):
        z = add(f"conv{i}", Conv(auto_pad="same_upper"), y, weights(8, 8, 3, 3))
        z = add(f"norm{i}", BatchNorm(), z, *(weights(8) for _ in range(4)))
        y = add(f"relu{i}", Relu(), add(f"add{i}", Add(), z, y))
    return build.finish({"y": y})


def compared(candidate, graph=None, x=X, reference=None):
    comparison = Comparison(("reference", "candidate"), reference or Float64(), candidate)
    comparison.run(graph or network(), [x])
    return comparison


class Judging(Subject):
    """The definitions, with `change(ops, y)` made to the result of a graph of `ops`."""

    def __init__(self, change):
        self.change = change

    def prepare(self, graph):
        ops = [node.op.name for node in graph.nodes if node.operands]
        return lambda feeds: [self.change(ops, y) for y in Float64().prepare(graph)(feeds)]


def test_a_sound_backend_agrees_kernel_by_kernel():
    comparison = compared(OnBackend("numpy"))
    assert [row.ops for row in comparison.rows] == ["Conv+BatchNorm+Add+Relu"] * 3
    assert comparison.agrees
    assert all(0 < row.own < row.limit for row in comparison.rows)


@pytest.mark.parametrize("name", ["conv1", "norm1"])
def test_the_node_is_named_inside_its_kernel(name):
    comparison = compared(Miscompiled(name))
    assert comparison.culprit.names == [name]
    before, faulty, after = comparison.rows
    assert not before.diverges and not after.diverges
    assert faulty.inherited < 1e-5 < faulty.own and after.own < 1e-5 < after.inherited
    assert sum(bool(node.operands) for node in comparison.reproducer.graph.nodes) == 1
    assert judge(Miscompiled(name), comparison.reproducer).verdict == "wrong"
    assert judge(OnBackend("numpy"), comparison.reproducer).verdict == "pass"


def test_tf32_diverges():
    assert compared(Planted(*FAULTS["conv_in_tf32"])).culprit.names == ["conv0"]


def test_a_fault_of_the_fused_kernel_alone_is_found():
    comparison = compared(Judging(lambda ops, y: y * 1.01 if len(ops) > 1 else y))
    assert comparison.culprit.names == ["conv0", "norm0", "add0", "relu0"]


def test_a_fault_between_kernels_is_reported():
    comparison = compared(Judging(lambda ops, y: y * 1.01 if len(ops) > 4 else y))
    assert not comparison.culprit and not comparison.agrees
    assert "the fault lies between them" in list(comparison.summary())[-1]


def test_a_wrong_shape_diverges_and_the_rest_is_still_compared():
    comparison = compared(Judging(lambda ops, y: y[..., 1:] if "Conv" in ops else y))
    assert comparison.culprit.names == ["conv0"]
    assert [row.own for row in comparison.rows] == [np.inf] * 3


def test_what_the_candidate_declines_is_no_divergence_and_no_agreement():
    def decline(ops, y):
        raise UnsupportedError("no such thing")

    comparison = compared(Judging(decline))
    assert not comparison.culprit and not comparison.agrees
    assert "3 of them could not be compared." in comparison.summary()


def test_only_live_tensors_are_held():
    x = np.ones((64, 4096), np.float32)
    build = Builder()
    y = build.input("x", TensorType.of(x))
    for _ in range(60):
        y = build(Softmax(), y)
    tracemalloc.start()
    comparison = compared(Float64(), build.finish({"y": y}), x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(comparison.rows) == 60
    assert peak < 30 * x.nbytes
