"""Moves the steps of a formula that handle whole numbers from float32 to int32. No bit changes.

The ops that quantise are defined in floats, for any value. Most values in a quantised model come
from codes and constant scales, and so are bounded. Then there is no NaN to replace, rounding and
converting are one instruction, and the clamp is part of packing the result into bytes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...codegen.tracing import Formula, Instruction, Recorder, Traced
from ...codegen.views import View
from ...framework import DType, Kind
from .bounds import Bounds, bounds_of

_LARGEST_CODE = 1 << 16
_LARGEST_STEPS = 2**31 - 4 * _LARGEST_CODE  # leaves room in int32 for a zero point


@dataclass(frozen=True, eq=False)
class _Line:
    """A line of the new formula, in a form that patterns can look into."""

    function: str
    arguments: tuple[_Line, ...]
    value: Traced
    bounds: Bounds

    @property
    def is_code(self) -> bool:
        """Whether it is an integer so small that float32 adds it exactly."""
        return self.value.dtype.kind in Kind.INTEGER and self.bounds.magnitude <= _LARGEST_CODE


class _Rewriting:
    def __init__(self, operands: Sequence[View]) -> None:
        self.out, self._operands = Recorder(), operands
        self._lines: dict[int, _Line] = {}

    def copy(self, instruction: Instruction, *arguments: _Line) -> _Line:
        places = tuple(each.value.index for each in arguments)
        value = self.out.instruction(instruction._replace(arguments=places))
        if value.index not in self._lines:
            bounds = self._bounds(instruction, arguments)
            self._lines[value.index] = _Line(instruction.function, arguments, value, bounds)
        return self._lines[value.index]

    def _bounds(self, instruction: Instruction, arguments: Sequence[_Line]) -> Bounds:
        function, dtype, _, detail = instruction
        if function == "constant":
            return Bounds.of_values(instruction.values)
        if function == "input" and detail:
            values = self._operands[detail - 1].distinct.values
            return Bounds.of_dtype(dtype) if values is None else Bounds.of_values(values)
        return bounds_of(function, dtype, [each.bounds for each in arguments])

    def in_int32(self, function: str, *arguments: _Line) -> _Line:
        return self.copy(Instruction(function, DType.int32), *arguments)

    def cast(self, x: _Line, dtype: DType) -> _Line:
        """`x` as `dtype`, without a detour through an integer type that held it anyway."""
        if x.function == "astype" and x.is_code:
            (wide,) = x.arguments
            x = wide if wide.is_code and wide.bounds.fits(x.value.dtype) else x
        return x if x.value.dtype is dtype else self.copy(Instruction("astype", dtype), x)

    def clamped(self, x: _Line, low: _Line, high: _Line) -> _Line:
        return self.in_int32("minimum", self.in_int32("maximum", x, low), high)

    def as_code(self, x: _Line) -> _Line | None:
        """The float `x` in int32, if it is sure to be a small whole number."""
        match x:
            case _Line("astype", (code,)) if code.is_code:
                return self.cast(code, DType.int32)
            case _Line("constant", _, _, (number, _)) if abs(number) <= _LARGEST_CODE:
                whole = self.out.constant(int(number), DType.int32)
                return self.copy(self.out.instructions[whole.index]) if number % 1 == 0 else None
        return None

    def as_steps(self, x: _Line) -> _Line | None:
        """A rounded float, perhaps plus a zero point, in int32.

        The two differ only where the float's sum is inexact, far beyond any code.
        """
        match x:
            case _Line("round", (real,)) if real.bounds.magnitude <= _LARGEST_STEPS:
                return self.in_int32("round_to_int32", real)
            case _Line("add", (_Line("round") as rounded, zero_point)):
                steps, code = self.as_steps(rounded), self.as_code(zero_point)
                return steps and code and self.in_int32("add", steps, code)
        return None

    def improved(self, line: _Line) -> _Line | None:
        """A quicker line that equals `line`, if there is one."""
        dtype = line.value.dtype
        match line:
            case _Line("where", (_Line("isnan", (x,)), _, otherwise)):
                return otherwise if x.bounds.magnitude < math.inf else None
            case _Line("astype", (_Line("minimum", (raised, high)),)) if (
                dtype.kind in Kind.INTEGER and raised.value.dtype is DType.float32
            ):
                return self._quantized(raised, high, dtype)
            case _Line("astype", (code,)) if code.is_code:
                return self.cast(code, dtype)
            case _Line("subtract", (codes, zero_point)) if dtype is DType.float32:
                return self._centred(codes, zero_point)
        return None

    def _quantized(self, raised: _Line, high: _Line, dtype: DType) -> _Line | None:
        """Steps that have been `raised` to a lower bound, clamped to `high` as codes of `dtype`."""
        match raised:
            case _Line("maximum", (x, low)):
                pass
            case _Line("where", (_Line("greater", compared), x, low)) if compared == (x, low):
                pass
            case _:
                return None
        steps, least, most = self.as_steps(x), self.as_code(low), self.as_code(high)
        return steps and least and most and self.cast(self.clamped(steps, least, most), dtype)

    def _centred(self, real_codes: _Line, real_zero_point: _Line) -> _Line | None:
        """Codes less their zero point. One that was added just before need not be."""
        if real_codes.function != "astype":  # a constant may be -0
            return None
        codes, zero_point = self.as_code(real_codes), self.as_code(real_zero_point)
        if not (codes and zero_point):
            return None
        match codes:
            case _Line(
                "minimum", (_Line("maximum", (_Line("add", (steps, added)), low)), high)
            ) if added is zero_point and low.is_code and high.is_code and _is_steps(steps):
                ends = (self.in_int32("subtract", end, zero_point) for end in (low, high))
                return self.cast(self.clamped(steps, *ends), DType.float32)
        return self.cast(self.in_int32("subtract", codes, zero_point), DType.float32)


def _is_steps(x: _Line) -> bool:
    """Whether a zero point can be added to `x` without wrapping."""
    return x.bounds.magnitude <= _LARGEST_STEPS


def in_integers(formula: Formula, operands: Sequence[View]) -> Formula:
    """A formula that equals `formula`. Its inputs are the head and then `operands`."""
    if not any(line.function == "round" for line in formula):
        return formula
    rewriting, lines = _Rewriting(operands), list[_Line]()
    for instruction in formula:
        line = rewriting.copy(instruction, *(lines[i] for i in instruction.arguments))
        lines.append(rewriting.improved(line) or line)
    return rewriting.out.formula(lines[-1].value)
