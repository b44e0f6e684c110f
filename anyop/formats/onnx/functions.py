"""The function bodies that ONNX's schemas give for composite ops."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

from onnx import FunctionProto, NodeProto, TypeProto, defs

from ...framework.errors import FormatError, UnsupportedError
from .attributes import write_attribute
from .tensors import write_type

if TYPE_CHECKING:
    from .source import SourceNode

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


def schema_body(schema: Schema, node: SourceNode) -> FunctionProto:
    """The body for `node`, with the schema's defaults, which bodies do not carry."""
    if unknown := sorted(node.attributes.keys() - schema.attributes.keys()):
        raise UnsupportedError(f"{node.op_type} with the attribute {unknown[0]}")
    for name, attribute in schema.attributes.items():
        if attribute.required and not node.has(name):
            raise FormatError(f"its attribute {name} is missing")
    if len(node.proto.input) < schema.min_input:
        raise FormatError(f"its input {len(node.proto.input)} is missing")
    body: FunctionProto = FunctionProto.FromString(_serialized_body(schema, node))
    if not body.node:
        raise UnsupportedError(f"{node.op_type} with these attributes and input types")
    body.ClearField("attribute_proto")
    body.attribute[:] = schema.attributes
    defaults = (attribute.default_value for attribute in schema.attributes.values())
    body.attribute_proto.extend(default for default in defaults if default.type)
    return body


def _serialized_body(schema: Schema, node: SourceNode) -> Any:
    # A body is written in an opset of its own, and the newest is the most careful.
    if schema.has_function:
        return schema.get_function_with_opset_version(max(schema.function_opset_versions))
    inputs = node.optionals()
    call = NodeProto(
        op_type=node.op_type,
        input=[name if value else "" for name, value in zip(node.proto.input, inputs, strict=True)],
        output=node.proto.output,
        attribute=[write_attribute(each.attribute) for each in node.attributes.values()],
    )
    types = [write_type(value.type) if value else TypeProto() for value in inputs]
    try:
        return schema.get_context_dependent_function_with_opset_version(
            max(schema.context_dependent_function_opset_versions),
            call.SerializeToString(),
            [each.SerializeToString() for each in types],
        )
    except Exception as error:  # onnx raises its C++ errors under several unrelated classes
        raise UnsupportedError(f"{node.op_type} as it is used here ({error})") from None
