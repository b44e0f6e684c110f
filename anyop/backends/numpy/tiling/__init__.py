"""From tasks to launches: which kernel, with what tile, in what units."""

from collections.abc import Callable, Mapping
from typing import Any

from ....codegen import loop_tasks, tasks
from . import (
    attention,
    blocked,
    fourier,
    loops,
    maps,
    products,
    recurrence,
    reductions,
    resampling,
    sliding,
)

TILERS: Mapping[type, Callable[[Any, Any], None]] = {
    tasks.AttentionTask: attention.tile_attention,
    tasks.BlockProductTask: blocked.tile_block_product,
    tasks.GatherTask: maps.tile_gather,
    tasks.MapTask: maps.tile_map,
    tasks.ProductTask: products.tile_product,
    tasks.RampTask: maps.tile_ramp,
    tasks.ReduceTask: reductions.tile_reduction,
    tasks.ResampleTask: resampling.tile_resampling,
    tasks.RowTask: reductions.tile_rows,
    tasks.WindowTask: sliding.tile_windows,
    loop_tasks.FourierTask: fourier.tile_fourier,
    loop_tasks.ListTask: loops.tile_listing,
    loop_tasks.RecurrenceTask: recurrence.tile_recurrence,
    loop_tasks.SampleTask: loops.tile_samples,
    loop_tasks.ScanTask: loops.tile_scan,
    loop_tasks.ScatterTask: loops.tile_scatter,
    loop_tasks.SelectTask: loops.tile_selection,
    loop_tasks.SuppressTask: loops.tile_suppression,
}
