"""Attention in one kernel: a few queries at a time go from their scores to their results."""

from __future__ import annotations

import math
from dataclasses import replace

from ....codegen.epilogue import Epilogue
from ....codegen.moves import storing
from ....codegen.tasks import AttentionTask, RowTask
from ....codegen.views import View
from ....framework.lengths import ceil_div
from ..emitter import Arguments, CpuEmitter
from ..kernels.attention import BlockedAttention
from ..kernels.epilogue import RING_ROWS
from .products import product_launch
from .reductions import rows_launch


def tile_attention(emitter: CpuEmitter, task: AttentionTask) -> None:
    stored = task.softmax.source
    ring = emitter.ring(stored.shape, task.scores.head)
    scores = replace(task.scores, epilogue=_into(ring, task.scores.epilogue))
    parts = {
        "scores": product_launch(emitter, scores, RING_ROWS),
        "softmax": rows_launch(emitter, RowTask(ring, _into(ring, task.softmax.epilogue))),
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


def _into(ring: View, epilogue: Epilogue) -> Epilogue:
    """Results of a half type are widened again, since that is how a product reads them."""
    return Epilogue(
        ring, epilogue.chains + storing(ring, epilogue.result.dtype).chains, epilogue.operands
    )
