"""A graph while it is being drawn, with each tensor's values in every run.

Each node is evaluated by its oracle as soon as it is added, so a draft is always valid.

The tolerance of a result deep in the graph is measured rather than derived. Every node is evaluated
a second time on *noisy* operands, and a result that involves rounding gets fresh noise as large as
its op's own tolerance. The distance between the clean and the noisy values shows how far a correct
backend may be off.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ...framework import Builder, Deferred, DType, Op, TensorType, Trait, Value
from ...framework.errors import DTypeError, GraphError, InvalidAttributeError, ShapeError
from ...framework.types import differ
from ..oracles import by_oracles
from ..tolerance import NOISE_MARGIN, REGROUPING_STEPS, Expected, distance, precision, widen

T = TypeVar("T")
Shape: TypeAlias = tuple[int, ...]

_MASKED = 1e3  # larger elements are taken for mask values, and ignored in a tensor's magnitude
_MOST_AXES = 6
_FLOPS_PER_ELEMENT = 400  # a node may do this many operations, times `most_elements`


class UnfitError(Exception):
    """The nodes that are being drawn do not suit their operands."""


def require(condition: object) -> None:
    if not condition:
        raise UnfitError


@dataclass(eq=False)
class Tensor:
    """A value of the graph. Each list has an array for every run."""

    value: Value
    arrays: list[np.ndarray]
    noisy: list[np.ndarray]
    error: float = 0.0  # the most by which rounding moves an element; 0 if it is exact
    #: For codes that were rounded from inexact values, how far each may be off. No node may read
    #: such codes.
    slack: list[np.ndarray] | None = None

    @property
    def shapes(self) -> list[Shape]:
        return [x.shape for x in self.arrays]

    @property
    def rank(self) -> int:
        return self.arrays[0].ndim

    @property
    def peak(self) -> float:
        return max(map(_peak, self.arrays))

    @property
    def is_exact(self) -> bool:
        return not self.error and not self.slack

    @property
    def is_operand(self) -> bool:
        """Whether any node may read it: it holds floats of moderate size, with a small error."""
        if self.value.dtype is not DType.float32 or not self.rank or not self.arrays[0].size:
            return False
        is_moderate = all(np.all(abs(x) < 200) for x in self.arrays)
        return is_moderate and self.peak > 0.01 and self.error < 1e-3 * self.peak

    def is_fixed(self, axis: int) -> bool:
        return len({shape[axis] for shape in self.shapes}) == 1

    def length(self, axis: int) -> int:
        """The length of an axis, which has to be the same in every run."""
        require(-self.rank <= axis < self.rank and self.is_fixed(axis))
        return self.shapes[0][axis]

    def shortest(self, axis: int) -> int:
        return min(shape[axis] for shape in self.shapes)

    def expected(self, run: int) -> Expected:
        y = widen(self.arrays[run])
        tolerance = np.where(np.isfinite(y), NOISE_MARGIN * self.error, 0.0)
        return Expected(self.value.dtype, y, self.slack[run] if self.slack else tolerance)


#: A number stands for a float32 constant.
Operand: TypeAlias = Tensor | float | None


class Draft:
    """Call it with an op and its operands to add a node. `runs` has each run's free sizes."""

    def __init__(self, random: Random, runs: Sequence[Mapping[str, int]], most_elements: int):
        self.random = random
        self.runs = runs
        self.most_elements = most_elements
        self.tensors: list[Tensor] = []  # in the order in which they were made
        self._build = Builder()
        self._numbers = np.random.default_rng(random.getrandbits(64))

    # Choices

    def pick(self, *options: T) -> T:
        return self.random.choice(options)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def between(self, low: int, high: int) -> int:
        return self.random.randint(low, max(low, high))

    def divisor(self, number: int) -> int:
        require(number)
        return self.pick(*(each for each in range(1, number + 1) if number % each == 0))

    def normal(self, shape: Sequence[int], scale: float = 1.0) -> np.ndarray:
        require(math.prod(shape) <= self.most_elements)
        return np.asarray(scale * self._numbers.standard_normal(shape), np.float32)

    def integers(self, shape: Sequence[int], low: int, high: int) -> np.ndarray:
        """From `low` to `high` inclusive."""
        require(math.prod(shape) <= self.most_elements and low <= high)
        return np.asarray(self._numbers.integers(low, high, shape, endpoint=True))

    def earlier(self, suits: Callable[[Tensor], object]) -> Tensor:
        """An input or a result for which `suits` holds."""
        made = [x for x in self.tensors if x.value.constant is None]
        for x in self.random.sample(made, len(made)):
            if suits(x) and x.is_operand:
                return x
        raise UnfitError

    def attempt(self, block: Callable[[], T]) -> T | None:
        """Run `block` and return its result. If it does not fit, drop its nodes and return None."""
        count = len(self.tensors)
        try:
            return block()
        except UnfitError:
            del self.tensors[count:]
            return None

    # Inputs and constants

    def constant(self, values: ArrayLike, dtype: DType = DType.float32) -> Tensor:
        value = self._build.constant(values, dtype)
        return self._given(value, [np.asarray(value.constant)] * len(self.runs))

    def sizes(self, *numbers: int) -> Tensor:
        return self.constant(numbers, DType.int64)

    def input(self, dims: Sequence[int | str], scale: float = 1.0) -> Tensor:
        """Random floats. A name among `dims` is one of the free sizes."""
        shapes = ([run[d] if isinstance(d, str) else d for d in dims] for run in self.runs)
        return self.fed([self.normal(shape, scale) for shape in shapes], dims)

    def fed(self, arrays: list[np.ndarray], dims: Sequence[int | str]) -> Tensor:
        """An input with these arrays, one for each run."""
        type = TensorType.of(arrays[0]).reshaped(dims)
        return self._given(self._build.input("", type), arrays)

    def weight(self, shape: Sequence[int], scale: float = 1.0) -> Tensor:
        """A constant, or now and then an input."""
        if self.chance(0.1):
            return self.input(shape, scale)
        return self.constant(self.normal(shape, scale))

    def _given(self, value: Value, arrays: list[np.ndarray]) -> Tensor:
        self.tensors.append(Tensor(value, arrays, arrays))
        return self.tensors[-1]

    # Nodes

    def __call__(self, op: Op, *operands: Operand, exact: bool = False) -> Tensor:
        return self.node(op, *operands, exact=exact)[0]

    def hosted(self, kind: type[Op], *operands: Tensor, **attributes: Any) -> Tensor:
        """Add an op some of whose attributes are tensors, which the graph computes."""
        waiting = {name: x for name, x in attributes.items() if isinstance(x, Tensor)}
        known = tuple((name, x) for name, x in attributes.items() if name not in waiting)
        op = Deferred(kind=kind, known=known, hosted=tuple(waiting))
        return self(op, *operands, *waiting.values())

    def node(self, op: Op, *given: Operand, exact: bool = False) -> list[Tensor]:
        """Add a node. `exact` promises that the op does not round on these operands."""
        operands = [self.constant(x) if isinstance(x, int | float) else x for x in given]
        present = [x for x in operands if x]
        require(not any(x.slack for x in present))
        inherited = max((x.error for x in present), default=0.0)
        runs = range(len(self.runs))
        clean = noisy = [
            self._oracle_results(op, [x.arrays[i] if x else None for x in operands]) for i in runs
        ]
        if inherited:
            noisy = [
                self._oracle_results(op, [x.noisy[i] if x else None for x in operands])
                for i in runs
            ]
        outputs = self._build.node(op, [x.value if x else None for x in operands]).outputs
        results = [
            self._result(value, [y[k] for y in clean], [y[k] for y in noisy], inherited, exact)
            for k, value in enumerate(outputs)
        ]
        self.tensors += results
        return results

    def rounded(self, op: Op, x: Tensor, *parameters: Tensor) -> Tensor:
        """Add a node that rounds `x` to integers, and whose result rises with `x`.

        Its slack is how far the codes move if x is at either end of its own tolerance.
        """
        y = self(op, Tensor(x.value, x.arrays, x.arrays), *parameters)
        if x.error:
            y.slack = []
            for run, codes in enumerate(y.arrays):
                others = [each.arrays[run] for each in parameters]
                ends = (x.arrays[run] + sign * NOISE_MARGIN * x.error for sign in (-1, 1))
                low, high = (
                    self._oracle_results(op, [np.asarray(end), *others])[0].value for end in ends
                )
                y.slack.append(np.maximum(distance(low, codes), distance(high, codes)))
        return y

    def _oracle_results(self, op: Op, arrays: Sequence[np.ndarray | None]) -> list[Expected]:
        """The oracle's results in one run. Raises UnfitError if the op refuses those sizes."""
        build = Builder()
        try:
            if isinstance(op, Deferred):
                arrays, host = op.split(arrays)
                op = op.resolve([np.asarray(x) for x in host])
            operands = [None if x is None else build.input("", TensorType.of(x)) for x in arrays]
            node = build.node(op, operands)
        except (DTypeError, InvalidAttributeError, ShapeError):
            raise UnfitError from None
        flops = node.op.flops(*(value and value.type for value in node.inputs))
        require(flops <= _FLOPS_PER_ELEMENT * self.most_elements)
        for type in (value.tensor for value in node.outputs if value.tensor.is_static):
            require(len(type.sizes) <= _MOST_AXES and math.prod(type.sizes) <= self.most_elements)
        graph = build.finish({str(i): value for i, value in enumerate(node.outputs)})
        return by_oracles(graph, [x for x in arrays if x is not None], {node: op})

    def _result(
        self,
        value: Value,
        clean: Sequence[Expected],
        noisy: Sequence[Expected],
        inherited: float,
        exact: bool,
    ) -> Tensor:
        arrays, shaken = ([_stored(y) for y in each] for each in (clean, noisy))
        require(not any(np.isnan(y).any() for y in (*arrays, *shaken)))
        require(all(np.isfinite(y.tolerance).all() for y in clean))
        _check_type(value, arrays)
        if value.dtype is not DType.float32:
            # A small error in an operand could flip an index or a boolean, so none is allowed.
            require(not inherited or _reads_only_shapes(value))
            return Tensor(value, arrays, arrays)
        error = inherited  # an op that only selects elements passes their error on
        if any(y.tolerance.any() for y in clean) and (inherited or not exact):
            regrouping = REGROUPING_STEPS * precision(value.dtype).eps * max(map(_peak, arrays))
            bounds = [y.tolerance + regrouping for y in clean]
            shaken = [self._shaken(y, bound) for y, bound in zip(shaken, bounds, strict=True)]
            error = max(float(bound.max(initial=0)) for bound in bounds)
        if error:
            moved = (distance(a, b).max(initial=0) for a, b in zip(arrays, shaken, strict=True))
            error = max(error, float(max(moved)))
        require(math.isfinite(error))
        return Tensor(value, arrays, shaken, error)

    def _shaken(self, y: np.ndarray, bound: np.ndarray) -> np.ndarray:
        """`y`, with each element moved either way by between half and all of its bound."""
        noise = self._numbers.uniform(-0.5, 0.5, y.shape)
        return np.asarray(y + (noise + np.copysign(0.5, noise)) * bound, y.dtype)


def _stored(y: Expected) -> np.ndarray:
    return np.asarray(y.value, y.dtype.numpy)


def _peak(x: np.ndarray) -> float:
    size = np.abs(x, dtype=np.float32)
    return float(size.max(initial=0, where=size < _MASKED))


def _reads_only_shapes(value: Value) -> bool:
    return value.producer is not None and Trait.READS_SHAPE in value.producer.op.traits


def _check_type(value: Value, arrays: Sequence[np.ndarray]) -> None:
    """What the type rules say without the free sizes must hold in every run."""
    for y in arrays:
        dims = value.tensor.dims(y.ndim)
        if len(dims) != y.ndim or any(map(differ, dims, y.shape)):
            fact = f"the type rule says {value.type}, but the oracle gives {list(y.shape)}"
            raise GraphError(fact).at(value.producer.label if value.producer else "")
