"""Einstein summation, as a chain of matrix products."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ..framework import Array, Dim, Kind, Namespace, Op, TensorType, op
from ..framework.errors import InvalidAttributeError, ShapeError
from ..framework.types import broadcast, common_dtype, differ
from .support.slicing import slice_axis

_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"
_EQUATION = re.compile(rf"{_TERM}(?:,{_TERM})*(?:->{_TERM})?")

#: One letter for each axis. The axes of an ellipsis are "-1", "-2" and so on, from its last.
Labels = list[str]


class Factor(NamedTuple):
    array: Array
    labels: Labels


@op
class Einsum(Op):
    """The sum of products given by `equation`, such as "bij,bjk->bik". A length of 1 broadcasts."""

    equation: str

    def validate(self) -> None:
        if not _EQUATION.fullmatch(self.equation.replace(" ", "")):
            raise InvalidAttributeError(f"{self.equation!r} is not an equation")

    def labels(self, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
        """The labels of each operand's axes, and of the result's."""
        left, arrow, right = self.equation.replace(" ", "").replace("...", ".").partition("->")
        terms = left.split(",")
        if len(terms) != len(ranks):
            raise ShapeError(f"{self.equation!r} takes {len(terms)} operands, not {len(ranks)}")
        # How many axes each operand's ellipsis stands for.
        spans = [rank - len(term.replace(".", "")) for term, rank in zip(terms, ranks, strict=True)]
        if any(n < 0 or (n and "." not in term) for term, n in zip(terms, spans, strict=True)):
            raise ShapeError(f"{self.equation!r} does not fit operands of ranks {list(ranks)}")
        counts = Counter(left.replace(",", "").replace(".", ""))
        right = right if arrow else "." + "".join(sorted(k for k, n in counts.items() if n == 1))
        if len(set(right)) < len(right) or not set(right) <= {*counts, "."}:
            raise ShapeError(
                f"the result of {self.equation!r} repeats a label, or has one that no operand has"
            )
        return list(map(_labels_of, terms, spans)), _labels_of(right, max(spans))

    def infer(self, *operands: TensorType) -> TensorType:
        if not operands:
            raise ShapeError("there is nothing to sum")
        dtype = common_dtype(*operands, kind=Kind.NUMBER)
        shapes = [operand.shape for operand in operands if operand.shape is not None]
        if len(shapes) < len(operands):
            return TensorType(dtype, None)
        terms, result = self.labels([len(shape) for shape in shapes])
        sizes = _sizes(terms, shapes)
        return TensorType(dtype, tuple(sizes[label] for label in result))

    def compute(self, xp: Namespace, *operands: Array) -> Array:
        terms, result = self.labels([x.ndim for x in operands])
        sizes = _sizes(terms, [x.shape for x in operands])
        total = None
        for i, (x, labels) in enumerate(zip(operands, terms, strict=True)):
            later = {*result, *(label for term in terms[i + 1 :] for label in term)}
            factor = Factor(xp.broadcast_to(x, tuple(sizes[k] for k in labels)), labels)
            factor = _reduced(xp, factor, later.union(total.labels if total else ()))
            total = _contracted(xp, total, factor, later) if total else factor
        assert total is not None
        return xp.permute_dims(total.array, tuple(map(total.labels.index, result)))


def _labels_of(term: str, span: int) -> Labels:
    """The labels of one term, in which "." is an ellipsis of `span` axes."""
    before, dot, after = term.partition(".")
    return [*before, *map(str, range(-span if dot else 0, 0)), *after]


def _sizes(terms: Sequence[Labels], shapes: Sequence[Sequence[Dim]]) -> Mapping[str, Dim]:
    sizes: dict[str, Dim] = {}
    for labels, shape in zip(terms, shapes, strict=True):
        for label, dim in zip(labels, shape, strict=True):
            if differ(known := sizes.get(label, 1), dim) and 1 not in (known, dim):
                raise ShapeError(f"the label {label} stands for axes of both {known} and {dim}")
            (sizes[label],) = broadcast((known,), (dim,)) or ()
    return sizes


def _reduced(xp: Namespace, factor: Factor, needed: Collection[str]) -> Factor:
    """Take the diagonal of each repeated label, then sum over the labels that are not `needed`."""
    x, labels = factor
    while repeated := [i for i, label in enumerate(labels) if label in labels[:i]]:
        pair = (labels.index(labels[repeated[0]]), repeated[0])
        size, x = x.shape[pair[0]], xp.moveaxis(x, pair, (0, 1))
        # The diagonal of a flattened square is every (size + 1)th element.
        x = slice_axis(xp.reshape(x, (size * size, *x.shape[2:])), 0, 0, size, size + 1)
        labels = [labels[pair[0]], *(label for i, label in enumerate(labels) if i not in pair)]
    axes = tuple(i for i, label in enumerate(labels) if label not in needed)
    x = xp.sum(x, axis=axes, dtype=x.dtype) if axes else x
    return Factor(x, [label for label in labels if label in needed])


def _contracted(xp: Namespace, a: Factor, b: Factor, needed: Collection[str]) -> Factor:
    """Multiply two factors as one batched matrix product, summing shared labels not `needed`."""
    sizes = {k: n for x, labels in (a, b) for k, n in zip(labels, x.shape, strict=True)}
    batch = [label for label in a.labels if label in b.labels and label in needed]
    depth = [label for label in a.labels if label in b.labels and label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]

    def matrices(factor: Factor, *groups: Labels) -> Array:
        order = tuple(factor.labels.index(label) for group in groups for label in group)
        shape = tuple(math.prod(sizes[label] for label in group) for group in groups)
        return xp.reshape(xp.permute_dims(factor.array, order), shape)

    y = xp.matmul(matrices(a, batch, rows, depth), matrices(b, batch, depth, columns))
    labels = batch + rows + columns
    return Factor(xp.reshape(y, tuple(sizes[label] for label in labels)), labels)
