"""A case: a small graph, its inputs, and what has to come out."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..framework import Builder, DType, Graph, Node, Op, SequenceType, TensorType, Trait, Value
from ..framework.errors import GraphError
from ..framework.types import differ
from ..ops.elementwise import Equal
from ..ops.support.terms import GraphTerm
from .declare import Call, Claim, Fixed, Formula, Operand, Rewritten, Same
from .memory import Memory
from .oracles import Caveat, by_oracles, is_subnormal, is_whole, map_tensors
from .state import other_inputs
from .tolerance import Expected, expect, widen

MEMORIES: tuple[Memory, ...] = ("plain", "strided", "read-only")


@dataclass(frozen=True)
class Case:
    """`expected` has an entry for each output tensor, and `excused` others for each caveat."""

    graph: Graph
    inputs: Mapping[str, Any]
    expected: list[Expected]
    excused: Mapping[str, list[Expected]] = field(default_factory=dict)
    memory: Memory = "plain"  # how the inputs lie in memory
    later: Sequence[Case] = ()  # the same graph on other inputs, for the runs after the first

    @property
    def arrays(self) -> list[np.ndarray]:
        """The inputs and the constants."""
        constants = (value.constant for value in self.graph.values())
        return [*flatten(self.inputs.values()), *flatten(constants)]

    @property
    def fingerprint(self) -> str:
        """Tells whether two runs really had the same case."""
        return digest(self.arrays, str(self.graph))

    @property
    def is_random(self) -> bool:
        return any(Trait.IMPURE in node.op.traits for node in self.graph.nodes)


def flatten(values: Iterable[Any]) -> Iterator[Any]:
    """The tensors among tensors, sequences and absent optionals."""
    for value in values:
        if value is not None:
            yield from value if isinstance(value, list) else [value]


def digest(arrays: Iterable[np.ndarray], text: str = "") -> str:
    """A short hash of values, to which all NaNs are alike and so are both zeros."""
    hashed = hashlib.sha256(text.encode())
    for x in arrays:
        values = np.where(x != x, np.nan, x.astype(complex) + 0) if x.dtype.kind in "fcV" else x
        hashed.update(f"{x.dtype}{x.shape}".encode() + values.tobytes())
    return hashed.hexdigest()[:16]


def make_case(
    claim: Claim,
    is_input: Callable[[], bool] = lambda: False,
    *,
    is_symbolic: bool = False,
    memory: Memory = "plain",
    runs_again: bool = True,
) -> Callable[[], Case]:
    """Build the graph now, which the ops may refuse, and return a function that asks the oracles.

    `is_input` decides for each array after the first. With `is_symbolic`, the graph knows only
    the rank of its first input. With `runs_again`, the case has other inputs for a second run.
    """
    if isinstance(claim, Formula):
        return _formula_case(claim, is_input, memory)
    call = claim.call if isinstance(claim, Rewritten) else claim
    call = Call(Equal(), *call) if isinstance(call, Same) else call
    static = _Assembler(is_input)
    typed = static.finish(call)
    decisions = iter(static.decisions)
    late = _Assembler(lambda: next(decisions), is_symbolic=is_symbolic, hosts=True)
    graph = late.finish(call)

    def case_on(rewritten: Graph, feeds: Mapping[str, Any]) -> Case:
        """`feeds` are the inputs of `typed`, which lacks those that are hosted attributes."""

        def ask(caveat: Caveat | None = None) -> list[Expected]:
            if isinstance(claim, Same):
                (output,) = typed.outputs.values()
                return [expect(np.ones(output.tensor.sizes, bool), output.dtype)]
            return list(flatten(by_oracles(typed, list(feeds.values()), static.spelt, caveat)))

        inputs = late.feeds | dict(zip(late.operand_names, feeds.values(), strict=True))
        case = Case(rewritten, inputs, ask(), memory=memory)
        _check_types(graph, case.expected)
        return replace(case, excused={str(caveat): ask(caveat) for caveat in _caveats(case)})

    def finish() -> Case:
        rewritten = claim.passes(graph) if isinstance(claim, Rewritten) else graph
        case = case_on(rewritten, static.feeds)
        _check_types(typed, case.expected)
        # A law holds for matching inputs only.
        if isinstance(claim, Same) or not static.feeds or not runs_again:
            return case
        others = other_inputs(typed, static.spelt, static.feeds, resizes=is_symbolic)
        return replace(case, later=[case_on(rewritten, others)])

    return finish


def _formula_case(
    claim: Formula, is_input: Callable[[], bool], memory: Memory
) -> Callable[[], Case]:
    assembler = _Assembler(is_input)
    values = [assembler.value(each) for each in claim.operands]
    made = claim.function(*(value and GraphTerm(value, assembler.build) for value in values))
    outputs = [term.value for term in (made if isinstance(made, tuple) else (made,))]
    graph = assembler.build.finish({f"y{i}": value for i, value in enumerate(outputs)}, "case")

    def finish() -> Case:
        results = claim.oracle(*(map_tensors(widen, x) for x in claim.operands))
        pairs = zip(results if isinstance(results, tuple) else (results,), outputs, strict=True)
        expected = [expect(result, value.dtype) for result, value in pairs]
        _check_types(graph, expected)
        return Case(graph, assembler.feeds, expected, memory=memory)

    return finish


def result_type(call: Call) -> TensorType:
    return next(iter(_Assembler(lambda: False).finish(call).outputs.values())).tensor


def _caveats(case: Case) -> Iterator[Caveat]:
    """The caveats that may bear on `case`."""
    met = [
        *(Expected(DType.of(x.dtype), widen(x), np.zeros(())) for x in case.arrays),
        *case.expected,
    ]
    if any(is_subnormal(each).any() for each in met):
        yield Caveat.FLUSHES_SUBNORMALS
    # The caveat only takes away the exactness of a convolution of whole numbers.
    has_conv = any(node.op.name == "Conv" for node in case.graph.nodes)
    if has_conv and all(is_whole(each.value) for each in met[: -len(case.expected)]):
        yield Caveat.TRANSFORMS_CONVOLUTIONS


def _check_types(graph: Graph, expected: list[Expected]) -> None:
    outputs = list(graph.outputs.values())
    if all(isinstance(value.type, TensorType) for value in outputs):
        for value, each in zip(outputs, expected, strict=True):
            shape = each.value.shape
            dims = value.tensor.dims(len(shape))
            if len(dims) != len(shape) or any(map(differ, dims, shape)):
                fact = f"the type rule says {value.type}, but the oracle gives {list(shape)}"
                raise GraphError(fact, hint=str(graph))


class _Assembler:
    """Turns nested calls into a graph. An array or call that is used twice is one value."""

    def __init__(
        self, is_input: Callable[[], bool], *, is_symbolic: bool = False, hosts: bool = False
    ) -> None:
        self.build = Builder()
        self.feeds: dict[str, Any] = {}
        self.operand_names: list[str] = []  # of the inputs that are no hosted attributes
        self.spelt: dict[Node, Op] = {}
        self.decisions: list[bool] = []
        self._is_input = is_input
        self._is_symbolic = is_symbolic
        self._hosts = hosts
        self._values: dict[int, Value] = {}

    def finish(self, call: Call) -> Graph:
        outputs = self._node(call).outputs
        return self.build.finish({f"y{i}": value for i, value in enumerate(outputs)}, "case")

    def _node(self, call: Call) -> Node:
        operands = [self.value(each) for each in call.operands]
        if self._hosts and call.hosted:
            hosted = {name: self._input(np.array(getattr(call.op, name))) for name in call.hosted}
            node = self.build.hosted(type(call.op), *operands, **call.op.attributes | hosted)
        else:
            node = self.build.node(call.op, operands)
            self.spelt[node] = call.op
        return node

    def value(self, operand: Operand) -> Value | None:
        if operand is None:
            return None
        if id(operand) not in self._values:
            self._values[id(operand)] = self._new_value(operand)
        return self._values[id(operand)]

    def _new_value(self, operand: np.ndarray | list[np.ndarray] | Call | Fixed) -> Value:
        if isinstance(operand, Call):
            return self._node(operand).output
        if isinstance(operand, Fixed):
            return self.build.constant(operand.array)
        if isinstance(operand, list):
            return self._operand_input(operand)
        if self.feeds:
            self.decisions.append(self._is_input())
            if not self.decisions[-1]:
                return self.build.constant(operand)
        return self._operand_input(np.asarray(operand))

    def _operand_input(self, x: np.ndarray | list[np.ndarray]) -> Value:
        value = self._input(x)
        self.operand_names.append(value.name)
        return value

    def _input(self, x: np.ndarray | list[np.ndarray]) -> Value:
        type = TensorType.of(x[0] if isinstance(x, list) else x)
        if isinstance(x, list) or (self._is_symbolic and not self.feeds):
            type = type.reshaped((None,) * len(type.sizes))
        name = f"x{len(self.feeds)}"
        self.feeds[name] = x
        return self.build.input(name, SequenceType(type) if isinstance(x, list) else type)
