"""The values of a subgraph's tensors, and of the model's variables, while it is being read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from ...framework import Builder, Constant, DType, Kind, Node, Op, TensorType, Value
from ...framework.errors import FormatError, UnsupportedError
from ...framework.evaluate import is_static, run_node
from ...framework.limits import Limit
from ...framework.namespace import HOST
from ...framework.types import require_possible
from ...ops.shape import vector_length
from ..unsupported import Unsupported
from .rounding import Kernels
from .schema import Subgraph, Tensor

_LONGEST_SHAPE = 64  # elements; a longer vector of integers is data


class ShapeBuilder(Builder):
    """A Builder that folds arithmetic on constant shapes at once, so readers see constants."""

    def node(
        self, op: Op, inputs: Sequence[Value | None], sources: tuple[str, ...] | None = None
    ) -> Node:
        node = super().node(op, inputs, sources)
        is_known = all(value.constant is not None for value in node.operands)
        is_small = len(node.outputs) == 1 and all(map(_is_shape, [*node.operands, node.output]))
        if isinstance(op, Constant) or not (is_known and is_small):
            return node
        (result,) = run_node(node, HOST, [value and value.constant for value in node.inputs])
        return super().node(Constant(value=result), (), sources)


def _is_shape(value: Value) -> bool:
    is_short = is_static(value.type) and (vector_length(value.tensor) or 0) <= _LONGEST_SHAPE
    return is_short and value.dtype.kind in Kind.INTEGER | Kind.BOOL


class Resource(NamedTuple):
    """What a tensor of the type `resource` holds: which variable it refers to."""

    container: str
    shared_name: str

    @property
    def name(self) -> str:
        return "/".join(filter(None, self)) or "variable"


#: A model has resource variables, which ops read and assign, and tensors marked as variable.
VariableKey: TypeAlias = Resource | Tensor
Operand: TypeAlias = Value | Resource


class Declared(NamedTuple):
    """A variable of the model. It is an input of the graph, so that it is never folded."""

    port: Value
    initial: np.ndarray


@dataclass
class File:
    """What all the scopes of one reading of a model share."""

    subgraphs: Sequence[Subgraph]
    kernels: Kernels
    #: Whether the shape signatures of inner tensors can be trusted. They cannot if the user has
    #: given the inputs other shapes.
    trusts_signatures: bool
    #: Whether the model can be read again with the shapes that it stores for its open inputs.
    may_retry: bool
    #: The types of the variables that an earlier reading found to change their shapes.
    variable_types: Mapping[VariableKey, TensorType]
    main: Builder = field(default_factory=ShapeBuilder)
    unsupported: Unsupported = field(default_factory=Unsupported)
    variables: dict[VariableKey, Declared] = field(default_factory=dict)
    initialisers: set[int] = field(default_factory=set)  # the subgraphs that CALL_ONCE has run


@dataclass
class Scope:
    """One subgraph being read: the main one, or one that an operator calls."""

    file: File
    build: Builder
    state: dict[VariableKey, Value]  # what each variable holds by now; shared with inlined calls
    values: dict[Tensor, Operand] = field(default_factory=dict)
    names: Mapping[Tensor, str] = field(default_factory=dict)  # only the main subgraph's are kept
    depth: int = 0  # of calls

    def operand(self, tensor: Tensor) -> Operand:
        if tensor.is_variable and tensor in self.state:
            return self.state[tensor]
        if tensor in self.values:
            return self.values[tensor]
        if tensor.is_variable:
            return self.declare_tensor(tensor, tensor.shape)
        if not tensor.data.size and 0 not in tensor.shape and not tensor.unsupported_feature:
            raise FormatError(f"nothing defines the tensor {tensor.name!r} before it is used")
        self.values[tensor] = self.build.constant(
            tensor.elements(), name=self.names.get(tensor, "")
        )
        return self.values[tensor]

    def lookup(self, tensor: Tensor) -> Value:
        if isinstance(value := self.operand(tensor), Resource):
            raise FormatError(f"{tensor.name!r} is the handle of a variable, not a tensor")
        return value

    def define(self, tensor: Tensor, value: Operand) -> None:
        self.values[tensor] = value
        if tensor in self.state and isinstance(value, Value):
            self.state[tensor] = value

    def declare(self, key: VariableKey, initial: np.ndarray) -> Value:
        """Give the model a variable, and return what it holds at the start of a call."""
        if self.build is not self.file.main:
            raise UnsupportedError("a variable that only a loop, a branch or CALL_ONCE knows of")
        port = self.build.input("", self.file.variable_types.get(key, TensorType.of(initial)))
        self.file.variables[key] = Declared(port, initial)
        self.state[key] = port
        return port

    def declare_tensor(self, tensor: Tensor, shape: tuple[int, ...]) -> Value:
        """`declare`, for a tensor that is marked as variable. It starts as real zeros."""
        require_possible(shape)
        Limit.constant_bytes.spend(TensorType(tensor.dtype, shape).nbytes, "the variables")
        zero = tensor.zps[0] if tensor.dtype is DType.int8 else 0  # as LiteRT resets them
        return self.declare(tensor, np.full(shape, zero).astype(tensor.dtype.numpy))

    def stand_in(self, tensors: Iterable[Tensor]) -> None:
        """Define placeholders for the results of an unsupported op, so that reading can go on."""
        for tensor in tensors:
            dtype = DType.__members__.get(tensor.type_name, DType.float32)
            self.values[tensor] = self.build.input(tensor.name, TensorType(dtype, tensor.shape))


def tensor_type(tensor: Tensor, shape: Sequence[int]) -> TensorType:
    return TensorType(tensor.dtype, tuple(None if size < 0 else size for size in shape))
