"""Attention in one kernel: a few queries at a time go from their scores to their results."""

from __future__ import annotations

import math
from dataclasses import replace

from ....codegen.tasks import AttentionTask, RowTask
from ....framework.lengths import ceil_div
from ..emitter import Arguments, CpuEmitter
from ..kernels.attention import BlockedAttention
from ..kernels.epilogue import RING_ROWS
from .products import product_launch
from .reductions import rows_launch


def tile_attention(emitter: CpuEmitter, task: AttentionTask) -> None:
    stored = task.softmax.source
    ring = emitter.ring(stored.shape, stored.dtype)
    scores = replace(task.scores, epilogue=replace(task.scores.epilogue, result=ring))
    parts = {
        "scores": product_launch(emitter, scores, RING_ROWS),
        "softmax": rows_launch(emitter, RowTask(ring, replace(task.softmax.epilogue, result=ring))),
        "mix": product_launch(emitter, replace(task.mix, source=ring), RING_ROWS),
    }
    matrices = scores.weights.shape[0]
    rows = math.prod(stored.shape[:-1]) // matrices
    blocks = ceil_div(rows, RING_ROWS)
    arguments: Arguments = {"rows": rows, "blocks": blocks}
    for name, part in parts.items():
        arguments |= {f"{name}:{key}": value for key, value in part.arguments.items()}
    for name in "scores", "mix":
        arguments[f"{name}.units"] = parts[name].units // (matrices * blocks)
    kernel = BlockedAttention(*(part.kernel for part in parts.values()))
    emitter.launch(kernel, arguments, matrices * blocks, sum(part.work for part in parts.values()))
