"""Parses a TFLite flatbuffer into plain objects.

Only this module touches the flatbuffer, so it is where a damaged file is turned into an error.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
import tflite
from flatbuffers import flexbuffers

from ...framework import DType, Kind
from ...framework.errors import FormatError, UnsupportedError
from ...framework.limits import Limit
from ...framework.types import require_possible
from ...framework.variables import unused_name
from .buffers import SparseAxis, Sparsity, decode

VERSION = 3
_OFFSET_BYTES = 4

_BUILTIN_CODE_SLOT = 10  # the generated accessor disregards this field for codes below 127
DETECTION = "'TFLite_Detection_PostProcess' (custom)"  # the `op_type` of that op

# The `tflite` package is older than these parts of the schema.
_NEWER_TYPES = {19: "INT2"}
_BLOCKWISE = 2  # a member of QuantizationDetails
_SCALES_SLOT, _ZERO_POINTS_SLOT, _BLOCK_SIZE_SLOT, _BLOCK_SHAPE_SLOT = 4, 6, 8, 10

_PACKED_BITS = {"int2": 2, "int4": 4}
_HELD_AS = {"int2": "int8", "int4": "int8", "complex64": "float32", "complex128": "float64"}


class Blocks(NamedTuple):
    """Blockwise quantisation: each run of `size` codes along the last axis has its own scale."""

    scales: Tensor
    zps: Tensor | None
    size: int


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    type_name: str
    shape: tuple[int, ...]
    signature: tuple[int, ...]  # the shape, with -1 for a length that may change
    scales: np.ndarray  # none for a tensor that is not quantised
    zps: np.ndarray
    axis: int  # along which several scales lie
    data: np.ndarray  # bytes; none for a tensor that is not constant
    sparsity: Sparsity | None
    is_variable: bool  # whether it keeps what an op leaves in it until the next call
    blocks: Blocks | None
    unsupported_feature: str  # why anyop cannot read it; empty if it can

    @property
    def dtype(self) -> DType:
        """The dtype of the tensor's value in a graph."""
        if self.unsupported_feature or self.type_name not in DType.__members__:
            raise UnsupportedError(self.unsupported_feature or f"tensors of type {self.type_name}")
        return DType[_HELD_AS.get(self.type_name, self.type_name)]

    @property
    def is_quantized(self) -> bool:
        """Whether it holds codes. Kernels ignore a scale on integers of more than 16 bits."""
        return self.dtype.kind in Kind.INTEGER and self.dtype.bits <= 16 and self.scales.size > 0

    @property
    def is_complex(self) -> bool:
        """Whether it is complex. `shape` then has an extra last axis, for the two parts."""
        return self.type_name.startswith("complex")

    @property
    def is_resource(self) -> bool:
        return self.type_name == "resource"

    def elements(self) -> np.ndarray:
        dtype = self.dtype
        require_possible(self.shape)
        try:
            return decode(
                self.data, dtype, _PACKED_BITS.get(self.type_name), self.shape, self.sparsity
            )
        except (ValueError, LookupError):
            fact = f"the data of {self.name!r} do not make {dtype}{list(self.shape)}"
            raise FormatError(fact) from None


@dataclass(frozen=True)
class Operator:
    op_type: str
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]
    options: dict[str, Any]  # those that differ from their defaults, by their names in the schema
    intermediates: tuple[Tensor, ...]  # they only say how the op quantises its inner values

    @property
    def type_names(self) -> set[str]:
        return {tensor.type_name for tensor in self.inputs + self.outputs if tensor}


@dataclass(frozen=True)
class Subgraph:
    name: str
    tensors: tuple[Tensor, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]


class EntryPoint(NamedTuple):
    """A subgraph that users call, with their names for its inputs and outputs."""

    subgraph: int
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]


class Model(NamedTuple):
    subgraphs: list[Subgraph]
    signatures: dict[str, EntryPoint | None]  # None for one that refers to nothing

    @property
    def main(self) -> EntryPoint:
        """The first subgraph, with the names of its tensors."""
        inputs, outputs = self.subgraphs[0].inputs, self.subgraphs[0].outputs
        if not outputs:
            raise FormatError("this TFLite model has no graph with outputs")
        return EntryPoint(
            0, _by_name((t.name, t) for t in inputs), _by_name((t.name, t) for t in outputs)
        )


def parse(content: bytes) -> Model:
    try:
        model = tflite.Model.GetRootAs(content)
        if model.Version() != VERSION:
            fact = f"the model has version {model.Version()} of the TFLite schema, not {VERSION}"
            raise UnsupportedError(fact)
        counts = (s.TensorsLength() + s.OperatorsLength() for s in _each(model, "Subgraphs"))
        if sum(counts) > len(content) // _OFFSET_BYTES:
            # Offsets can point to the same table, so a small file could expand enormously.
            raise ValueError("there are more tables than the file has room for")
        op_types = [_op_type(code) for code in _each(model, "OperatorCodes")]
        buffers = [_bytes(buffer, content) for buffer in _each(model, "Buffers")]
        subgraphs = [_subgraph(each, op_types, buffers) for each in _each(model, "Subgraphs")]
        signatures = {
            _text(each.SignatureKey()): _signature(each, subgraphs)
            for each in _each(model, "SignatureDefs")
        }
    except (struct.error, LookupError, TypeError, ValueError, AttributeError, OverflowError):
        fact = "this TFLite model is damaged, or cut short"
        raise FormatError(fact, hint="Download or copy it again.") from None
    if not subgraphs:
        raise FormatError("this TFLite model has no graph with outputs")
    return Model(subgraphs, signatures)


def _signature(table: Any, subgraphs: list[Subgraph]) -> EntryPoint | None:
    """A signature's entry point, or None if it refers to missing tensors.

    Tools that edit a model leave such signatures behind. They are an error only when asked for.
    """
    try:
        return _entry_point(table, subgraphs[table.SubgraphIndex()])
    except IndexError:
        return None


def _entry_point(table: Any, subgraph: Subgraph) -> EntryPoint:

    def ports(field: str) -> list[tuple[str, Tensor]]:
        # Many signatures can point to one long list, so its expansion is charged to the limit.
        Limit.constant_bytes.spend(1024 * getattr(table, f"{field}Length")(), "the signatures")
        return [(_text(p.Name()), subgraph.tensors[p.TensorIndex()]) for p in _each(table, field)]

    inputs = ports("Inputs")
    named = {tensor for _, tensor in inputs}
    inputs += [(tensor.name, tensor) for tensor in subgraph.inputs if tensor not in named]
    return EntryPoint(table.SubgraphIndex(), _by_name(inputs), _by_name(ports("Outputs")))


def _by_name(ports: Iterable[tuple[str, Tensor]]) -> dict[str, Tensor]:
    """The tensors by name. A name that is empty or repeated gets a suffix to make it unique."""
    named: dict[str, Tensor] = {}
    for i, (name, tensor) in enumerate(ports):
        named[unused_name(f"{name}#{i}", named) if name in named or not name else name] = tensor
    return named


def _each(table: Any, field: str) -> Iterator[Any]:
    return map(getattr(table, field), range(getattr(table, f"{field}Length")()))


def _array(table: Any, field: str) -> np.ndarray:
    is_empty = table is None or not getattr(table, f"{field}Length")()
    return np.zeros(0, np.uint8) if is_empty else getattr(table, f"{field}AsNumpy")()


def _ints(table: Any, field: str) -> tuple[int, ...]:
    array = _array(table, field)
    # Many tables can point to one long list, so each copy is charged to the limit.
    Limit.constant_bytes.spend(8 * array.size, "the lists of the model")
    return tuple(array.tolist())


def _text(field: bytes | None) -> str:
    return (field or b"").decode(errors="replace")


@cache
def _names(enum: str) -> dict[int, str]:
    return {code: name for name, code in vars(getattr(tflite, enum)).items() if name[0] != "_"}


def _member(union: str, code: int, table: Any) -> Any:
    """The table that a field of type `union` holds."""
    member = getattr(tflite, _names(union)[code])()
    member.Init(table.Bytes, table.Pos)
    return member


def _op_type(code: Any) -> str:
    wide = code._tab.GetSlot(_BUILTIN_CODE_SLOT, 0, flatbuffers.number_types.Int32Flags)
    number = max(wide, code.DeprecatedBuiltinCode())
    name = _names("BuiltinOperator").get(number, f"number {number}")
    return f"{_text(code.CustomCode())!r} (custom)" if name == "CUSTOM" else name


def _bytes(buffer: Any, content: bytes) -> np.ndarray:
    if buffer.Offset() > 1:  # large models keep their weights after the flatbuffer
        return np.frombuffer(content, np.uint8, buffer.Size(), buffer.Offset())
    return _array(buffer, "Data")


def _subgraph(table: Any, op_types: list[str], buffers: list[np.ndarray]) -> Subgraph:
    tensors: dict[int, Tensor] = {}
    taken = {""}
    for i, each in enumerate(_each(table, "Tensors")):
        name = _text(each.Name())
        while name in taken:  # stripped models have no names, and some converters repeat one
            name += f"#{i}"
        taken.add(name)
        tensors[i] = _tensor(each, name, buffers)
    for i, each in enumerate(_each(table, "Tensors")):
        if (quantization := each.Quantization()) and quantization.DetailsType():
            tensors[i] = _with_details(tensors[i], quantization, tensors)
    operators = (
        Operator(
            op_types[each.OpcodeIndex()],
            tuple(None if i == -1 else tensors[i] for i in _ints(each, "Inputs")),
            tuple(tensors[i] for i in _ints(each, "Outputs")),
            _all_options(op_types[each.OpcodeIndex()], each),
            tuple(tensors[i] for i in _ints(each, "Intermediates")),
        )
        for each in _each(table, "Operators")
    )
    inputs, outputs = (tuple(tensors[i] for i in _ints(table, f)) for f in ("Inputs", "Outputs"))
    return Subgraph(_text(table.Name()), tuple(tensors.values()), inputs, outputs, tuple(operators))


def _tensor(table: Any, name: str, buffers: list[np.ndarray]) -> Tensor:
    quantization, shape = table.Quantization(), _ints(table, "Shape")
    scales, zps = _array(quantization, "Scale"), _array(quantization, "ZeroPoint")
    type_name = (
        (_names("TensorType") | _NEWER_TYPES).get(table.Type(), f"number {table.Type()}").lower()
    )
    parts = (2,) if type_name.startswith("complex") else ()
    return Tensor(
        name=name,
        type_name=type_name,
        shape=shape + parts,
        signature=(_ints(table, "ShapeSignature") or shape) + parts,
        scales=scales,
        zps=zps if zps.size else np.zeros(1, np.int64),
        axis=quantization.QuantizedDimension() if quantization else 0,
        data=buffers[table.Buffer()] if table.Buffer() else np.zeros(0, np.uint8),
        sparsity=table.Sparsity() and _sparsity(table.Sparsity()),
        is_variable=table.IsVariable(),
        blocks=None,
        unsupported_feature="",
    )


def _with_details(tensor: Tensor, quantization: Any, tensors: dict[int, Tensor]) -> Tensor:
    details = quantization.Details()
    if quantization.DetailsType() != _BLOCKWISE:
        return replace(tensor, unsupported_feature="custom or multi-axis quantisation")
    scales, zps, size = (
        details.GetSlot(slot, 0, flatbuffers.number_types.Int32Flags)
        for slot in (_SCALES_SLOT, _ZERO_POINTS_SLOT, _BLOCK_SIZE_SLOT)
    )
    if offset := details.Offset(_BLOCK_SHAPE_SLOT):
        shape = details.GetVectorAsNumpy(flatbuffers.number_types.Int32Flags, offset)
        if np.any(shape[:-1] != 1):
            return replace(
                tensor, unsupported_feature="blocks of quantisation that span several rows"
            )
        size = int(shape[-1]) if shape.size else size
    # A writer that has no zero points puts -1 there, or leaves the field out.
    return replace(tensor, blocks=Blocks(tensors[scales], tensors[zps] if zps > 0 else None, size))


def _sparsity(table: Any) -> Sparsity:
    def vector(axis: Any, field: str) -> np.ndarray:
        code, values = getattr(axis, f"{field}Type")(), getattr(axis, field)()
        return _array(_member("SparseIndexVector", code, values), "Values").astype(np.int64)

    axes = [
        SparseAxis(vector(axis, "ArraySegments"), vector(axis, "ArrayIndices"))
        if axis.Format() == tflite.DimensionType.SPARSE_CSR
        else axis.DenseSize()
        for axis in _each(table, "DimMetadata")
    ]
    return Sparsity(_ints(table, "TraversalOrder"), _ints(table, "BlockMap"), axes)


def _all_options(op_type: str, operator: Any) -> dict[str, Any]:
    if op_type != DETECTION:
        return _options("BuiltinOptions", operator) | _options("BuiltinOptions2", operator)
    content = _array(operator, "CustomOptions").tobytes()
    # Keys can overlap in the buffer, so their total length can be quadratic in its size.
    Limit.constant_bytes.spend(len(content) ** 2, "the options of custom ops")
    entries = flexbuffers.GetRoot(content).AsMap
    if len(entries) > len(content):
        raise ValueError("the map is longer than its buffer")
    named = {entries.Keys[i].AsKey: entries.Values[i] for i in range(len(entries))}
    # The names that start with an underscore are the converter's notes to itself.
    return {k: v.AsFloat for k, v in named.items() if not (k.startswith("_") or v.IsNull)}


def _options(union: str, operator: Any) -> dict[str, Any]:
    code, table = getattr(operator, f"{union}Type")(), getattr(operator, union)()
    if not code or table is None or code not in _names(union):  # none, or newer than our schema
        return {}
    given, defaults = _fields(_member(union, code, table)), _defaults(union, code)
    return {name: value for name, value in given.items() if value != defaults[name]}


@cache
def _defaults(union: str, code: int) -> dict[str, Any]:
    empty = flatbuffers.table.Table(b"\4\0\4\0\4\0\0\0", 4)  # a table that has no field
    return _fields(_member(union, code, empty))


def _fields(table: Any) -> dict[str, Any]:
    """The fields of an options table, by their names in the schema, from its accessor methods."""
    fields = {}
    for accessor in vars(type(table)):
        if re.fullmatch(r"_.*|Init|GetRootAs.*|.*(Identifier|AsNumpy|Length|IsNone)", accessor):
            continue
        is_vector = hasattr(table, f"{accessor}AsNumpy")
        name = re.sub("(?<=.)(?=[A-Z])", "_", accessor).lower()
        fields[name] = _ints(table, accessor) if is_vector else getattr(table, accessor)()
    return fields
