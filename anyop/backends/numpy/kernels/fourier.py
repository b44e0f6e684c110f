"""The fast Fourier transform, of as many signals at once as a vector has lanes.

Let A[k, s] be the transform, of length l, of the elements s, s + n/l, s + 2n/l and so on of a
signal of length n. With l = 1 that is the signal, and with l = n its spectrum. A pass multiplies l
by a factor r of n. With m = n / (l * r) and w the first of the n roots of unity,

    A'[k, s] = sum over b < r of w^(b * k * m) * A[k % l, s + b * m]

This is Stockham's order, which needs no reversal of digits.
"""

from __future__ import annotations

from dataclasses import dataclass

from ..native.compiler import KernelFunction
from ..native.ir import Index, Pointer, Register
from .epilogue import Access, blocks
from .routines import store_from


@dataclass(frozen=True)
class Fourier:
    """Each row and column is a signal, whose numbers are `name.step` and parts `name.part` apart.

    `factors` lists `passes` factors of `length`, and `roots` its roots of unity. A thread has two
    arrays of `length` complex vectors in `spectra`.
    """

    source: Access
    source_parts: int
    is_mirrored: bool  # whether the source lacks its second half, the conjugate of the first
    result: Access
    result_parts: int

    family = "fourier"

    def generate(self, f: KernelFunction) -> None:
        first = f.pointer("spectra", self.source.dtype, writes=True)
        first += f.thread * f.integer("spectra.stride")
        second = first + f.integer("length") * (2 * f.lanes)
        with blocks(f) as (row, left, right), f.loop(left, right, f.lanes) as columns:
            mask = f.first_lanes(right - columns.index)
            self._load(f, first, row, columns.index, mask)
            with f.loop(0, f.integer("passes"), carry=[first, second, f.constant(1)]) as passes:
                old, new, done = passes.carried
                factor = f.pointer("factors")[passes.index]
                _combine(f, old, new, done, factor)
                passes.carried = [new, old, done * factor]
            self._store(f, passes.carried[0], row, columns.index, mask)

    def _load(
        self, f: KernelFunction, signal: Pointer, row: Register, column: Register, mask: Register
    ) -> None:
        length, zero = f.integer("length"), f.constant(0, signal.dtype, f.lanes)
        with f.loop(0, length) as along:
            _put(signal, along.index, [zero, zero])
            is_image = (along.index * 2 > length) & int(self.is_mirrored)
            position = is_image.where(length - along.index, along.index)
            with f.when(position < f.integer("source.count")):
                start = self.source.row(f, row) + position * f.integer("source.step")
                starts = [start + f.integer("source.part") * i for i in range(self.source_parts)]
                real, *others = (self.source.load_from(f, each, column, mask) for each in starts)
                _put(signal, along.index, [real, *(is_image.where(y * -1, y) for y in others)])

    def _store(
        self, f: KernelFunction, spectrum: Pointer, row: Register, column: Register, mask: Register
    ) -> None:
        scale = f.constant(1, spectrum.dtype) / f.integer("divisor").to(spectrum.dtype)
        with f.loop(0, f.integer("result.count")) as along:
            start = self.result.row(f, row, writes=True) + along.index * f.integer("result.step")
            for i, part in enumerate(_get(spectrum, along.index, f.lanes)[: self.result_parts]):
                place = start + f.integer("result.part") * i
                store_from(f, self.result, place, part * scale, column, mask)


def _combine(f: KernelFunction, old: Pointer, new: Pointer, l: Register, r: Register) -> None:  # noqa: E741
    """One pass, in the letters of the formula above."""
    n, roots = f.integer("length"), f.pointer("roots", old.dtype)
    m = n // (l * r)
    with f.loop(0, l) as low, f.loop(low.index, l * r, l) as k, f.loop(0, m) as s:
        first, turn = low.index * m * r + s.index, k.index * m
        with f.loop(1, r, carry=[turn, *_get(old, first, f.lanes)]) as b:
            power, real, imaginary = b.carried
            x, y = _get(old, first + b.index * m, f.lanes)
            cosine, sine = roots[power * 2], roots[power * 2 + 1]
            real = f.math("fmuladd", x, cosine, f.math("fmuladd", y, sine * -1, real))
            imaginary = f.math("fmuladd", y, cosine, f.math("fmuladd", x, sine, imaginary))
            b.carried = [(power + turn < n).where(power + turn, power + turn - n), real, imaginary]
        _put(new, turn + s.index, b.carried[1:])


def _get(numbers: Pointer, index: Index, lanes: int) -> list[Register]:
    return [(numbers + (index * 2 + part) * lanes).load(lanes) for part in range(2)]


def _put(numbers: Pointer, index: Index, parts: list[Register]) -> None:
    for part, value in enumerate(parts):
        (numbers + (index * 2 + part) * value.lanes).store(value)
