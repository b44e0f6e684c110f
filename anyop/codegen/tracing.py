"""Turns op bodies into formulas, by calling them on a namespace that only records.

A kernel generator compiles the formula, so no backend restates what an elementwise op means.

Half types are only ever converted. Each op widens its operands to float32 and rounds its result, as
on any other namespace, so a formula has every rounding that the model asks for.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from ..framework import Array, DType, Kind, Namespace, Node, Op, TensorType, Value
from ..framework.errors import UnsupportedError
from ..framework.evaluate import apply
from . import gaussian

COMPARISONS = frozenset(("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"))
#: Functions that combine all the elements of a row. Only a row's op, such as Softmax, has them.
REDUCTIONS = frozenset(("sum", "mean", "max", "min"))
_PREDICATES = COMPARISONS | {"isnan", "isinf", "isfinite"}


class Untraceable(UnsupportedError):
    """The body does something that a formula cannot say, so it has to run on arrays."""


class Instruction(NamedTuple):
    """One line of a formula: an array API function, or "input", "constant" or "lookup"."""

    function: str
    dtype: DType
    arguments: tuple[int, ...] = ()  # earlier instructions
    detail: Any = None  # which input; the bytes of a constant or a table; a keyword's value

    @property
    def values(self) -> np.ndarray:
        """The elements of a constant or a table."""
        return np.frombuffer(self.detail, self.dtype.numpy)


#: Instructions in order. The last one is the result.
Formula = tuple[Instruction, ...]


def lines_for(formula: Formula, wanted: int, leaves: Container[int] = ()) -> list[int]:
    """`wanted` and all that it needs, depth first, which keeps few values alive at a time.

    The arguments of `leaves` are not needed. Formulas can be too deep to follow by recursion.
    """
    done: dict[int, None] = {}
    pending = [wanted]
    while pending:
        arguments = () if pending[-1] in leaves else formula[pending[-1]].arguments
        if missing := [index for index in arguments if index not in done]:
            pending.append(missing[0])
        else:
            done[pending.pop()] = None
    return list(done)


def _operator(function: str, *, reflected: bool = False) -> Callable[..., Traced]:
    def method(self: Traced, *others: Array) -> Traced:
        operands = (*others, self) if reflected else (self, *others)
        return self.xp.record(function, *operands)

    return method


class Traced:
    """Stands for every element of an array at once."""

    __array_ufunc__ = None  # makes NumPy's scalars leave arithmetic to the methods here

    def __init__(self, xp: Recorder, index: int, dtype: DType) -> None:
        self.xp, self.index, self.dtype = xp, index, dtype

    def __bool__(self) -> NoReturn:
        raise Untraceable("the body branches on an element")

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim") and self.xp.row_rank:
            # A row's kernel serves every length, so a body sees only that axes are not empty.
            return (2,) * self.xp.row_rank if name == "shape" else self.xp.row_rank
        if name.startswith("_"):
            raise AttributeError(name)
        raise Untraceable(f"the body reads an array's {name}")

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __floordiv__ = _operator("floor_divide")
    __rfloordiv__ = _operator("floor_divide", reflected=True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __and__ = __rand__ = _operator("bitwise_and")
    __or__ = __ror__ = _operator("bitwise_or")
    __xor__ = __rxor__ = _operator("bitwise_xor")
    __lshift__ = _operator("bitwise_left_shift")
    __rlshift__ = _operator("bitwise_left_shift", reflected=True)
    __rshift__ = _operator("bitwise_right_shift")
    __rrshift__ = _operator("bitwise_right_shift", reflected=True)
    __neg__, __invert__ = _operator("negative"), _operator("bitwise_invert")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]


class Recorder(Namespace):
    """A namespace whose functions add lines to a formula. Its dtype objects are anyop's own."""

    def __init__(self, row_rank: int = 0) -> None:
        super().__init__(None)
        self.row_rank = row_rank  # the rank that the body of a row's op is told of
        self._instructions: dict[Instruction, int] = {}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return DType[name] if name in DType.__members__ else partial(self.record, name)

    @property
    def instructions(self) -> Formula:
        return tuple(self._instructions)

    def instruction(self, instruction: Instruction) -> Traced:
        return Traced(
            self,
            self._instructions.setdefault(instruction, len(self._instructions)),
            instruction.dtype,
        )

    def record(self, function: str, *operands: Array, **options: Any) -> Traced:
        """A call of an array API function. Python numbers take the dtype of the arrays."""
        is_number = [isinstance(x, int | float | np.generic) for x in operands]
        arrays = [x for x in operands[function == "where" :] if isinstance(x, Traced)]
        if len(arrays) + sum(is_number) + (function == "where") != len(operands) or not arrays:
            raise Untraceable(f"the body calls {function}")
        if options and not (function in REDUCTIONS and self.row_rank):
            raise Untraceable(f"the body calls {function} with {', '.join(options)}")
        dtype = arrays[0].dtype
        if any(x.dtype is not dtype for x in arrays):
            raise Untraceable(f"the body calls {function} on mixed dtypes")
        if dtype.is_half:
            raise Untraceable(f"the body calls {function} on {dtype}")
        indices = (x if isinstance(x, Traced) else self.constant(x, dtype) for x in operands)
        result = DType.bool if function in _PREDICATES else dtype
        return self.instruction(Instruction(function, result, tuple(x.index for x in indices)))

    def formula(self, result: Traced) -> Formula:
        """The instructions that `result` depends on."""
        instructions, live = self.instructions, {result.index}
        for index in range(result.index, -1, -1):
            if index in live:
                live.update(instructions[index].arguments)
        moved = {old: new for new, old in enumerate(sorted(live))}
        return tuple(
            instructions[old]._replace(
                arguments=tuple(moved[i] for i in instructions[old].arguments)
            )
            for old in moved
        )

    def find_dtype(self, dtype: DType) -> DType:
        if (dtype.is_narrow and not dtype.is_half) or dtype.kind is Kind.COMPLEX:
            raise Untraceable(f"formulas have no {dtype}")
        return dtype

    def constant(self, values: ArrayLike, dtype: DType | None = None) -> Traced:
        array = np.asarray(values, dtype.numpy if dtype else None)
        if array.size != 1:
            raise Untraceable("the body makes an array")
        return self.instruction(
            Instruction("constant", self.native(DType.of(array.dtype)), (), array.tobytes())
        )

    def filled(self, shape: tuple[int, ...], value: complex, like: Array) -> Traced:
        return self.constant(value, like.dtype)

    def astype(self, x: Traced, dtype: DType, *, copy: bool = True) -> Traced:
        if x.dtype is dtype:
            return x
        if (x.dtype.is_half or dtype.is_half) and DType.float32 not in (x.dtype, dtype):
            x = self.astype(x, DType.float32)
        return self.instruction(Instruction("astype", self.native(dtype), (x.index,)))

    def narrow(self, x: Traced, dtype: DType) -> Traced:
        if dtype.is_half and x.dtype is DType.float64:
            raise Untraceable(f"by way of float32, float64 would be rounded twice to {dtype}")
        return self.astype(x, dtype)

    def lookup(self, table: np.ndarray, indices: Traced) -> Traced:
        dtype = self.native(DType.of(table.dtype))
        return self.instruction(Instruction("lookup", dtype, (indices.index,), table.tobytes()))

    def multiply_add(self, a: Array, b: Array, c: Array) -> Traced:
        return self.record("multiply_add", a, b, c)

    def erf(self, x: Traced) -> Array:
        return gaussian.erf(self, x) if x.dtype is DType.float32 else super().erf(x)

    def normal_cdf(self, x: Traced) -> Array:
        return gaussian.normal_cdf(self, x) if x.dtype is DType.float32 else super().normal_cdf(x)

    def multiply_q31(self, a: Array, b: Array, *, rounds: bool) -> Traced:
        return self.record("multiply_q31", a, b, rounds << 30)

    def holds(self, condition: Array) -> NoReturn:
        raise Untraceable("the body checks its elements")


class Link(NamedTuple):
    """One op of a chain. `arguments` count the head, then the operands, then earlier links."""

    op: Op
    arguments: tuple[int | None, ...]
    dtype: DType


@dataclass(frozen=True)
class OpChain:
    """Elementwise ops applied to one value, the head, with `arity` further operands."""

    links: tuple[Link, ...]
    arity: int

    @staticmethod
    def of(op: Op, dtype: DType, arity: int = 0) -> OpChain:
        """`op(head, *operands)`, which gives `dtype`."""
        return OpChain((Link(op, tuple(range(arity + 1)), dtype),), arity)

    @staticmethod
    def of_nodes(nodes: Sequence[Node], head: Value, operands: Sequence[Value]) -> OpChain:
        index = {v: i for i, v in enumerate([head, *operands, *(node.output for node in nodes)])}
        links = (
            Link(node.op, tuple(v and index[v] for v in node.inputs), node.output.dtype)  # type: ignore[misc]
            for node in nodes
        )
        return OpChain(tuple(links), len(operands))

    def __call__(self, xp: Namespace, head: Array, *operands: Array) -> Array:
        values = [head, *operands]
        for op, arguments, dtype in self.links:
            inputs = [None if i is None else values[i] for i in arguments]
            values += apply(op, xp, inputs, [TensorType(dtype, None)])
        return values[-1]


@lru_cache(maxsize=1024)
def trace(
    chains: tuple[OpChain, ...], inputs: tuple[DType, ...], row_rank: int = 0
) -> Formula | str:
    """The formula of `chains`, each of which takes the result of the last as its head.

    `inputs` has the dtypes of the first head and then of every chain's operands. If a body
    cannot be traced, the result is the reason.
    """
    xp = Recorder(row_rank)
    try:
        value, *operands = (
            xp.instruction(Instruction("input", xp.native(each), (), i))
            for i, each in enumerate(inputs)
        )
        for chain in chains:
            value, operands = chain(xp, value, *operands[: chain.arity]), operands[chain.arity :]
    except Untraceable as reason:
        return str(reason)
    return xp.formula(value)
