"""A traced formula as CUDA C, with NumPy's bits wherever NumPy rounds exactly.

That rests on the compiler's options: it fuses no product with a sum and flushes no subnormal.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from ....codegen.emitter import DeclinedError
from ....codegen.tracing import REDUCTIONS, Formula, Instruction, OpChain, lines_for, trace
from ....framework import DType, Kind

_SIGNED = {8: "signed char", 16: "short", 32: "int", 64: "long long"}
#: The dtypes that kernels read and write.
C_TYPES = {
    DType.bool: "bool",
    DType.float16: "Half",
    DType.float32: "float",
    DType.float64: "double",
    **{DType[f"int{bits}"]: name for bits, name in _SIGNED.items()},
    **{
        DType[f"uint{n}"]: f"unsigned {name.removeprefix('signed ')}" for n, name in _SIGNED.items()
    },
}

# In an expression, {f} is the suffix of a float function, and {U} an unsigned type that C does
# not promote, in which sums and products wrap.
_FOR_ANY_TYPE = {
    "maximum": "maximum({0}, {1})",
    "minimum": "minimum({0}, {1})",
    "where": "{0} ? {1} : {2}",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "isnan": "{0} != {0}",
    "astype": "static_cast<{result}>({0})",
}
_LIBM = (
    "acos", "acosh", "asin", "asinh", "atan", "atanh", "ceil", "cos", "cosh", "exp", "expm1",
    "floor", "log", "log1p", "log2", "sin", "sinh", "sqrt", "tan", "tanh", "trunc",
)  # fmt: skip
_FOR_FLOATS = {
    **_FOR_ANY_TYPE,
    **{name: name + "{f}({0})" for name in _LIBM},
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "multiply_add": "fma{f}({0}, {1}, {2})",
    "square": "{0} * {0}",
    "negative": "-{0}",
    "abs": "fabs{f}({0})",
    "exp2_of_negative": "exp2{f}({0})",
    "round": "rint{f}({0})",
    "pow": "pow{f}({0}, {1})",
    "copysign": "copysign{f}({0}, {1})",
    "isinf": "fabs{f}({0}) > {largest}",
    "isfinite": "fabs{f}({0}) <= {largest}",
}
_FOR_BITS = {
    **_FOR_ANY_TYPE,
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_xor": "{0} ^ {1}",
}
_FOR_BOOLS = {
    **_FOR_BITS,
    "logical_and": "{0} && {1}",
    "logical_or": "{0} || {1}",
    "logical_xor": "{0} != {1}",
    "logical_not": "!{0}",
    "bitwise_invert": "!{0}",
}
_FOR_INTEGERS = {
    **_FOR_BITS,
    "add": "{U}({0}) + {U}({1})",
    "subtract": "{U}({0}) - {U}({1})",
    "multiply": "{U}({0}) * {U}({1})",
    "multiply_add": "{U}({0}) * {U}({1}) + {U}({2})",
    "multiply_q31": "(static_cast<long long>({0}) * {1} + {2}) >> 31",
    "square": "{U}({0}) * {U}({0})",
    "negative": "-{U}({0})",
    "abs": "{0} > 0 ? {U}({0}) : {U}({0}) * {minus}",
    "bitwise_invert": "~{0}",
    # C leaves a count outside the type's width undefined; NumPy shifts everything out.
    "bitwise_left_shift": "{U}({1}) < {bits} ? {U}({0}) << {1} : 0",
    "bitwise_right_shift": "{U}({1}) < {bits} ? {0} >> {1} : {0} >> ({bits} - 1) >> 1",
}
_EXPRESSIONS = {Kind.FLOAT: _FOR_FLOATS, Kind.BOOL: _FOR_BOOLS}
_COMBINE = {"sum": "SUM", "mean": "SUM", "max": "MAX", "min": "MIN"}


def c_type(dtype: DType) -> str:
    if dtype not in C_TYPES:
        raise DeclinedError(f"kernels have no {dtype}")
    return C_TYPES[dtype]


def formula_of(chains: Sequence[OpChain], inputs: Sequence[DType], row_rank: int = 0) -> Formula:
    """The formula of `chains`. It is declined unless CUDA C has all of its functions."""
    formula = trace(tuple(chains), tuple(inputs), row_rank)
    if isinstance(formula, str):
        raise DeclinedError(formula)
    built_in = {"input", "constant", "lookup", *REDUCTIONS}
    for line in formula:
        c_type(line.dtype)
        if line.function not in built_in and not _expression(formula, line):
            raise DeclinedError(f"kernels have no {line.function} of {line.dtype}")
    return formula


def _expression(formula: Formula, line: Instruction) -> str | None:
    dtype = formula[line.arguments[-1]].dtype
    template = _EXPRESSIONS.get(dtype.kind, _FOR_INTEGERS).get(line.function)
    return template and template.format(
        *(f"t{index}" for index in line.arguments),
        f="f" if dtype is DType.float32 else "",
        U="U64" if dtype.bits == 64 else "unsigned",
        result=c_type(line.dtype),
        bits=dtype.bits,
        minus=-1 if dtype.kind is Kind.SIGNED else 1,
        largest=literal(dtype.limits[1], dtype),
    )


def literal(value: Any, dtype: DType) -> str:
    """A C expression with exactly the bits of `value`."""
    if dtype.kind is not Kind.FLOAT:
        return f"({C_TYPES[dtype]}){int(value) % 2**64}ull" if value < 0 else f"{int(value)}u"
    if dtype.is_half:
        return f"Half({literal(value, DType.float32)})"
    if math.isfinite(value):
        return float(value).hex() + "f" * (dtype is DType.float32)
    bits = np.array(value, np.float32).view(np.int32)
    return f"__int_as_float({bits})"


def statements(
    formula: Formula, wanted: int, read: Callable[[int], str], known: Collection[int] = ()
) -> Iterator[str]:
    """Declarations of `t{wanted}` and of the lines that it needs. `read` spells an input."""
    for index in sorted(set(lines_for(formula, wanted, known)).difference(known)):
        line = formula[index]
        match line.function:
            case "input":
                value = read(line.detail)
            case "constant":
                value = literal(line.values.item(), line.dtype)
            case "lookup":
                value = f"table{index}[t{line.arguments[0]}]"
            case _:
                value = str(_expression(formula, line))
        yield f"const {C_TYPES[line.dtype]} t{index} = {value};"


def reductions(formula: Formula, read: Callable[[int], str]) -> tuple[list[str], list[int]]:
    """A pass along the row for each reduction, and the lines that are then known."""
    passes: list[str] = []
    known: list[int] = []
    for index, line in enumerate(formula):
        if line.function not in REDUCTIONS:
            continue
        (argument,), name = line.arguments, C_TYPES[line.dtype]
        low, high = (-math.inf, math.inf) if line.dtype.kind is Kind.FLOAT else line.dtype.limits
        neutral = literal({"max": low, "min": high}.get(line.function, 0), line.dtype)
        reduce = f"row.template reduce<{_COMBINE[line.function]}, {name}>"
        passes += [
            f"const {name} t{index} = {reduce}({neutral}, [&](int column) {{",
            *(f"  {each}" for each in statements(formula, argument, read, known)),
            f"  return t{argument};",
            "}) / width;" if line.function == "mean" else "});",
        ]
        known.append(index)
    return passes, known
