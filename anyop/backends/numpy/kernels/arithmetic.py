"""A traced formula as vector instructions, with NumPy's bits wherever NumPy rounds exactly."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial

import numpy as np

from ....codegen.tracing import REDUCTIONS, Formula, Instruction, lines_for
from ....framework import DType, Kind
from ..native.ir import Function, Register, mangled
from . import division, transcendental, trigonometry


def maximum(a: Register, b: Register) -> Register:
    """NaN if either is. Against a constant that is one instruction."""
    a, b = (b, a) if _is_literal(a) else (a, b)
    return _keeping_nan(b, (b > a).where(b, a))


def minimum(a: Register, b: Register) -> Register:
    a, b = (b, a) if _is_literal(a) else (a, b)
    return _keeping_nan(b, (b < a).where(b, a))


def _is_literal(x: Register) -> bool:
    return not x.name.startswith("%")


def _keeping_nan(x: Register, result: Register) -> Register:
    return x.differs(x).where(x, result) if x.dtype.kind is Kind.FLOAT else result


def multiply_add(a: Register, b: Register, c: Register) -> Register:
    return a.f.math("fmuladd", a, b, c) if a.dtype.kind is Kind.FLOAT else a * b + c


def _negative(x: Register) -> Register:
    return x.f.value(f"fneg {x}", x.dtype, x.lanes) if x.dtype.kind is Kind.FLOAT else ~x + 1


def _absolute(x: Register) -> Register:
    return x.f.math("fabs", x) if x.dtype.kind is Kind.FLOAT else (x < 0).where(_negative(x), x)


def _shift(a: Register, count: Register, *, left: bool) -> Register:
    """LLVM leaves a count outside the type's width undefined; NumPy shifts everything out."""
    is_inside = count.to(DType[f"uint{count.dtype.bits}"]) < a.dtype.bits
    count = is_inside.where(count, a.dtype.bits - 1)
    shifted = a << count if left else a >> count
    return shifted if a.dtype.kind is Kind.SIGNED and not left else is_inside.where(shifted, 0)


def _multiply_q31(a: Register, b: Register, nudge: Register) -> Register:
    """(a * b + nudge) >> 31. Even and odd lanes are multiplied where they lie, as x86 can."""

    def widened(x: Register, is_odd: bool) -> Register:
        pairs = x.bits_as(DType.int64)
        return (pairs if is_odd else pairs << 32) >> 32

    even, odd = (widened(a, k) * widened(b, k) + widened(nudge, k) for k in (False, True))
    is_even = a.f.constant([lane % 2 == 0 for lane in range(a.lanes)], DType.bool)
    low = (even.to(DType.uint64) >> 31).bits_as(a.dtype)
    return is_even.where(low, (odd << 1).bits_as(a.dtype))


def _round_to_int32(x: Register) -> Register:
    """With ties to even. `x` must be in range."""
    return x.f.call("llvm.lrint", DType.int32, x.lanes, x, suffix=f".{mangled(x)}")


def _intrinsic(name: str) -> Callable[..., Register]:
    return lambda x, *others: x.f.math(name, x, *others)


_FOR_ANY_TYPE: Mapping[str, Callable[..., Register]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "multiply_add": multiply_add,
    "square": lambda x: x * x,
    "negative": _negative,
    "abs": _absolute,
    "maximum": maximum,
    "minimum": minimum,
    "where": Register.where,
    "equal": Register.equals,
    "not_equal": Register.differs,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "isnan": lambda x: x.differs(x),
}
_FOR_BITS: Mapping[str, Callable[..., Register]] = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_invert": operator.invert,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
    "logical_not": operator.invert,
    "multiply_q31": _multiply_q31,
    "floor_divide": division.floor_divide,
    "remainder": division.integer_remainder,
    "bitwise_left_shift": lambda a, count: _shift(a, count, left=True),
    "bitwise_right_shift": lambda a, count: _shift(a, count, left=False),
}
_FOR_FLOATS: Mapping[str, Callable[..., Register]] = {
    "divide": operator.truediv,
    "sqrt": _intrinsic("sqrt"),
    "floor": _intrinsic("floor"),
    "ceil": _intrinsic("ceil"),
    "trunc": _intrinsic("trunc"),
    "round": _intrinsic("roundeven"),
    "copysign": _intrinsic("copysign"),
    "isinf": lambda x: _absolute(x).equals(math.inf),
    "isfinite": lambda x: _absolute(x) < math.inf,
}
_APPROXIMATED: Mapping[str, Callable[..., Register]] = {
    name: getattr(transcendental, name)
    for name in ("exp", "expm1", "log", "log1p", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh")
}
_FOR_FLOAT32: Mapping[str, Callable[..., Register]] = {
    "round_to_int32": _round_to_int32,
    "exp2_of_negative": transcendental.exp2_of_negative,
    "pow": transcendental.power,
    "remainder": division.float32_remainder,
    **{
        name: getattr(trigonometry, name)
        for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")
    },
}

_LONG = frozenset((*_APPROXIMATED, *_FOR_FLOAT32)) - {"round_to_int32"}  # of many instructions

#: The functions for which NumPy gives the very bits that these instructions do.
ROUNDS_AS_NUMPY = frozenset((*_FOR_ANY_TYPE, *_FOR_BITS, *_FOR_FLOATS, "astype")) - {
    "multiply_add",
    "multiply_q31",
}

#: How each reduction combines two partial results.
COMBINE: Mapping[str, Callable[[Register, Register], Register]] = {
    "sum": operator.add,
    "mean": operator.add,
    "max": maximum,
    "min": minimum,
}


def neutral(reduction: str, dtype: DType) -> float:
    """The value that leaves a reduction as it is."""
    low, high = (-math.inf, math.inf) if dtype.kind is Kind.FLOAT else dtype.limits
    return {"max": low, "min": high}.get(reduction, 0)


def across_lanes(reduction: str, x: Register) -> Register:
    """The reduction of a vector's lanes, in every lane."""
    for distance in (1 << power for power in range(x.lanes.bit_length() - 1)):
        x = COMBINE[reduction](x, x.shuffled([lane ^ distance for lane in range(x.lanes)]))
    return x


def _instruction(function: str, dtype: DType) -> Callable[..., Register] | None:
    tables = [_FOR_ANY_TYPE]
    tables += [_FOR_FLOATS, _APPROXIMATED] if dtype.kind is Kind.FLOAT else [_FOR_BITS]
    tables += [_FOR_FLOAT32] if dtype is DType.float32 else []
    return next((table[function] for table in tables if function in table), None)


@lru_cache(maxsize=1024)
def missing_instruction(formula: Formula) -> str | None:
    """A function of `formula` that `evaluate` does not know, if there is one."""
    built_in = {"input", "constant", "astype", "lookup", *REDUCTIONS}
    for line in formula:
        if line.function not in built_in:
            dtype = formula[line.arguments[-1]].dtype
            if not _instruction(line.function, dtype):
                return f"{line.function} of {dtype}"
    return None


def count_instructions(formula: Formula) -> int:
    """Roughly, for one vector."""
    return sum(20 if line.function in _LONG else 1 for line in formula)


def evaluate(
    f: Function,
    formula: Formula,
    reads: Sequence[Callable[[int], Register]],
    lanes: int,
    known: Sequence[Mapping[int, Register]] = (),
    wanted: int = -1,
) -> list[Register]:
    """Line number `wanted` for several vectors. Each has a function in `reads` that loads its
    inputs, and perhaps some lines that are already `known`.

    The vectors take turns, since an instruction waits for the one before it and a CPU looks only
    so far ahead for other work.
    """
    vectors, wanted = [dict(each) for each in known or [{}] * len(reads)], wanted % len(formula)
    for index in lines_for(formula, wanted, vectors[0]):
        if index in vectors[0]:
            continue
        line = formula[index]
        writers = [
            partial(_compute, f, line, *each, lanes) for each in zip(vectors, reads, strict=True)
        ]
        results = f.in_turns(writers) if line.function in _LONG else [w() for w in writers]
        for values, result in zip(vectors, results, strict=True):
            values[index] = result
    return [values[wanted] for values in vectors]


def _compute(
    f: Function,
    line: Instruction,
    earlier: Mapping[int, Register],
    read: Callable[[int], Register],
    lanes: int,
) -> Register:
    arguments = [earlier[index] for index in line.arguments]
    match line.function:
        case "input":
            return read(line.detail)
        case "constant":
            return f.constant(line.values.item(), line.dtype, lanes)
        case "astype":
            return arguments[0].to(line.dtype)
        case "lookup":
            return _lookup(line.values, arguments[0]).to(line.dtype)
    instruction = _instruction(line.function, arguments[-1].dtype)
    assert instruction, f"no instruction for {line.function} of {mangled(arguments[-1])}"
    return instruction(*arguments)


def _lookup(table: np.ndarray, indices: Register) -> Register:
    words = table if table.itemsize >= 4 else table.astype(np.int32)  # what gathers can load
    # Lanes past the end of a row hold anything.
    inside = indices.to(DType.int32).to(DType.uint32).lesser(len(table) - 1)
    return indices.f.table(words).gather(inside.to(DType.int32))
