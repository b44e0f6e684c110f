"""anyop's own ONNX domain: any op as one node, with its fields as attributes.

A field at its default is written too, so that a file keeps its meaning if a default ever changes.
A field that a later version adds must default to the older behaviour.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import AttributeProto, helper

from ... import ops  # noqa: F401  (registers every op class)
from ...framework import Deferred, DType, Graph, Node, Value
from ...framework.attributes import Attribute, attributes_of
from ...framework.deferred import kind_of
from ...framework.errors import FormatError, UnsupportedError
from ...framework.op import DISPLACED, REGISTRY
from .source import SourceNode, reads
from .tensors import write_tensor
from .writer import Writer

DOMAIN = "anyop"
VERSION = 1

# Attributes of the node rather than of the op; no field's name has a dot.
_HOSTED = "anyop.hosted"
_SOURCES = "anyop.sources"


def write_node(node: Node, out: Writer) -> list[str]:
    op, kind = node.op, kind_of(node.op)
    attributes = [
        _write_attribute(attributes_of(kind)[name], value, out)
        for name, value in op.attributes.items()
        if value is not None
    ]
    if isinstance(op, Deferred):
        attributes.append(helper.make_attribute(_HOSTED, op.hosted))
    if len(node.sources) > 1:
        attributes.append(helper.make_attribute(_SOURCES, node.sources))
    name = kind.__name__
    name = DISPLACED + name if REGISTRY.get(DISPLACED + name) is kind else name
    proto = out.node(name, out.operands(node), len(node.outputs), domain=DOMAIN)
    proto.attribute.extend(attributes)
    return list(proto.output)


def _write_attribute(attribute: Attribute, value: Any, out: Writer) -> AttributeProto:
    if attribute.element is Graph:
        value = out.closed_graph(value, is_main=False)
    elif attribute.element in (float, np.ndarray):  # ONNX's own floats have only 32 bits
        value = write_tensor(np.asarray(value))
    elif attribute.element is DType:
        value = [each.name for each in value] if attribute.is_tuple else value.name
    elif attribute.is_tuple and not value:
        return helper.make_attribute(attribute.name, [], attr_type=AttributeProto.INTS)
    return helper.make_attribute(attribute.name, value)


@reads(f"{DOMAIN}.*")
def read_node(node: SourceNode) -> Sequence[Value]:
    version = node.scope.opsets.get(DOMAIN, VERSION)
    if version > VERSION:
        raise UnsupportedError(f"version {version} of the {DOMAIN} domain, from a later anyop")
    kind = REGISTRY.get(node.op_type) or REGISTRY.get(node.op_type.removeprefix(DISPLACED))
    if kind is None:
        raise UnsupportedError(f"the op {DOMAIN}.{node.op_type}")
    inputs = node.optionals()
    fields: dict[str, Any] = {}
    hosted = _strings(node, _HOSTED, ())
    if len(set(hosted) & set(kind.host)) != len(hosted) or len(hosted) > len(inputs):
        raise FormatError(f"it cannot take {hosted} as operands")
    for name in reversed(hosted):
        fields[name] = inputs.pop()
    for name, attribute in attributes_of(kind).items():
        if name in hosted:
            continue
        if attribute.element is Graph:
            (fields[name],), _ = node.branches(name)
        elif node.has(name) or attribute.is_required:
            fields[name] = node.attribute(name)
    node.build.sources = _strings(node, _SOURCES, node.build.sources)
    return node.build.hosted(kind, *inputs, **fields).outputs


def _strings(node: SourceNode, name: str, default: tuple[str, ...]) -> tuple[str, ...]:
    if node.has(name) and node.attributes[name].attribute.kind != AttributeProto.STRINGS:
        raise FormatError(f"its attribute {name} must be STRINGS")
    return tuple(node.attribute(name, default))
