"""Convolution by Winograd's minimal filtering, along one axis or two.

A unit takes a block of tiles. It transforms their inputs into scratch; then, for each of its panels
of output channels, it does one small matrix product for each point of the transform, and transforms
the products back. Everything between the input and the output stays in this thread's cache.

A window that is longer than the filter is cut into *pieces*, which are summed as channels are. At a
stride of s, a piece has every s-th tap, so that it slides over every s-th input at a stride of 1.
With a dilation, a tile's inputs and outputs lie that far apart.

The transforms mix all the inputs of a tile, so one NaN or infinity would spoil all of its outputs.
A tile whose outputs are not all finite is therefore done again by direct convolution.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise
from typing import NamedTuple

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Index, Pointer, Register
from .epilogue import EpilogueCode, Made
from .gemm import Pace, Panel, multiply_run, prefetch
from .minimal_filter import MinimalFilter, SquareFilter
from .multiplying import Arithmetic, Tile

_UNROLL = 4
_TILES_AHEAD = 2  # by which prefetching leads


class Square(NamedTuple):
    """One tile of the image."""

    corner: Pointer  # of its inputs
    row: Register  # of the result, at its corner
    height: Register  # less than the filter's outputs at the image's edge, and perhaps 0
    width: Register


@dataclass(frozen=True)
class Winograd:
    """Weights are [panel, point, word of depth, column], and the depth is [piece, channel].

    Each thread's scratch has the inputs as [point, run of depth, tile, word], then the products as
    [tile, point, column], then one tile of the result. Arguments that differ by axis are named
    `y.…` and `x.…`.
    """

    filter: SquareFilter
    arithmetic: Arithmetic
    tile: Tile
    run: int  # words of depth that lie together: whole vectors, which divide a piece
    dtype: DType  # of the source, and of a real convolution's taps
    is_plain: bool  # one piece, with no stride or dilation, which spares each tile some work
    has_ragged_channels: bool
    has_ragged_columns: bool
    epilogue: EpilogueCode

    family = "winograd"

    @property
    def _is_exact(self) -> bool:
        return self.arithmetic.word is DType.int32

    @property
    def _element(self) -> DType:
        """The type in which inputs are transformed."""
        return DType.int16 if self._is_exact else DType.float32

    @property
    def _places_ahead(self) -> int:
        return _TILES_AHEAD * self.filter.across.outputs

    def generate(self, f: KernelFunction) -> None:
        """Units count through the `blocks` of tiles, and within each through `shares` of panels."""
        shares, panels = f.integer("shares"), f.integer("panels")

        def edge(block: Register) -> Register:
            granules = block * f.integer("granules") // f.integer("blocks")
            return (granules * self.tile.rows).lesser(f.integer("tiles"))

        with f.loop(f.begin, f.end) as units:
            block, share = units.index // shares, units.index % shares
            first, short = edge(block), self.tile.short.rows
            count = edge(block + 1) - first
            tall = self.tile.rows_before_short(count)
            with f.loop(0, tall + (count - tall + (short - 1)) // short * short) as tiles:
                square = self._square(f, first + tiles.index.lesser(count - 1))
                self._transform_input(f, square, tiles.index)
            with f.loop(share * panels // shares, (share + 1) * panels // shares) as own:
                with f.loop(0, self.filter.points) as points:
                    self._multiply(f, count, own.index, points.index)
                with f.loop(0, count) as tiles:
                    self._transform_output(f, first + tiles.index, tiles.index, own.index)
                    self._finish(f, self._square(f, first + tiles.index), own.index)

    def _square(self, f: KernelFunction, number: Register) -> Square:
        def outputs(axis: str, filter: MinimalFilter) -> Register:
            left = f.pointer(f"{axis}.left")[number]
            if self.is_plain:
                return left.lesser(filter.outputs)
            spacing = f.integer(f"{axis}.dilation")
            inside = ((spacing * i < left).to(DType.int64) for i in range(filter.outputs))
            return reduce(operator.add, inside)

        height, width = map(outputs, "yx", self.filter)
        offset = f.pointer("square.inputs")[number]
        offset = offset if self.is_plain else (height * width > 0).where(offset, 0)
        corner = f.pointer("source", self.dtype) + offset
        return Square(corner, f.pointer("square.rows")[number], height, width)

    def _scratch(self, f: KernelFunction, part: str) -> Pointer:
        scratch = f.pointer("scratch", self.arithmetic.word, writes=True)
        return scratch + (f.thread * f.integer("scratch.size") + f.integer(f"scratch.{part}"))

    def _products(self, f: KernelFunction, tile: Register, point: Register | int) -> Pointer:
        width = self.tile.vectors * f.lanes
        return self._scratch(f, "products") + (tile * self.filter.points + point) * width

    def _transform_input(self, f: KernelFunction, square: Square, tile: Register) -> None:
        target = self._scratch(f, "inputs") + tile * self.run
        if self.is_plain:
            self._transform_piece(f, square, (0, 0), target)
            return
        with f.loop(0, f.integer("y.pieces")) as down, f.loop(0, f.integer("x.pieces")) as across:
            target += (down.index * f.integer("x.pieces") + across.index) * f.integer("piece")
            self._transform_piece(f, square, (down.index, across.index), target)

    def _transform_piece(
        self, f: KernelFunction, square: Square, piece: tuple[Index, Index], start: Pointer
    ) -> None:
        def offsets(
            axis: str, filter: MinimalFilter, piece: Index, outputs: Register
        ) -> list[Register]:
            """Past the last input that a tile needs, it repeats that one."""
            stride = 1 if self.is_plain else f.integer(f"{axis}.stride")
            last = (outputs.greater(1) - 1) * stride + f.integer(f"{axis}.taps") - 1
            first = filter.first_tap(piece, stride)
            places = (first + stride * i for i in range(filter.inputs))
            inside = (n if self.is_plain and n < filter.taps else last.lesser(n) for n in places)
            return [f.integer(f"{axis}.source") * place for place in inside]

        tops, lefts = map(offsets, "yx", self.filter, piece, (square.height, square.width))
        steps = [below - above for above, below in pairwise(tops)]
        (down, across), lanes = self.filter, f.lanes * self.arithmetic.elements
        with f.loop(0, f.integer("channels"), lanes) as channels:
            left = f.integer("channels") - channels.index
            mask = f.first_lanes(left) if self.has_ragged_channels else None
            corner = square.corner + (tops[0] + channels.index)
            word = channels.index // self.arithmetic.elements
            target = start + ((word - word % self.run) * f.integer("block") + word % self.run)

            def column(x: int) -> list[Register]:
                places = list(accumulate(steps, Pointer.step, initial=corner.step(lefts[x])))
                if x >= across.taps - 1:  # the tiles before and above have read the others
                    for place in places[down.taps - 1 :]:
                        (place + f.integer("x.source") * self._places_ahead).prefetch()
                return [place.load(lanes, mask).to(self._element) for place in places]

            for value in self.filter.transform_input(f, column):
                target.store(value.bits_as(self.arithmetic.word))
                target = target.step(f.integer("point"))

    def _multiply(
        self, f: KernelFunction, tiles: Register, panel: Register, point: Register
    ) -> None:
        """Rows past the last tile are computed too, from copies of it, and never read."""
        tall, short = self.tile, self.tile.short
        size = f.integer("depth") * (tall.vectors * f.lanes)
        weights = f.pointer("weights", self.arithmetic.word)
        weights += (panel * self.filter.points + point) * size
        end = tall.rows_before_short(tiles)
        with f.loop(0, end, tall.rows, carry=[weights + size]) as whole:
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
        arithmetic, width = self.arithmetic, tile.vectors * f.lanes
        inputs = self._scratch(f, "inputs") + (point * f.integer("point") + first * self.run)
        zeros = [f.constant(0, arithmetic.word, f.lanes)] * (tile.rows * tile.vectors)
        with f.loop(0, f.integer("depth"), self.run, carry=[weights, ahead, *zeros]) as runs:
            weights, ahead, *totals = runs.carried
            start = inputs + runs.index * f.integer("block")
            # A tile's runs lie too far apart for the CPU to foresee, and may have left its cache.
            prefetch(start + f.integer("block") * self.run, 0, tile.rows * self.run)
            rows = [(start + r * self.run).of(self._element) for r in range(tile.rows)]
            pace = Pace(width, f.integer("prefetch"), _UNROLL, [None] * tile.vectors)
            span, panel = (0, self.run * arithmetic.elements), Panel(weights, ahead)
            totals, panel = multiply_run(f, arithmetic, totals, rows, span, panel, pace)
            runs.carried = [*panel, *totals]
        reached: Pointer = runs.carried[1]
        target = self._products(f, first, point)
        for i, total in enumerate(runs.carried[2:]):
            r, v = divmod(i, tile.vectors)
            (target + (r * self.filter.points * width + v * f.lanes)).store(total)
        return reached

    def _transform_output(
        self, f: KernelFunction, number: Register, tile: Register, panel: Register
    ) -> None:
        (down, across), width = self.filter, self.tile.vectors * f.lanes
        with f.loop(0, width, f.lanes) as columns:
            products = self._products(f, tile, 0) + columns.index
            results = self._scratch(f, "results") + columns.index

            def column(x: int) -> list[Register]:
                points = range(x, down.inputs * across.inputs, across.inputs)
                return [(products + point * width).load(f.lanes) for point in points]

            probes = [f.constant(0, DType.float32, f.lanes)] * 2  # x * 0 is NaN unless x is finite
            for i, value in enumerate(self.filter.transform_output(f, column)):
                if self._is_exact:
                    value = self.filter.unscaled(value)
                else:
                    probes[i % 2] = f.math("fmuladd", value, 0.0, probes[i % 2])
                (results + i * width).store(value)
            if not self._is_exact:
                with f.when(probes[0].differs(probes[1]).any()):
                    square = self._square(f, number)
                    self._directly(f, square, results, panel * width + columns.index)

    def _directly(
        self, f: KernelFunction, square: Square, results: Pointer, column: Register
    ) -> None:
        """One vector of a tile's results from the `taps`, which are the weights as they came."""
        side, width = self.filter.across.outputs, self.tile.vectors * f.lanes
        line, pixel = f.integer("y.source"), f.integer("x.source")
        columns = (f.constant(range(f.lanes)) + column) * f.integer("taps.o")
        mask = f.first_lanes(f.integer("columns") - column)
        with f.loop(0, self.filter.outputs) as places:
            (results + places.index * width).store(f.constant(0, DType.float32, f.lanes))
        with (
            f.loop(0, f.integer("y.taps")) as down,
            f.loop(0, f.integer("x.taps")) as across,
            f.loop(0, f.integer("channels")) as channels,
        ):
            offset = down.index * f.integer("taps.y") + across.index * f.integer("taps.x")
            taps = f.pointer("taps", self.dtype) + (offset + channels.index * f.integer("taps.c"))
            weights = taps.gather(columns, mask).to(DType.float32)
            corner = square.corner + (down.index * line + across.index * pixel + channels.index)
            with f.loop(0, square.height) as ys, f.loop(0, square.width) as xs:
                total = results + (ys.index * side + xs.index) * width
                top, left = ys.index * f.integer("y.stride"), xs.index * f.integer("x.stride")
                x = corner[top * line + left * pixel].to(DType.float32)
                total.store(f.math("fmuladd", x, weights, total.load(f.lanes)))

    def _finish(self, f: KernelFunction, square: Square, panel: Register) -> None:
        side, width = self.filter.across.outputs, self.tile.vectors * f.lanes
        with f.loop(0, square.height) as ys, f.loop(0, square.width) as xs:
            row = square.row + ys.index * f.integer("y.rows") + xs.index * f.integer("x.rows")
            results = self._scratch(f, "results") + (ys.index * side + xs.index) * width
            ahead = (row + f.integer("x.rows") * self._places_ahead).lesser(f.integer("last.row"))
            self.epilogue.prefetch(f, ahead, panel * width, width)
            made = []
            for offset in range(0, width, f.lanes):
                column = panel * width + offset
                left = f.integer("columns") - column
                mask = f.first_lanes(left) if self.has_ragged_columns else None
                made.append(Made((results + offset).load(f.lanes), row, column, mask))
            self.epilogue.finish_together(f, made)
