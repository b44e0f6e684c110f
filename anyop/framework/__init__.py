"""Types, ops, graphs and backends in the abstract. Needs only NumPy and array-api-compat."""

from .attributes import AtLeast, Axes, Axis
from .backend import Backend, Executable, Override, Preferences, Session, Step
from .builder import Builder
from .deferred import Deferred
from .dtypes import DType, Kind
from .graph import Graph, Node, Value
from .namespace import Namespace
from .op import Constant, Op, Trait, op
from .types import Array, Dim, OptionalType, SequenceType, TensorType, Type
from .verify import verify

__all__ = [
    "Array",
    "AtLeast",
    "Axes",
    "Axis",
    "Backend",
    "Builder",
    "Constant",
    "DType",
    "Deferred",
    "Dim",
    "Executable",
    "Graph",
    "Kind",
    "Namespace",
    "Node",
    "Op",
    "OptionalType",
    "Override",
    "Preferences",
    "SequenceType",
    "Session",
    "Step",
    "TensorType",
    "Trait",
    "Type",
    "Value",
    "op",
    "verify",
]
