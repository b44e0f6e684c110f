"""The parts of a graph as JSON. Files keep this encoding for ever, so only add to it.

As in native ONNX, an op goes by its registered name and an attribute by its field. One at its
default is written too, and one that a file lacks gets the default, which is the older behaviour.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from ...framework.attributes import attributes_of
from ...framework.description import Description, Notes
from ...framework.errors import FormatError, UnsupportedError
from ...framework.graph import Graph, assembled
from ...framework.op import DISPLACED, REGISTRY, Op
from ...framework.types import AxisName, OptionalType, SequenceType, TensorType

Convert: TypeAlias = Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class StoredDefaults:
    """The `Defaults` of a restored graph. Only a call that feeds one of them imports onnx."""

    values: Mapping[str, np.ndarray]
    weights: Mapping[str, np.ndarray]
    outline: bytes

    def as_inputs(self, names: Collection[str]) -> Graph:
        from ...formats.onnx.load import read_defaults

        return read_defaults(self.outline, self.values, self.weights).as_inputs(names)

    def serialized(self) -> bytes:
        return self.outline


#: Records that are stored by the names of their fields, so that a release may add some.
_RECORDS: dict[str, Any] = {
    "tensor type": TensorType,
    "sequence type": SequenceType,
    "optional type": OptionalType,
    "notes": Notes,
    "description": Description,
    "defaults": StoredDefaults,
}
_TAGS = {kind: tag for tag, kind in _RECORDS.items()}


def encode_part(thing: Any, encode: Convert) -> dict[str, Any] | None:
    """`thing` as tagged JSON, or None if it is nothing that a graph is made of."""
    if tag := _TAGS.get(type(thing)):
        return {tag: {each.name: encode(getattr(thing, each.name)) for each in fields(thing)}}
    if type(thing) is AxisName:
        return {"axis": [str(thing), encode(thing.place)]}
    if isinstance(thing, Op):
        attributes = {name: encode(getattr(thing, name)) for name in attributes_of(type(thing))}
        return {"op": [_name_of(type(thing)), attributes]}
    if isinstance(thing, type) and issubclass(thing, Op):
        return {"kind": _name_of(thing)}
    if isinstance(thing, Graph):
        return {"graph": {key: encode(part) for key, part in _parts_of(thing).items()}}
    return None


def decode_part(tag: str, content: Any, decode: Convert) -> Any:
    def by_name(parts: Mapping[str, Any]) -> dict[str, Any]:
        return {name: decode(part) for name, part in parts.items()}

    match tag:
        case "axis":
            return AxisName(*decode(content))
        case "op":
            kind, attributes = _kind_named(content[0]), by_name(content[1])
            _require_known(kind, attributes)
            return kind(**attributes)
        case "kind":
            return _kind_named(content)
        case "graph":
            return assembled(by_name(content))
    if tag not in _RECORDS:
        raise FormatError(f"this saved model holds a {tag!r}, which anyop does not know")
    _require_known(_RECORDS[tag], content)
    return _RECORDS[tag](**by_name(content))


def _require_known(kind: Any, names: Collection[str]) -> None:
    if unknown := set(names) - {each.name for each in fields(kind)}:
        fact = f"this saved model gives a {kind.__name__} the unknown field {min(unknown)!r}"
        raise UnsupportedError(fact, hint="A later anyop wrote it.")


def _parts_of(graph: Graph) -> dict[str, Any]:
    parts = graph.flattened()
    if vars(graph.description) == vars(Description()):  # as that of every fused chain is
        del parts["description"]
    if defaults := graph.defaults:
        values, weights = dict(defaults.values), dict(defaults.weights)
        parts["defaults"] = StoredDefaults(values, weights, defaults.serialized())
    return parts


def _name_of(kind: type[Op]) -> str:
    for name in kind.__name__, DISPLACED + kind.__name__:
        if REGISTRY.get(name) is kind:
            return name
    hint = "Decorate its class with @op."
    raise UnsupportedError(f"the op {kind.__name__} is not registered, so not saved", hint=hint)


def _kind_named(name: str) -> type[Op]:
    if name not in REGISTRY:
        _import_every_op()
    if kind := REGISTRY.get(name) or REGISTRY.get(name.removeprefix(DISPLACED)):
        return kind
    hint = "If it is your own, import the module that defines it. Otherwise upgrade anyop."
    raise UnsupportedError(f"this saved model has the unknown op {name}", hint=hint)


@cache
def _import_every_op() -> None:
    ops = import_module("....ops", __name__)
    for module in pkgutil.walk_packages(ops.__path__, f"{ops.__name__}."):
        import_module(module.name)
