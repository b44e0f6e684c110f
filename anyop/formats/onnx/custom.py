"""Users' own ops, in their own ONNX domains."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from onnx import AttributeProto

from ...framework import DType, Op, Value
from ...framework.attributes import attributes_of
from ...framework.errors import InvalidAttributeError, UnsupportedError
from ...framework.op import OpT, op
from . import microsoft  # noqa: F401  (first, so that a custom op replaces a reader of ours)
from .attributes import Attribute, write_attribute
from .source import SourceNode, reads
from .target import TargetNode, writes
from .tensors import read_dtype, write_dtype

#: The kind of attribute that holds one element of each type, and the kind that holds a tuple.
_KINDS: dict[type, tuple[int, int]] = {
    bool: (AttributeProto.INT, AttributeProto.INTS),
    int: (AttributeProto.INT, AttributeProto.INTS),
    DType: (AttributeProto.INT, AttributeProto.INTS),
    float: (AttributeProto.FLOAT, AttributeProto.FLOATS),
    str: (AttributeProto.STRING, AttributeProto.STRINGS),
}


def custom_op(domain: str, *, version: int = 1) -> Callable[[type[OpT]], type[OpT]]:
    """Make an `Op` subclass the meaning of the nodes of its name in `domain`, from `version` on.

    Its fields are the node's attributes, and the arguments of its `compute` the node's inputs.
    Models that use it then load, run on every backend, and save.
    """
    if domain in ("", "ai.onnx"):
        raise InvalidAttributeError("a custom op needs a domain of its own, such as 'com.example'")

    def register(cls: type[OpT]) -> type[OpT]:
        kind = op(cls)
        for name, field in attributes_of(kind).items():
            if field.element not in _KINDS:
                raise UnsupportedError(f"the field {name} is not of numbers, strings or dtypes")
        reads(f"{domain}.{kind.__name__}", since=version)(lambda node: _read(kind, node))
        writes(kind)(lambda node: _write(domain, version, node))
        return kind

    return register


def _read(kind: type[Op], node: SourceNode) -> Sequence[Value]:
    fields = {}
    for name, field in attributes_of(kind).items():
        if node.has(name) or field.is_required:
            value = node.attribute(name)
            fields[name] = _each(read_dtype, value) if field.element is DType else value
    return node.build.node(kind(**fields), node.optionals()).outputs


def _write(domain: str, version: int, node: TargetNode) -> Sequence[str]:
    domains = node.out.root.domains
    domains[domain] = max(domains.get(domain, version), version)
    proto = node.out.node(node.op.name, node.inputs, len(node.node.outputs), domain=domain)
    for name, field in attributes_of(node.kind).items():
        if (value := node.attribute(name)) is not None:
            if field.element in (DType, bool):
                value = _each(write_dtype if field.element is DType else int, value)
            kind = _KINDS[field.element][field.is_tuple]
            proto.attribute.append(write_attribute(Attribute(name, kind, value)))
    return list(proto.output)


def _each(function: Callable[[Any], Any], value: Any) -> Any:
    return tuple(map(function, value)) if isinstance(value, tuple) else function(value)
