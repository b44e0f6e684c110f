"""The parts of a transformer's attention layer. Operands are [batch, heads, length, depth]."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import and_
from typing import Annotated, Literal

from ..framework import Array, AtLeast, Dim, DType, Kind, TensorType, Trait, op
from ..framework.eager import call
from ..framework.errors import InvalidAttributeError, ShapeError
from ..framework.opaque import opaque
from ..framework.types import (
    ArrayT,
    Shape,
    broadcast,
    common_dtype,
    differ,
    format_shape,
    require_shape,
    stretches,
    unify,
)
from .activation import Tanh
from .addressing import ScatterND
from .elementwise import Equal, Minimum, Select, Sqrt
from .indexing import Concat, Split
from .linear import Attention, MatMul
from .normalization import Softmax
from .reduction import ReduceMax
from .shape import Expand
from .support.composite import Composite
from .support.terms import Term
from .support.vocabulary import Count


@op
class MultiHeadAttention(Composite):
    """For each head, softmax(scale * query @ transpose(key) + mask) @ value.

    Keys and values may have fewer heads than the queries. Each is then shared by a group of
    consecutive query heads. Any of the three may have a batch of 1, which broadcasts, provided that
    the queries or the keys have the full batch.

    The scores are [batch, heads, queries, keys]. `scale` defaults to 1 / sqrt(depth), and a
    `softcap` turns a scaled score s into softcap * tanh(s / softcap) before it is masked.

    Three things can hide a key from a query. Hidden keys and values must still be finite.

    - `mask` broadcasts to the scores. Floats are added to them; booleans are true for visible keys.
    - Query i has the position `offsets + i` among the keys. It sees at most `left_window` keys
      before that position and `right_window` after it, so `right_window=0` is causal attention.
    - Only the first `lengths` keys are visible.

    `offsets` and `lengths` are each a single integer, or one for each item of the batch. `sinks`
    holds one extra score for each head, which takes its share of the softmax but has no value.
    `scores` names a stage at which the scores are returned as a second result.
    """

    scale: float | None = None
    softcap: Annotated[float, AtLeast(0)] = 0.0
    left_window: Annotated[int, AtLeast(0)] | None = None
    right_window: Annotated[int, AtLeast(0)] | None = None
    scores: Literal["none", "scaled", "capped", "masked", "weights"] = "none"
    #: The weights of a query that sees no key: zeros, as in ONNX, or the softmax's own NaN. With
    #: "nan_to_zero", as in torch's exports, they are zeros wherever they would be NaN.
    blind_queries: Literal["zeros", "nan", "nan_to_zero"] = "zeros"

    def infer(
        self,
        query: TensorType,
        key: TensorType,
        value: TensorType,
        mask: TensorType | None = None,
        offsets: TensorType | None = None,
        lengths: TensorType | None = None,
        sinks: TensorType | None = None,
    ) -> TensorType | tuple[TensorType, ...]:
        is_added = mask and mask.dtype is not DType.bool
        common_dtype(query, key, value, mask if is_added else None, sinks, kind=Kind.FLOAT)
        _, heads, queries, depth = _four_axes("the query", query)
        require_shape("the key", key, (None, None, None, depth))
        _, shared_heads, keys, _ = key.dims(4)
        require_shape("the value", value, (None, shared_heads, keys, None))
        _, value_heads, values, width = value.dims(4)
        (batch,) = broadcast(query.dims(4)[:1], key.dims(4)[:1]) or (None,)
        if not stretches(value.dims(4)[:1], (batch,)):
            raise ShapeError(f"the value, {value}, does not broadcast to a batch of {batch}")
        _require_groups(heads, unify(shared_heads, value_heads))
        scores = (batch, heads, queries, unify(keys, values))
        if mask and not stretches(mask.dims(0), scores):
            raise ShapeError(f"the mask, {mask}, does not broadcast to {format_shape(scores)}")
        _require_per_item("the offsets", offsets, batch)
        _require_per_item("the lengths", lengths, batch)
        require_shape("the sinks", sinks, (heads,))
        result = query.reshaped((batch, heads, queries, width))
        return result if self.scores == "none" else (result, query.reshaped(scores))

    def decompose(
        self,
        query: Term,
        key: Term,
        value: Term,
        mask: Term | None = None,
        offsets: Term | None = None,
        lengths: Term | None = None,
        sinks: Term | None = None,
    ) -> Term | tuple[Term, ...]:
        groups = _HeadGroups(query, key)
        bias = self._bias(query, key, mask, offsets, lengths)
        bias = bias and groups.split(bias)
        # Without any of these, every query sees the first key.
        may_be_blind = mask or offsets or lengths or self.left_window is not None
        is_blind = None
        if bias and may_be_blind and self.blind_queries == "zeros":
            is_blind = bias.apply(ReduceMax(axes=(-1,), keep_dims=True)).apply(Equal(), -math.inf)
        query, scale = self._scale(query)
        query, key, value = groups.split(query), groups.share(key), groups.share(value)

        clears_nan = self.blind_queries == "nan_to_zero"
        if not (self.softcap or sinks or clears_nan or self.scores != "none"):
            y = query.apply(Attention(scale=scale), key, value, bias)
            return groups.merge(_zero_rows(y, is_blind))

        scaled = query.apply(MatMul(), key.matrix_transpose()).scaled(scale)
        capped = (scaled / self.softcap).apply(Tanh()) * self.softcap if self.softcap else scaled
        masked = capped + bias if bias else capped
        sinks = sinks and groups.split(sinks.unsqueeze(1, 2))
        weights = _zero_rows(_softmax(masked, sinks), is_blind)
        if clears_nan:
            weights = weights.where(weights.apply(Equal(), weights), 0)
        y = groups.merge(weights.apply(MatMul(), value))
        stages = {"scaled": scaled, "capped": capped, "masked": masked, "weights": weights}
        return y if self.scores == "none" else (y, groups.merge(stages[self.scores]))

    def _scale(self, query: Term) -> tuple[Term, float]:
        """The queries, and the factor for their scores.

        If the depth is only known at run time, the queries are scaled and the factor is 1.
        """
        if self.scale is not None:
            return query, self.scale
        depth = query.length(3)
        if isinstance(depth, Term):
            return query / depth.cast(query.dtype).apply(Sqrt()), 1.0
        return query, 1 / math.sqrt(max(depth, 1))

    def _bias(
        self, query: Term, key: Term, mask: Term | None, offsets: Term | None, lengths: Term | None
    ) -> Term | None:
        """What is added to the scores: the mask, and -inf for each key that is not seen."""
        conditions = list(self._visibility(query, key, offsets, lengths))
        if mask and mask.dtype is DType.bool:
            conditions, mask = [*conditions, mask], None
        if conditions:
            mask = (mask or query.constant(0)).where(reduce(and_, conditions), -math.inf)
        return mask and mask.unsqueeze(*range(4 - mask.rank))

    def _visibility(
        self, query: Term, key: Term, offsets: Term | None, lengths: Term | None
    ) -> Iterator[Term]:
        """The conditions on positions under which a query sees a key."""
        columns = key.positions(2).matrix_transpose()
        rows = query.positions(2) + _per_item(offsets) if offsets else query.positions(2)
        if lengths:
            yield columns < _per_item(lengths)
        if self.left_window is not None:
            yield rows - self.left_window <= columns
        if self.right_window is not None:
            yield columns - self.right_window <= rows

    def flops(self, query: TensorType, key: TensorType, value: TensorType, *_: object) -> int:
        pairs = max(query.sizes[0], key.sizes[0]) * math.prod(query.sizes[1:3]) * key.sizes[2]
        return 2 * pairs * (query.sizes[3] + value.sizes[3])


class _HeadGroups:
    """Gives the query heads that share a key an axis of their own, so that no key is repeated."""

    def __init__(self, query: Term, key: Term) -> None:
        self.heads, self.count = query.length(1), key.length(1)
        self.is_needed = not (isinstance(self.heads, int) and self.count in (self.heads, 1))

    def split(self, x: Term) -> Term:
        """Reshape [..., heads, rows, columns] to [..., groups, members, rows, columns].

        A head axis of length 1 broadcasts, and becomes two axes of length 1.
        """
        if not self.is_needed:
            return x
        axis = x.rank - 3
        heads = x.length(axis)
        if heads == 1:
            return x.unsqueeze(axis)
        count = self.count
        if isinstance(heads, Term):  # it may yet turn out to be 1
            count = heads.apply(Minimum(), x.index(count))
        return x.regroup(axis, axis + 1, count, heads // count)

    def share(self, x: Term) -> Term:
        """Give keys or values an axis along which they broadcast over their group's members."""
        return x.unsqueeze(2) if self.is_needed else x

    def merge(self, x: Term) -> Term:
        return x.regroup(1, 3, self.heads) if self.is_needed else x


@op
class RotaryEmbedding(Composite):
    """x with pairs of elements of its last axis rotated: (a, b) to (a cos - b sin, a sin + b cos).

    The first `rotary_dim` elements are rotated, by default all. Element i of them is paired with
    element i + rotary_dim / 2, or with its neighbour if `interleaved`. `cos` and `sin` have one
    entry for each pair along their last axis. Their other axes broadcast with those of x. If
    `rotary_dim` is given, that broadcast may not enlarge x.
    """

    rotary_dim: Count | None = None
    interleaved: bool = False

    def validate(self) -> None:
        if self.rotary_dim and self.rotary_dim % 2:
            raise InvalidAttributeError(f"rotary_dim must be even, not {self.rotary_dim}")

    def infer(self, x: TensorType, cos: TensorType, sin: TensorType) -> TensorType:
        common_dtype(x, cos, sin, kind=Kind.FLOAT)
        if 0 in (x.rank, cos.rank, sin.rank):
            raise ShapeError("x, cos and sin each need a last axis")
        depth = x.dims(1)[-1]
        rotated = self.rotary_dim or depth
        if isinstance(depth, int) and isinstance(rotated, int) and (rotated % 2 or rotated > depth):
            raise ShapeError(f"{rotated} of an axis of {depth} elements cannot be rotated in pairs")
        pairs = rotated // 2 if isinstance(rotated, int) else None
        for table in (cos, sin):
            *leading, entries = table.dims(1)
            if differ(entries, pairs):
                raise ShapeError(f"{table} must have an entry for each of {pairs} pairs")
            if not self.rotary_dim:
                x = x.reshaped(broadcast(x.shape, table.shape and (*leading, 1)))
            elif x.shape and not stretches(tuple(leading), x.shape[:-1]):
                raise ShapeError(f"{table} does not broadcast to the leading axes of {x}")
        return x

    def decompose(self, x: Term, cos: Term, sin: Term) -> Term:
        if self.rotary_dim and self.rotary_dim != x.shape[-1]:
            whole = replace(self, rotary_dim=None)
            rotated = whole.decompose(x.slice(-1, 0, self.rotary_dim), cos, sin)
            return rotated.apply(Concat(axis=-1), x.slice(-1, self.rotary_dim))
        if self.interleaved:
            a, b = x.slice(-1, 0, step=2), x.slice(-1, 1, step=2)
        else:
            a, b = x.apply_all(Split(parts=2, axis=-1))
        first, second = a * cos - b * sin, a * sin + b * cos
        if not self.interleaved:
            return first.apply(Concat(axis=-1), second)
        pairs = first.unsqueeze(-1).apply(Concat(axis=-1), second.unsqueeze(-1))
        return pairs.regroup(x.rank - 1, x.rank + 1, x.length(-1))


@op
class UpdateCache(Composite):
    """A copy of `cache` with `rows` written along its length axis, from the position `offsets` on.

    `offsets` is a single integer, or one for each item of the batch. The rows must fit.
    """

    traits = Trait.COMPOSITE | Trait.MOVES_DATA

    def infer(self, cache: TensorType, rows: TensorType, offsets: TensorType) -> TensorType:
        common_dtype(cache, rows, kind=Kind.REAL)
        batch, heads, capacity, depth = _four_axes("the cache", cache)
        require_shape("the rows", rows, (batch, heads, None, depth))
        count = rows.dims(4)[2]
        if isinstance(count, int) and isinstance(capacity, int) and count > capacity:
            raise ShapeError(f"{count} rows do not fit a cache of {capacity}")
        _require_per_item("the offsets", offsets, batch)
        _, row_heads, _, row_depth = rows.dims(4)
        return cache.reshaped((batch, unify(heads, row_heads), capacity, unify(depth, row_depth)))

    def decompose(self, cache: Term, rows: Term, offsets: Term) -> Term:
        coordinates = rows.positions(0), rows.positions(1), rows.positions(2) + _per_item(offsets)
        # Multiplying by unit vectors and adding up stacks the three along a last axis.
        places = ([1, 0, 0], [0, 1, 0], [0, 0, 1])
        item, head, row = (
            each * each.constant(place) for each, place in zip(coordinates, places, strict=True)
        )
        return cache.apply(ScatterND(), item + head + row, rows)


def _four_axes(name: str, x: TensorType) -> Shape:
    if x.rank not in (None, 4):
        raise ShapeError(f"{name} must be [batch, heads, length, depth], not {x}")
    return x.dims(4)


def _require_groups(heads: Dim, shared: Dim) -> None:
    if not (isinstance(heads, int) and isinstance(shared, int)):
        return
    if heads == 0 or shared == 0 or heads % shared:
        raise ShapeError(f"{heads} query heads cannot be shared out among {shared} key heads")


def _require_per_item(name: str, operand: TensorType | None, batch: Dim) -> None:
    if operand:
        common_dtype(operand, kind=Kind.INTEGER)
        if not stretches(operand.dims(0), (batch,)):
            raise ShapeError(f"{name} must be one number, or one for each item, not {operand}")


def _per_item(numbers: Term) -> Term:
    """One integer, or one for each item, in a shape that broadcasts along the batch."""
    indices = numbers.cast(DType.int64)
    return indices.unsqueeze(1, 2, 3) if indices.rank else indices


def _softmax(scores: Term, sinks: Term | None) -> Term:
    """The softmax over the keys. `sinks` joins as a first column, which is then dropped."""
    if not sinks:
        return scores.apply(Softmax())
    column = sinks.hosted(Expand, sinks, shape=sinks.vector([*scores.lengths()[:-1], 1]))
    return column.apply(Concat(axis=-1), scores).apply(Softmax()).slice(-1, 1)


def _zero_rows(x: Term, is_blind: Term | None) -> Term:
    return is_blind.apply(Select(), x.constant(0), x) if is_blind else x


@opaque
def attention(
    query: ArrayT,
    key: Array,
    value: Array,
    mask: Array | None = None,
    *,
    scale: float | None = None,
    causal: bool = False,
    softcap: float = 0.0,
    backend: str | None = None,
) -> ArrayT:
    """For each head, softmax(scale * query @ transpose(key) + mask) @ value.

    A query that sees no key gives zeros.

    Args:
        query: Floats, as [batch, heads, queries, depth].
        key, value: Floats, as [batch, heads, keys, depth]. They may have fewer heads than `query`;
            each is then shared by a group of consecutive query heads.
        mask: An array that broadcasts to [batch, heads, queries, keys]. Floats are added to the
            scores. Booleans are true where a query may see a key.
        scale: The factor for the scores, by default 1 / sqrt(depth).
        causal: If true, query i sees only the keys 0 to i, as in torch.
        softcap: If not 0, a scaled score s becomes softcap * tanh(s / softcap).

    >>> same = np.ones((1, 1, 2, 1), np.float32)
    >>> ops.attention(same, same, np.float32([[[[2], [4]]]]), causal=True).ravel()
    array([2., 3.], dtype=float32)
    """
    op = MultiHeadAttention.of(scale=scale, softcap=softcap, right_window=0 if causal else None)
    return call(op, query, key, value, mask, backend=backend)
