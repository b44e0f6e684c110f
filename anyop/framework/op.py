"""An op is one frozen dataclass: attributes, a type rule and a portable body."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import lru_cache
from importlib import import_module
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform

import numpy as np

from .attributes import attributes_of, per_class
from .choice import PACKAGE
from .errors import AnyopError, DTypeError, GraphError, ShapeError
from .types import TensorType, Type, require_possible


class Trait(Flag):
    """What passes and backends may assume of an op without knowing its class."""

    NONE = 0
    #: Operands broadcast, and a result element depends only on the operand elements at its place.
    ELEMENTWISE = auto()
    #: The op treats all axes alike but those that its `Axis` and `Axes` attributes name.
    AXISWISE = auto()
    #: Elements are copied or selected, never computed, so narrow types need no widening.
    MOVES_DATA = auto()
    #: A library may return a view of the first operand.
    VIEW = auto()
    #: The result depends on the operands' shapes, not on their elements.
    READS_SHAPE = auto()
    #: Result shapes, or the work to do, are known only once the op runs.
    DYNAMIC = auto()
    #: Two runs may differ, so the op is never folded or merged.
    IMPURE = auto()
    #: Operands may be sequences or optionals.
    CONTAINERS = auto()
    #: The result jumps where an operand, or a quotient of two, passes a round number.
    JUMPS = auto()
    #: The op is defined by a decomposition into other ops, which a backend may run in its place.
    COMPOSITE = auto()
    #: Each result element is an element of the first operand, chosen by its place or by its rank.
    #: So the op commutes with any increasing function, such as dequantising.
    PICKS = auto()
    #: Each result element is an operand element, its negative or zero, so none needs rounding.
    KEEPS_MAGNITUDES = auto()


class Operand(NamedTuple):
    """One data operand, as `compute` declares it."""

    name: str
    is_optional: bool
    is_variadic: bool


@dataclass(frozen=True, kw_only=True)
class Op:
    """The base of every op. Subclasses are decorated with `@op`.

    `infer` and `compute` take the same data operands, None for an omitted one, and return one
    result or a tuple of them. Both are called on the `canonical` op. `compute` meets only operands
    that `infer` accepted, with narrow types widened to their carrier; its results are then rounded
    to the inferred dtypes.
    """

    traits: ClassVar[Trait] = Trait.NONE
    #: Attributes that a model may compute at run time, as host operands. See `Deferred`.
    host: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        values = self.__dict__
        try:
            for name, attribute in attributes_of(type(self)).items():
                if values[name] is not attribute.default:
                    values[name] = attribute.convert(values[name])
            self.validate()
        except AnyopError as error:
            raise error.at(self.name) from None
        if (traits := self.traits_given(values)) is not self.traits:
            values["traits"] = traits

    @classmethod
    def traits_given(cls, attributes: Mapping[str, Any]) -> Trait:
        """The `traits` of an op with these attributes, of which a `Deferred` op lacks some."""
        return cls.traits

    @classmethod
    def operand_parameters(cls) -> list[inspect.Parameter]:
        """The parameters that declare the data operands."""
        return list(inspect.signature(cls.compute).parameters.values())[2:]  # after self and xp

    @classmethod
    def of(cls, **attributes: Any) -> Self:
        """The op for attributes as a user or a file spells them, which are checked at run time."""
        try:
            return _remembered(cls, **attributes)  # type: ignore[arg-type,no-any-return]
        except TypeError:  # a list or an array cannot be a key
            pass
        return cls(**attributes)

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def attributes(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in attributes_of(type(self))}

    def validate(self) -> None:
        """Refuse attributes that are each in range but contradict one another."""

    def require_operands(self, operands: Sequence[Type | None]) -> None:
        """Refuse too few or too many operands, so that `infer` need not."""
        require_declared(type(self), operands)

    def infer(self, *operands: Any, **_: Any) -> Type | tuple[Type, ...]:
        """The type rule. It sees no data, and must cope with unknown dimensions and ranks."""
        raise NotImplementedError

    def compute(self, *namespace_and_operands: Any, **_: Any) -> Any:
        """The meaning: `compute(xp, *arrays)`, in the array API and `Namespace`'s primitives."""
        raise NotImplementedError

    def canonical(self, *operands: Any, **_: Any) -> Self:
        """The same op, spelt the one way for these operand types: no negative axes, say."""
        rank = operands[0].rank if operands and isinstance(operands[0], TensorType) else None
        return self if rank is None else self.map_axes(lambda axis: normalize_axis(axis, rank))

    def map_axes(self, mapping: Callable[[int], int]) -> Self:
        """This op with `mapping` applied to every axis that its attributes name."""
        changes = mapped_axes(type(self), self.__dict__, mapping)
        return replace(self, **changes) if changes else self

    @classmethod
    def outline(cls, known: Mapping[str, Any], *operands: Any, **hosted: Any) -> Any:
        """The type rule while host operands have only types. By default, just the sizes change."""
        x: TensorType = operands[0]
        if x.shape is None:
            return x
        axes = [normalize_axis(axis, len(x.shape)) for axis in known.get("axes") or ()]
        return x.reshaped(dim if axes and i not in axes else None for i, dim in enumerate(x.shape))

    def flops(self, *operands: Any, **_: Any) -> int:
        """Multiplications and additions on static operands, where they outweigh memory traffic."""
        return 0


@lru_cache(maxsize=1024, typed=True)
def _remembered(op_class: Any, /, **attributes: Any) -> Any:
    """Plain functions ask for the same few ops again and again."""
    return op_class(**attributes)


OpT = TypeVar("OpT", bound=Op)

#: Every op class by name. Saved models and reproducers refer to ops by these names.
REGISTRY: dict[str, type[Op]] = {}
#: Goes before the name of an op of ours once a user's op has taken that name.
DISPLACED = "Anyop"
_OWN_OPS = f"{PACKAGE}.ops."


@dataclass_transform(frozen_default=True, kw_only_default=True)
def op(cls: type[OpT]) -> type[OpT]:
    """Make `cls` a frozen dataclass and register it."""
    if not cls.__module__.startswith(f"{PACKAGE}."):
        import_module("..ops", __package__)  # anyop's own get their names first
    known = REGISTRY.setdefault(cls.__name__, cls)
    if known is not cls:
        # Users have had to define ops such as RMSNorm themselves, and keep those names.
        if not (Trait.COMPOSITE in known.traits and known.__module__.startswith(_OWN_OPS)):
            raise GraphError(f"an op named {cls.__name__} already exists")
        REGISTRY[DISPLACED + cls.__name__], REGISTRY[cls.__name__] = known, cls
    if len(cls.__bases__) == 1 and not inspect.get_annotations(cls):
        return cls  # its base's methods serve, and making new ones is much of the time to import
    return dataclass(frozen=True, kw_only=True, eq="__eq__" not in vars(cls))(cls)


@op
class Constant(Op):
    """An array that is part of the graph."""

    value: np.ndarray

    # Weights are large, so constants are told apart by identity.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def infer(self) -> TensorType:
        return TensorType.of(self.value)

    def compute(self, xp: Any) -> Any:
        return xp.constant(self.value)


@per_class
def operands_of(op_class: type[Op]) -> tuple[Operand, ...]:
    return tuple(
        Operand(each.name, each.default is None, each.kind is each.VAR_POSITIONAL)
        for each in op_class.operand_parameters()
    )


def operand_names(op: Op, count: int) -> list[str]:
    """A name for each of `count` operands, for messages."""
    names = []
    for i, operand in enumerate(operands_of(type(op))):
        if operand.is_variadic:
            names += [f"{operand.name}[{k}]" for k in range(count - i)]
        else:
            names.append(operand.name)
    return [*names, *(f"operand {i}" for i in range(len(names), count))][:count]


def check(op: Op, operands: Sequence[Type | None]) -> tuple[Op, tuple[Type, ...]]:
    """The canonical form of `op` on these operand types, and its result types."""
    op.require_operands(operands)
    op = op.canonical(*operands)
    inferred = op.infer(*operands)
    results = inferred if isinstance(inferred, tuple) else (inferred,)
    for result in results:
        if isinstance(result, TensorType):
            require_possible(result.shape)
    return op, results


def require_declared(op_class: type[Op], operands: Sequence[Type | None]) -> None:
    """Refuse operands that the `compute` of `op_class` does not declare, or that it lacks."""
    declared = operands_of(op_class)
    is_variadic = bool(declared) and declared[-1].is_variadic
    if len(operands) > len(declared) and not is_variadic:
        raise GraphError(f"it takes at most {len(declared)} operands, not {len(operands)}")
    for i in range(max(len(operands), len(declared) - is_variadic)):
        operand, given = declared[min(i, len(declared) - 1)], operands[i : i + 1]
        if not any(given):
            if not operand.is_optional:
                raise GraphError(f"its operand {operand.name} is missing")
        elif not (isinstance(given[0], TensorType) or Trait.CONTAINERS in op_class.traits):
            raise DTypeError(f"it takes tensors, not {given[0]}")


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ShapeError(f"there is no axis {axis} in an array of rank {rank}")
    return axis % rank


def mapped_axes(
    op_class: type[Op], values: Mapping[str, Any], mapping: Callable[[int], int]
) -> dict[str, Any]:
    """Those of an op's attribute `values` that name axes and that `mapping` changes."""
    changes = {}
    for name, attribute in attributes_of(op_class).items():
        if attribute.is_axis and (old := values.get(name)) is not None:
            new = tuple(map(mapping, old)) if attribute.is_tuple else mapping(old)
            if isinstance(new, tuple) and len(set(new)) < len(new):
                raise ShapeError(f"{name}={old} names an axis twice")
            if new != old:
                changes[name] = new
    return changes
