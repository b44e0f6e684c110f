"""What a backend is. Every method has a default that is already right, so a backend adds speed."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple
from weakref import WeakKeyDictionary

from .deadline import check_deadline
from .evaluate import apply, evaluate, is_static, run_node
from .graph import Graph, Node, Value
from .lengths import example
from .namespace import HOST, Namespace, device_of, namespace_of
from .op import Constant, Op, Trait
from .opaque import is_tracing
from .types import Array, Type

_NO_SETTINGS = nullcontext()


@dataclass(frozen=True)
class Preferences:
    """All that a backend tells the pass pipeline."""

    channels_last: bool = False
    #: The layout in which convolutions would like their constant weights.
    weights_format: Literal["OIX", "OXI", "XIO"] | None = None
    #: Whether chains of elementwise ops should become `Fused` nodes.
    fuses: bool = False
    #: The ops that can run such a chain as an epilogue.
    anchors: tuple[type[Op], ...] = ()
    #: The composite ops that it runs whole. The pipeline expands all others.
    _composites: tuple[type[Op], ...] = field(default=(), kw_only=True, repr=False)


class Override(NamedTuple):
    """A faster `compute` for one op class. Both functions take `(op, xp, *arrays)`."""

    compute: Callable[..., Any]
    takes: Callable[..., bool] | None = None  # the cases that it is for; None is all of them


class NodeReport(NamedTuple):
    """How one node runs, for `inspect` and `bench`."""

    node: Node
    kernel: str  # "portable" for the op's own body
    seconds: float = 0.0
    reason: str = ""  # why it has no kernel, if the backend says
    within: tuple[str, ...] = ()  # the labels of the control flow round it, outermost first
    calls: int = 1  # how often it ran; `seconds` and `flops` are for all of them

    @property
    def flops(self) -> int:
        """The node's arithmetic, or 0 if its sizes are known only as it runs."""
        if not all(is_static(value.type) for value in self.node.operands):
            return 0
        once = self.node.op.flops(*(value and value.type for value in self.node.inputs))
        return int(example(once)) * self.calls


class Backend:
    """Runs ops on one library's arrays. Register a subclass in the `anyop.backends` entry points.

    The constructor takes no arguments, and raises BackendError if the backend cannot work here.
    """

    name: ClassVar[str] = "portable"
    preferences: ClassVar[Preferences] = Preferences()
    overrides: ClassVar[Mapping[type[Op], Override]] = {}
    #: Where it cannot keep to the definitions. A conformance report shows these, and passes.
    caveats: ClassVar[frozenset[str]] = frozenset()
    #: Whether it runs plans on packed copies of the weights, in the host's memory.
    _packs_weights: ClassVar[bool] = False

    def __init_subclass__(cls, **arguments: Any) -> None:
        """A backend keeps the composites that it overrides, or no model would ever use that."""
        super().__init_subclass__(**arguments)
        if overridden := [kind for kind in cls.overrides if Trait.COMPOSITE in kind.traits]:
            kept = (*cls.preferences._composites, *overridden)
            cls.preferences = replace(cls.preferences, _composites=kept)

    def describe(self) -> str:
        """What the backend runs on, in a few words."""
        return "the op definitions, on the arrays' own library"

    def scope(self, arrays: Sequence[Array]) -> AbstractContextManager[object]:
        """Library settings that hold for the whole of one call on `arrays`."""
        return _NO_SETTINGS

    def adopt(self, array: Array) -> Array:
        """An array of any library as one of this backend's, without a copy if possible."""
        return array

    def namespace(self, arrays: Sequence[Array]) -> Namespace:
        """The namespace in which to compute with adopted `arrays`."""
        return namespace_of(*arrays)

    def gather(self, arrays: Sequence[Array]) -> tuple[Namespace, list[Array]]:
        """The namespace for a call on `arrays`, and those arrays on its device."""
        adopted = list(map(self.adopt, arrays))
        xp = self.namespace(adopted)
        return xp, adopted if xp is HOST else list(map(xp.receive, adopted))

    def are_together(self, arrays: Sequence[Array]) -> bool:
        """Whether arrays of one library can meet in a call without any being moved."""
        return all(device_of(x) == device_of(arrays[0]) for x in arrays[1:])

    def reconcile(self, operands: Sequence[Any]) -> Sequence[Any]:
        """Operands whose dtypes an op has refused, cast if the caller has asked for that."""
        return operands

    def override(self, op: Op, xp: Namespace, inputs: Sequence[Array]) -> Override | None:
        found = self.overrides.get(type(op))
        if found and Trait.COMPOSITE in op.traits & ~type(op).traits:
            return None  # an attribute made it a composite, which the override does not expect
        return found if found and (not found.takes or found.takes(op, xp, *inputs)) else None

    def run(
        self, op: Op, xp: Namespace, inputs: Sequence[Array], types: Sequence[Type]
    ) -> tuple[Array, ...]:
        """Run one canonical op whose results have `types`."""
        found = self.override(op, xp, inputs)
        return apply(op, xp, inputs, types, partial(found.compute, op) if found else None)

    def wait(self, arrays: Sequence[Array]) -> None:
        """Return once `arrays` are computed, on a device that works behind the caller's back."""

    def session(self, xp: Namespace, threads: int | None) -> Session:
        return Session(self, xp)


class Session:
    """What the plans of one model share on one device: above all, its weights."""

    def __init__(self, backend: Backend, xp: Namespace) -> None:
        self.backend = backend
        self.xp = xp
        self._uploaded: WeakKeyDictionary[Constant, Array] = WeakKeyDictionary()

    def upload(self, constant: Constant) -> Array:
        """`constant` on the device, copied there once."""
        if is_tracing():  # what a trace makes is valid only inside it
            return self.xp.constant(constant.value)
        if constant not in self._uploaded:
            self._uploaded[constant] = self.xp.constant(constant.value)
        return self._uploaded[constant]

    def run(
        self, op: Op, xp: Namespace, inputs: Sequence[Array], types: Sequence[Type]
    ) -> tuple[Array, ...]:
        if isinstance(op, Constant):
            return (self.upload(op),)
        check_deadline()
        return self.backend.run(op, xp, inputs, types)

    def prepare(self, graph: Graph) -> Executable:
        """Make ready to run `graph`, whose types are all static and whose ops are all resolved."""
        return Executable(self, graph)


class Executable:
    """A graph that is ready to run. This one interprets it, so it takes any graph."""

    def __init__(self, session: Session, graph: Graph) -> None:
        self.session = session
        self.graph = graph

    def __call__(self, inputs: Sequence[Array]) -> Sequence[Array]:
        """The outputs, which share memory with no input, weight or other output."""
        xp = self.session.xp
        return [own(xp, y) for y in evaluate(self.graph, xp, inputs, self.session.run)]

    def reports(self) -> list[NodeReport]:
        """Which kernel each node has."""
        overridden = self.session.backend.overrides
        return [
            NodeReport(
                node, self.session.backend.name if type(node.op) in overridden else "portable"
            )
            for node in self.graph.nodes
            if not isinstance(node.op, Constant)
        ]

    def profile(self, inputs: Sequence[Array]) -> list[NodeReport]:
        """Run once, node by node, and return `reports` with their times."""
        arrays: dict[Value, Array] = dict(zip(self.graph.inputs, inputs, strict=True))
        seconds = {}
        for node in self.graph.nodes:
            operands = [value and arrays[value] for value in node.inputs]
            began = time.perf_counter()
            results = run_node(node, self.session.xp, operands, self.session.run)
            self.session.backend.wait(results)
            seconds[node] = time.perf_counter() - began
            arrays.update(zip(node.outputs, results, strict=True))
        return [each._replace(seconds=seconds[each.node]) for each in self.reports()]


def own(xp: Namespace, y: Array) -> Array:
    """A copy of a tensor, a sequence or an optional."""
    if isinstance(y, list):
        return [own(xp, each) for each in y]
    return None if y is None else xp.copy(y)
