"""Pools and depthwise convolution."""

from __future__ import annotations

from ....codegen.emitter import DeclinedError
from ....codegen.moves import reshaped, with_adjacent_columns
from ....codegen.tasks import LONGEST_PLAIN_SUM, WindowTask, taps_in
from ....codegen.views import View
from ....framework import DType, Kind
from ....framework.lengths import surely_at_most
from ..emitter import CudaEmitter, with_flat_rows
from ..kernels.arguments import LANES, integer, lanes_for, tensor, windows


def tile_windows(emitter: CudaEmitter, task: WindowTask) -> None:
    x, (slides, fill, *_) = task.source, task.windows
    lanes, taps = lanes_for(x.shape[-1]), taps_in(slides)
    if task.weights is not None and task.head not in (DType.float32, DType.int32):
        raise DeclinedError(f"a product of {x.dtype} has no kernel")
    if task.reduction == "sum" and task.head.kind is Kind.FLOAT and taps > LONGEST_PLAIN_SUM:
        raise DeclinedError("so long a sum in sequence would drift")
    arguments = windows(coalesced(emitter, x).unsqueeze(0), slides, fill, lanes)
    arguments["taps"] = integer(taps)
    if task.weights is not None:
        arguments["weights"] = tensor(laid_out(emitter, task.weights, (taps, x.shape[-1])), lanes)
    settings = {"COMBINE": task.reduction.upper() if task.weights is None else "WEIGHTED"}
    epilogue, _ = with_flat_rows(task.epilogue)
    emitter.launch_for_packs("window", settings, arguments, task.head, epilogue)


def coalesced(emitter: CudaEmitter, x: View) -> View:
    """With adjacent channels, unless they are as few as an image's, which is read where it lies."""
    return x if surely_at_most(x.shape[-1], LANES) else with_adjacent_columns(emitter, x)


def laid_out(emitter: CudaEmitter, weights: View, shape: tuple[int, ...]) -> View:
    """`weights` in `shape`, with adjacent columns."""
    return with_adjacent_columns(emitter, reshaped(emitter, weights, shape))
