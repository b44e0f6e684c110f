"""Ops that are made of other ops, but stay one node in a graph.

The decomposition is the only definition of such an op. The portable body runs it. The pass pipeline
puts it in the op's place for a backend that has no kernel for the op, and a writer does the same
for a format that lacks the op.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ...framework import Array, Builder, Graph, Kind, Namespace, Op, TensorType, Trait, Type, Value
from ...framework.evaluate import Runner, apply, evaluate
from ...framework.op import check
from .terms import GraphTerm, Term


class Composite(Op):
    """An op with a type rule and a decomposition. `decompose` declares its operands."""

    traits = Trait.COMPOSITE

    def decompose(self, *operands: Any, **_: Any) -> Term | tuple[Term, ...]:
        """Compute the op from other ops.

        The operands have passed `infer`, but their lengths may be unknown. Narrow floats arrive
        widened, and the caller rounds the results once, to the inferred dtypes.
        """
        raise NotImplementedError

    @classmethod
    def operand_parameters(cls) -> list[inspect.Parameter]:
        return list(inspect.signature(cls.decompose).parameters.values())[1:]

    def compute(self, xp: Namespace, *operands: Array) -> tuple[Array, ...]:
        return run_decomposition(self, xp, *operands)


def expand(op: Op, build: Builder, operands: Sequence[Value | None]) -> list[Value]:
    """Add the decomposition of `op`, which has the trait COMPOSITE, and return its results.

    Raises UnknownRankError if it needs the rank of an operand, and that is not known yet.
    """
    op, types = check(op, [value.type if value else None for value in operands])
    terms = [GraphTerm(value, build) if value else None for value in operands]
    if Trait.MOVES_DATA not in op.traits:
        terms = [each.wide if each and each.dtype.kind is Kind.FLOAT else each for each in terms]
    results: Any = zip(_decompose(op, terms), types, strict=True)
    return [result.cast(type.dtype).value for result, type in results]


def decomposition(op: Op, types: Sequence[Type | None], sources: tuple[str, ...] = ()) -> Graph:
    """The expansion as a graph of its own, with an input for each operand that is given."""
    build = Builder()
    build.sources = sources
    results = expand(op, build, [build.input("", type) if type else None for type in types])
    return build.finish({str(i): value for i, value in enumerate(results)})


def run_decomposition(
    op: Op, xp: Namespace, *operands: Array, run: Runner = apply
) -> tuple[Array, ...]:
    """The portable body of an op that has the trait COMPOSITE. `run` runs each of its pieces."""
    types = tuple(None if x is None else TensorType.of(x) for x in operands)
    return evaluate(_body(op, types), xp, [x for x in operands if x is not None], run)


@lru_cache(maxsize=256)
def _body(op: Op, types: tuple[TensorType | None, ...]) -> Graph:
    """Unlike `decomposition`, this leaves widening and rounding to the caller of `compute`."""
    build = Builder()
    terms = [GraphTerm(build.input("", type), build) if type else None for type in types]
    return build.finish({str(i): each.value for i, each in enumerate(_decompose(op, terms))})


def _decompose(op: Any, terms: Sequence[Term | None]) -> tuple[Term, ...]:
    made = op.decompose(*terms)
    return made if isinstance(made, tuple) else (made,)
