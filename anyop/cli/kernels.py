"""Which kernels ran, in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..framework import NodeReport

_MOST_NAMED = 5  # nodes, for one reason


def kernel_summary(reports: Sequence[NodeReport]) -> str:
    counts = Counter(report.kernel for report in reports).most_common()
    return f"Kernels: {', '.join(f'{kernel} x{count}' for kernel, count in counts) or 'none'}"


def portable_summary(reports: Sequence[NodeReport]) -> str:
    portable = [report for report in reports if report.kernel == "portable"]
    if not portable:
        return "No node ran its portable body."
    if len(portable) == len(reports) and not any(report.reason for report in portable):
        return "Every node ran its portable body."
    labels: dict[str, list[str]] = {}
    for report in portable:
        labels.setdefault(report.reason, []).append(report.node.label)
    groups = (_some_of(nodes) + f" ({why})" * bool(why) for why, nodes in labels.items())
    return f"These ran their portable bodies: {'; '.join(groups)}"


def _some_of(labels: Sequence[str]) -> str:
    others = len(labels) - _MOST_NAMED
    return ", ".join(labels[:_MOST_NAMED]) + f" and {others} more" * (others > 0)
