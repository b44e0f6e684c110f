"""From tasks to launches: which template, with what settings, in how many blocks."""

from collections.abc import Callable, Mapping
from typing import Any

from ....codegen import tasks
from . import maps, products, resampling, rows, windows

TILERS: Mapping[type, Callable[[Any, Any], None]] = {
    tasks.AttentionTask: products.tile_attention,
    tasks.BlockProductTask: products.tile_block_product,
    tasks.GatherTask: maps.tile_gather,
    tasks.MapTask: maps.tile_map,
    tasks.ProductTask: products.tile_product,
    tasks.RampTask: maps.tile_ramp,
    tasks.ReduceTask: rows.tile_reduction,
    tasks.ResampleTask: resampling.tile_resampling,
    tasks.RowTask: rows.tile_rows,
    tasks.WindowTask: windows.tile_windows,
}
