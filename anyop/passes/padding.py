"""Folds a Pad into the padding of the convolution or pool that reads it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..framework import Node, Value
from ..framework.graph import produced_by
from ..ops.activation import Relu
from ..ops.convolution import Conv
from ..ops.indexing import Pad
from ..ops.pooling import AvgPool, Pool
from ..ops.support.vocabulary import rearranged
from .rewrite import Replacement, Rewriter, Rule, RulePass, rule


@rule((Conv, Pool), exact=True)
def fold_pad(op: Conv | Pool, node: Node, build: Rewriter) -> Replacement:
    """A window pads for itself, if the Pad fills only spatial axes and with the same value."""
    found, rank = produced_by(node.input(0), Pad), node.input(0).rank
    if not (found and rank) or found[0].mode != "constant" or op.auto_pad.startswith("same"):
        return None
    pad, pad_node = found
    amounts = [pad.amounts().get(axis, (0, 0)) for axis in range(rank)]
    batch, channels, *spatial = rearranged(amounts, op.data_format, "NCX")
    x, value = pad_node.input(0), pad_node.optional(1)
    fill = value.constant if value else np.zeros(())
    if any(batch + channels) or np.min(spatial) < 0 or fill is None:
        return None
    begin, end = (np.transpose(spatial) + np.array([op.pads_begin, op.pads_end])).tolist()
    folded = replace(op, pads_begin=begin, pads_end=end, auto_pad="none")
    if not _pads_with(op, x, fill.item()) or (isinstance(folded, Pool) and not _is_sound(folded)):
        return None
    if isinstance(folded, AvgPool):
        folded = replace(folded, exclude_pad=False)
    return build.absorbing(pad_node)(folded, x, *node.inputs[1:])


def _pads_with(op: Conv | Pool, x: Value, fill: complex) -> bool:
    wanted = op.padding_value if isinstance(op, Pool) else 0
    if wanted == -np.inf:  # a zero never wins over a Relu's result either
        return fill == -np.inf or (fill == 0 and produced_by(x, Relu) is not None)
    skips_some = isinstance(op, AvgPool) and op.exclude_pad and any(op.pads_begin + op.pads_end)
    return fill == wanted and not skips_some


def _is_sound(pool: Pool) -> bool:
    """Whether every window meets the data, and padding decides nothing about the last one."""
    pads = zip(pool.pads_begin, pool.pads_end, pool.kernel, strict=True)
    is_plain = pool.rounding_type == "floor" and set(pool.dilations) == {1}
    return is_plain and all(max(before, after) < size for before, after, size in pads)


class FoldPads(RulePass):
    """Folds constant padding into convolutions and pools."""

    def rules(self) -> Sequence[Rule]:
        return (fold_pad,)
