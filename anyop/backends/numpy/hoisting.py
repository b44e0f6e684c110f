"""Takes out of a formula whatever depends only on constants, and works it out once.

Half of a fixed-point requantisation is such: masks and bounds that follow from the shifts.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...codegen.tracing import Formula, Instruction, Recorder, lines_for
from ...codegen.views import View
from ...framework import Kind
from ...framework.namespace import HOST
from .kernels.arithmetic import ROUNDS_AS_NUMPY


def hoist(
    formula: Formula, operands: Sequence[View], shape: Sequence[int]
) -> tuple[Formula, list[View]]:
    """An equal formula and its operands. As before, input 0 is the head and the operands follow."""
    known = _constant_results(formula, operands)
    out, moved = Recorder(), dict[int, int]()
    views: list[View] = []
    for index in lines_for(formula, len(formula) - 1, known):
        instruction = formula[index]
        if index in known and _is_worth_building_in(instruction, known[index]):
            instruction = Instruction(
                "constant", instruction.dtype, (), known[index].flat[0].tobytes()
            )
        elif instruction.function == "input" and instruction.detail:
            views.append(operands[instruction.detail - 1])
            instruction = instruction._replace(detail=len(views))
        elif index in known:
            views.append(View.of(known[index]).broadcast_to(shape))
            instruction = Instruction("input", instruction.dtype, (), len(views))
        else:
            arguments = tuple(moved[each] for each in instruction.arguments)
            instruction = instruction._replace(arguments=arguments)
        moved[index] = out.instruction(instruction).index
    return out.instructions, views


def _constant_results(formula: Formula, operands: Sequence[View]) -> dict[int, np.ndarray]:
    known: dict[int, np.ndarray] = {}
    for index, instruction in enumerate(formula):
        if instruction.function == "constant":
            known[index] = instruction.values.reshape(())
        elif instruction.function == "input":
            operand = operands[instruction.detail - 1] if instruction.detail else None
            if operand and (values := operand.distinct.values) is not None:
                known[index] = values
        elif instruction.function in ROUNDS_AS_NUMPY and all(
            i in known for i in instruction.arguments
        ):
            arguments: list[object] = [known[i] for i in instruction.arguments]
            arguments += [instruction.dtype.numpy] * (instruction.function == "astype")
            with np.errstate(all="ignore"):
                known[index] = np.asarray(getattr(HOST, instruction.function)(*arguments))
    return known


def _is_worth_building_in(instruction: Instruction, values: np.ndarray) -> bool:
    """Only numbers that recur from layer to layer are, or no two layers could share a kernel:
    a ReLU6's bounds, and integers that make an operation do nothing."""
    if instruction.function == "constant":
        return True
    value = values.flat[0].item()
    if instruction.dtype.kind is Kind.FLOAT:
        is_common = instruction.function == "input" and abs(value) <= 6 and value == int(value)
    else:
        is_common = instruction.function != "input" and value in (0, *instruction.dtype.limits)
    return is_common and values.tobytes() == values.flat[0].tobytes() * values.size
