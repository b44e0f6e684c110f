"""The function bodies that ONNX's schemas give for composite ops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

from onnx import FunctionProto, NodeProto, TypeProto, defs

from ...framework import Type
from ...framework.errors import FormatError, UnsupportedError
from .attributes import Attribute, write_attribute
from .tensors import write_type

Schema: TypeAlias = Any  # the stubs of defs.OpSchema lack what concerns functions

NEWEST_OPSET: int = defs.onnx_opset_version()


@cache
def find_schema(op_type: str, version: int, domain: str = "") -> Schema | None:
    try:
        return defs.get_schema(op_type, version, domain)
    except defs.SchemaError:
        return None


@cache
def attribute_kinds(schema: Schema) -> dict[str, int]:
    return {name: attribute.type.value for name, attribute in schema.attributes.items()}


def has_body(schema: Schema) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def schema_body(
    schema: Schema, node: NodeProto, attributes: Sequence[Attribute], types: Sequence[Type | None]
) -> FunctionProto:
    """The body for `node` on inputs of `types`, with the schema's defaults, which bodies lack."""
    given = {attribute.name for attribute in attributes}
    if unknown := sorted(given - schema.attributes.keys()):
        raise UnsupportedError(f"{node.op_type} with the attribute {unknown[0]}")
    for name, attribute in schema.attributes.items():
        if attribute.required and name not in given:
            raise FormatError(f"its attribute {name} is missing")
    if len(node.input) < schema.min_input:
        raise FormatError(f"its input {len(node.input)} is missing")
    body: FunctionProto = FunctionProto.FromString(
        _serialized_body(schema, node, attributes, types)
    )
    if not body.node:
        raise UnsupportedError(f"{node.op_type} with these attributes and input types")
    body.ClearField("attribute_proto")
    body.attribute[:] = schema.attributes
    defaults = (attribute.default_value for attribute in schema.attributes.values())
    body.attribute_proto.extend(default for default in defaults if default.type)
    return body


def _serialized_body(
    schema: Schema, node: NodeProto, attributes: Sequence[Attribute], types: Sequence[Type | None]
) -> Any:
    # A body is written in an opset of its own, and the newest is the most careful.
    if schema.has_function:
        return schema.get_function_with_opset_version(max(schema.function_opset_versions))
    call = NodeProto(
        op_type=node.op_type,
        input=[name if type else "" for name, type in zip(node.input, types, strict=True)],
        output=node.output,
        attribute=map(write_attribute, attributes),
    )
    protos = [write_type(type) if type else TypeProto() for type in types]
    try:
        return schema.get_context_dependent_function_with_opset_version(
            max(schema.context_dependent_function_opset_versions),
            call.SerializeToString(),
            [each.SerializeToString() for each in protos],
        )
    except Exception as error:  # onnx raises its C++ errors under several unrelated classes
        raise UnsupportedError(f"{node.op_type} as it is used here ({error})") from None
