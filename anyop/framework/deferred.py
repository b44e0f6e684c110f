"""Ops that wait for attributes which the model computes: a Reshape fed by Shape, for example."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np

from .attributes import attributes_of
from .errors import DTypeError
from .namespace import Namespace
from .op import Op, Trait, check, mapped_axes, op, require_declared
from .types import Array, TensorType, Type

T = TypeVar("T")


@op
class Deferred(Op):
    """An op of class `kind` whose `hosted` attributes arrive as its last operands.

    It becomes the plain op as soon as those values are known: at load, by constant folding, or
    when a model meets a new input size. No pass or kernel for `kind` ever sees a missing attribute.
    """

    kind: type[Op]
    known: tuple[object, ...]  # (name, value) pairs
    hosted: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.kind.__name__

    @property
    def attributes(self) -> dict[str, Any]:
        return dict(self.known)  # type: ignore[arg-type]

    def split(self, operands: Sequence[T]) -> tuple[Sequence[T], Sequence[T]]:
        """The data operands and the host operands."""
        return operands[: -len(self.hosted)], operands[-len(self.hosted) :]

    def resolve(self, values: Sequence[np.ndarray]) -> Op:
        hosted = zip(self.hosted, values, strict=True)
        arrived = {name: as_attribute(self.kind, name, value) for name, value in hosted}
        return self.kind(**self.attributes, **arrived)

    def map_axes(self, mapping: Callable[[int], int]) -> Self:
        changes = mapped_axes(self.kind, self.attributes, mapping)
        return replace(self, known=tuple((self.attributes | changes).items())) if changes else self

    def require_operands(self, operands: Sequence[Type | None]) -> None:
        data, host = self.split(operands)
        require_declared(self.kind, data)
        for name, given in zip(self.hosted, host, strict=True):
            if not isinstance(given, TensorType):
                raise DTypeError(f"its {name} must be a tensor, not {given}")

    def infer(self, *operands: TensorType | None) -> Any:
        data, host = self.split(operands)
        return self.kind.outline(
            self.attributes, *data, **dict(zip(self.hosted, host, strict=True))
        )

    def compute(self, xp: Namespace, *operands: Array) -> Any:
        data, host = self.split(operands)
        resolved = self.resolve([xp.to_host(value) for value in host])
        resolved, _ = check(resolved, [None if x is None else TensorType.of(x) for x in data])
        return resolved.compute(xp, *data)


def kind_of(op: Op) -> type[Op]:
    """The class of `op`, or the class that it will have once it is resolved."""
    return op.kind if isinstance(op, Deferred) else type(op)


def traits_of(op: Op) -> Trait:
    """The traits of `op`, or those that it will have once it is resolved."""
    return op.kind.traits_given(op.attributes) if isinstance(op, Deferred) else op.traits


def as_attribute(kind: type[Op], name: str, value: np.ndarray) -> object:
    """A host operand's value as the attribute `name`. Exporters often wrap a scalar in a list."""
    attribute = attributes_of(kind)[name]
    return attribute.convert(value.item() if value.size == 1 else value)
