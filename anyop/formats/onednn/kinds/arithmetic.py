"""Functions of several tensors, matrix products and reductions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ....framework import DType, Kind, Op, Trait, Value
from ....framework.errors import InvalidAttributeError, ShapeError
from ....framework.types import require_shape, stretches
from ....ops import elementwise, reduction
from ....ops.accumulation import SerialMatMul
from ....ops.linear import MatMul
from ....ops.quantization import Dequantize
from ....ops.support.terms import Term
from ....ops.support.vocabulary import channel_axis
from ..schema import Site, kind


def _check_broadcast(auto_broadcast: str, first: Term, *others: Term) -> None:
    if auto_broadcast != "none":
        return
    for other in others:
        require_shape("with auto_broadcast='none', every operand", other.type, first.type.shape)


def _binary(name: str, ports: str, function: Callable[[Term, Term], Term]) -> None:
    @kind(name, ports)
    def translate(a: Term, b: Term, *, auto_broadcast: str = "numpy", site: Site) -> Term:
        _check_broadcast(auto_broadcast, a, b)
        if len({a.dtype, b.dtype, site.dst.dtype} - {DType.bool}) > 1:
            a, b = a.cast(DType.float32), b.cast(DType.float32)
        return function(a, b)


def _squared_difference(a: Term, b: Term) -> Term:
    difference = a.wide - b.wide
    return difference * difference


_binary("Add", "F|s32 F|s32 -> F|s32", lambda a, b: a + b)
_binary("Subtract", "F|s32 F|s32 -> F|s32", lambda a, b: a - b)
_binary("Multiply", "F F -> F", lambda a, b: a * b)
_binary("Divide", "F F -> F", lambda a, b: a / b)
_binary("Maximum", "T T -> T", lambda a, b: a.apply(elementwise.Maximum(), b))
_binary("Minimum", "T T -> T", lambda a, b: a.apply(elementwise.Minimum(), b))
_binary("SquaredDifference", "T T -> T", _squared_difference)
_binary("GreaterEqual", "F|s32 F|s32 -> boolean", lambda a, b: a >= b)


@kind("Select", "boolean T T -> T")
def select(condition: Term, a: Term, b: Term, *, auto_broadcast: str = "numpy") -> Term:
    _check_broadcast(auto_broadcast, a, b, condition)
    shape = elementwise.Add().infer(a.type, b.type).shape
    if shape is not None and not stretches(condition.type.dims(0), shape):
        raise ShapeError(f"the condition, {condition.type}, may not enlarge {a.type} and {b.type}")
    return a.where(condition, b)


def _channels(x: Term, data_format: Any) -> int:
    if x.rank < 2:
        raise ShapeError(f"the input has rank {x.rank}, but needs a batch and channels")
    return channel_axis(data_format, x.rank)


@kind("BiasAdd", "T T -> T")
def bias_add(x: Term, bias: Term, *, data_format: str = "NXC") -> Term:
    axis = _channels(x, data_format)
    require_shape("the bias", bias.type, (x.shape[axis],))
    return x + bias.along(axis, x.rank)


@kind("BiasAddBackward", "T -> T")
def bias_add_backward(dy: Term, *, data_format: str = "NXC") -> Term:
    channels = _channels(dy, data_format)
    return dy.apply(reduction.ReduceSum.of(axes=(i for i in range(dy.rank) if i != channels)))


@kind("MatMul", "T T T|f32? -> T|f32")
def matmul(
    a: Term,
    b: Term,
    bias: Term | None = None,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    accumulation_mode: str = "strict",
    site: Site,
) -> Term:
    """The modes "relaxed" and "any" permit lower precision, so "strict" satisfies them too."""
    op: Op = MatMul()
    if accumulation_mode == "f16":
        op = SerialMatMul(accumulator="float16")
    elif accumulation_mode == "s32" and not (_is_integer(a.value) and _is_integer(b.value)):
        # For two quantised operands MatMul will do, since the passes sum their codes in int32.
        op = SerialMatMul(accumulator="int32")
    a = a.matrix_transpose() if transpose_a else a
    b = b.matrix_transpose() if transpose_b else b
    if not bias and site.dst.dtype is a.dtype:
        return a.apply(op, b)
    y = a.wide.apply(op, b.wide).cast(DType.float32)
    if bias and y.type.shape is not None and not stretches(bias.type.dims(0), y.shape):
        raise ShapeError(f"the bias, {bias.type}, does not broadcast to {y.type}")
    return y + bias.wide if bias else y


def _is_integer(value: Value) -> bool:
    """Whether `value` is dequantised integers, perhaps cast or rearranged since."""
    node = value.producer
    while node and (isinstance(node.op, elementwise.Cast) or Trait.VIEW in node.op.traits):
        node = node.input(0).producer
    return bool(
        node and isinstance(node.op, Dequantize) and node.input(0).dtype.kind in Kind.INTEGER
    )


def _reduction(
    name: str,
    op: type[Op],
    before: Callable[[Term], Term] = lambda x: x,
    after: Callable[[Term], Term] = lambda y: y,
) -> None:
    @kind(name, "T s32? -> T")
    def translate(
        x: Term,
        given: Term | None = None,
        *,
        axes: tuple[int, ...] = (),
        keep_dims: bool = False,
    ) -> Term:
        if given and axes:
            raise InvalidAttributeError("give axes as an attribute or as an input, not both")
        if not (given or axes):
            return x
        return after(x.hosted(op, before(x), axes=given or axes, keep_dims=keep_dims))


_reduction("ReduceL1", reduction.ReduceSum, lambda x: x.apply(elementwise.Abs()))
_reduction(
    "ReduceL2",
    reduction.ReduceSum,
    lambda x: x.wide.apply(elementwise.Multiply(), x.wide),
    lambda y: y.apply(elementwise.Sqrt()),
)
for _name in ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"):
    _reduction(_name, getattr(reduction, _name))
