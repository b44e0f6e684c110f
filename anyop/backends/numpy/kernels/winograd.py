"""3x3 convolution by Winograd's minimal filtering.

A unit takes a block of tiles. It transforms their inputs into scratch; then, for each of its panels
of output channels, it does one small matrix product for each point of the transform, and transforms
the products back. Everything between the input and the output stays in this thread's cache.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Pointer, Register
from .epilogue import Epilogue
from .gemm import Prefetch, Tile, multiply_run
from .minimal_filter import MinimalFilter, in_two_dimensions
from .products import Product

_UNROLL = 4


def short_rows(tile: Tile) -> int:
    """The height of the register tile that ends a block. Blocks are padded to a multiple of it."""
    return next(n for n in range(1, tile.rows + 1) if tile.rows % n == 0 and n * tile.vectors >= 6)


class Block(IntEnum):
    """The words that describe one unit of work."""

    FIRST_TILE = 0
    TILES = 1
    FIRST_PANEL = 2
    END_PANEL = 3


class Square(IntEnum):
    """The words that describe one tile of the image."""

    INPUT = 0  # the offset of its corner
    ROW = 1  # of the result, at its corner
    HEIGHT = 2  # less than the filter's outputs at the image's edge
    WIDTH = 3


@dataclass(frozen=True)
class Winograd:
    """Weights are [panel, point, channel, column].

    Each thread's scratch has the inputs as [point, vector of channels, tile, lane], then the
    products as [tile, point, column], then one tile of the result.
    """

    filter: MinimalFilter
    tile: Tile
    has_ragged_channels: bool
    has_ragged_columns: bool
    epilogue: Epilogue

    def generate(self, f: KernelFunction) -> None:
        with f.loop(f.begin, f.end) as units:
            block = f.pointer("blocks") + units.index * len(Block)
            count, step = block[Block.TILES], short_rows(self.tile)
            with f.loop(0, (count + (step - 1)) // step * step) as tiles:
                square = self._square(f, block, tiles.index.lesser(count - 1))
                self._transform_input(f, square, tiles.index)
            with f.loop(block[Block.FIRST_PANEL], block[Block.END_PANEL]) as panels:
                with f.loop(0, self.filter.inputs**2) as points:
                    self._multiply(f, block[Block.TILES], panels.index, points.index)
                with f.loop(0, block[Block.TILES]) as tiles:
                    self._transform_output(f, tiles.index)
                    self._finish(f, self._square(f, block, tiles.index), panels.index)

    def _square(self, f: KernelFunction, block: Pointer, tile: Register) -> Pointer:
        return f.pointer("squares") + (block[Block.FIRST_TILE] + tile) * len(Square)

    def _scratch(self, f: KernelFunction, part: str) -> Pointer:
        own = f.pointer("scratch", DType.float32, writes=True) + f.thread * f.integer(
            "scratch.size"
        )
        return own + f.integer(f"scratch.{part}")

    def _products(self, f: KernelFunction, tile: Register, point: Register | int) -> Pointer:
        width = self.tile.vectors * f.lanes
        return self._scratch(f, "products") + (tile * self.filter.inputs**2 + point) * width

    def _transform_input(self, f: KernelFunction, square: Pointer, tile: Register) -> None:
        size = self.filter.inputs
        with f.loop(0, f.integer("channels"), f.lanes) as channels:
            left = f.integer("channels") - channels.index
            mask = f.first_lanes(left) if self.has_ragged_channels else None
            corner = f.pointer("source", DType.float32) + square[Square.INPUT] + channels.index

            def column(x: int) -> list[Register]:
                places = [corner.step(f.integer("source.pixel") * x)]
                while len(places) < size:
                    places.append(places[-1].step(f.integer("source.line")))
                return [place.load(f.lanes, mask) for place in places]

            target = self._scratch(f, "inputs") + (
                channels.index * f.integer("block") + tile * f.lanes
            )
            for value in in_two_dimensions(f, self.filter.transform_input, size, column):
                target.store(value)
                target = target.step(f.integer("point"))

    def _multiply(
        self, f: KernelFunction, tiles: Register, panel: Register, point: Register
    ) -> None:
        """Rows past the last tile are computed too, from copies of it, and never read."""
        tall, short = self.tile, self.tile._replace(rows=short_rows(self.tile))
        size = f.integer("depth") * (tall.vectors * f.lanes)
        weights = (
            f.pointer("weights", DType.float32) + (panel * self.filter.inputs**2 + point) * size
        )
        with f.loop(
            0, tiles - (tall.rows - short.rows), tall.rows, carry=[weights + size]
        ) as whole:
            whole.carried = [self._tile(f, tall, whole.index, point, weights, *whole.carried)]
        with f.loop(whole.index, tiles, short.rows, whole.carried) as rest:
            rest.carried = [self._tile(f, short, rest.index, point, weights, *rest.carried)]

    def _tile(
        self,
        f: KernelFunction,
        tile: Tile,
        first: Register,
        point: Register,
        weights: Pointer,
        ahead: Pointer,
    ) -> Pointer:
        inputs = self._scratch(f, "inputs") + (point * f.integer("point") + first * f.lanes)
        zeros = [f.constant(0, DType.float32, f.lanes)] * (tile.rows * tile.vectors)
        with f.loop(0, f.integer("depth"), f.lanes, carry=[weights, ahead, *zeros]) as runs:
            weights, ahead, *totals = runs.carried
            start = inputs + runs.index * f.integer("block")
            rows = [start + r * f.lanes for r in range(tile.rows)]
            prefetch = Prefetch(ahead, f.integer("prefetch"))
            totals, weights, ahead = multiply_run(
                f, Product(), totals, rows, weights, (0, f.lanes), _UNROLL, prefetch
            )
            runs.carried = [weights, ahead, *totals]
        reached: Pointer = runs.carried[1]
        target = self._products(f, first, point)
        for i, total in enumerate(runs.carried[2:]):
            r, v = divmod(i, tile.vectors)
            (target + (r * self.filter.inputs**2 * tile.vectors + v) * f.lanes).store(total)
        return reached

    def _transform_output(self, f: KernelFunction, tile: Register) -> None:
        size, width = self.filter.inputs, self.tile.vectors * f.lanes
        with f.loop(0, width, f.lanes) as columns:
            products = self._products(f, tile, 0) + columns.index

            def column(x: int) -> list[Register]:
                return [(products + (y * size + x) * width).load(f.lanes) for y in range(size)]

            results = in_two_dimensions(f, self.filter.transform_output, size, column)
            for i, value in enumerate(results):
                (self._scratch(f, "results") + columns.index + i * width).store(value)

    def _finish(self, f: KernelFunction, square: Pointer, panel: Register) -> None:
        width = self.tile.vectors * f.lanes
        with f.loop(0, square[Square.HEIGHT]) as ys, f.loop(0, square[Square.WIDTH]) as xs:
            row = square[Square.ROW] + ys.index * f.integer("line") + xs.index
            results = (
                self._scratch(f, "results") + (ys.index * self.filter.outputs + xs.index) * width
            )
            for offset in range(0, width, f.lanes):
                column = panel * width + offset
                mask = (
                    f.first_lanes(f.integer("columns") - column)
                    if self.has_ragged_columns
                    else None
                )
                self.epilogue.finish(f, (results + offset).load(f.lanes), row, column, mask)
