"""Instance and group normalisation of an array that is stored with its channels last.

As LayerNorm they read one channel after another, which would take a transpose there and back.
Means down the columns need none, and the last step fuses with the ops that follow.
"""

from __future__ import annotations

from ..framework import Deferred, DType, Node, Op, Value
from ..framework.deferred import kind_of
from ..framework.graph import produced_by
from ..ops.elementwise import Sqrt
from ..ops.indexing import Gather
from ..ops.normalization import LayerNorm
from ..ops.reduction import ReduceMean
from ..ops.shape import Reshape, Transpose
from ..ops.support.sizes import Size, entries
from ..ops.support.terms import GraphTerm, Term
from ..ops.support.vocabulary import layout_order
from .rewrite import Replacement, Rewriter, rule

_FEWEST_CHANNELS = 8  # that make a vector worth its while


@rule(LayerNorm, exact=False)
def normalize_instances_in_place(op: LayerNorm, node: Node, build: Rewriter) -> Replacement:
    """A transpose changes where a channel's elements lie, and not their mean."""
    x = _channels_last(node.input(0)) if _is_of_channels(node) else None
    return x and _normalized(GraphTerm(x, build), _count_channels(node.input(0)), op.epsilon)


@rule((Reshape, Deferred), exact=False)
def normalize_groups_in_place(op: Op, node: Node, build: Rewriter) -> Replacement:
    """Exporters reshape to [batch, groups, -1], normalise the last axis, and reshape back."""
    norm = produced_by(node.input(0), LayerNorm) if kind_of(op) is Reshape else None
    if not (norm and _is_of_channels(norm[1])):
        return None
    grouping = produced_by(norm[1].input(0), Reshape)
    if not (grouping and (x := _channels_last(image := grouping[1].input(0)))):
        return None
    (reshape, grouped), groups = grouping, _count_channels(grouping[1].output)
    batch = grouped.output.tensor.dims(3)[0]
    is_same_number = isinstance(batch, int) and batch == image.tensor.dims(3)[0]
    keeps_batch = is_same_number or (reshape.special_zero and reshape.shape[0] == 0)
    divides = groups and _count_channels(image) % groups == 0
    if not (keeps_batch and divides and _restores_shape(node, image, x)):
        return None
    return _normalized(GraphTerm(x, build.absorbing(grouped, norm[1])), groups, norm[0].epsilon)


def _count_channels(image: Value) -> int:
    """The length of axis 1, or 0 if that is not known."""
    channels = image.tensor.dims(3)[1]
    return channels if isinstance(channels, int) else 0


def _is_of_channels(norm: Node) -> bool:
    """Whether it spans the axes after the second, and has no scale or shift of its own."""
    return len(norm.inputs) == 1 and norm.op.attributes["begin_norm_axis"] == 2


def _channels_last(image: Value) -> Value | None:
    """The NXC array with enough channels, if an NCX `image` is the transpose of one."""
    found, rank = produced_by(image, Transpose), image.rank or 0
    if not (found and rank > 2 and found[0].order == layout_order("NXC", "NCX", rank)):
        return None
    return found[1].input(0) if _count_channels(image) >= _FEWEST_CHANNELS else None


def _restores_shape(reshape: Node, image: Value, x: Value) -> bool:
    """Whether the result is sure to have the shape of `image`, the transpose of `x`."""
    if image.tensor.is_static and reshape.output.type == image.type:
        return True
    own = [
        dim if isinstance(dim := x.tensor.dims(3)[axis], int) else Size(x, axis)
        for axis in layout_order("NXC", "NCX", image.rank or 0)
    ]
    return isinstance(reshape.op, Deferred) and entries(reshape.input(1)) == own


def _normalized(given: Term, groups: int, epsilon: float) -> Value:
    """The NCX result, from an NXC term."""
    x, channels = given.wide, given.shape[-1]
    assert isinstance(channels, int)
    places, members = range(1, x.rank - 1), channels // groups

    def mean_of(y: Term) -> Term:
        means = y.apply(ReduceMean.of(axes=places))
        if members > 1:
            of_groups = means.regroup(1, 2, groups, members).apply(ReduceMean(axes=(2,)))
            group_of_each = x.constant([c // members for c in range(channels)], DType.int64)
            means = of_groups.apply(Gather(axis=1), group_of_each)
        return means.unsqueeze(*places)

    mean = mean_of(x)
    # With its sign turned the difference is a node of its own, and so is never stored.
    shortfall = mean - x
    y = (x - mean) * (1 / (mean_of(shortfall * shortfall) + epsilon).apply(Sqrt()))
    result: Value = y.cast(given.dtype).transpose(*layout_order("NXC", "NCX", x.rank)).value
    return result
