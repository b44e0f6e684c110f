"""Builds a graph as oneDNN's own API does: ops in any order, joined by their tensors' ids."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter

from ...framework import Builder, Graph, TensorType, Value
from ...framework.errors import AnyopError, GraphError, InputError, UnsupportedError
from ...framework.types import require_shape
from ...ops.shape import Identity
from ...ops.support.terms import GraphTerm
from ..shapes import Shapes, read_shapes, require_inputs, with_shape
from . import kinds  # noqa: F401  (fills the table)
from .schema import SCHEMAS, Site, SourceOp
from .tensors import LogicalTensor


class GraphBuilder:
    """Builds a graph from oneDNN Graph ops. Add them in any order, then call `finalize`.

    Ops are connected by the ids of their tensors. A tensor that no op produces is an input of the
    graph. One that no op reads, or that an End op reads, is an output. Each is named by its id, as
    a decimal string.
    """

    def __init__(self) -> None:
        self._ops: list[SourceOp] = []
        self._tensors: dict[int, LogicalTensor] = {}
        self._makers: dict[int, int] = {}  # tensor id -> index of the op that produces it

    def add_op(
        self,
        kind: str,
        inputs: Sequence[LogicalTensor],
        outputs: Sequence[LogicalTensor],
        /,
        *,
        name: str = "",
        **attributes: object,
    ) -> None:
        """Add an op of `kind`, such as "MatMul", with oneDNN's attributes as keywords.

        `name` identifies it in error messages. If the op is invalid, this raises and adds nothing.
        """
        op = SourceOp(kind, name or f"#{len(self._ops)}", tuple(inputs), tuple(outputs), {})
        try:
            if kind not in SCHEMAS:
                raise _unknown(kind)
            SCHEMAS[kind].check_counts(len(op.inputs), len(op.outputs))
            op = op._replace(attributes=SCHEMAS[kind].check_attributes(attributes))
            tensors = self._merged(op)
        except AnyopError as error:
            raise error.at(op.label) from None
        self._tensors |= tensors
        self._makers |= {tensor.id: len(self._ops) for tensor in op.outputs}
        self._ops.append(op)

    def finalize(self, name: str = "graph", *, shapes: Shapes | None = None) -> Graph:
        """Return the graph for `anyop.compile`, after checking inferred against declared types.

        `shapes` replaces the shapes of some inputs, as in `anyop.load`. The lengths that were
        declared for all other tensors are then ignored.
        """
        shapes = read_shapes(shapes)
        readers = defaultdict(list)
        for op in self._ops:
            for tensor in op.inputs:
                readers[tensor.id].append(op)
        build = Builder()
        given = [id for id in readers if id not in self._makers]
        require_inputs(shapes, list(map(str, given)))
        types = {id: with_shape(shapes, str(id), self._tensors[id].type) for id in given}
        values = {id: build.input(str(id), types[id]) for id in given}
        for op in self._in_order():
            try:
                if op.outputs:
                    declared = [self._tensors[each.id] for each in op.outputs]
                    declared = [each.with_free_lengths() if shapes else each for each in declared]
                    self._translate(op, declared, readers[op.outputs[0].id], build, values)
            except AnyopError as error:
                error.where = op.label
                raise
        ends = [op.inputs[0].id for op in self._ops if op.kind == "End"]
        results = [id for id in self._makers if not readers[id]]
        if not results + ends:
            raise GraphError("the graph has no ops")
        return build.finish({str(id): values[id] for id in results + ends}, name)

    def _merged(self, op: SourceOp) -> dict[int, LogicalTensor]:
        """The tensors of `op`, each merged with what earlier ops declared for the same id."""
        merged: dict[int, LogicalTensor] = {}
        for tensor in op.inputs + op.outputs:
            if not isinstance(tensor, LogicalTensor):
                raise InputError(f"expected a LogicalTensor, not {type(tensor).__name__}")
            earlier = merged.get(tensor.id) or self._tensors.get(tensor.id, tensor)
            merged[tensor.id] = earlier.merged(tensor)
        made = [tensor.id for tensor in op.outputs]
        for id in made:
            if id in self._makers or made.count(id) > 1:
                raise GraphError(f"tensor {id} is made twice")
        return merged

    def _in_order(self) -> list[SourceOp]:
        needs = {
            index: [self._makers[each.id] for each in op.inputs if each.id in self._makers]
            for index, op in enumerate(self._ops)
        }
        try:
            return [self._ops[index] for index in TopologicalSorter(needs).static_order()]
        except CycleError as error:
            cycle = " -> ".join(self._ops[index].label for index in error.args[1])
            raise GraphError(f"the ops form a cycle: {cycle}") from None

    def _translate(
        self,
        op: SourceOp,
        declared: list[LogicalTensor],
        readers: list[SourceOp],
        build: Builder,
        values: dict[int, Value],
    ) -> None:
        schema = SCHEMAS[op.kind]
        inputs = [GraphTerm(values[each.id], build) for each in op.inputs]
        dtypes = schema.output_dtypes([x.dtype for x in inputs], [y.dtype for y in declared])
        keywords = dict(op.attributes)
        if "site" in inspect.signature(schema.translate).parameters:
            keywords["site"] = Site(op, TensorType(dtypes[0], declared[0].dims), readers)
        build.sources = (op.name,)
        made = schema.translate(*inputs, **keywords)
        results = made if isinstance(made, tuple) else (made,)
        for tensor, dtype, y in zip(declared, dtypes, results[: len(declared)], strict=True):
            y = y.round_to(dtype)
            y = y.apply(Identity()) if y.value.name else y  # a value can have only one name
            require_shape(f"tensor {tensor.id}", TensorType(dtype, tensor.dims), y.type.shape)
            y.value.name = str(tensor.id)
            values[tensor.id] = y.value


def _unknown(kind: str) -> AnyopError:
    if kind == "Wildcard":
        return UnsupportedError("Wildcard stands for an op outside oneDNN, so it has no meaning")
    spellings = {name.lower(): name for name in SCHEMAS}
    close = get_close_matches(str(kind).lower(), spellings, 1)
    hint = "".join(f"Did you mean {spellings[each]}?" for each in close)
    return UnsupportedError(f"oneDNN Graph has no op kind {kind!r}", hint=hint)
