"""What a reader sees of one TFLite operator, and the table of readers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ...framework import DType, Kind, Op, Value
from ...framework.errors import FormatError, UnsupportedError
from ...framework.op import normalize_axis
from ...framework.types import common_dtype
from ...ops.elementwise import Cast
from .schema import Operator, Tensor

if TYPE_CHECKING:
    from .load import Scope

T = TypeVar("T")

Reader: TypeAlias = Callable[["SourceNode"], Value | Sequence[Value]]

#: The reader of each builtin op, by its name in the schema.
READERS: dict[str, Reader] = {}
#: The ops whose readers know that a complex tensor has a last axis for its two parts.
TAKING_COMPLEX: set[str] = set()


def reads(*op_types: str, takes_complex: bool = False) -> Callable[[Reader], Reader]:
    def register(reader: Reader) -> Reader:
        READERS.update(dict.fromkeys(op_types, reader))
        TAKING_COMPLEX.update(op_types if takes_complex else ())
        return reader

    return register


class OpenLengthError(Exception):
    """An operator cannot be translated without a length that the model leaves open."""


class SourceNode:
    """An operator of the file. It notes which options are read, so that none is ever ignored."""

    def __init__(self, operator: Operator, scope: Scope) -> None:
        self.operator = operator
        self.op_type = operator.op_type
        self.scope = scope
        self.build = scope.build
        self.kernels = scope.kernels
        self._unread = set(operator.options)

    # Operands

    def has(self, index: int) -> bool:
        return index < len(self.operator.inputs) and self.operator.inputs[index] is not None

    def tensor(self, index: int) -> Tensor:
        tensor = self.operator.inputs[index] if self.has(index) else None
        if tensor is None:
            raise FormatError(f"its input {index} is missing")
        return tensor

    @property
    def result(self) -> Tensor:
        return self.operator.outputs[0]

    @property
    def is_quantized(self) -> bool:
        """Whether the result holds codes rather than numbers."""
        return self.result.is_quantized

    def input(self, index: int) -> Value:
        return self.scope.lookup(self.tensor(index))

    def optional(self, index: int) -> Value | None:
        return self.input(index) if self.has(index) else None

    def inputs(self) -> list[Value]:
        return [self.input(i) for i in range(len(self.operator.inputs))]

    def ints(self, index: int) -> list[int]:
        """The elements of an input that has to be known before the model runs."""
        common_dtype(self.input(index).tensor, kind=Kind.INTEGER)
        array = self.input(index).constant
        if array is None and self.scope.has_open_lengths:
            raise OpenLengthError
        if array is None:
            raise self.unsupported(f"with an input {index} that depends on data")
        return [int(each) for each in array.flat]

    def integer(self, index: int) -> int:
        """`ints`, of an input that has a single element."""
        if len(numbers := self.ints(index)) != 1:
            raise FormatError(f"its input {index} must be one number, not {numbers}")
        return numbers[0]

    def rank(self, index: int) -> int:
        rank = self.input(index).rank
        return len(self.tensor(index).shape) if rank is None else rank

    def size(self, index: int, axis: int) -> int:
        """The length of an axis of an input: as inferred, or else as the file states it."""
        axis = normalize_axis(axis, self.rank(index))
        for shape in self.input(index).shape or (), self.tensor(index).signature:
            if axis < len(shape) and isinstance(size := shape[axis], int) and size >= 0:
                return size
        if self.scope.has_open_lengths:
            raise OpenLengthError
        raise self.unsupported("on an axis whose length depends on data")

    # Options

    def option(self, name: str, default: Any = 0) -> Any:
        self._unread.discard(name)
        return self.operator.options.get(name, default)

    def choice(self, name: str, options: Sequence[T]) -> T:
        """What an option that is an enumeration stands for."""
        code: int = self.option(name)
        if not 0 <= code < len(options):
            raise self.unsupported(f"with {name}={code}")
        return options[code]

    def ignore(self, *options: str) -> None:
        """Pass over options that have no effect on the result. The caller says why."""
        self._unread.difference_update(options)

    def check_all_read(self) -> None:
        if self._unread:
            raise self.unsupported(f"with the option {' and '.join(sorted(self._unread))}")

    def refuse_codes(self) -> None:
        if self.is_quantized:
            raise self.unsupported("on quantised tensors")

    def unsupported(self, case: str) -> UnsupportedError:
        return UnsupportedError(f"{self.op_type} {case}")

    # Building

    def __call__(self, op: Op, *inputs: Value | float | None) -> Value:
        """Add `op`. A number among its operands takes the dtype of the last value among them."""
        values = [each for each in inputs if isinstance(each, Value)]
        operands = (
            self.constant(each, values[-1].dtype) if isinstance(each, int | float) else each
            for each in inputs
        )
        return self.build(op, *operands)

    def hosted(self, kind: type[Op], *inputs: Value | None, **attributes: Any) -> Value:
        return self.build.hosted(kind, *inputs, **attributes).output

    def constant(self, values: ArrayLike, dtype: DType) -> Value:
        return self.build.constant(np.asarray(values).astype(dtype.numpy))

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype is dtype else self(Cast(dtype=dtype), x)
