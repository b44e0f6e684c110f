"""What can be put under test: a backend, on some library's arrays, or another runtime."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from ..framework import Array, DType, Graph, Kind, Namespace, Op, Preferences, TensorType, Type
from ..framework.errors import BackendError
from ..framework.evaluate import apply, evaluate
from ..framework.graph import subgraphs
from ..framework.namespace import HOST, namespace_of
from ..framework.registry import get_backend, registered
from ..ops.convolution import Convolution
from ..ops.linear import MatMul
from ..runtime.model import compile
from .oracles import element_dtype, map_tensors
from .tolerance import widen

#: Takes NumPy arrays by input name, and returns the outputs in order, as NumPy arrays.
Run: TypeAlias = Callable[[Mapping[str, Any]], list[Any]]

_BUILT_IN = {
    "float64": "subjects:Float64",
    "onnxruntime": "adapters:OnnxRuntime",
    "openvino": "adapters:OpenVino",
}
_STRICT_DEVICES = {"strict": "device1", "strict-no-x64": "no_x64"}


class Subject:
    """Something that runs graphs. A subclass needs `prepare`, and a constructor without arguments.

    It raises UnsupportedError for what it declines. Any other exception counts as a crash.
    """

    #: What it declares, from `Caveat`.
    caveats: frozenset[str] = frozenset()
    #: What `anyop diff` takes to be one kernel. This is a guess for those that do not say.
    fusion = Preferences(fuses=True, anchors=(Convolution, MatMul))

    def describe(self) -> str:
        """What it runs on, with versions."""
        return type(self).__name__

    def prepare(self, graph: Graph) -> Run:
        raise NotImplementedError

    def holds(self, values: np.ndarray, dtype: DType) -> bool:
        """Whether the type that stands in for `dtype` has room for `values`."""
        return True


@dataclass
class OnBackend(Subject):
    """`anyop.compile` on a backend, given NumPy's arrays or else those of `xp`."""

    backend: str
    xp: Namespace = HOST

    def __post_init__(self) -> None:
        backend = get_backend(self.backend)
        self.caveats = backend.caveats
        self.fusion = backend.preferences if backend.preferences.fuses else self.fusion

    def describe(self) -> str:
        if self.backend != "portable" or self.xp is HOST:
            return get_backend(self.backend).describe()
        library = self.xp.library
        return f"the op definitions, on {library.__name__} {library.__version__}, {self.xp.device}"

    def prepare(self, graph: Graph) -> Run:
        for value in graph.values():
            self.xp.stored_as(element_dtype(value))  # which declines a dtype that it lacks
        model = compile(graph, self.backend)
        dtypes = [element_dtype(value) for value in graph.outputs.values()]

        def run(feeds: Mapping[str, Any]) -> list[Any]:
            results = model(**{name: map_tensors(self.xp.constant, x) for name, x in feeds.items()})
            return list(map(self._download, results.values(), dtypes))

        return run

    def holds(self, values: np.ndarray, dtype: DType) -> bool:
        stored = self.xp.stored_as(dtype)
        return stored.bits >= dtype.bits or fits(values, stored)

    def _download(self, y: Array, dtype: DType) -> Any:
        if y is None or isinstance(y, list):
            return y and [self._download(each, dtype) for each in y]
        xp = namespace_of(y)
        host = xp.to_host(y)
        if DType.of(host.dtype) is dtype or DType.of(host.dtype) is not xp.stored_as(dtype):
            return host
        # A stand-in that holds what its dtype cannot is left as it is, and so found wrong.
        narrowed = host.astype(dtype.numpy)
        return narrowed if np.array_equal(narrowed.astype(host.dtype), host, True) else host


def fits(values: np.ndarray, dtype: DType) -> bool:
    return bool(np.all((values >= dtype.limits[0]) & (values <= dtype.limits[1])))


class Float64(Subject):
    """The op definitions in float64, with each node's results rounded once to their own dtypes.

    It runs the graph as it is given, so that a fault in any pass shows against it.
    """

    def describe(self) -> str:
        return "the op definitions, in float64"

    def prepare(self, graph: Graph) -> Run:
        def run(feeds: Mapping[str, Any]) -> list[Any]:
            results = evaluate(graph, HOST, [feeds[value.name] for value in graph.inputs], _wide)
            return [map_tensors(np.array, y) for y in results]

        return run


def _wide(op: Op, xp: Namespace, inputs: Sequence[Any], types: Sequence[Type]) -> tuple[Any, ...]:
    """An op that makes integers keeps its own precision, which is part of its meaning."""
    makes_floats = all(isinstance(t, TensorType) and t.dtype.kind in Kind.INEXACT for t in types)
    if makes_floats and not subgraphs(op):
        inputs = [map_tensors(widen, x) for x in inputs]
    return apply(op, xp, inputs, types)


def open_subject(name: str) -> Subject:
    """The subject that a name on the command line stands for."""
    try:
        if name in _STRICT_DEVICES:
            return OnBackend("portable", _strict_namespace(_STRICT_DEVICES[name]))
        if name in _BUILT_IN:
            return _construct(*f"{__package__}.{_BUILT_IN[name]}".split(":"))
        if ":" in name:
            sys.path.append(os.getcwd())
            return _construct(*name.split(":", 1))
    except ImportError as error:
        raise BackendError(f"{name} is unavailable: {error}") from error
    if name not in registered():
        names = ", ".join((*registered(), *_STRICT_DEVICES, *_BUILT_IN))
        hint = f"There are: {names}; or name a class of your own, as module:Class."
        raise BackendError(f"there is no backend named {name!r}", hint=hint)
    return OnBackend(name)


def _strict_namespace(device_name: str) -> Namespace:
    strict: Any = import_module("array_api_strict")
    device = strict.Device(device_name)
    xp = namespace_of(strict.asarray(True, device=device))

    def in_32_bits(function: Callable[..., Array], *arrays: Array, **options: Any) -> Array:
        indices = function(*(x.to_device(strict.Device()) for x in arrays), **options)
        return strict.astype(indices, strict.int32).to_device(device)

    if xp.native(DType.int64) is None:
        # array-api-strict 2.6 makes int64 in these, and then refuses its own result.
        for name in ("argmax", "argmin", "argsort", "searchsorted"):
            setattr(xp, name, partial(in_32_bits, getattr(strict, name)))
    return xp


def _construct(module: str, name: str) -> Subject:
    found = getattr(import_module(module), name, None)
    if not (isinstance(found, type) and issubclass(found, Subject)):
        raise BackendError(f"{module} has no subclass of Subject or Adapter named {name!r}")
    return found()
