"""Types, ops, graphs and backends in the abstract. Needs only NumPy and array-api-compat."""

from typing import TYPE_CHECKING

from .lazy import on_first_use

if TYPE_CHECKING:
    from .attributes import AtLeast, Axes, Axis
    from .backend import Backend, Executable, Override, Preferences, Session
    from .backend import NodeReport as NodeReport
    from .builder import Builder
    from .deferred import Deferred as Deferred
    from .dtypes import DType, Kind
    from .graph import Graph, Node, Value
    from .namespace import Namespace
    from .op import Constant, Op, Trait, op
    from .types import Array, TensorType
    from .types import Dim as Dim
    from .types import OptionalType as OptionalType
    from .types import SequenceType as SequenceType
    from .types import Type as Type
    from .verify import verify as verify
else:
    __getattr__ = on_first_use(
        __name__,
        {
            ".attributes": "AtLeast Axes Axis",
            ".backend": "Backend Executable NodeReport Override Preferences Session",
            ".builder": "Builder",
            ".deferred": "Deferred",
            ".dtypes": "DType Kind",
            ".graph": "Graph Node Value",
            ".namespace": "Namespace",
            ".op": "Constant Op Trait op",
            ".types": "Array Dim OptionalType SequenceType TensorType Type",
            ".verify": "verify",
        },
    )

# What is imported `as` itself is for anyop's other layers, and is not public.
__all__ = [
    "Array",
    "AtLeast",
    "Axes",
    "Axis",
    "Backend",
    "Builder",
    "Constant",
    "DType",
    "Executable",
    "Graph",
    "Kind",
    "Namespace",
    "Node",
    "Op",
    "Override",
    "Preferences",
    "Session",
    "TensorType",
    "Trait",
    "Value",
    "op",
]
