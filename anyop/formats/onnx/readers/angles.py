"""The op Where, and the recognition of the atan2 that torch exports with it.

torch writes atan2(y, x) as `where(x < 0, where(y > 0, a + pi, a - pi), a)`, with `a = atan(y / x)`.
At the origin that gives NaN, whereas atan2 gives 0. Models that take the phase of a spectrum avoid
the origin only thanks to the rounding noise of an FFT. Our FFT often gives an exact zero there.
"""

from __future__ import annotations

import math

from ....framework import Op, Value
from ....ops import elementwise as ew
from ....ops.support.terms import GraphTerm, Term
from ..source import SourceNode, reads


@reads("Where", since=9)
def where(node: SourceNode) -> Value | Term:
    chosen = node.build(ew.Select(), *node.inputs())
    return _as_atan2(node, *node.inputs()) or chosen


def _as_atan2(node: SourceNode, is_left: Value, turned: Value, angle: Value) -> Term | None:
    """Atan2, if the operands form that pattern. It gives the file's values, except for the NaN."""
    slope, choice = _operands(angle, ew.Elementary(function="atan")), _operands(turned, ew.Select())
    sides = slope and _operands(slope[0], ew.Divide())
    if not (sides and choice):
        return None
    (y, x), (is_above, plus, minus) = sides, choice

    def matches(value: Value, op: Op, *wanted: Value | float) -> bool:
        found = _operands(value, op)
        return bool(found) and all(_is(node, a, b) for a, b in zip(found, wanted, strict=True))

    is_zero_above = matches(is_above, ew.LessEqual(), 0, y)
    if not (
        matches(is_left, ew.Less(), x, 0)
        and (is_zero_above or matches(is_above, ew.Less(), 0, y))
        and (matches(plus, ew.Add(), angle, math.pi) or matches(plus, ew.Add(), math.pi, angle))
        and matches(minus, ew.Subtract(), angle, math.pi)
        and is_left.rank in (angle.rank, x.rank)
        and turned.rank == angle.rank
    ):
        return None
    # Atan2 tells the two zeros apart, which the file's comparisons do not.
    height, width = GraphTerm(y, node.build), GraphTerm(x, node.build)
    is_on_axis = height.apply(ew.Equal(), 0)
    half_turn = height.constant(math.pi if is_zero_above else -math.pi)
    on_axis = half_turn.where(width < 0, 0)
    return on_axis.where(is_on_axis, height.apply(ew.Atan2(), width))


def _operands(value: Value, op: Op) -> list[Value]:
    """The operands of the node behind `value`, if its op is `op`."""
    return value.producer.operands if value.producer and value.producer.op == op else []


def _is(node: SourceNode, value: Value, wanted: Value | float) -> bool:
    if isinstance(wanted, Value):
        return value is wanted
    known, tolerance = node.build.known(value), 1e-3 if value.dtype.is_narrow else 1e-6
    if known is None or known.size != 1:
        return False
    return math.isclose(float(known.item()), wanted, rel_tol=tolerance)
