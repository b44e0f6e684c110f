"""AttributeProto, in all its kinds, and its rules, none of which protobuf enforces."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, SparseTensorProto, TensorProto

from ...framework.errors import FormatError
from .tensors import Sparse, TensorReader, write_sparse, write_tensor

#: The field that holds each kind of attribute.
FIELDS: dict[int, str] = {
    AttributeProto.FLOAT: "f",
    AttributeProto.INT: "i",
    AttributeProto.STRING: "s",
    AttributeProto.TENSOR: "t",
    AttributeProto.GRAPH: "g",
    AttributeProto.SPARSE_TENSOR: "sparse_tensor",
    AttributeProto.TYPE_PROTO: "tp",
    AttributeProto.FLOATS: "floats",
    AttributeProto.INTS: "ints",
    AttributeProto.STRINGS: "strings",
    AttributeProto.TENSORS: "tensors",
    AttributeProto.GRAPHS: "graphs",
    AttributeProto.SPARSE_TENSORS: "sparse_tensors",
    AttributeProto.TYPE_PROTOS: "type_protos",
}
_KINDS = {field: kind for kind, field in FIELDS.items()}
_SCALARS = (AttributeProto.FLOAT, AttributeProto.INT, AttributeProto.STRING)


class Attribute(NamedTuple):
    """Lists are tuples and tensors are arrays; graphs and types stay protos."""

    name: str
    kind: int
    value: Any = None
    doc_string: str = ""
    reference: str = ""  # the enclosing function's attribute that gives the value


def kind_name(kind: int) -> str:
    return str(AttributeProto.AttributeType.Name(kind))


def read_attributes(
    protos: Iterable[AttributeProto], tensors: TensorReader, ir_version: int
) -> dict[str, Attribute]:
    found = {}
    for proto in protos:
        if not proto.name:
            raise FormatError("one of its attributes has no name")
        if proto.name in found:
            raise FormatError(f"its attribute {proto.name} is given twice")
        try:
            found[proto.name] = _read(proto, tensors, ir_version)
        except FormatError as error:
            fact = f"its attribute {proto.name} {error.args[0]}"
            raise FormatError(fact, hint=error.hint) from None
    return found


def _read(proto: AttributeProto, tensors: TensorReader, ir_version: int) -> Attribute:
    used = [field.name for field, _ in proto.ListFields() if field.name in _KINDS]
    if len(used) > 1:
        raise FormatError(f"has values in both {used[0]} and {used[1]}")
    kind: int = proto.type
    if not kind and ir_version == 1 and used:  # that version had no type field
        kind = _KINDS[used[0]]
    if kind not in FIELDS:
        raise FormatError("has no type")
    if used and used != [FIELDS[kind]]:
        raise FormatError(f"has the type {kind_name(kind)}, but a value in {used[0]}")
    if proto.ref_attr_name:
        if used:
            raise FormatError(f"has a value, but also refers to {proto.ref_attr_name}")
        return Attribute(proto.name, kind, None, proto.doc_string, proto.ref_attr_name)
    # Writers leave out 0, "" and an empty list, but nothing else.
    if not (used or _is_list(kind) or kind in _SCALARS):
        raise FormatError("has no value")

    def decode(item: Any) -> Any:
        if isinstance(item, bytes):
            return item.decode(errors="surrogateescape")
        if isinstance(item, TensorProto):
            return tensors.dense(item)
        return tensors.sparse(item) if isinstance(item, SparseTensorProto) else item

    try:
        value = _each(decode, getattr(proto, FIELDS[kind]), kind)
    except FormatError as error:
        raise FormatError(f"is faulty: {error.args[0]}", hint=error.hint) from None
    return Attribute(proto.name, kind, value, proto.doc_string)


def write_attribute(attribute: Attribute) -> AttributeProto:
    name, kind, value, doc_string, reference = attribute
    fields = (
        {"ref_attr_name": reference} if reference else {FIELDS[kind]: _each(_encode, value, kind)}
    )
    return AttributeProto(name=name, type=kind, doc_string=doc_string or None, **fields)  # type: ignore[arg-type]


def _encode(item: Any) -> Any:
    if isinstance(item, str):
        return item.encode(errors="surrogateescape")
    if isinstance(item, np.ndarray):
        return write_tensor(item)
    return write_sparse(item) if isinstance(item, Sparse) else item


def _is_list(kind: int) -> bool:
    return FIELDS[kind] != "s" and FIELDS[kind].endswith("s")


def _each(function: Callable[[Any], Any], value: Any, kind: int) -> Any:
    return tuple(map(function, value)) if _is_list(kind) else function(value)
