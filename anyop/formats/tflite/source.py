"""What a reader sees of one TFLite operator, and the table of readers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ...framework import DType, Kind, Op, Value
from ...framework.errors import FormatError, UnsupportedError
from ...framework.op import normalize_axis
from ...framework.types import common_dtype
from ...ops.elementwise import Cast
from ...ops.indexing import Concat
from ...ops.shape import Reshape, ShapeOf
from ...ops.support.terms import GraphTerm, Term
from .schema import Operator, Tensor
from .scope import Operand, Scope

T = TypeVar("T")

Reader: TypeAlias = Callable[["SourceNode"], Value | Sequence[Operand]]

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


class ComputedOperandError(Exception):
    """An operand that must be constant is computed. Fixing the input's shape may cure that."""


class SourceNode:
    """An operator of the file. It notes which options are read, so that none is ever ignored."""

    def __init__(self, operator: Operator, scope: Scope) -> None:
        self.operator = operator
        self.op_type = operator.op_type
        self.scope = scope
        self.build = scope.build
        self.kernels = scope.file.kernels.for_dtypes(operator.type_names)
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
        if not self.operator.outputs:
            raise FormatError("it has no output")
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

    def operands(self) -> list[Operand]:
        """Like `inputs`, but also accepts the handles of variables."""
        return [self.scope.operand(self.tensor(i)) for i in range(len(self.operator.inputs))]

    def ints(self, index: int) -> list[int]:
        """The elements of an input that has to be known before the model runs."""
        common_dtype(self.input(index).tensor, kind=Kind.INTEGER)
        array = self.input(index).constant
        if array is None and self.scope.file.may_retry:
            raise ComputedOperandError
        if array is None:
            raise self.unsupported(f"with an input {index} that depends on data")
        return [int(each) for each in array.flat]

    def integer(self, index: int) -> int:
        """The value of a constant input that has a single element."""
        if len(numbers := self.ints(index)) != 1:
            raise FormatError(f"its input {index} must be one number, not {numbers}")
        return numbers[0]

    def rank(self, index: int) -> int:
        rank = self.input(index).rank
        return len(self.tensor(index).shape) if rank is None else rank

    def known_size(self, index: int, axis: int) -> int | None:
        """The length of an axis of an input, if it is the same in every call."""
        axis = normalize_axis(axis, self.rank(index))
        size = self.input(index).tensor.dims(self.rank(index))[axis]
        return size if isinstance(size, int) else self.promised_size(self.tensor(index), axis)

    def promised_size(self, tensor: Tensor, axis: int) -> int | None:
        """The length of an axis, if the tensor's shape signature fixes it.

        Only a signature that has a free axis counts. A plain shape may be just an example.
        """
        is_promised = self.scope.file.trusts_signatures and -1 in tensor.signature
        sizes = tensor.signature[axis : axis + 1] if is_promised else ()
        return sizes[0] if sizes and sizes[0] >= 0 else None

    def length(self, index: int, axis: int) -> Value:
        """The length of an axis of an input, as an int64 vector that is constant if it can be."""
        if (size := self.known_size(index, axis)) is not None:
            return self.constant([size], DType.int64)
        return self(ShapeOf(axes=(axis,)), self.input(index))

    def size(self, index: int, axis: int) -> int:
        """The length of an axis that the op's weights determine, such as the channels.

        It cannot change between calls, so the shape that the file stores is good enough.
        """
        if (size := self.known_size(index, axis)) is not None:
            return size
        stored = self.tensor(index).shape
        if len(stored) != self.rank(index):
            raise self.unsupported("on an axis whose length depends on data")
        return stored[axis]

    # Options

    def option(self, name: str, default: Any = 0) -> Any:
        self._unread.discard(name)
        return self.operator.options.get(name, default)

    def choice(self, name: str, options: Sequence[T]) -> T:
        """The entry of `options` that the enumeration `name` selects."""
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

    def term(self, value: Value) -> Term:
        """`value` with operators, for longer arithmetic."""
        return GraphTerm(value, self.build)

    def vector(self, *parts: Value | int) -> Value:
        """Join numbers and integer tensors into one int64 vector, such as a shape."""
        values = [
            each if isinstance(each, Value) else self.constant([each], DType.int64)
            for each in parts
        ]
        values = [self.cast(each, DType.int64) for each in values]
        flat = Reshape(shape=(-1,))
        return self(Concat(), *(each if each.rank == 1 else self(flat, each) for each in values))

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype is dtype else self(Cast(dtype=dtype), x)
