"""The graph that a file's graph is being read into."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ...framework import Builder, Graph, Node, Op, Trait, Value
from ...framework.errors import AnyopError
from ...framework.evaluate import can_fold, is_static, run_node
from ...framework.namespace import HOST
from ...ops.support.sizes import numbers

_LARGEST_FOLLOWED = 64  # elements


class Frame(Builder):
    """A builder that captures values from enclosing graphs, and follows shape arithmetic.

    Exporters compute axes and shapes from constants and fixed sizes. Following that as the nodes
    arrive keeps ranks known, which later readers need.
    """

    def __init__(self, parent: Frame | None = None) -> None:
        super().__init__()
        self.parent = parent
        self.captured: dict[Value, Value] = {}  # the parent's values, and the inputs for them
        self._copied: dict[Value, Value] = {}  # the parent's constants
        self._known: dict[Value, np.ndarray] = {}

    def reach(self, value: Value, owner: Frame) -> Value:
        """What stands here for a value of `owner`, which is this frame or an enclosing one."""
        if owner is self:
            return value
        assert self.parent is not None
        outer = self.parent.reach(value, owner)
        if (elements := self.parent.known(outer)) is None:
            return self.captured.setdefault(outer, Value(outer.type, outer.name))
        if outer not in self._copied:
            self._copied[outer] = self.constant(elements)
        return self._copied[outer]

    def known(self, value: Value) -> np.ndarray | None:
        """The elements of `value`, if it is a constant, or is small and the same on every run."""
        return self._known.get(value, value.constant)

    def hosted(self, kind: type[Op], *inputs: Value | None, **attributes: Any) -> Node:
        for name, given in attributes.items():
            if isinstance(given, Value) and given in self._known:
                attributes[name] = self.constant(self._known[given])
        return super().hosted(kind, *inputs, **attributes)

    def append(self, node: Node) -> Node:
        if all(map(_is_small, node.outputs)) and can_fold(node):
            with suppress(AnyopError):  # it is a fault only if the node ever runs
                self._known.update(zip(node.outputs, self._follow(node), strict=False))
        return super().append(node)

    def _follow(self, node: Node) -> tuple[np.ndarray, ...]:
        if all(_is_small(v) and self.known(v) is not None for v in node.operands):
            operands = [value and self.known(value) for value in node.inputs]
            return run_node(node, HOST, operands)
        if Trait.MOVES_DATA in node.op.traits and (sizes := numbers(node.output)):
            return (np.array(sizes, np.int64).reshape(node.output.tensor.sizes),)
        return ()


def close(
    readings: Sequence[tuple[str, Frame, Sequence[Value]]],
) -> tuple[list[Graph], list[Value]]:
    """Named frames with their results as graphs, and the outer values that they all take last."""
    captured = list(dict.fromkeys(value for _, frame, _ in readings for value in frame.captured))
    graphs = []
    for name, frame, results in readings:
        frame.inputs += (frame.captured.get(v) or Value(v.type, v.name) for v in captured)
        graphs.append(frame.finish({str(i): v for i, v in enumerate(results)}, name))
    return graphs, captured


def _is_small(value: Value) -> bool:
    return is_static(value.type) and math.prod(value.tensor.sizes) <= _LARGEST_FOLLOWED
