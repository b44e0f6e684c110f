"""Where a model's time goes: by node and by op, as tables and as JSON."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from ..framework import NodeReport
from ..runtime.model import Model
from .inputs import Feeds
from .terminal import show_table

_RUNS = 7


class OpTotal(NamedTuple):
    """All the nodes of one op. A fused node counts as its first."""

    op: str
    nodes: int
    kernels: list[str]
    seconds: float
    flops: int


def profile(model: Model, feeds: Feeds) -> list[NodeReport]:
    """Each node with its median time. Runs need not agree on their nodes, if a branch is random."""
    runs: dict[Hashable, list[NodeReport]] = defaultdict(list)
    for _ in range(_RUNS):
        seen = Counter[Hashable]()
        for report in model.reports(feeds, timed=True):
            name = report.within, report.node.label
            seen[name] += 1
            runs[name, seen[name]].append(report)
    return [
        same[0]._replace(seconds=statistics.median(report.seconds for report in same))
        for same in runs.values()
    ]


def totals_by_op(reports: Iterable[NodeReport]) -> list[OpTotal]:
    """The slowest first."""
    groups: dict[str, list[NodeReport]] = defaultdict(list)
    for report in reports:
        groups[report.node.op.name.partition("+")[0]].append(report)
    totals = (
        OpTotal(
            op,
            len(group),
            sorted({report.kernel for report in group}),
            sum(report.seconds for report in group),
            sum(report.flops for report in group),
        )
        for op, group in groups.items()
    )
    return sorted(totals, key=lambda total: -total.seconds)


def show_totals(totals: Sequence[OpTotal], whole: float) -> None:
    rows = (
        (each.op, ", ".join(each.kernels), str(each.nodes), *_figures(each, whole))
        for each in totals
    )
    show_table(("op", "kernels", "nodes", "ms", "%", "GFLOP/s"), rows, numeric=4)


def show_nodes(reports: Sequence[NodeReport], whole: float) -> None:
    def row(report: NodeReport) -> tuple[str, ...]:
        node = report.node
        name = " > ".join((*report.within, next(iter(node.sources), "")))
        name += f" (x{report.calls})" * (report.calls > 1)
        kernel = report.kernel + f" ({report.reason})" * bool(report.reason)
        return name, node.op.name, str(node.output.type), kernel, *_figures(report, whole)

    header = "node", "op", "result", "kernel", "ms", "%", "GFLOP/s"
    show_table(header, map(row, reports), numeric=3)


def _figures(part: NodeReport | OpTotal, whole: float) -> tuple[str, str, str]:
    rate = f"{part.flops / part.seconds / 1e9:.0f}" if part.seconds and part.flops else ""
    return f"{part.seconds * 1e3:.3f}", f"{100 * part.seconds / (whole or 1):.1f}", rate


def as_data(report: NodeReport) -> dict[str, Any]:
    return {
        "names": report.node.sources,
        "op": report.node.op.name,
        "results": [str(value.type) for value in report.node.outputs],
        "within": report.within,
        "calls": report.calls,
        "kernel": report.kernel,
        "reason": report.reason,
        "seconds": report.seconds,
        "flops": report.flops,
    }
