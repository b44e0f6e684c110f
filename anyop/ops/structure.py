"""Ops that hold graphs: control flow and fused kernels. Also Require, a check at run time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import count
from typing import Annotated, Any, Self

import numpy as np

from ..framework import (
    Array,
    AtLeast,
    Dim,
    DType,
    Graph,
    Kind,
    Namespace,
    Node,
    Op,
    OptionalType,
    TensorType,
    Trait,
    Type,
    Value,
    op,
)
from ..framework.builder import retype
from ..framework.errors import GraphError, InputError, InvalidAttributeError, ShapeError
from ..framework.evaluate import evaluate
from ..framework.types import common_dtype, differ, either, require_shape, unify
from .shape import vector_length
from .support.vocabulary import Count

#: The errors that a graph raises when it does not fit the sizes or constants that it is given. In a
#: branch of an If, they are reported only if that branch is taken.
MISFITS = (ShapeError, InputError, InvalidAttributeError)


@op
class Fused(Op):
    """A group of nodes that a backend wants to run as one kernel. Its result is that of `body`.

    The body has one output. Its first node may be any op, and the others are elementwise. Attention
    is the exception: its body also has a softmax and a second product.
    """

    body: Graph

    @property
    def name(self) -> str:
        return "+".join(node.op.name for node in self.body.nodes)

    @property
    def chains(self) -> list[list[Node]]:
        """The body's nodes in groups. Each node that is not elementwise starts a new group."""
        chains: list[list[Node]] = []
        for node in self.body.nodes:
            if not chains or Trait.ELEMENTWISE not in node.op.traits:
                chains.append([])
            chains[-1].append(node)
        return chains

    def validate(self) -> None:
        nodes, results = self.body.nodes, list(self.body.outputs.values())
        if not nodes or results != list(nodes[-1].outputs) or len(results) != 1:
            raise GraphError("its body must give the one result of its last node")

    def canonical(self, *operands: Type) -> Self:
        if len(operands) != len(self.body.inputs):
            raise GraphError(f"its body takes {len(self.body.inputs)} operands")
        body = retype(self.body, operands)
        return self if body is self.body else replace(self, body=body)

    def infer(self, *operands: Type) -> tuple[Type, ...]:
        return tuple(value.type for value in self.body.outputs.values())

    def compute(self, xp: Namespace, *operands: Array) -> tuple[Array, ...]:
        return evaluate(self.body, xp, operands)

    def flops(self, *operands: Type) -> int:
        leaders = (chain[0] for chain in self.chains)
        return sum(node.op.flops(*(v and v.type for v in node.inputs)) for node in leaders)


@op
class If(Op):
    """The outputs of one of two graphs. Both take all the captured values as their inputs."""

    then_branch: Graph
    else_branch: Graph

    traits = Trait.DYNAMIC | Trait.CONTAINERS

    def infer(self, condition: TensorType, *captured: Type) -> tuple[Type, ...]:
        require_single("condition", condition, Kind.BOOL)
        first, second = self.then_branch.outputs.values(), self.else_branch.outputs.values()
        counts = {len(captured), len(self.then_branch.inputs), len(self.else_branch.inputs)}
        if len(first) != len(second) or len(counts) > 1:
            raise GraphError(
                "both branches must take every captured value and give as many results"
            )
        # The branches keep their own shapes: the one not taken need not fit these operands.
        _require_kinds(self.then_branch.inputs, captured)
        _require_kinds(self.else_branch.inputs, captured)
        return tuple(either(a.type, b.type) for a, b in zip(first, second, strict=True))

    def compute(self, xp: Namespace, condition: Array, *captured: Array) -> tuple[Array, ...]:
        branch = self.then_branch if xp.to_host(condition).item() else self.else_branch
        return _run(branch, xp, captured)


@op
class Require(Op):
    """x, if the condition holds. Otherwise the run ends with an error that says `fault`."""

    fault: str = "a condition of the model does not hold"

    def infer(self, x: TensorType, condition: TensorType) -> TensorType:
        require_single("condition", condition, Kind.BOOL)
        return x

    def compute(self, xp: Namespace, x: Array, condition: Array) -> Array:
        if not xp.holds(condition):
            raise ShapeError(self.fault)
        return xp.copy(x)


@op
class Loop(Op):
    """Runs `body` at most `trip_count` times, while a condition holds. Either may be omitted.

    The operands that follow are `carried` initial values, then captured ones. The body takes the
    iteration number, the condition, the carried and the captured values. It gives the next
    condition, the next carried values, and any further results, which the loop stacks.
    """

    body: Graph
    carried: Annotated[int, AtLeast(0)] = 0

    traits = Trait.DYNAMIC | Trait.CONTAINERS

    def infer(
        self,
        trip_count: TensorType | None = None,
        condition: TensorType | None = None,
        *operands: Type,
    ) -> tuple[Type, ...]:
        if not (trip_count or condition):
            raise GraphError("with neither a trip count nor a condition it would never end")
        require_single("trip count", trip_count, Kind.INTEGER)
        require_single("condition", condition, Kind.BOOL)
        results = list(self.body.outputs.values())
        if (
            len(self.body.inputs) != 2 + len(operands)
            or not self.carried < len(results)
            or self.carried > len(operands)
        ):
            raise GraphError("the body's inputs and outputs do not match the loop's operands")
        require_single("body's condition", results[0].tensor, Kind.BOOL)
        counters = TensorType(DType.int64, None), TensorType(DType.bool, None)
        _require_kinds(self.body.inputs, (*counters, *operands))
        return _loop_types(operands[: self.carried], results[1:], None)

    def compute(
        self,
        xp: Namespace,
        trip_count: Array | None = None,
        condition: Array | None = None,
        *operands: Array,
    ) -> tuple[Array, ...]:
        state, captured = operands[: self.carried], operands[self.carried :]
        ranks = [value.rank or 0 for value in self.body.inputs[:2]]
        rows = []
        for i in count() if trip_count is None else range(xp.to_host(trip_count).item()):
            if condition is not None and not xp.to_host(condition).item():
                break
            given = zip(ranks, (np.int64(i), True), strict=True)
            counters = [xp.constant(np.full((1,) * rank, each)) for rank, each in given]
            results = _run(self.body, xp, [*counters, *state, *captured])
            condition = None if condition is None else results[0]
            state = results[1 : 1 + self.carried]
            rows.append(results[1 + self.carried :])
        if not rows:
            return (*state, *_no_rows(xp, self.body, 1 + self.carried, operands))
        if any(len({x.shape for x in column}) > 1 for column in zip(*rows, strict=True)):
            raise ShapeError("a result to be stacked changes its shape between iterations")
        return (*state, *(xp.stack(list(column)) for column in zip(*rows, strict=True)))


@op
class Scan(Op):
    """Runs `body` once for each item along the first axis of some operands.

    The operands, and the body's inputs, are `carried` values, `scanned` ones, then captured ones.
    The body gives the next carried values, and any further results, which the scan stacks.
    """

    body: Graph
    carried: Annotated[int, AtLeast(0)] = 0
    scanned: Count = 1

    traits = Trait.DYNAMIC | Trait.CONTAINERS

    def infer(self, *operands: Any) -> tuple[Type, ...]:
        results, end = list(self.body.outputs.values()), self.carried + self.scanned
        if not end <= len(operands) == len(self.body.inputs) or len(results) < self.carried:
            raise GraphError("the body's inputs and outputs do not match the scan's operands")
        sequences = operands[self.carried : end]
        if not all(isinstance(each, TensorType) and each.rank != 0 for each in sequences):
            raise ShapeError("only a tensor that has an axis can be scanned")
        lengths = [each.dims(1)[0] for each in sequences]
        if any(differ(a, b) for a in lengths for b in lengths):
            raise ShapeError(f"the scanned operands have different lengths, {lengths}")
        _require_kinds(self.body.inputs, operands)
        return _loop_types(operands[: self.carried], results, reduce(unify, lengths))

    def compute(self, xp: Namespace, *operands: Array) -> tuple[Array, ...]:
        end = self.carried + self.scanned
        state, sequences = operands[: self.carried], operands[self.carried : end]
        if sequences[0].shape[0] == 0:
            return (*state, *_no_rows(xp, self.body, self.carried, operands))

        def step(state: Sequence[Array], items: Sequence[Array]) -> tuple[Any, Any]:
            results = _run(self.body, xp, [*state, *items, *operands[end:]])
            return results[: self.carried], results[self.carried :]

        last, stacked = xp.scan(step, state, sequences)
        return (*last, *stacked)


def require_single(name: str, operand: Type | None, kind: Kind) -> None:
    """Refuse an operand that is given but is not one element of `kind`."""
    if operand is None:
        return
    if not isinstance(operand, TensorType) or differ(vector_length(operand), 1):
        raise ShapeError(f"the {name} must be a single element")
    common_dtype(operand, kind=kind)


def _require_kinds(inputs: Sequence[Value], operands: Sequence[Type]) -> None:
    """Refuse operands that differ from a body's inputs in more than their shapes."""
    for value, operand in zip(inputs, operands, strict=True):
        either(value.type, operand)


def _run(body: Graph, xp: Namespace, operands: Sequence[Array]) -> tuple[Array, ...]:
    """Run a body after checking its operands, since `evaluate` trusts the body's declared sizes."""
    for value, x in zip(body.inputs, operands, strict=True):
        if isinstance(value.type, TensorType):
            if not hasattr(x, "shape"):
                raise InputError(f"its body takes {value.type}, but the optional is empty")
            require_shape("an input of its body", value.type.reshaped(x.shape), value.shape)
    return evaluate(body, xp, operands)


def _loop_types(initial: Sequence[Type], results: Sequence[Value], trips: Dim) -> tuple[Type, ...]:
    """The types of a loop's results: the carried values, then the stacked ones.

    A carried value's type must also cover its initial value, in case the loop never runs.
    """
    final = []
    for first, last in zip(initial, results, strict=False):
        is_filled = isinstance(first, OptionalType) and not isinstance(last.type, OptionalType)
        final.append(either(first, last.type).element if is_filled else either(first, last.type))
    rows = (value.tensor for value in results[len(initial) :])
    return (
        *final,
        *(row if row.shape is None else row.reshaped((trips, *row.shape)) for row in rows),
    )


def _no_rows(xp: Namespace, body: Graph, first: int, operands: Sequence[Array]) -> Iterator[Array]:
    """The stacked results of a loop that never ran: empty arrays for outputs `first` onwards.

    Their other lengths come from the body's types. A named length is looked up in `operands`, which
    match the body's last inputs, and one that stays unknown is 0. Shapes are matched from the end,
    because a scanned operand has one more axis in front.
    """
    lengths: dict[Dim, int] = {}
    for value, x in zip(body.inputs[::-1], operands[::-1], strict=False):
        if isinstance(value.type, TensorType) and value.shape and hasattr(x, "shape"):
            lengths.update(zip(value.shape[::-1], x.shape[::-1], strict=False))
    lengths[None] = 0
    for value in list(body.outputs.values())[first:]:
        sizes = (dim if isinstance(dim, int) else lengths.get(dim, 0) for dim in value.shape or ())
        yield xp.constant(np.zeros((0, *sizes)), value.dtype)
