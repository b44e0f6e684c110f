"""Finds the values whose last bit matters, because a size, an index or a whole number follows.

25 * 3 / 5 is 15, but 25 * (3 / 5) is a little more in float32, and its ceiling is 16. Passes leave
the arithmetic behind such values as the model wrote it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum

from ..framework import Deferred, Graph, Kind, Node, TensorType, Trait, Value
from ..framework.deferred import kind_of
from ..framework.graph import subgraphs
from ..framework.op import Op
from ..ops.elementwise import Cast
from ..ops.quantization import FakeQuantize, Quantize
from ..ops.structure import If, Loop, Scan
from ..ops.warping import GridSample


class Reach(IntEnum):
    """How far back from a value the arithmetic has to stay as it is."""

    NONE = 0
    #: Back to the nearest convolution or product. This is for a value that is only compared or
    #: ranked: an ArgMax at the end of a classifier should not cost it all of its rewrites.
    TO_SUMS = 1
    #: Back to the inputs. This is for a value that is rounded to a whole number, or is a size.
    TO_INPUTS = 2


#: While a pass runs on the body of control flow, what the graph around it needs of its outputs.
_of_outputs: ContextVar[Sequence[Reach]] = ContextVar("of_outputs", default=())


class Sensitivity:
    """The reach of each value of a graph. `farthest` caps it, for passes that narrow types."""

    def __init__(
        self,
        graph: Graph,
        of_outputs: Sequence[Reach] | None = None,
        *,
        farthest: Reach = Reach.TO_INPUTS,
    ) -> None:
        self._farthest = farthest
        self._reach: dict[Value, Reach] = {}
        self._of_body_outputs: dict[Node, list[Reach]] = {}
        wanted = _of_outputs.get() if of_outputs is None else of_outputs
        for value, reach in zip(graph.outputs.values(), wanted, strict=False):
            self._extend(value, reach)
        for node in reversed(graph.nodes):
            if subgraphs(node.op):
                self._visit_bodies(node)
            else:
                self._visit(node)

    def reach(self, value: Value) -> Reach:
        return self._reach.get(value, Reach.NONE)

    def protects(self, node: Node) -> bool:
        """Whether `node` gives real numbers that must keep their bits."""
        reach = max((self.reach(value) for value in node.outputs if _is_real(value)), default=0)
        return reach == Reach.TO_INPUTS or (reach == Reach.TO_SUMS and not _is_long_sum(node.op))

    @contextmanager
    def inside(self, node: Node) -> Iterator[None]:
        """In the block, passes on a body of `node` know what is done with its outputs."""
        token = _of_outputs.set(self._of_body_outputs[node])
        try:
            yield
        finally:
            _of_outputs.reset(token)

    def _extend(self, value: Value | None, reach: Reach) -> None:
        if value and reach > self.reach(value):
            self._reach[value] = min(reach, self._farthest)

    def _visit(self, node: Node) -> None:
        op = node.op
        if isinstance(op, Deferred):
            for value in op.split(node.inputs)[1]:
                self._extend(value, Reach.TO_INPUTS)
        if isinstance(op, GridSample) and op.mode == "nearest":
            self._extend(node.input(1), Reach.TO_INPUTS)
        reach = self._reach_of_operands(node)
        for value in node.operands:
            self._extend(value, reach)

    def _reach_of_operands(self, node: Node) -> Reach:
        op, traits = node.op, kind_of(node.op).traits
        # A quantised model is trained to bear codes that are off by one, and the integer sums
        # before a Quantize are what makes it give the same bits on every backend.
        if Trait.READS_SHAPE in traits or isinstance(op, Quantize | FakeQuantize):
            return Reach.NONE
        gives_integers = any(_kind(value) in Kind.INTEGER for value in node.outputs)
        if Trait.JUMPS in traits or (isinstance(op, Cast) and gives_integers):
            return Reach.TO_INPUTS
        reach = max(map(self.reach, node.outputs))
        if reach == Reach.TO_SUMS and _is_long_sum(op):
            return Reach.NONE
        if gives_integers and any(not _kind(value) & Kind.INTEGER for value in node.operands):
            return Reach.TO_SUMS  # it finds indices, or selects integers by a condition
        is_comparison = all(_kind(value) is Kind.BOOL for value in node.outputs)
        if is_comparison and any(map(_is_real, node.operands)):
            return min(reach, Reach.TO_SUMS)
        return reach

    def _visit_bodies(self, node: Node) -> None:
        """A body's last inputs stand for the node's last operands."""
        op = node.op
        outputs = [self.reach(value) for value in node.outputs]
        first_input = first_output = 0  # of the carried values
        if isinstance(op, Loop):
            first_input, first_output = 2, 1
            outputs.insert(0, Reach.TO_SUMS)  # the condition
        if isinstance(op, If | Loop):
            self._extend(node.optional(int(isinstance(op, Loop))), Reach.TO_SUMS)
        carried = range(op.carried if isinstance(op, Loop | Scan) else 0)
        for body in subgraphs(op).values():
            before = None
            while before != outputs:  # what one iteration gives, the next one reads
                before = list(outputs)
                inner = Sensitivity(body, outputs, farthest=self._farthest)
                for i in carried:
                    read = inner.reach(body.inputs[first_input + i])
                    outputs[first_output + i] = max(outputs[first_output + i], read)
            for operand, value in zip(node.inputs[::-1], body.inputs[::-1], strict=False):
                self._extend(operand, inner.reach(value))
        for i in carried:  # after no iteration, the initial value is the result
            self._extend(node.input(first_input + i), outputs[first_output + i])
        self._of_body_outputs[node] = outputs


def _is_long_sum(op: Op) -> bool:
    """Such ops count their flops. Each backend adds their terms in an order of its own."""
    return kind_of(op).flops is not Op.flops and not subgraphs(op)


def _kind(value: Value) -> Kind:
    held = value.type
    while not isinstance(held, TensorType):
        held = held.element
    return held.dtype.kind


def _is_real(value: Value) -> bool:
    return _kind(value) in Kind.INEXACT
