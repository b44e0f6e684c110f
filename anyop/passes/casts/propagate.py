"""Cast propagation: grows the half-precision regions of a graph, so that fewer casts remain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Flag
from typing import Literal

from ...framework import DType, Graph
from ...framework.errors import InvalidAttributeError
from ..rewrite import Pass
from ..sensitivity import Reach, Sensitivity
from .movable import allowed, lossless, require_op_types
from .placement import HALVES, Placement, half_type, is_cast
from .strategies import FloodFill, min_cut, narrow_all, size


class Strategy(Flag):
    """How `PropagateCasts` chooses the nodes to run in half. Several run in the order below."""

    #: Only drop the casts that do nothing, repeat another or undo another.
    NONE = 0
    #: Every movable node, even in a graph that had no half values.
    INSERT_AND_REDUCE = 1
    #: The nodes that the existing casts can be moved through.
    FLOOD_FILL = 2
    #: The nodes that leave the fewest casts, or the fewest bytes to cast.
    MIN_CUT = 4


@dataclass(frozen=True)
class PropagateCasts(Pass):
    """Moves casts between float32 and a half type through the nodes that may run in half.

    Those are the ONNX op types in `allow`, and more at `level` 1 and 2; a negative level turns the
    pass off. Results may round differently unless `exact` is set. `weigh` is what MIN_CUT
    minimises. `dtype` defaults to the half types that the graph casts to, or else float16.
    """

    level: int = 1
    strategy: Strategy = Strategy.FLOOD_FILL
    allow: Sequence[str] = ()
    _: KW_ONLY
    exact: bool = False
    weigh: Literal["count", "bytes"] = "count"
    dtype: object = None

    def __post_init__(self) -> None:
        allow = (self.allow,) if isinstance(self.allow, str) else tuple(self.allow)
        object.__setattr__(self, "allow", allow)
        require_op_types(allow)
        if not isinstance(self.level, int):
            raise InvalidAttributeError(f"level must be an integer, not {self.level!r}")
        if not isinstance(self.strategy, Strategy):
            raise InvalidAttributeError(f"strategy must be a Strategy, not {self.strategy!r}")
        if self.weigh not in ("count", "bytes"):
            raise InvalidAttributeError(f"weigh must be 'count' or 'bytes', not {self.weigh!r}")
        if self.dtype is not None:
            half_type(self.dtype)

    def run(self, graph: Graph) -> Graph:
        if self.level < 0:
            return graph
        for half in self._halves(graph):
            graph = Placement(graph, half, ()).finish()
            for strategy in self.strategy:
                graph = self._apply(strategy, graph, half)
        return graph

    def _halves(self, graph: Graph) -> list[DType]:
        if self.dtype is not None:
            return [half_type(self.dtype)]
        met = {
            value.dtype
            for half in HALVES
            for node in graph.nodes
            if is_cast(node, half)
            for value in (node.input(0), node.output)
        }
        return [half for half in HALVES if half in met] or [DType.float16]

    def _apply(self, strategy: Strategy, graph: Graph, half: DType) -> Graph:
        movable = allowed(graph, half, self.level, self.allow)
        if self.exact:
            movable &= lossless(graph, half)
        else:
            sensitivity = Sensitivity(graph, farthest=Reach.TO_SUMS)
            movable = {node for node in movable if not sensitivity.protects(node)}
        placement = Placement(graph, half, movable)
        match strategy:
            case Strategy.INSERT_AND_REDUCE:
                narrow_all(placement)
            case Strategy.FLOOD_FILL:
                FloodFill(placement, crosses=self.level >= 2).run()
            case Strategy.MIN_CUT:
                min_cut(placement, size if self.weigh == "bytes" else lambda _: 1)
        return placement.finish()
