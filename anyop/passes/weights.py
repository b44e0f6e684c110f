"""Lays out constant weights as a backend's convolution reads them, so that no call has to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..framework import Node
from ..framework.namespace import HOST
from ..ops.convolution import Convolution
from ..ops.support.slicing import convert_layout
from ..ops.support.vocabulary import WeightsFormat
from .rewrite import Replacement, Rewriter, Rule, RulePass


@dataclass(frozen=True)
class LayOutWeights(RulePass):
    """Gives every convolution whose weight is constant the one `weights_format`."""

    weights_format: WeightsFormat

    def rules(self) -> Sequence[Rule]:
        return [Rule(self.transpose_weight, Convolution, exact=True)]

    def transpose_weight(self, op: Convolution, node: Node, build: Rewriter) -> Replacement:
        """The weights format only says which axis is which."""
        weight = node.input(1).constant
        if weight is None or op.weights_format == self.weights_format:
            return None
        moved = build.constant(convert_layout(HOST, weight, op.weights_format, self.weights_format))
        op = replace(op, weights_format=self.weights_format)
        return build(op, node.inputs[0], moved, *node.inputs[2:])
