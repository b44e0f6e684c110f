"""Reads the JSON that oneDNN dumps, and that benchdnn takes."""

from __future__ import annotations

import json
from dataclasses import MISSING
from typing import Any, TypeVar

from ...framework import Graph
from ...framework.attributes import Attribute
from ...framework.errors import AnyopError, FormatError
from ...framework.limits import Limit
from ..shapes import Shapes
from .builder import GraphBuilder
from .tensors import LogicalTensor

T = TypeVar("T")

_UNKNOWN = -(2**63)
_FPMATH_MODE = Attribute(
    "fpmath_mode", str, MISSING, choices=("strict", "bf16", "f16", "tf32", "any")
)


def read_model(content: bytes, shapes: Shapes) -> Graph:
    """Read a oneDNN graph.

    The file's lists of input and output ports are ignored, since they can be wrong. So are the
    strides of tensors, which change no value.
    """
    document = _parse(content)
    if not (isinstance(document, dict) and isinstance(ops := document.get("graph"), list)):
        hint = "A model's config.json or tokenizer.json holds no graph: load its .onnx file."
        fact = "this JSON is not a oneDNN graph, which needs the field 'graph', as a list"
        raise FormatError(fact, hint=hint)
    # Only checked: the other modes permit lower precision, but none requires it.
    _FPMATH_MODE.convert(document.get("fpmath_mode", "strict"))
    builder = GraphBuilder()
    for index, op in enumerate(ops):
        kind = _field(op, "kind", str, f"op number {index}")
        kind = kind.replace("BackpropFilters", "BackwardWeights").replace("Backprop", "Backward")
        name = str(op.get("name") or op.get("id", index))
        try:
            sides = (_field(op, side, list, "an op") for side in ("inputs", "outputs"))
            inputs, outputs = (list(map(_tensor, side)) for side in sides)
            attrs = _field(op, "attrs", dict, "an op") if op.get("attrs") else {}
            values = {key: _field(each, "value", object, key) for key, each in attrs.items()}
            if "name" in values:
                raise FormatError("it has no attribute 'name'")
        except AnyopError as error:
            raise error.at(f"{kind} {name!r}") from None
        builder.add_op(kind, inputs, outputs, name=name, **values)
    return builder.finalize(shapes=shapes)


def _parse(content: bytes) -> Any:
    try:
        document = json.loads(content)
    except json.JSONDecodeError as error:
        is_cut = not error.doc.rstrip().endswith(("}", "]")) or error.pos == len(error.doc)
        also = ", and seems to be cut short" if is_cut and error.pos else ""
        raise FormatError(f"this is not valid JSON{also}: {error}") from None
    except ValueError as error:
        raise FormatError(f"this is not valid JSON: {error}") from None
    level, depth = [document], 0
    while level := [each for each in level if isinstance(each, dict | list)]:
        Limit.nesting_depth.require(depth := depth + 1, "the JSON")
        level = [x for each in level for x in (each.values() if isinstance(each, dict) else each)]
    return document


def _tensor(tensor: Any) -> LogicalTensor:
    id, shape = _field(tensor, "id", int, "a tensor"), _field(tensor, "shape", list, "a tensor")
    dims = None if shape == [_UNKNOWN] else [None if n in (_UNKNOWN, -1) else n for n in shape]
    return LogicalTensor(id, _field(tensor, "dtype", str, "a tensor"), dims)


def _field(parent: Any, key: str, type: type[T], owner: str) -> T:
    if not (isinstance(parent, dict) and key in parent and isinstance(parent[key], type)):
        noun = {list: "a list", dict: "an object", str: "a string", int: "an integer"}.get(type)
        raise FormatError(f"{owner} needs the field {key!r}{f', as {noun}' if noun else ''}")
    found: T = parent[key]
    return found
