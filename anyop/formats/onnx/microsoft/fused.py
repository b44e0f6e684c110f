"""Activations with a bias, and products and convolutions with an activation."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ....framework.errors import FormatError
from ....ops import activation as act
from ....ops.convolution import Conv
from ....ops.elementwise import Abs
from ....ops.linear import Gemm
from ....ops.support.terms import Term
from ..readers.network import convolution, gemm_op
from ..source import SourceNode
from .domain import reads_contrib

#: Each activation that can be fused, as a function of x and its parameters, and their number.
_ACTIVATIONS: dict[str, tuple[Callable[..., Term], int]] = {
    "": (lambda x: x, 0),
    "Clip": (lambda x, low, high: x.apply(act.Clip(), low, high), 2),
    "Elu": (lambda x, alpha: x.apply(act.Elu(alpha=alpha)), 1),
    "HardSigmoid": (lambda x, alpha, beta: x.apply(act.HardSigmoid(alpha=alpha, beta=beta)), 2),
    "HardSwish": (lambda x: x.apply(act.HardSwish()), 0),
    "LeakyRelu": (lambda x, alpha: x.apply(act.PRelu(), alpha), 1),
    "Relu": (lambda x: x.apply(act.Relu()), 0),
    "Sigmoid": (lambda x: x.apply(act.Sigmoid()), 0),
    "Softplus": (lambda x: x.apply(act.SoftPlus()), 0),
    "Softsign": (lambda x: x / (1 + x.apply(Abs())), 0),
    "Tanh": (lambda x: x.apply(act.Tanh()), 0),
    "ThresholdedRelu": (lambda x, alpha: x.where(x > alpha, 0), 1),
}


@reads_contrib("Gelu", "BiasGelu", "FastGelu")
def gelu(node: SourceNode) -> Term:
    x = node.term(0)
    op = act.Gelu(mode="gelu_tanh" if node.op_type == "FastGelu" else "gelu_erf")
    has_bias = node.op_type == "BiasGelu" or (node.op_type == "FastGelu" and node.optional(1))
    return (x.wide + node.term(1).wide).apply(op).cast(x.dtype) if has_bias else x.apply(op)


@reads_contrib("QuickGelu")
def quick_gelu(node: SourceNode) -> Term:
    x = node.term(0).wide
    gate = x.scaled(node.attribute("alpha", 1.702)).apply(act.Sigmoid())
    return (x * gate).cast(node.input(0).dtype)


@reads_contrib("FusedMatMul", "TransposeMatMul")  # the second is its former name
def fused_matmul(node: SourceNode) -> Term:
    op = Gemm(
        alpha=node.attribute("alpha", 1.0),
        transpose_a=bool(node.attribute("transA", 0)),
        transpose_b=bool(node.attribute("transB", 0)),
    )
    a, b = (
        _rows_inside(node.term(i)) if node.attribute(flag, 0) else node.term(i)
        for i, flag in enumerate(("transBatchA", "transBatchB"))
    )
    return a.apply(op, b)


def _rows_inside(x: Term) -> Term:
    """[rows, *batch, columns] as [*batch, rows, columns]."""
    if x.rank < 3:
        raise FormatError(f"transBatch needs an operand that has a batch, not {x.type}")
    return x.transpose(*range(1, x.rank - 1), 0, -1)


@reads_contrib("FusedGemm")
def fused_gemm(node: SourceNode) -> Term:
    y = node.term(0).apply(gemm_op(node), node.term(1), node.optional_term(2))
    names = ("activation_alpha", "activation_beta")
    return _activated(node, y, [node.attribute(name) for name in names if node.has(name)])


@reads_contrib("FusedConv")
def fused_conv(node: SourceNode) -> Term:
    op = Conv.of(**convolution(node, node.input(1)))
    y = node.term(0).apply(op, node.term(1), node.optional_term(2))
    if residual := node.optional_term(3):
        y = y + residual
    return _activated(node, y, node.attribute("activation_params", ()))


def _activated(node: SourceNode, x: Term, parameters: Sequence[float]) -> Term:
    function, count = node.choice("activation", "", _ACTIVATIONS)
    if len(parameters) != count:
        raise FormatError(f"its activation takes {count} parameters, not {len(parameters)}")
    activated: Term = function(x, *parameters)
    return activated
