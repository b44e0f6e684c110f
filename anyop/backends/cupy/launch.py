"""One launch of a kernel: the template, its arguments, and the tail as its epilogue."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...codegen.tail import Tail
from ...codegen.views import Buffer, View
from ...framework import DType
from ...framework.errors import UnsupportedError
from .kernels.arguments import Argument, integer, lanes_for, pointer, shape, size, tensor
from .kernels.formulas import C_TYPES, formula_of
from .kernels.source import THREADS, Kernel, specialize

#: Kernels index with 32 bits, and their last block may overhang.
MOST_ELEMENTS = 2**31 - 2**16


class Launch(NamedTuple):
    template: str
    kernel: Kernel
    blocks: int
    words: np.ndarray  # the kernel's one argument, with offsets where its pointers will be
    pointers: Mapping[int, View]  # by word

    @property
    def arguments(self) -> Iterable[View]:
        return self.pointers.values()

    def struct(self, address: Callable[[Buffer], int]) -> np.ndarray:
        """As an array of one element, which is how CuPy takes a struct by value."""
        words = self.words.copy()
        for index, view in self.pointers.items():
            words[index] += address(view.buffer)
        return words.view(f"V{words.nbytes}")


def launch(
    template: str,
    blocks: int,
    settings: Mapping[str, int | str],
    arguments: Mapping[str, Argument],
    head: DType,
    tail: Tail,
) -> Launch:
    """A kernel whose results are `head`, and go through `tail` with its last axis as columns."""
    inputs = [head, *(view.dtype for view in tail.operands)]
    formula = formula_of(tail.stages, inputs, row_rank=int(template == "along_rows"))
    assert formula, "the planner takes only stages that can be traced"
    *rows, columns = tail.result.shape
    settings = {"Head": C_TYPES[head], "RANK": len(rows), "LANES": lanes_for(columns), **settings}
    lanes = int(settings["LANES"])
    fields = {**arguments, "shape": shape(rows), "result": tensor(tail.result, lanes)}
    for index, term in enumerate(formula):
        if term.function == "input" and term.detail:
            fields[f"operand{term.detail}"] = tensor(tail.operands[term.detail - 1], lanes)
        elif term.function == "lookup":
            fields[f"table{index}"] = pointer(View.of(term.values))
    types = tuple((name, field.type) for name, field in fields.items())
    kernel = specialize(template, tuple(settings.items()), types, formula)
    return Launch(template, kernel, blocks, *_packed(list(fields.values())))


def launch_for_packs(
    template: str,
    settings: Mapping[str, int | str],
    arguments: Mapping[str, Argument],
    head: DType,
    tail: Tail,
) -> Launch:
    """A kernel in which each thread `claim`s one pack of results."""
    rows, columns = math.prod(tail.result.shape[:-1]), tail.result.shape[-1]
    packs = columns // lanes_for(columns)
    arguments = {**arguments, "rows": integer(rows), "packs": size(packs)}
    return launch(template, -(-rows * packs // THREADS), settings, arguments, head, tail)


def with_flat_rows(tail: Tail, *others: View) -> tuple[Tail, list[View]]:
    """With one axis of rows if they all can have that, which spares a kernel its divisions."""

    def flat(view: View) -> View:
        return view.reshape((-1, view.shape[-1]))

    try:
        return tail.map(flat), list(map(flat, others))
    except ValueError:
        return tail, list(others)


def _packed(fields: Sequence[Argument]) -> tuple[np.ndarray, dict[int, View]]:
    words: list[int] = []
    pointers = {}
    for field in fields:
        for view in field.pointers:
            _require_indexable(view)
            pointers[len(words)] = view
            words.append(view.offset)
        padded = np.array([*field.integers, *[0] * (len(field.integers) % 2)], np.int64)
        words += padded.astype(np.int32).view(np.int64).tolist()
    return np.array(words, np.int64), pointers


def _require_indexable(view: View) -> None:
    count = max(view.array.size, view.buffer.array.nbytes // view.array.itemsize)
    if count > MOST_ELEMENTS:
        raise UnsupportedError(
            f"an array of {count:,} elements is too large for the cupy backend's kernels, "
            f"which take up to {MOST_ELEMENTS:,}",
            hint="Run the batch in parts.",
        )
