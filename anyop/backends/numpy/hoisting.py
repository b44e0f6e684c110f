"""Takes out of a formula whatever depends only on constants, and works it out once.

Half of a fixed-point requantisation is such: masks and bounds that follow from the shifts.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...codegen.tracing import Formula, Recorder, Term
from ...codegen.views import View
from ...framework import Kind
from ...framework.namespace import HOST
from .kernels.arithmetic import ROUNDS_AS_NUMPY


def hoist(
    formula: Formula, operands: Sequence[View], shape: Sequence[int]
) -> tuple[Formula, list[View]]:
    """An equal formula and its operands. As before, input 0 is the head and the operands follow."""
    known = _constant_terms(formula, operands)
    out, moved = Recorder(), dict[int, int]()
    views: list[View] = []

    def emit(index: int) -> int:
        if index in moved:
            return moved[index]
        term = formula[index]
        if index in known and _is_worth_building_in(term, known[index]):
            term = Term("constant", term.dtype, (), known[index].flat[0].tobytes())
        elif term.function == "input" and term.detail:
            views.append(operands[term.detail - 1])
            term = term._replace(detail=len(views))
        elif index in known:
            views.append(View.of(known[index]).broadcast_to(shape))
            term = Term("input", term.dtype, (), len(views))
        else:
            term = term._replace(arguments=tuple(map(emit, term.arguments)))
        moved[index] = out.term(term).index
        return moved[index]

    emit(len(formula) - 1)
    return out.terms, views


def _constant_terms(formula: Formula, operands: Sequence[View]) -> dict[int, np.ndarray]:
    known: dict[int, np.ndarray] = {}
    for index, term in enumerate(formula):
        if term.function == "constant":
            known[index] = term.values.reshape(())
        elif term.function == "input":
            if term.detail and operands[term.detail - 1].values is not None:
                known[index] = operands[term.detail - 1].distinct
        elif term.function in ROUNDS_AS_NUMPY and all(i in known for i in term.arguments):
            arguments: list[object] = [known[i] for i in term.arguments]
            arguments += [term.dtype.numpy] * (term.function == "astype")
            with np.errstate(all="ignore"):
                known[index] = np.asarray(getattr(HOST, term.function)(*arguments))
    return known


def _is_worth_building_in(term: Term, values: np.ndarray) -> bool:
    """Only numbers that recur from layer to layer are, or no two layers could share a kernel:
    a ReLU6's bounds, and integers that make an operation do nothing."""
    if term.function == "constant":
        return True
    value = values.flat[0].item()
    if term.dtype.kind is Kind.FLOAT:
        is_common = term.function == "input" and abs(value) <= 6 and value == int(value)
    else:
        is_common = term.function != "input" and value in (0, *term.dtype.limits)
    return is_common and values.tobytes() == values.flat[0].tobytes() * values.size
