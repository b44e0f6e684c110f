"""3x3 convolution by Winograd's minimal filtering.

A unit takes a block of tiles. It transforms their inputs into scratch; then, for each of its panels
of output channels, it does one small matrix product for each point of the transform, and transforms
the products back. Everything between the input and the output stays in this thread's cache.

The transforms mix all the inputs of a tile, so one NaN or infinity would spoil all of its outputs.
A tile whose outputs are not all finite is therefore done again by direct convolution.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Pointer, Register
from .epilogue import EpilogueCode
from .gemm import Pace, Panel, multiply_run
from .minimal_filter import TAPS, MinimalFilter, in_two_dimensions
from .multiplying import Arithmetic, Tile

_UNROLL = 4


def short_rows(tile: Tile) -> int:
    """The height of the register tile that ends a block. Blocks are padded to a multiple of it."""
    return next(n for n in range(1, tile.rows + 1) if tile.rows % n == 0 and n * tile.vectors >= 6)


class Square(NamedTuple):
    """One tile of the image."""

    corner: Pointer  # of its inputs
    row: Register  # of the result, at its corner
    height: Register  # less than the filter's outputs at the image's edge
    width: Register


@dataclass(frozen=True)
class Winograd:
    """Weights are [panel, point, channel, column].

    Each thread's scratch has the inputs as [point, vector of channels, tile, lane], then the
    products as [tile, point, column], then one tile of the result.
    """

    filter: MinimalFilter
    tile: Tile
    dtype: DType  # of the source and the taps
    has_ragged_channels: bool
    has_ragged_columns: bool
    epilogue: EpilogueCode

    family = "winograd"

    def generate(self, f: KernelFunction) -> None:
        """Units count through the `blocks` of tiles, and within each through `shares` of panels."""
        shares, panels = f.integer("shares"), f.integer("panels")

        def edge(block: Register) -> Register:
            granules = block * f.integer("granules") // f.integer("blocks")
            return (granules * self.tile.rows).lesser(f.integer("tiles"))

        with f.loop(f.begin, f.end) as units:
            block, share = units.index // shares, units.index % shares
            first, step = edge(block), short_rows(self.tile)
            count = edge(block + 1) - first
            with f.loop(0, (count + (step - 1)) // step * step) as tiles:
                square = self._square(f, first + tiles.index.lesser(count - 1))
                self._transform_input(f, square, tiles.index)
            with f.loop(share * panels // shares, (share + 1) * panels // shares) as own:
                with f.loop(0, self.filter.inputs**2) as points:
                    self._multiply(f, count, own.index, points.index)
                with f.loop(0, count) as tiles:
                    self._transform_output(f, first + tiles.index, tiles.index, own.index)
                    self._finish(f, self._square(f, first + tiles.index), own.index)

    def _square(self, f: KernelFunction, number: Register) -> Square:
        offset, row, below, beside = (
            f.pointer(f"square.{name}")[number] for name in ("inputs", "rows", "heights", "widths")
        )
        corner, side = f.pointer("source", self.dtype) + offset, self.filter.outputs
        return Square(corner, row, below.lesser(side), beside.lesser(side))

    def _scratch(self, f: KernelFunction, part: str) -> Pointer:
        own = f.pointer("scratch", DType.float32, writes=True) + f.thread * f.integer(
            "scratch.size"
        )
        return own + f.integer(f"scratch.{part}")

    def _products(self, f: KernelFunction, tile: Register, point: Register | int) -> Pointer:
        width = self.tile.vectors * f.lanes
        return self._scratch(f, "products") + (tile * self.filter.inputs**2 + point) * width

    def _transform_input(self, f: KernelFunction, square: Square, tile: Register) -> None:
        size, pixel, line = self.filter.inputs, f.integer("source.pixel"), f.integer("source.line")
        # Past the image's edge a tile repeats its last inputs, which reach no output that is kept.
        lefts = [
            pixel * (x if x < TAPS else (square.width + (TAPS - 2)).lesser(x)) for x in range(size)
        ]
        downs = [
            line if y < TAPS else (square.height + (TAPS - 1) > y).where(line, 0)
            for y in range(1, size)
        ]
        with f.loop(0, f.integer("channels"), f.lanes) as channels:
            left = f.integer("channels") - channels.index
            mask = f.first_lanes(left) if self.has_ragged_channels else None
            corner = square.corner + channels.index

            def column(x: int) -> list[Register]:
                places = accumulate(downs, Pointer.step, initial=corner.step(lefts[x]))
                return [place.load(f.lanes, mask).to(DType.float32) for place in list(places)]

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
            pace = Pace(
                tile.vectors * f.lanes, f.integer("prefetch"), _UNROLL, [None] * tile.vectors
            )
            span, panel = (0, f.lanes), Panel(weights, ahead)
            totals, panel = multiply_run(f, Arithmetic(), totals, rows, span, panel, pace)
            runs.carried = [*panel, *totals]
        reached: Pointer = runs.carried[1]
        target = self._products(f, first, point)
        for i, total in enumerate(runs.carried[2:]):
            r, v = divmod(i, tile.vectors)
            (target + (r * self.filter.inputs**2 * tile.vectors + v) * f.lanes).store(total)
        return reached

    def _transform_output(
        self, f: KernelFunction, number: Register, tile: Register, panel: Register
    ) -> None:
        size, width = self.filter.inputs, self.tile.vectors * f.lanes
        with f.loop(0, width, f.lanes) as columns:
            products = self._products(f, tile, 0) + columns.index
            results = self._scratch(f, "results") + columns.index

            def column(x: int) -> list[Register]:
                return [(products + (y * size + x) * width).load(f.lanes) for y in range(size)]

            probes = [f.constant(0, DType.float32, f.lanes)] * 2  # x * 0 is NaN unless x is finite
            for i, value in enumerate(
                in_two_dimensions(f, self.filter.transform_output, size, column)
            ):
                (results + i * width).store(value)
                probes[i % 2] = f.math("fmuladd", value, 0.0, probes[i % 2])
            with f.when(probes[0].differs(probes[1]).any()):
                self._directly(f, self._square(f, number), results, panel * width + columns.index)

    def _directly(
        self, f: KernelFunction, square: Square, results: Pointer, column: Register
    ) -> None:
        """One vector of a tile's results from the `taps`, which are the weights as they came."""
        side, width = self.filter.outputs, self.tile.vectors * f.lanes
        line, pixel = f.integer("source.line"), f.integer("source.pixel")
        columns = (f.constant(range(f.lanes)) + column) * f.integer("taps.o")
        mask = f.first_lanes(f.integer("columns") - column)
        with f.loop(0, side * side) as places:
            (results + places.index * width).store(f.constant(0, DType.float32, f.lanes))
        with f.loop(0, TAPS * TAPS) as taps, f.loop(0, f.integer("channels")) as channels:
            down, across = taps.index // TAPS, taps.index % TAPS
            offset = down * f.integer("taps.y") + across * f.integer("taps.x")
            offset += channels.index * f.integer("taps.c")
            weights = (
                (f.pointer("taps", self.dtype) + offset).gather(columns, mask).to(DType.float32)
            )
            corner = square.corner + (down * line + across * pixel + channels.index)
            with f.loop(0, square.height) as ys, f.loop(0, square.width) as xs:
                total = results + (ys.index * side + xs.index) * width
                x = corner[ys.index * line + xs.index * pixel].to(DType.float32)
                total.store(f.math("fmuladd", x, weights, total.load(f.lanes)))

    def _finish(self, f: KernelFunction, square: Square, panel: Register) -> None:
        width = self.tile.vectors * f.lanes
        with f.loop(0, square.height) as ys, f.loop(0, square.width) as xs:
            row = square.row + ys.index * f.integer("line") + xs.index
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
