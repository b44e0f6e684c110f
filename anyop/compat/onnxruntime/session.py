"""InferenceSession: a compiled model behind ONNX Runtime's methods."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from contextvars import copy_context
from copy import deepcopy
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...framework import Array, OptionalType, TensorType, Type
from ...framework.deadline import checked_by
from ...framework.errors import AnyopError, DTypeError, InputError
from ...runtime.signature import guess, map_tensors
from . import errors, metadata
from .binding import IOBinding
from .devices import Cpu
from .metadata import ModelMetadata, NodeArg
from .opening import open_model
from .options import RunOptions, SessionOptions
from .profiling import Profile
from .providers import ProviderOptions, Providers, choose, device_of
from .values import OrtValue, as_arrays, on_the_host

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

_JUST_NUMPY = frozenset({np.ndarray})


class InferenceSession:
    """A model from a path or from a file's bytes. Any number of threads may call it.

    A path that ends in .anyop is restored, as by `anyop.restore`.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **kwargs: Any,
    ) -> None:
        """Other keywords, such as `disabled_optimizers`, have no effect."""
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise DTypeError(f"a session opens a path or bytes, not {type(path_or_bytes).__name__}")
        if not isinstance(sess_options, SessionOptions | None):
            kind = f"{type(sess_options).__module__}.{type(sess_options).__name__}"
            raise DTypeError(f"sess_options must be this module's SessionOptions, not {kind}")
        self._source = source = os.fspath(path_or_bytes)
        # Programs such as Optimum read these two.
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._options = options = deepcopy(sess_options) or SessionOptions()
        self._profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self._open(providers or options._providers, provider_options)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The outputs that are named, or all of them, as NumPy arrays or lists of those."""
        outputs = self._call(input_feed, run_options)
        chosen = self._pick(outputs, output_names) if output_names else list(outputs.values())
        return chosen if self._is_on_the_host else list(map(on_the_host, chosen))

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        names = output_names or list(self._output_types)
        pairs = zip(names, self.run(names, input_dict_ort_values, run_options), strict=True)
        return [OrtValue(map_tensors(Cpu().receive, y), self._output_types[k]) for k, y in pairs]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """`run` in another thread, which then calls `callback(outputs, user_data, error)`."""

        def report(call: Future[list[Any]]) -> None:
            error = call.exception()
            callback([] if error else call.result(), user_data, str(error or ""))

        self._require_inputs(input_feed)
        run = partial(self.run, output_names, dict(input_feed), run_options)
        self._workers.submit(copy_context().run, run).add_done_callback(report)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if iobinding._session is not self:
            raise InputError("an IOBinding serves only the session that made it")
        if not iobinding._targets:
            raise errors.Misuse("no output is bound")
        try:
            outputs = self._call(iobinding._inputs, run_options)
        except AnyopError as error:
            raise errors.Misuse(str(error)) from error
        iobinding._deliver(outputs)
        self._device.synchronize()  # the caller may read them on any stream

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a value in the file, which a feed may replace."""
        return self._overridable

    def get_modelmeta(self) -> ModelMetadata:
        return metadata.metadata_of(self._model.interface)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return deepcopy(self._providers)

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Open the model again, for other providers."""
        self._open(providers or (), provider_options)

    def disable_fallback(self) -> None:
        """No effect: a call that fails is never tried on another provider."""

    def enable_fallback(self) -> None:
        """No effect."""

    def end_profiling(self) -> str:
        """Write the times of the calls so far, and return the file's name. Empty if not enabled."""
        profile, self._profile = self._profile, None
        return profile.write() if profile else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profile.start_ns if self._profile else 0

    def _open(self, providers: Providers, provider_options: ProviderOptions | None) -> None:
        device = device_of(chosen := choose(providers, provider_options))
        try:
            self._model = open_model(self._source, device.backend, self._options)
        except AnyopError as error:
            path = str(Path(self._model_path)) if self._model_path else ""
            raise errors.while_loading(error, path) from error
        self._providers, self._device, self._is_on_the_host = chosen, device, device == Cpu()
        graph = self._model.interface
        self._inputs, self._outputs = metadata.inputs_of(graph), metadata.outputs_of(graph)
        self._overridable = metadata.overridable_initializers_of(graph)
        defaults = graph.defaults.values if graph.defaults else {}
        self._input_types: dict[str, Type] = {k: TensorType.of(x) for k, x in defaults.items()}
        self._input_types |= {value.name: value.type for value in graph.inputs}
        self._output_types = {name: value.type for name, value in graph.outputs.items()}
        self._required = {v.name for v in graph.inputs if not isinstance(v.type, OptionalType)}

    def _call(self, feed: Mapping[str, Any], options: RunOptions | None) -> dict[str, Array]:
        self._require_inputs(feed)
        try:
            if not _JUST_NUMPY.issuperset(map(type, feed.values())):
                feed = as_arrays(feed, self._input_types)
            if options is None:
                return self._compute(feed)
            options._check()
            return checked_by(options._check, self._compute, feed)
        except AnyopError as error:
            raise errors.while_running(error) from error

    def _compute(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        if self._is_on_the_host and not self._profile:  # the usual call, where microseconds count
            return self._model(**arrays)
        with self._device.current(), self._profile.timing() if self._profile else nullcontext():
            return self._model(**arrays)

    def _require_inputs(self, feed: Mapping[str, Any]) -> None:
        """This alone is a ValueError in ONNX Runtime."""
        if not self._required.issubset(feed):
            missing = sorted(self._required.difference(feed))
            raise InputError(f"Required inputs ({missing}) are missing from the feed {list(feed)}")

    @staticmethod
    def _pick(outputs: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
        if isinstance(names, str):
            raise DTypeError(f"output_names must be a list of names, such as [{names!r}]")
        try:
            return [outputs[name] for name in names]
        except KeyError as error:
            name = str(error.args[0])
            fact = f"the model has no output named {name!r}{guess(name, outputs)}"
            raise errors.InvalidArgument(fact) from None

    @cached_property
    def _workers(self) -> Executor:
        from concurrent.futures import ThreadPoolExecutor  # few programs need it

        return ThreadPoolExecutor(self._model.threads, "anyop session")
