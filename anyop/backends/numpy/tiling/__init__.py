"""From tasks to launches: which kernel, with what tile, in what units."""

from collections.abc import Callable, Mapping
from typing import Any

from ....codegen import tasks
from . import attention, blocked, maps, products, reductions, resampling, sliding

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
}
