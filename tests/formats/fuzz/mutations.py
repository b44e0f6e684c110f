"""Damage to a file's bytes, and to its structure, which leaves a file that still parses."""

import json
import math
import random
import struct
from contextlib import suppress
from copy import deepcopy

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

from anyop.formats.onednn.schema import SCHEMAS
from anyop.formats.onednn.tensors import DTYPES
from anyop.formats.onnx.source import READERS
from tests.formats.tflite.models import pack

_SMALL = (0, 0, 1, 1, 2, 3, 4, 5, 7, -1, -1, -2, -5)
_HUGE = (127, 255, 1000, 2**16, 2**20, 2**31 - 1, -(2**31), 2**32, 2**40, 2**63 - 1, -(2**63))
_REALS = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 1e-30, 1e-45, 1e9, 3e38, math.inf, -math.inf, math.nan)


class Dice(random.Random):
    """Other values for those of a file: near ones, and those at the edges."""

    def integer(self, old, bits=64):
        new = self.choice((old + 1, old - 1, 2 * old, -old, *self.sample(_SMALL, 3), None, None))
        new = self.choice(_HUGE) if new is None else new
        return min(max(new, -(2 ** (bits - 1))), 2 ** (bits - 1) - 1)

    def like(self, old, bits=64):
        if isinstance(old, bool):
            return not old
        return self.integer(old, bits) if isinstance(old, int) else self.choice(_REALS)

    def items(self, old):
        """A list with one item fewer or more, in another order, or empty."""
        new, i, how = list(old), self.randrange(len(old) or 1), self.randrange(8)
        if how < 3:
            return new[:i] + new[i + 1 :]
        if how < 6:
            return new[: i + 1] + deepcopy(new[i:])
        return self.sample(new, len(new)) if how == 6 else []

    def elements(self, old):
        new = np.array(old)
        if not new.size or new.dtype.kind not in "iufb":
            return new
        i = self.randrange(new.size)
        with np.errstate(all="ignore"):
            new.flat[i] = np.array(self.like(new.flat[i].item())).astype(new.dtype)
        return new

    def shaped(self, old):
        """The same elements, repeated or cut to fill another small shape."""
        shape = self.items(old.shape) if self.random() < 0.5 else list(old.shape)
        if shape and self.random() < 0.7:
            shape[self.randrange(len(shape))] = self.randrange(5)
        return np.resize(old, shape if math.prod(shape) < 10_000 and shape else [1][: old.ndim ^ 1])


def damage_bytes(dice, content):
    data = bytearray(content)
    for _ in range(dice.choice((1, 1, 2, 4))):
        at, how = dice.randrange(len(data) or 1), dice.randrange(10)
        if how < 4 and data:
            data[at] ^= 1 << dice.randrange(8)
        elif how < 7:
            data[at : at + 1] = dice.choice(b"\0\1\x7f\x80\xff-019").to_bytes()
        elif how == 7:
            data[at & ~3 : (at & ~3) + 4] = struct.pack("<i", dice.integer(0, 32))
        elif how == 8:
            data[at : at + dice.randrange(9)] = dice.randbytes(dice.randrange(9))
        else:
            del data[at:]
    return bytes(data)


def damage_onnx(dice, content):
    model = onnx.ModelProto.FromString(content)
    places = list(_proto_fields(model))
    message, field = dice.choices(places, [_ONNX_WEIGHTS.get(f.name, 2) for _, f in places])[0]
    name, old = field.name, getattr(message, field.name)
    words = [s for m, f in places if f.name in ("input", "output") for s in getattr(m, f.name)]
    words = ["", *(word for word in words if isinstance(word, str))]
    if isinstance(message, onnx.TensorProto) and dice.random() < 0.8:
        with suppress(ValueError, TypeError, KeyError):  # from an earlier mutation
            array = dice.choice((dice.elements, dice.elements, dice.shaped))(
                onnx.numpy_helper.to_array(message)
            )
            message.CopyFrom(onnx.numpy_helper.from_array(array, message.name))
    elif name == "op_type":
        _change_onnx_op(dice, message)
    elif name in ("elem_type", "data_type") and not field.message_type:
        setattr(message, name, dice.randrange(27))
    elif field.message_type and not hasattr(old, "extend"):
        message.ClearField(name)
    elif not hasattr(old, "extend"):
        with suppress(ValueError):  # it is outside an enumeration
            setattr(message, name, _other_scalar(dice, old, words, field))
    else:
        new = list(old)
        if field.message_type or dice.random() < 0.3:
            new = deepcopy(dice.items(new))
        else:
            i = dice.randrange(len(new))
            new[i] = _other_scalar(dice, new[i], words, field)
        del old[:]
        old.extend(new)
    return model.SerializeToString()


_ONNX_WEIGHTS = {"ints": 16, "i": 12, "f": 6, "raw_data": 12, "int64_data": 12, "op_type": 12}
_ONNX_WEIGHTS |= {"dim_value": 4, "dims": 4, "input": 4, "name": 0.2, "type": 0.2, "domain": 0.2}
_ONNX_WEIGHTS |= dict.fromkeys(("graph", "shape", "tensor_type", "producer_name", "output"), 0.4)


def _proto_fields(message):
    for field, value in message.ListFields():
        yield message, field
        if field.message_type:
            for each in value if hasattr(value, "extend") else [value]:
                yield from _proto_fields(each)


def _other_scalar(dice, old, words, field):
    if field.type == field.TYPE_STRING:
        return dice.choice(words)
    if isinstance(old, bytes):
        return damage_bytes(dice, old)
    new = dice.like(old, 32 if field.type in (field.TYPE_INT32, field.TYPE_ENUM) else 64)
    return abs(new) if field.type == field.TYPE_UINT64 else new


def _change_onnx_op(dice, node):
    """Give a node an attribute that it lacks, or else make it another op."""
    known = onnx.defs.get_schema(node.op_type).attributes if onnx.defs.has(node.op_type) else {}
    lacking = sorted(known.keys() - {each.name for each in node.attribute})
    if not lacking or dice.random() < 0.25:
        node.op_type = dice.choice(sorted(READERS))
        return
    name = dice.choice(lacking)
    numbers = [dice.integer(1) if dice.random() < 0.5 else 1 for _ in range(dice.choice((1, 2, 4)))]
    values = {"INT": dice.integer(1), "INTS": numbers, "FLOAT": dice.like(0.0)}
    value = values.get(known[name].type.name, "SAME_UPPER")
    node.attribute.append(onnx.helper.make_attribute(name, value))


def damage_tflite(dice, content):
    try:
        model = schema.ModelT.InitFromPackedBuf(content)
    except (ValueError, TypeError, struct.error):  # an earlier mutation gave options another type
        return content
    places = list(_table_fields(model))
    table, name = dice.choices(places, [_tflite_weight(*each) for each in places])[0]
    old = getattr(table, name)
    if isinstance(table, schema.TensorT) and name == "buffer" and old and dice.random() < 0.9:
        _change_tflite_constant(dice, table, model.buffers[old % len(model.buffers)])
    elif name == "builtinCode":
        table.builtinCode = dice.randrange(165)
        table.deprecatedBuiltinCode = min(table.builtinCode, 127)
    elif name == "type":
        table.type = dice.randrange(19)
    elif isinstance(old, np.ndarray):
        setattr(table, name, dice.choice((dice.elements, dice.elements, dice.items))(old))
    elif isinstance(old, list):
        setattr(table, name, dice.items(old))
    else:
        setattr(table, name, dice.like(old, 32) if isinstance(old, int | float) else None)
    try:
        return pack(model)
    except (TypeError, OverflowError):  # the field is too narrow for the value
        return damage_tflite(dice, content)


def _table_fields(table):
    for name, value in vars(table).items():
        if value is not None:
            yield table, name
        for each in value if isinstance(value, list) else [value]:
            if hasattr(each, "Pack"):
                yield from _table_fields(each)


def _tflite_weight(table, name):
    if "Options" in type(table).__name__ or (name == "buffer" and table.buffer):
        return 30
    telling = {"shape": 16, "builtinCode": 16, "scale": 10, "inputs": 8, "type": 6, "zeroPoint": 4}
    return telling.get(name, 8 if "Dimension" in type(table).__name__ else 1)


def _change_tflite_constant(dice, tensor, buffer):
    dtype = np.dtype({0: "f4", 2: "i4", 4: "i8"}.get(tensor.type, "u1"))
    with suppress(ValueError, TypeError):  # from an earlier mutation
        array = np.frombuffer(bytes(buffer.data), dtype).reshape(tensor.shape)
        array = dice.choice((dice.elements, dice.elements, dice.shaped))(array)
        tensor.shape, buffer.data = list(array.shape), np.frombuffer(array.tobytes(), np.uint8)


def damage_onednn(dice, content):
    document = json.loads(content)
    places = list(_json_fields(document, ""))
    weights = [_JSON_WEIGHTS.get(owner, 0.5) for _, _, owner in places]
    parent, key, owner = dice.choices(places, weights)[0]
    old = parent[key]
    sizes = [(p, k) for p, k, name in places if name == "shape" and type(p[k]) is int]
    if sizes and dice.random() < 0.4:  # wherever one size occurs, so that shapes still agree
        parent, key = dice.choice(sizes)
        old, new = parent[key], abs(dice.integer(parent[key]))
        for shape, axis in sizes:
            shape[axis] = new if shape[axis] == old else shape[axis]
    elif dice.random() < 0.06:
        parent[key] = dice.choice((None, True, "", "x", 1.5, 10**30, 10**400, [], [[1]], {}))
    elif isinstance(old, int | float):
        parent[key] = dice.like(old)
    elif isinstance(old, list):
        parent[key] = [-(2**63)] if owner == "shape" and dice.random() < 0.4 else dice.items(old)
    elif isinstance(old, str):
        parent[key] = dice.choice({"kind": sorted(SCHEMAS), "dtype": [*DTYPES]}.get(owner, _WORDS))
    else:
        del parent[key]
    return json.dumps(document).encode()


_JSON_WEIGHTS = {"value": 12, "shape": 5, "kind": 6, "dtype": 2, "id": 1, "inputs": 2, "outputs": 1}
_WORDS = ("NCX", "NXC", "OIX", "XIO", "IOX", "same_upper", "valid", "ceil", "per_channel", "linear")


def _json_fields(parent, owner):
    for key, value in parent.items() if isinstance(parent, dict) else enumerate(parent):
        name = key if isinstance(key, str) else owner
        yield parent, key, name
        if isinstance(value, dict | list):
            yield from _json_fields(value, name)
