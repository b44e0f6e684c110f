"""Launches of CUDA kernels: a template, its settings, and the one struct that is its argument."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from ...codegen.emitter import Emitter, Launch
from ...codegen.epilogue import Epilogue
from ...codegen.views import NeedsCopyError, View
from ...framework import DType
from ...framework.errors import UnsupportedError
from ...framework.lengths import ceil_div, larger
from .kernels.arguments import Argument, integer, lanes_for, pointer, shape, size, tensor
from .kernels.formulas import c_type, formula_of
from .kernels.source import THREADS, instantiate

#: Kernels index with 32 bits, and their last block may overhang.
MOST_ELEMENTS = 2**31 - 2**16


class CudaEmitter(Emitter):
    """A launch's units are its blocks. Its arguments are the struct's members, in order."""

    def __init__(
        self, tilers: Mapping[type, Callable[[Any, Any], None]], multiprocessors: int
    ) -> None:
        super().__init__(tilers)
        self.multiprocessors = multiprocessors

    def launch(
        self,
        template: str,
        blocks: int,
        settings: Mapping[str, int | str],
        arguments: Mapping[str, Argument],
        head: DType,
        epilogue: Epilogue,
    ) -> None:
        """A kernel whose results are `head`, and go through `epilogue`."""
        inputs = [head, *(view.dtype for view in epilogue.operands)]
        formula = formula_of(epilogue.chains, inputs, row_rank=int(template == "rows"))
        *rows, columns = epilogue.shape
        settings = {
            "Head": c_type(head),
            "RANK": len(rows),
            "LANES": lanes_for(columns),
            **settings,
        }
        lanes = int(settings["LANES"])
        fields = {**arguments, "shape": shape(rows), "result": tensor(epilogue.result, lanes)}
        for index, line in enumerate(formula):
            if line.function == "input" and line.detail:
                fields[f"operand{line.detail}"] = tensor(epilogue.operands[line.detail - 1], lanes)
            elif line.function == "lookup":
                fields[f"table{index}"] = pointer(View.of(line.values))
        types = tuple((name, field.type) for name, field in fields.items())
        kernel = instantiate(template, tuple(settings.items()), types, formula)
        members = {
            f"{name}.{i}": member
            for name, field in fields.items()
            for i, member in enumerate(field.members)
        }
        self.steps.append(launch := Launch(kernel, members, blocks))
        for view in launch.views:
            _require_indexable(view)

    def launch_for_packs(
        self,
        template: str,
        settings: Mapping[str, int | str],
        arguments: Mapping[str, Argument],
        head: DType,
        epilogue: Epilogue,
    ) -> None:
        """A kernel in which each thread `claim`s one pack of results."""
        rows, columns = math.prod(epilogue.shape[:-1]), epilogue.shape[-1]
        packs = columns // int(settings.get("LANES", lanes_for(columns)))
        arguments = {**arguments, "rows": integer(rows), "packs": size(packs)}
        self.launch(template, ceil_div(rows * packs, THREADS), settings, arguments, head, epilogue)


def with_flat_rows(epilogue: Epilogue, *others: View) -> tuple[Epilogue, list[View]]:
    """With one axis of rows if they all can have that, which spares a kernel its divisions."""

    def flat(view: View) -> View:
        return view.reshape((math.prod(view.shape[:-1]), view.shape[-1]))

    try:
        return epilogue.viewed(flat), list(map(flat, others))
    except NeedsCopyError:
        return epilogue, list(others)


def _require_indexable(view: View) -> None:
    count = larger(view.size, view.buffer.nbytes // view.dtype.numpy.itemsize)
    if count > MOST_ELEMENTS:
        raise UnsupportedError(
            f"an array of {count:,} elements is too large for the cupy backend's kernels, "
            f"which take up to {MOST_ELEMENTS:,}",
            hint="Run the batch in parts.",
        )
