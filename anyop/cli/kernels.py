"""Which kernels ran, in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..framework import Step


def kernel_summary(steps: Sequence[Step]) -> str:
    counts = Counter(step.kernel for step in steps).most_common()
    return f"Kernels: {', '.join(f'{kernel} x{count}' for kernel, count in counts) or 'none'}"


def portable_summary(steps: Sequence[Step]) -> str:
    nodes = [step.node for step in steps if step.kernel == "portable"]
    if not nodes:
        return "No node ran its portable body."
    if len(nodes) == len(steps):
        return "Every node ran its portable body."
    return f"These ran their portable bodies: {', '.join(node.label for node in nodes)}"
