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
from anyop.ops.elementwise import Add, Exp, Subtract
from anyop.ops.normalization import BatchNorm, Softmax
from anyop.ops.quantization import Dequantize, Quantize
from anyop.passes import integer_sums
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


def quantized_layer():
    """One sum in eight is a tie, which float32 scales of a tenth put to either side."""
    build = Builder()
    tenth, step = (build.constant(each, DType.float32) for each in (0.1, 0.08))
    codes = build(Quantize(), build.input("x", TensorType.of(X)), tenth)
    weight = build.constant(np.arange(8 * 8 * 9).reshape(8, 8, 3, 3) % 7 - 3, DType.int8)
    operands = [build(Dequantize(), each, tenth) for each in (codes, weight)]
    y = build.node(Conv(), operands, ("conv",)).output
    return build.finish({"y": build(Dequantize(), build(Quantize(), y, step), step)})


def test_a_code_at_a_tie_may_differ_from_float64_but_not_between_backends():
    comparison = compared(OnBackend("numpy"), quantized_layer())
    assert comparison.agrees and comparison.outputs["y"] > 0
    assert compared(Float64(), quantized_layer(), reference=OnBackend("numpy")).agrees
    spelt_out = Judging(lambda ops, y: y)
    assert compared(spelt_out, quantized_layer(), reference=OnBackend("numpy")).culprit


def test_a_fault_in_the_pass_that_makes_integer_sums_diverges(monkeypatch):
    right = integer_sums.Requantize
    monkeypatch.setattr(integer_sums, "Requantize", lambda dtype: right(dtype=dtype, high=30))
    assert "conv" in compared(OnBackend("numpy"), quantized_layer()).culprit.names


def test_the_first_nodes_that_make_an_infinity_and_nan_are_named():
    build = Builder()
    y = build.input("x", TensorType.of(X))
    for name in ("fine", "large", "overflows", "inherits"):
        y = build.node(Exp(), [y], (name,)).output
    y = build.node(Subtract(), [y, y], ("cancels",)).output
    comparison = compared(OnBackend("numpy"), build.finish({"y": build(Relu(), y)}), X * 0 + 2)
    assert {
        "The first node that makes an infinity is 'overflows' (Exp), on reference and candidate.",
        "The first node that makes NaN is 'cancels' (Subtract), on reference and candidate.",
    } <= set(comparison.summary())


def test_a_node_that_makes_nan_on_one_side_only_is_named():
    comparison = compared(Judging(lambda ops, y: y * np.nan if "BatchNorm" in ops else y))
    assert {kind: (row.names, row.makes) for kind, row in comparison.non_finite.items()} == {
        "NaN": (["norm0"], {"NaN": ["candidate"]})
    }
