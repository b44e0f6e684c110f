"""Arrays as a plan knows them: places in buffers that get their memory only when it runs.

Any length, stride or offset here may be free. So this module decides nothing by comparing them,
which would record a guard; it takes a short cut only where that is sure to hold for every size.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..framework import DType, TensorType
from ..framework.lengths import Call, expression, fixed, growth, surely_equal
from ..framework.memory import address_of, bytes_under, release_pages
from ..ops.support.slicing import Selection, with_size


class NeedsCopyError(Exception):
    """No view has the elements in the arrangement that was asked for."""


@dataclass(eq=False)
class Buffer:
    """Memory that steps read and write. It is in the arena, unless it says otherwise."""

    nbytes: int
    constant: np.ndarray | None = None  # its bytes
    table: Call | None = None  # what computes its elements on the host, for each size
    is_port: bool = False
    slack: int = 0  # bytes after the end that a kernel may read
    derived: dict[Hashable, Any] = field(default_factory=dict)  # packed forms of a constant

    @property
    def is_in_arena(self) -> bool:
        return self.constant is None and self.table is None and not self.is_port


class Run(NamedTuple):
    """`length` elements at a constant stride."""

    length: int
    stride: int


@dataclass(frozen=True, eq=False, slots=True)
class View:
    """Some elements of a buffer. Strides and the offset count elements, not bytes."""

    buffer: Buffer
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # 0 along an axis that is sure to have length 1
    offset: int = 0

    @staticmethod
    def new(shape: Sequence[int], dtype: DType) -> View:
        buffer = Buffer(math.prod(shape) * dtype.numpy.itemsize)
        return View(buffer, dtype, (), ()).strided(shape, row_major_strides(shape))

    @staticmethod
    def port(shape: Sequence[int], dtype: DType) -> View:
        """An array that each call brings or takes away."""
        view = View.new(shape, dtype)
        view.buffer.is_port = True
        return view

    @staticmethod
    def of(values: np.ndarray) -> View:
        """A constant, as it lies in memory."""
        if not values.flags.aligned or any(step % values.itemsize for step in values.strides):
            values = values.copy()
        memory, size = bytes_under(values), values.itemsize
        offset = (address_of(values) - address_of(memory)) // size if values.size else 0
        whole = View(Buffer(memory.nbytes, memory), DType.of(values.dtype), (), (), offset)
        return whole.strided(values.shape, [step // size for step in values.strides])

    @staticmethod
    def number(value: float, dtype: DType) -> View:
        return View.of(np.array(value, dtype.numpy))

    @property
    def type(self) -> TensorType:
        return TensorType(self.dtype, self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def values(self) -> np.ndarray | None:
        """The elements, if they are the same in every call."""
        if self.buffer.constant is None:
            return None
        numbers: Any = [fixed(n) for n in (self.offset, *self.shape, *self.strides)]
        if None in numbers:
            return None
        offset, shape, strides = numbers[0], numbers[1 : 1 + self.ndim], numbers[1 + self.ndim :]
        dtype = self.dtype.numpy
        in_bytes = [stride * dtype.itemsize for stride in strides]
        return np.ndarray(shape, dtype, self.buffer.constant, offset * dtype.itemsize, in_bytes)

    @property
    def constant(self) -> np.ndarray:
        """`values`, where the caller knows that there are some."""
        values = self.values
        assert values is not None, "the view is a constant"
        return values

    @property
    def distinct(self) -> View:
        """This view without the repeats that broadcasting made."""
        pairs = zip(self.shape, self.strides, strict=True)
        return self.strided([1 if surely_equal(step, 0) else n for n, step in pairs], self.strides)

    @property
    def key(self) -> Hashable:
        """Equal for views of the same elements in the same arrangement."""
        return self.buffer, self.dtype, expression((self.offset, self.shape, self.strides))

    def is_adjacent(self, axis: int = -1) -> bool:
        """Whether neighbours along `axis` are sure to be neighbours in memory."""
        return surely_equal(self.strides[axis], 1) or surely_equal(self.shape[axis], 1)

    @property
    def is_dense(self) -> bool:
        """Whether the elements are sure to lie in row-major order, with no gaps."""
        runs = runs_of(self.shape, self.strides)
        return not runs or (len(runs) == 1 and surely_equal(runs[0].stride, 1))

    def memory_order(self, axes: Sequence[int] | None = None) -> list[int]:
        """`axes`, by default all, from the largest stride to the smallest."""
        axes = range(self.ndim) if axes is None else axes
        return sorted(axes, key=lambda axis: growth(self.strides[axis]), reverse=True)

    # Other views of the same buffer

    def strided(self, shape: Sequence[int], strides: Sequence[int], skip: int = 0) -> View:
        """Elements at `strides`, from the one that is `skip` after this view's first."""
        steps = (0 if surely_equal(n, 1) else s for n, s in zip(shape, strides, strict=True))
        return View(self.buffer, self.dtype, tuple(shape), tuple(steps), self.offset + skip)

    def narrow(self, axis: int, start: int, length: int, step: int = 1) -> View:
        """`length` elements along `axis`, which may be none."""
        axis, stride = axis % self.ndim, self.strides[axis]
        strides = with_size(self.strides, axis, stride * step)
        return self.strided(with_size(self.shape, axis, length), strides, start * stride)

    def at(self, axis: int, index: int) -> View:
        """The elements at one index of `axis`, without that axis."""
        others = [i for i in range(self.ndim) if i != axis % self.ndim]
        shape, strides = ([each[i] for i in others] for each in (self.shape, self.strides))
        return self.strided(shape, strides, index * self.strides[axis])

    def unsqueeze(self, axis: int) -> View:
        """This view with a new axis of length 1, which is `axis` of the result."""
        axis %= self.ndim + 1
        shape = (*self.shape[:axis], 1, *self.shape[axis:])
        return self.strided(shape, (*self.strides[:axis], 0, *self.strides[axis:]))

    def __getitem__(self, spans: tuple[Any, ...]) -> View:
        """Slices of the first axes, as an op's body takes them. Their clamping records guards."""
        view = self
        for axis, span in enumerate(spans[:-1] if spans[-1] is Ellipsis else spans):
            if not isinstance(span, slice):
                raise NeedsCopyError
            if (span.start, span.stop, span.step) != (None, None, None):
                view = view.narrow(axis, *Selection.of(span, view.shape[axis]))
        return view

    def transpose(self, order: Sequence[int]) -> View:
        shape, strides = ([each[axis] for axis in order] for each in (self.shape, self.strides))
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset)

    def move_axis(self, axis: int, to: int) -> View:
        order = [i for i in range(self.ndim) if i != axis % self.ndim]
        order.insert(to % self.ndim, axis % self.ndim)
        return self.transpose(order)

    def broadcast_to(self, shape: Sequence[int]) -> View:
        """Type rules have checked that it broadcasts, so a length that differs is 1."""
        lead = len(shape) - self.ndim
        axes = zip(self.shape, self.strides, shape[lead:], strict=True)
        strides = [step if surely_equal(n, 1) or n == wanted else 0 for n, step, wanted in axes]
        return self.strided(shape, [0] * lead + strides)

    def reshape(self, shape: Sequence[int]) -> View:
        """As many elements in `shape`. Each run of the old axes must be a run of the new ones."""
        runs, strides = runs_of(self.shape, self.strides), []
        covered = 1  # elements of the innermost run that is left
        for size in reversed(shape):
            strides.append(runs[-1].stride * covered if runs else 0)
            covered *= size
            if len(runs) > 1 and surely_equal(covered, runs[-1].length):
                runs.pop()
                covered = 1
        if len(runs) > 1:
            raise NeedsCopyError
        return self.strided(shape, strides[::-1])

    def as_bits(self) -> View:
        """The same bytes as unsigned integers. An element too wide for one gets an axis."""
        size = self.dtype.numpy.itemsize
        word = DType[f"uint{8 * min(size, 8)}"]
        if size <= 8:
            return View(self.buffer, word, self.shape, self.strides, self.offset)
        strides = (*(2 * stride for stride in self.strides), 1)
        return View(self.buffer, word, (*self.shape, 2), strides, 2 * self.offset)

    def derive(self, purpose: Hashable, make: Callable[[], Any]) -> Any:
        """What `make` computes from this constant, kept for as long as the constant is."""
        key = purpose, self.dtype, expression((self.offset, self.shape, self.strides))
        if key not in self.buffer.derived:
            self.buffer.derived[key] = make()
            if self.buffer.constant is not None:  # kernels read what was made of it instead
                release_pages(self.buffer.constant)
        return self.buffer.derived[key]


def table(
    function: Callable[..., np.ndarray], *arguments: Any, shape: Sequence[int], dtype: DType
) -> View:
    """What `function(*arguments)` gives on the host. With free lengths it runs for each size."""
    call = expression(Call(_as_table, (dtype, function, *arguments)))
    if not call.has_free_lengths:
        return View.of(call()).reshape(shape)
    view = View.new(shape, dtype)
    view.buffer.table = call
    return view


def _as_table(dtype: DType, function: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
    return np.ascontiguousarray(function(*arguments), dtype.numpy)


def row_major_strides(shape: Sequence[int]) -> list[int]:
    strides = [1]
    for size in reversed(shape[1:]):
        strides.append(strides[-1] * size)
    return strides[::-1] if shape else []


def runs_of(shape: Sequence[int], strides: Sequence[int]) -> list[Run]:
    """The same elements in the same order along as few axes as can be, outermost first."""
    runs: list[Run] = []
    for size, stride in zip(shape, strides, strict=True):
        if surely_equal(size, 1):
            continue
        if runs and surely_equal(runs[-1].stride, size * stride):
            size *= runs.pop().length
        runs.append(Run(size, stride))
    return runs


def merge_axes(views: Sequence[View]) -> list[View]:
    """Views of one shape with as few axes as they can all have, in the first one's memory order."""
    shape = views[0].shape
    sizes: list[int] = []
    inner_axes: list[int] = []  # the innermost one of each merged axis, whose strides it has
    for axis in views[0].memory_order():
        if surely_equal(shape[axis], 1):
            continue
        if inner_axes and all(
            surely_equal(view.strides[inner_axes[-1]], view.strides[axis] * shape[axis])
            for view in views
        ):
            sizes[-1] *= shape[axis]
            inner_axes[-1] = axis
        else:
            sizes.append(shape[axis])
            inner_axes.append(axis)
    return [
        view.strided(sizes or [1], [view.strides[axis] for axis in inner_axes] or [0])
        for view in views
    ]
