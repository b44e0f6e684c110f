"""Writes LLVM IR as text, with Python's operators and `with` blocks.

Text is ten times quicker to make than llvmlite's objects, and a model's kernels are made on its
first call. No IR passes run, so what is written here is what gets compiled.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from typing import Any, TypeAlias

import numpy as np

from ....framework import DType, Kind

Operand: TypeAlias = "Register | int | float"
Index: TypeAlias = "Register | int"


def type_name(dtype: DType, lanes: int = 0) -> str:
    """A half type is held as its bits, and has no arithmetic until it is converted."""
    if dtype.kind is Kind.FLOAT and not dtype.is_half:
        element = {32: "float", 64: "double"}[dtype.bits]
    else:
        element = "i1" if dtype is DType.bool else f"i{dtype.bits}"
    return f"<{lanes} x {element}>" if lanes else element


def _binary(for_float: str, for_signed: str, for_unsigned: str = "") -> Callable[..., Register]:
    def method(self: Register, other: Operand) -> Register:
        a, b = self.f.alike(self, other)
        choices = {Kind.FLOAT: for_float, Kind.SIGNED: for_signed}
        instruction = choices.get(a.dtype.kind, for_unsigned or for_signed)
        dtype = DType.bool if "cmp" in instruction else a.dtype
        return self.f.value(f"{instruction} {a}, {b.name}", dtype, a.lanes)

    return method


@dataclass(frozen=True, eq=False)
class Register:
    """A scalar, or a vector of `lanes`. A scalar that meets a vector is broadcast."""

    f: Function
    name: str
    dtype: DType
    lanes: int = 0

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__ = __radd__ = _binary("fadd", "add")
    __sub__ = _binary("fsub", "sub")
    __mul__ = __rmul__ = _binary("fmul", "mul")
    __truediv__ = _binary("fdiv", "")
    __floordiv__, __mod__ = _binary("", "udiv"), _binary("", "urem")  # of what is not negative
    __and__, __or__, __xor__ = _binary("", "and"), _binary("", "or"), _binary("", "xor")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "ashr", "lshr")
    __lt__ = _binary("fcmp olt", "icmp slt", "icmp ult")
    __le__ = _binary("fcmp ole", "icmp sle", "icmp ule")
    __gt__ = _binary("fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = _binary("fcmp oge", "icmp sge", "icmp uge")
    equals, differs = _binary("fcmp oeq", "icmp eq"), _binary("fcmp une", "icmp ne")

    def __invert__(self) -> Register:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a register has no value until the code runs")

    def splat(self, lanes: int) -> Register:
        if self.lanes or not lanes:
            return self
        vector = type_name(self.dtype, lanes)
        first = self.f.value(f"insertelement {vector} poison, {self}, i32 0", self.dtype, lanes)
        return first.shuffled([0] * lanes)

    def shuffled(self, order: Sequence[int], following: Register | None = None) -> Register:
        """The lanes that `order` names. Numbers past the last lane name those of `following`."""
        picks = self.f.constant(order, DType.int32)
        second = f"{self.type} poison" if following is None else following
        text = f"shufflevector {self}, {second}, {picks}"
        return self.f.value(text, self.dtype, len(order))

    def bits_as(self, dtype: DType) -> Register:
        lanes = (self.lanes or 1) * self.dtype.bits // dtype.bits if self.lanes else 0
        return self.f.value(f"bitcast {self} to {type_name(dtype, lanes)}", dtype, lanes)

    def to(self, dtype: DType) -> Register:
        """The same numbers in another type. Floats must be in the range of an integer type."""
        source, target = self.dtype, type_name(dtype, self.lanes)
        if source is dtype:
            return self
        if source.is_half:
            return self.f.widened(self).to(dtype)
        if dtype.is_half:
            return self.f.narrowed(self.to(DType.float32), dtype)
        if dtype is DType.bool:
            return self.differs(0)
        if target == self.type:
            return Register(self.f, self.name, dtype, self.lanes)
        is_signed = source.kind is Kind.SIGNED
        grows = source is DType.bool or dtype.bits > source.bits
        if Kind.FLOAT not in (source.kind, dtype.kind):
            instruction = ("sext" if is_signed else "zext") if grows else "trunc"
        elif source.kind is dtype.kind:
            instruction = "fpext" if grows else "fptrunc"
        elif min(source.bits, dtype.bits) < 32:  # vector units convert only whole words
            return self.to(DType.int32).to(dtype)
        elif dtype.kind is Kind.FLOAT:
            instruction = "sitofp" if is_signed else "uitofp"
        else:
            instruction = "fptosi" if dtype.kind is Kind.SIGNED else "fptoui"
        return self.f.value(f"{instruction} {self} to {target}", dtype, self.lanes)

    def where(self, a: Operand, b: Operand) -> Register:
        """`a` in the lanes where this condition holds, and `b` in the others."""
        x, y = (each.splat(self.lanes) for each in self.f.alike(a, b))
        return self.f.value(f"select {self}, {x}, {y}", x.dtype, x.lanes)

    def any(self) -> Register:
        """Whether this condition holds in any lane."""
        if not self.lanes:
            return self
        bits = self.f.pure(f"bitcast {self} to i{self.lanes}")
        return self.f.value(f"icmp ne i{self.lanes} {bits}, 0", DType.bool)

    def greater(self, other: Operand) -> Register:
        return (self > other).where(self, other)

    def lesser(self, other: Operand) -> Register:
        return (self < other).where(self, other)


@dataclass(frozen=True, eq=False)
class Pointer:
    """An address of elements of `dtype`. What it points to may not change if it is `read_only`."""

    f: Function
    name: str
    dtype: DType
    read_only: bool = True

    def __str__(self) -> str:
        return f"ptr {self.name}"

    @property
    def _stored(self) -> DType:
        return DType.uint8 if self.dtype is DType.bool else self.dtype

    def __add__(self, offset: Index) -> Pointer:
        index = offset if isinstance(offset, Register) else f"i64 {offset}"
        name = self.f.pure(f"getelementptr {type_name(self._stored)}, {self}, {index}")
        return Pointer(self.f, name, self.dtype, self.read_only)

    def __getitem__(self, offset: Index) -> Register:
        return (self + offset).load()

    def step(self, offset: Index) -> Pointer:
        """`self + offset`, hidden from LLVM. It would hoist each address of an unrolled walk out of
        the enclosing loop, and run out of registers."""
        name = self.f.impure(f'call ptr asm sideeffect "", "=r,0"({self + offset})')
        return replace(self, name=name, read_only=False)

    def in_order(self) -> Pointer:
        """The same address, whose loads stay where they are written."""
        return replace(self, read_only=False)

    def of(self, dtype: DType) -> Pointer:
        return Pointer(self.f, self.name, dtype, self.read_only)

    def load(self, lanes: int = 0, mask: Register | None = None) -> Register:
        """A scalar, or `lanes` neighbours. Lanes outside `mask` are zero, and are not touched."""
        f, dtype = self.f, self._stored
        if mask is not None:
            zero = f.constant(0, dtype, lanes)
            loaded = f.call("llvm.masked.load", dtype, lanes, self, mask, zero, suffix=".p0")
            return loaded.to(self.dtype)
        text = f"load {type_name(dtype, lanes)}, {self}, align 1"
        name = f.pure(f"{text}, !invariant.load !{{}}") if self.read_only else f.impure(text)
        return Register(f, name, dtype, lanes).to(self.dtype)

    def store(self, value: Register, mask: Register | None = None) -> None:
        value = value.to(self._stored)
        if mask is None:
            self.f.emit(f"store {value}, {self}, align 1")
        else:
            self.f.invoke(f"llvm.masked.store.{mangled(value)}.p0", value, self, mask)

    def gather(self, offsets: Register, mask: Register | None = None) -> Register:
        lanes, zero = offsets.lanes, self.f.constant(0, self._stored, offsets.lanes)
        places, suffix = self._places(offsets, mask), f".v{lanes}p0"
        loaded = self.f.call(
            "llvm.masked.gather", self._stored, lanes, *places, zero, suffix=suffix
        )
        return loaded.to(self.dtype)

    def scatter(self, offsets: Register, value: Register, mask: Register | None = None) -> None:
        value = value.to(self._stored)
        name = f"llvm.masked.scatter.{mangled(value)}.v{value.lanes}p0"
        self.f.invoke(name, value, *self._places(offsets, mask))

    def _places(self, offsets: Register, mask: Register | None) -> tuple[str, Register]:
        every = self.f.constant(1, DType.bool, offsets.lanes)
        return f"<{offsets.lanes} x ptr> {(self + offsets).name}", every if mask is None else mask

    def prefetch(self) -> None:
        """Start a read into the second-level cache. It never faults."""
        self.f.invoke("llvm.prefetch.p0", self, "i32 0", "i32 2", "i32 1")


def mangled(value: Register) -> str:
    """A type as the names of intrinsics spell it."""
    letter = "i" if type_name(value.dtype).startswith("i") else "f"
    return f"{f'v{value.lanes}' if value.lanes else ''}{letter}{value.dtype.bits}"


@dataclass
class Loop:
    """Assign to `carried` what the next turn starts from. Afterwards it has the last values."""

    index: Register
    carried: list[Any]


class Function:
    """One function being written. Within a block, a pure instruction is written only once."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.preamble: dict[str, None] = {}  # declarations and tables
        self.block = "entry"
        self._known: dict[str, str] = {}
        self._kept: dict[str, str] = {}  # what each new block starts by knowing
        self._reserved: list[str] = []
        self._count = 0

    def text(self, name: str, parameters: str) -> str:
        attributes = 'nounwind "min-legal-vector-width"="512"'
        header = f"define void @{name}({parameters}) {attributes} {{\nentry:"
        return "\n".join([*self.preamble, header, *self._reserved, *self.lines, "ret void\n}\n"])

    def fresh(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def emit(self, line: str) -> None:
        self.lines.append(line)

    def impure(self, instruction: str) -> str:
        name = self.fresh("%v")
        self.emit(f"{name} = {instruction}")
        return name

    def pure(self, instruction: str) -> str:
        if instruction not in self._known:
            self._known[instruction] = self.impure(instruction)
        return self._known[instruction]

    def value(self, instruction: str, dtype: DType, lanes: int = 0) -> Register:
        return Register(self, self.pure(instruction), dtype, lanes)

    def constant(self, value: Any, dtype: DType = DType.int64, lanes: int = 0) -> Register:
        """A number, in each of `lanes`; or a sequence, as a vector."""
        element = type_name(dtype)
        if isinstance(value, Sequence):
            items = ", ".join(f"{element} {_literal(each, dtype)}" for each in value)
            return Register(self, f"<{items}>", dtype, len(value))
        literal = _literal(value, dtype)
        return Register(self, f"splat ({element} {literal})" if lanes else literal, dtype, lanes)

    def widened(self, x: Register) -> Register:
        """A half type as float32. How is up to a subclass, which knows the instruction set."""
        raise NotImplementedError

    def narrowed(self, x: Register, dtype: DType) -> Register:
        """float32 rounded to a half type."""
        raise NotImplementedError

    def table(self, values: np.ndarray) -> Pointer:
        name, dtype = self.fresh("@table"), DType.of(values.dtype)
        items = self.constant(values.tolist(), dtype).name[1:-1]
        self.preamble[
            f"{name} = private constant [{len(values)} x {type_name(dtype)}] [{items}]"
        ] = None
        return Pointer(self, name, dtype)

    def stack(self, dtype: DType, count: int) -> Pointer:
        """Memory for `count` elements. It is reserved once, however often this place is reached."""
        name = self.fresh("%v")
        self._reserved.append(f"{name} = alloca {type_name(dtype)}, i32 {count}, align 64")
        return Pointer(self, name, dtype, read_only=False)

    def alike(self, *operands: Operand) -> list[Register]:
        """The operands as registers of one type, that of the first register among them."""
        registers = [each for each in operands if isinstance(each, Register)]
        lanes = max(each.lanes for each in registers)
        return [
            x.splat(lanes)
            if isinstance(x, Register)
            else self.constant(x, registers[0].dtype, lanes)
            for x in operands
        ]

    def call(
        self, name: str, dtype: DType, lanes: int, *arguments: object, suffix: str | None = ""
    ) -> Register:
        """An intrinsic, whose name gains the result's type and `suffix` unless that is None."""
        result = Register(self, "", dtype, lanes)
        name = name if suffix is None else f"{name}.{mangled(result)}{suffix}"
        is_pure = all(x.read_only for x in arguments if isinstance(x, Pointer))
        write = self.pure if is_pure else self.impure
        return Register(self, write(self._call(result.type, name, arguments)), dtype, lanes)

    def math(self, name: str, *operands: Operand) -> Register:
        """An intrinsic whose operands and result have one type."""
        first, *rest = self.alike(*operands)
        return self.call(f"llvm.{name}", first.dtype, first.lanes, first, *rest)

    def invoke(self, name: str, *arguments: object) -> None:
        """An intrinsic that has no result."""
        self.emit(self._call("void", name, arguments))

    def _call(self, result: str, name: str, arguments: Sequence[object]) -> str:
        types = (
            x.type if isinstance(x, Register) else str(x).rpartition(" ")[0] for x in arguments
        )
        self.preamble[f"declare {result} @{name}({', '.join(types)})"] = None
        return f"call {result} @{name}({', '.join(map(str, arguments))})"

    def start(self, label: str) -> None:
        self.emit(f"{label}:")
        self.block, self._known = label, dict(self._kept)

    @contextmanager
    def keeping(self) -> Iterator[None]:
        """Within this, loops and branches reuse the pure values of the present block.

        That is not the rule, because each such value takes a register for all that time.
        """
        outer, self._kept = self._kept, dict(self._known)
        yield
        self._kept = outer

    def in_turns(self, writers: Iterable[Callable[[], Register]]) -> list[Register]:
        """What each of `writers` gives. Unless they branch, their instructions alternate."""
        block, known, edges, results = self.block, self._known, [len(self.lines)], []
        for write in writers:
            if self.block == block:
                self._known = dict(known)  # so that none uses what another has written
            results.append(write())
            edges.append(len(self.lines))
        if self.block == block:
            turns = zip_longest(*(self.lines[start:end] for start, end in pairwise(edges)))
            self.lines[edges[0] :] = [line for turn in turns for line in turn if line]
        return results

    def branch(self, condition: Register, then: str, otherwise: str) -> None:
        self.emit(f"br {condition}, label %{then}, label %{otherwise}")

    @contextmanager
    def section(self) -> Iterator[str]:
        """Code that `leave_if` can leave early, given what this yields."""
        end = self.fresh("end")
        yield end
        self.emit(f"br label %{end}")
        self.start(end)

    def leave_if(self, condition: Register, section: str) -> None:
        stay = self.fresh("stay")
        self.branch(condition, section, stay)
        self.start(stay)

    @contextmanager
    def when(self, condition: Register) -> Iterator[None]:
        with self.section() as end:
            self.leave_if(~condition, end)
            yield

    @contextmanager
    def loop(
        self, start: Index, stop: Index, step: Index = 1, carry: Sequence[Register | Pointer] = ()
    ) -> Iterator[Loop]:
        """Like `range`. The test is at the bottom, behind a guard, as a compiler would put it."""
        first = start if isinstance(start, Register) else self.constant(start)
        initial, entry = [first, *carry], self.block
        body, after = self.fresh("loop"), self.fresh("after")
        self.branch(first < stop, body, after)
        self.start(body)
        phi_line = len(self.lines)
        inside = [self._renamed(each) for each in initial]
        loop = Loop(inside[0], inside[1:])
        yield loop
        following = [loop.index + step, *loop.carried]
        latch = self.block
        self.branch(following[0] < stop, body, after)

        def phis(names: list[Any]) -> list[str]:
            return [
                f"{new.name} = phi {getattr(new, 'type', 'ptr')} "
                f"[{a.name}, %{entry}], [{b.name}, %{latch}]"
                for new, a, b in zip(names, initial, following, strict=True)
            ]

        self.lines[phi_line:phi_line] = phis(inside)
        self.start(after)
        loop.index, *loop.carried = outside = [self._renamed(each) for each in initial]
        self.lines += phis(outside)

    def _renamed(self, value: Register | Pointer) -> Any:
        return replace(value, name=self.fresh("%v"))


def _literal(value: Any, dtype: DType) -> str:
    if dtype.kind is not Kind.FLOAT:
        return str(int(value))
    if dtype.is_half:
        return str(np.array(value, dtype.numpy).view(np.uint16))
    # LLVM spells a float as the bits of the double that equals it.
    return f"0x{struct.pack('>d', dtype.numpy.type(value)).hex()}"
