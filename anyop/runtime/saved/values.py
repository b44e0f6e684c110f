"""Objects as JSON.

None, truth values, numbers and strings are themselves, and a tuple is a list. Anything else is
`{tag: content}`. Such objects are numbered in the order in which a document first mentions them,
and a second mention is `{"again": number}`, so that what was shared stays shared.

The tags of `Encoder._of_this_build` name anyop's classes and functions by module. That is how plans
are stored with no list of their parts, and why the lasting part may not use those tags.
"""

from __future__ import annotations

import sys
from base64 import b64decode, b64encode
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache, reduce
from importlib import import_module
from types import FunctionType
from typing import Any

import numpy as np

from ...framework.dtypes import DType
from ...framework.errors import FormatError, UnsupportedError
from .container import Reader, Writer

_PLAIN = frozenset({type(None), bool, int, float, str})
_PACKAGE = __name__.partition(".")[0]


class Encoder:
    """Writes the objects of one document. Arrays go to `file`."""

    def __init__(self, file: Writer, *, is_lasting: bool) -> None:
        self._file, self._is_lasting = file, is_lasting
        self._numbers: dict[int, int] = {}  # by identity
        self._kept: list[object] = []  # so that no other object gets the same identity

    def __call__(self, thing: Any) -> Any:
        if type(thing) in _PLAIN:
            return thing
        if type(thing) is tuple:
            return list(map(self, thing))
        if id(thing) in self._numbers:
            return {"again": self._numbers[id(thing)]}
        self._numbers[id(thing)] = len(self._kept)
        self._kept.append(thing)
        from .graphs import encode_part

        tagged = self._data(thing) or encode_part(thing, self)
        if not (tagged or self._is_lasting):
            tagged = self._of_this_build(thing)
        if not tagged:
            raise UnsupportedError(f"a {type(thing).__name__} cannot be saved")
        return tagged

    def _data(self, thing: Any) -> dict[str, Any] | None:
        if type(thing) is list:
            return {"list": self(tuple(thing))}
        if type(thing) is dict:
            return {"dict": self(tuple(thing.items()))}
        if type(thing) is bytes:
            return {"bytes": b64encode(thing).decode()}
        if type(thing) is DType:
            return {"dtype": thing.name}
        if isinstance(thing, np.ndarray):
            array = np.require(thing, thing.dtype.newbyteorder("<"), "A")
            number, dtype = self._file.add_array(array), DType.of(array.dtype)
            return {"array": [number, dtype.name, array.shape, array.strides]}
        if isinstance(thing, np.generic):
            return {"scalar": self(np.asarray(thing))}
        return None

    def _of_this_build(self, thing: Any) -> dict[str, Any] | None:
        kind: Any = type(thing)
        if isinstance(thing, np.dtype):
            return {"numpy dtype": DType.of(thing).name}
        if isinstance(thing, type | FunctionType):
            return {"named": name} if (name := _name_of(thing)) else None
        if isinstance(thing, Enum):
            return {"member": self((kind, thing.name))}
        if kind is frozenset:
            return {"frozenset": self(tuple(thing))}
        if issubclass(kind, tuple):
            return {"tuple": self((kind, tuple(thing)))}
        if is_dataclass(kind):
            values = tuple((each.name, getattr(thing, each.name)) for each in fields(thing))
            return {"record": self((kind, values))}
        if isinstance(thing, int):  # a free length that guards have fixed
            return {"integer": int(thing)}
        return None


def _name_of(thing: Any) -> list[str] | None:
    """The module and the name under which `_named` finds a class or function of anyop."""
    name = [thing.__module__, thing.__qualname__]
    return name if name[0].partition(".")[0] == _PACKAGE and "<" not in name[1] else None


@cache
def _named(module: str, name: str) -> Any:
    if module.partition(".")[0] != _PACKAGE:
        raise FormatError(f"this saved model names {module}.{name}, which is no part of anyop")
    return reduce(getattr, name.split("."), sys.modules.get(module) or import_module(module))


class Decoder:
    """Reads what an `Encoder` wrote."""

    def __init__(self, file: Reader) -> None:
        self._file = file
        self._objects: list[Any] = []

    def __call__(self, encoded: Any) -> Any:
        if type(encoded) is list:
            return tuple([each if type(each) in _PLAIN else self(each) for each in encoded])
        if type(encoded) is not dict:
            return encoded
        ((tag, content),) = encoded.items()
        if tag == "again":
            return self._objects[content]
        number = len(self._objects)
        self._objects.append(None)
        self._objects[number] = self._tagged(tag, content, number)
        return self._objects[number]

    def _tagged(self, tag: str, content: Any, number: int) -> Any:
        match tag:
            case "tuple":
                return tuple.__new__(*self(content))
            case "record":
                # It exists before its fields do, since they may lead back to it.
                self._objects[number] = record = object.__new__(self(content[0]))
                for name, value in self(content[1]):
                    object.__setattr__(record, name, value)
                return record
            case "array":
                index, dtype, shape, strides = content
                return self._file.array(index, DType[dtype].numpy, shape, strides)
            case "list":
                return list(self(content))
            case "dict":
                return dict(self(content))
            case "frozenset":
                return frozenset(self(content))
            case "bytes":
                return b64decode(content)
            case "dtype":
                return DType[content]
            case "numpy dtype":
                return DType[content].numpy
            case "scalar":
                return self(content)[()]
            case "named":
                return _named(*content)
            case "member":
                return getattr(*self(content))
            case "integer":
                return content
        from .graphs import decode_part

        return decode_part(tag, content, self)
