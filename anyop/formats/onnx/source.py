"""What a reader sees of one ONNX node, and the table of readers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from onnx import AttributeProto, NodeProto, helper

from ...framework import Builder, DType, Graph, Op, Value
from ...framework.errors import FormatError, UnsupportedError
from .tensors import read_tensor

if TYPE_CHECKING:
    from .load import Scope

Reader: TypeAlias = Callable[["SourceNode"], Value | Sequence[Value]]

#: For each op type, its reader from each opset version at which its meaning changed.
READERS: dict[str, dict[int, Reader]] = {}

_REQUIRED: Any = object()


def reads(*op_types: str, since: int = 1) -> Callable[[Reader], Reader]:
    """Enter a reader in the table, for opsets from `since` until the next entry."""

    def register(reader: Reader) -> Reader:
        for op_type in op_types:
            READERS.setdefault(op_type, {})[since] = reader
        return reader

    return register


def find_reader(op_type: str, opset: int) -> Reader:
    versions = READERS.get(op_type, {})
    usable = [since for since in versions if since <= opset]
    if not usable:
        raise UnsupportedError(f"the op {op_type}" + (f" at opset {opset}" if versions else ""))
    return versions[max(usable)]


class SourceNode:
    """A node of the file. It notes what its reader looks at, so that nothing is ever ignored."""

    def __init__(self, proto: NodeProto, scope: Scope) -> None:
        self.proto = proto
        self.scope = scope
        self.op_type: str = proto.op_type
        self.opset: int = scope.opsets.get("", 0)
        self.build: Builder = scope.build
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        self._unread_attributes = set(self._attributes)
        self._unread_inputs = {i for i, name in enumerate(proto.input) if name}

    def optional(self, index: int) -> Value | None:
        self._unread_inputs.discard(index)
        name = self.proto.input[index] if index < len(self.proto.input) else ""
        return self.scope.lookup(name) if name else None

    def input(self, index: int) -> Value:
        value = self.optional(index)
        if value is None:
            raise FormatError(f"its input {index} is missing")
        return value

    def inputs(self) -> list[Value]:
        return [self.input(i) for i in range(len(self.proto.input))]

    def rank(self, index: int = 0) -> int:
        """The rank of an input, for ops that cannot be translated without it."""
        rank = self.input(index).rank
        if rank is None:
            raise UnsupportedError(f"{self.op_type} on an input of unknown rank")
        return rank

    def has(self, name: str) -> bool:
        return name in self._attributes

    def attribute(self, name: str, default: Any = _REQUIRED) -> Any:
        """An attribute as a Python value: strings decoded, lists as tuples, tensors as arrays."""
        self._unread_attributes.discard(name)
        if name in self._attributes:
            return self._decode(self._attributes[name])
        if default is _REQUIRED:
            raise FormatError(f"its attribute {name} is missing")
        return default

    def choice(self, name: str, default: Any, options: dict[Any, Any] | Sequence[Any]) -> Any:
        """An attribute that must be one of `options`, translated by them if they are a dict."""
        value = self.attribute(name, default)
        if value not in options:
            raise UnsupportedError(f"{self.op_type} with {name}={value!r}")
        return options[value] if isinstance(options, dict) else value

    def ignore(self, *attributes: str) -> None:
        """Pass over attributes that have no effect on the result. The caller says why."""
        self._unread_attributes.difference_update(attributes)

    def branches(self, *names: str) -> tuple[list[Graph], list[Value]]:
        """Graph attributes, and the outer values that they all take after their own inputs."""
        return self.scope.read_branches([self.attribute(name) for name in names])

    def constant(self, values: ArrayLike, dtype: DType) -> Value:
        return self.build.constant(np.asarray(values).astype(dtype.numpy))

    def hosted(self, kind: type[Op], *inputs: Value | None, **attributes: Any) -> Value:
        return self.build.hosted(kind, *inputs, **attributes).output

    def check_all_read(self, results: int) -> None:
        left = [f"the attribute {name}" for name in sorted(self._unread_attributes)]
        left += [f"input {i}" for i in sorted(self._unread_inputs)]
        left += [f"output {i}" for i, name in enumerate(self.proto.output) if name and i >= results]
        if left:
            raise UnsupportedError(f"{self.op_type} with {' and '.join(left)}")

    def _decode(self, attribute: AttributeProto) -> Any:
        try:
            value = helper.get_attribute_value(attribute)
            if attribute.type == AttributeProto.STRINGS:
                return tuple(each.decode() for each in value)
            value = value.decode() if isinstance(value, bytes) else value
        except ValueError as error:
            raise FormatError(f"its attribute {attribute.name} cannot be read: {error}") from None
        if value is None:
            raise FormatError(f"its attribute {attribute.name} has no type")
        if attribute.type == AttributeProto.TENSOR:
            return read_tensor(attribute.t, self.scope.folder)
        return tuple(value) if isinstance(value, list) else value
