"""What can be put under test: a backend, on some library's arrays, or another runtime."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from ..backends.model import compile
from ..framework import Array, DType, Graph, Namespace
from ..framework.errors import BackendError, DTypeError, UnsupportedError
from ..framework.namespace import HOST, namespace_of
from ..framework.registry import get_backend, registered
from .oracles import element_dtype

#: Takes NumPy arrays by input name, and returns the outputs in order, as NumPy arrays.
Run: TypeAlias = Callable[[Mapping[str, Any]], list[Any]]

_ADAPTERS = {"onnxruntime": "OnnxRuntime", "openvino": "OpenVino"}
_STRICT_DEVICES = {"strict": "device1", "strict-no-x64": "no_x64"}


class Subject:
    """Something that runs graphs. A subclass needs `prepare`, and a constructor without arguments.

    It raises UnsupportedError for what it declines. Any other exception counts as a crash.
    """

    #: What it declares, from `Caveat`.
    caveats: frozenset[str] = frozenset()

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
        self.caveats = frozenset(getattr(get_backend(self.backend), "caveats", ()))

    def describe(self) -> str:
        if self.xp is HOST:
            return get_backend(self.backend).describe()
        library = self.xp.library
        return f"the op definitions, on {library.__name__} {library.__version__}, {self.xp.device}"

    def prepare(self, graph: Graph) -> Run:
        try:
            for value in graph.values():
                self.xp.stored_as(element_dtype(value))
        except DTypeError as error:
            raise UnsupportedError(str(error)) from None
        model = compile(graph, self.backend)
        dtypes = [element_dtype(value) for value in graph.outputs.values()]

        def run(feeds: Mapping[str, Any]) -> list[Any]:
            results = model(**{name: self._upload(x) for name, x in feeds.items()})
            return list(map(self._download, results.values(), dtypes))

        return run

    def holds(self, values: np.ndarray, dtype: DType) -> bool:
        stored = self.xp.stored_as(dtype)
        if stored.bits >= dtype.bits:
            return True
        return bool(np.all((values > stored.limits[0]) & (values < stored.limits[1])))

    def _upload(self, x: Any) -> Any:
        return list(map(self._upload, x)) if isinstance(x, list) else self.xp.constant(x)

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


def subject_names() -> list[str]:
    return [*registered(), *_STRICT_DEVICES, *_ADAPTERS]


def open_subject(name: str) -> Subject:
    """The subject that a name on the command line stands for."""
    try:
        if name in _STRICT_DEVICES:
            strict = import_module("array_api_strict")
            return OnBackend("portable", Namespace(strict, strict.Device(_STRICT_DEVICES[name])))
        if name in _ADAPTERS:
            return _construct(f"{__package__}.adapters", _ADAPTERS[name])
        if ":" in name:
            sys.path.append(os.getcwd())
            return _construct(*name.split(":", 1))
    except ImportError as error:
        raise BackendError(f"{name} is unavailable: {error}") from error
    if name not in registered():
        raise BackendError(
            f"there is no backend named {name!r}",
            hint=f"There are: {', '.join(subject_names())}; or name a class, as module:Class.",
        )
    return OnBackend(name)


def _construct(module: str, name: str) -> Subject:
    found = getattr(import_module(module), name, None)
    if not (isinstance(found, type) and issubclass(found, Subject)):
        raise BackendError(f"{module} has no subclass of Subject or Adapter named {name!r}")
    return found()
