"""A loop over time round products and the routines that update a state."""

from __future__ import annotations

from dataclasses import dataclass

from ....codegen.routines import Routine
from ..native.compiler import Generator, KernelFunction
from ..native.ir import Pointer, Register
from .epilogue import Access, Mask, for_vectors
from .routines import Evaluation, store_from
from .teams import work_as_team


@dataclass(frozen=True)
class Recurrence:
    """A sequence is one direction for a `block` of items, and a unit is one of its `members`.

    A round is one of the products, of whose `product{i}.units` each member has a share, and then
    its routine. Each array has the strides `name.time`, `name.way` and `name.item`.
    """

    products: tuple[Generator, ...]
    routines: tuple[Routine, ...]
    arrays: tuple[Access, ...]

    family = "recurrence"

    def generate(self, f: KernelFunction) -> None:
        count, members = len(self.products), f.integer("members")

        def multiply(round: Register, part: Register) -> None:
            for i in range(count):
                with f.when((round % count).equals(i)):
                    self._multiply(f, i, sequence, part, round // count)

        def update(round: Register) -> None:
            turn = round // count
            time = (way < f.integer("forwards")).where(turn, f.integer("times") - 1 - turn)
            for i, routine in enumerate(self.routines):
                with f.when((round % count).equals(i)), f.loop(first, end) as items:
                    self._update(f, routine, {"time": time, "way": way, "item": items.index})

        with f.loop(f.begin, f.end) as units:
            sequence, member = units.index // members, units.index % members
            way, block = sequence // f.integer("blocks"), sequence % f.integer("blocks")
            first = block * f.integer("block")
            end = (first + f.integer("block")).lesser(f.integer("items"))
            words = f.pointer("teams", writes=True) + sequence * f.integer("teams.stride")
            work_as_team(f, words, member, members, f.integer("times") * count, multiply, update)

    def _multiply(
        self, f: KernelFunction, which: int, sequence: Register, part: Register, turn: Register
    ) -> None:
        """Every other turn goes backwards, and so starts with weights that are still in cache."""
        name = f"product{which}"
        units, stride = f.integer(f"{name}.units"), f.integer(f"{name}.stride")
        low, high = (sequence * units + n * units // f.integer("members") for n in (part, part + 1))
        with f.loop(low, high, stride) as onwards:
            begin, end = onwards.index, (onwards.index + stride).lesser(high)
            is_back = (turn & 1).equals(1)
            span = is_back.where(low + high - end, begin), is_back.where(low + high - begin, end)
            with f.part(name, *span):
                self.products[which].generate(f)

    def _update(self, f: KernelFunction, routine: Routine, where: dict[str, Register]) -> None:
        arrays = {array.name: array for array in self.arrays}

        def start_of(name: str) -> Pointer:
            start = f.pointer(name, arrays[name].dtype, writes=True)
            for axis, index in where.items():
                start += index * f.integer(f"{name}.{axis}")
            return start

        def body(column: Register, mask: Mask) -> None:
            inputs = {n: arrays[n].load_from(f, starts[n], column, mask) for n in routine.inputs}
            results = Evaluation(f, routine).given(inputs)
            for name in routine.named(""):
                store_from(f, arrays[name], starts[name], results[name], column, mask)

        starts = {name: start_of(name) for name in (*routine.inputs, *routine.named(""))}
        for_vectors(f, 0, f.integer("width"), body)
