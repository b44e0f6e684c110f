"""Reads a TFLite model into a graph. One error lists everything in it that anyop cannot do."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ...framework import Builder, Constant, DType, Graph, Kind, Node, Op, TensorType, Value
from ...framework.errors import FormatError, UnsupportedError
from ...framework.evaluate import is_static, run_node
from ...framework.limits import Limit
from ...framework.namespace import HOST
from ...framework.types import either
from ...ops.shape import Identity, vector_length
from ..unsupported import Unsupported
from . import readers  # noqa: F401  (fills the table)
from .rounding import Kernels
from .schema import Operator, Subgraph, Tensor, parse
from .source import READERS, TAKING_COMPLEX, OpenLengthError, SourceNode

_LONGEST_SHAPE = 64  # elements; a longer vector of integers is data


def read_model(content: bytes, rounding: str | None) -> Graph:
    kernels, subgraphs = Kernels.of(rounding), parse(content)
    size = _expanded_size(subgraphs, (0,), {})
    Limit.expanded_nodes.require(size, "the model, with its subgraphs expanded,")
    is_open = any(-1 in tensor.signature for tensor in subgraphs[0].inputs)
    try:
        return Scope(subgraphs, kernels, is_open).read_main()
    except OpenLengthError:
        return Scope(subgraphs, kernels, has_open_lengths=False).read_main()


def _expanded_size(
    subgraphs: Sequence[Subgraph], path: tuple[int, ...], known: dict[int, int]
) -> int:
    """How many operators the last subgraph of `path` has, counting those of every call."""
    if path[-1] not in known:
        Limit.nesting_depth.require(len(path) - 1, "the subgraphs inside each other")
        operators = subgraphs[path[-1]].operators
        size = len(operators)
        for name, index in (pair for each in operators for pair in each.options.items()):
            if name.endswith("subgraph_index") and 0 < index < len(subgraphs):
                if index in path:
                    raise FormatError(f"subgraph {index} calls itself")
                copies = 2 if name == "cond_subgraph_index" else 1  # before a loop, and within it
                size += copies * _expanded_size(subgraphs, (*path, index), known)
        known[path[-1]] = size
    return known[path[-1]]


class ShapeBuilder(Builder):
    """Works out arithmetic on constant shapes at once, so that readers see its results."""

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


@dataclass
class Scope:
    """One subgraph being read: the main one, or one that an operator calls."""

    subgraphs: Sequence[Subgraph]
    kernels: Kernels
    has_open_lengths: bool  # whether inputs have their shape signatures, or their stored shapes
    unsupported: Unsupported = field(default_factory=Unsupported)
    build: Builder = field(default_factory=ShapeBuilder)
    values: dict[Tensor, Value] = field(default_factory=dict)
    depth: int = 0  # of calls

    def read_main(self) -> Graph:
        main = self.subgraphs[0]
        for tensor in main.inputs:
            with self.unsupported.noting(tensor.name, partial(self._stand_in, [tensor])):
                shape = tensor.signature if self.has_open_lengths else tensor.shape
                self.values[tensor] = self.build.input(tensor.name, _type(tensor, shape))
        outputs = dict(zip((t.name for t in main.outputs), self._read(main), strict=True))
        self.unsupported.check()
        # A tensor that became an attribute stays, since a user may ask for it by name.
        computed = {t.name: self.values[t] for each in main.operators for t in each.outputs}
        return replace(self.build.finish(computed | outputs, main.name or "main"), outputs=outputs)

    def start(self, index: int, inputs: Sequence[Value]) -> Builder:
        """A graph of its own, whose inputs admit `inputs` and those of subgraph number `index`."""
        build = ShapeBuilder()
        for tensor, value in zip(self._callee(index, inputs).inputs, inputs, strict=True):
            build.input(tensor.name, either(_type(tensor, tensor.signature), value.type))
        return build

    def call(self, index: int, inputs: Sequence[Value], build: Builder) -> list[Value]:
        """Add subgraph number `index` to `build`, applied to `inputs`, and return its outputs."""
        subgraph = self._callee(index, inputs)
        values = dict(zip(subgraph.inputs, inputs, strict=True))
        inner = replace(self, build=build, values=values, depth=self.depth + 1)
        return inner._read(subgraph)

    def lookup(self, tensor: Tensor) -> Value:
        if tensor not in self.values:
            if not tensor.data.size and 0 not in tensor.shape and not tensor.obstacle:
                raise FormatError(f"nothing defines the tensor {tensor.name!r} before it is used")
            name = "" if self.depth else tensor.name
            self.values[tensor] = self.build.constant(tensor.elements(), name=name)
        return self.values[tensor]

    def _callee(self, index: int, inputs: Sequence[Value]) -> Subgraph:
        if not 0 < index < len(self.subgraphs):
            raise FormatError(f"it cannot call subgraph {index}")
        Limit.nesting_depth.require(self.depth + 1, "the subgraphs inside each other")
        ports = self.subgraphs[index].inputs
        if [tensor.dtype for tensor in ports] != [value.dtype for value in inputs]:
            listed = ", ".join(str(value.type) for value in inputs)
            raise FormatError(f"subgraph {index} does not take the inputs ({listed})")
        return self.subgraphs[index]

    def _read(self, subgraph: Subgraph) -> list[Value]:
        for operator in subgraph.operators:
            name = operator.outputs[0].name if operator.outputs else operator.op_type
            stand_in = partial(self._stand_in, operator.outputs)
            with self.unsupported.noting(name, stand_in, f"{operator.op_type} {name!r}"):
                self.build.sources = (name,)
                self._read_operator(operator)
        return [self.lookup(tensor) for tensor in subgraph.outputs]

    def _read_operator(self, operator: Operator) -> None:
        if operator.op_type not in READERS:
            raise UnsupportedError(f"the op {operator.op_type}")
        if not operator.outputs:
            raise FormatError("it has no output")
        node, first = SourceNode(operator, self), len(self.build.nodes)
        is_complex = any(each and each.is_complex for each in operator.inputs + operator.outputs)
        if is_complex and operator.op_type not in TAKING_COMPLEX:
            raise node.unsupported("on complex numbers")
        result = READERS[operator.op_type](node)
        node.check_all_read()
        results = [result] if isinstance(result, Value) else result
        if len(results) != len(operator.outputs):
            raise FormatError(f"it gives {len(results)} results, not {len(operator.outputs)}")
        for tensor, value in zip(operator.outputs, results, strict=True):
            if value.dtype is not tensor.dtype:
                raise node.unsupported(f"from {value.dtype} to {tensor.dtype}")
            if value.name or value.producer not in self.build.nodes[first:]:
                value = self.build(Identity(), value)  # each tensor needs a value to bear its name
            value.name = "" if self.depth else tensor.name
            self.values[tensor] = value

    def _stand_in(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            dtype = DType.__members__.get(tensor.type_name, DType.float32)
            self.values[tensor] = self.build.input(tensor.name, TensorType(dtype, tensor.shape))


def _type(tensor: Tensor, shape: Sequence[int]) -> TensorType:
    return TensorType(tensor.dtype, tuple(None if size < 0 else size for size in shape))
