"""Ops that rearrange a tensor, and the few that fit nowhere else."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ....framework import DType
from ....ops.creation import Range
from ....ops.indexing import Concat
from ....ops.shape import Expand, Reshape, Transpose
from ....ops.support.terms import GraphTerm, Term
from ....ops.training.dropout import DropoutMask
from ..schema import REQUIRED, kind
from ..tensors import DTYPES

kind("End", f"{'|'.join(DTYPES)} ->")(lambda x: ())
kind("Reorder", "T -> T")(lambda x: x)


@kind("Concat", f"T {'T? ' * 63} -> T")
def concat(first: Term, *others: Term, axis: int) -> Term:
    return first.apply(Concat(axis=axis), *others)


@kind("StaticReshape", "T -> T", shape=REQUIRED, special_zero=REQUIRED)
def reshape(x: Term, **attributes: Any) -> Term:
    return x.apply(Reshape(**attributes))


@kind("StaticTranspose", "T -> T")
def transpose(x: Term, *, order: tuple[int, ...]) -> Term:
    return x.apply(Transpose(order=order or None))


@kind("GenIndex", "T -> s32")
def gen_index(x: GraphTerm, *, axis: int) -> Term:
    indices = replace(x, value=x.build(Range(limit=x.sizes[x.axis(axis)], dtype=DType.int32)))
    return indices.along(x.axis(axis), x.rank).apply(Expand(shape=x.sizes))


@kind("Dropout", "T s64 s64 f32 -> T u8?")
def dropout(x: Term, seed: Term, offset: Term, p: Term) -> tuple[Term, Term]:
    is_kept = x.apply(DropoutMask(shares_draws=True), seed, offset, p)
    return (x.wide * (1 / (1 - p.reshape(())))).where(is_kept, 0), is_kept
