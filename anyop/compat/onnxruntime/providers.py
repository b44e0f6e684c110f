"""Execution providers: the CPU one is the numpy backend, and the CUDA one is cupy."""

from __future__ import annotations

import ctypes
import sys
import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from ...framework.errors import BackendError, InvalidAttributeError
from ...framework.registry import get_backend
from . import errors
from .devices import Cpu, Cuda, Device

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[Any, Any]]]
ProviderOptions: TypeAlias = Sequence[Mapping[Any, Any]]
#: The options of each provider, in the order of preference.
Chosen: TypeAlias = dict[str, dict[str, str]]


def get_all_providers() -> list[str]:
    """The two providers that anyop has, whether or not they work on this machine."""
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    """The CPU provider, after the CUDA one if there is a GPU and CuPy."""
    return [name for name in get_all_providers() if not _why_unavailable(name)]


def get_device() -> str:
    """Either "GPU", if the CUDA provider is available, or "CPU"."""
    return "CPU" if _why_unavailable(CUDA) else "GPU"


def choose(providers: Providers, provider_options: ProviderOptions | None) -> Chosen:
    """Those that work here, and then the CPU one. It is an error if none of them does."""
    wanted = _with_options(providers, provider_options)
    chosen = {name: options for name, options in wanted.items() if not _why_unavailable(name)}
    if reasons := [_why_unavailable(name) for name in wanted if name not in chosen]:
        if not chosen:
            raise BackendError("; ".join(reasons), hint=f"To run on the CPU, also list {CPU}.")
        warnings.warn(f"Using {next(iter(chosen))}, since {'; '.join(reasons)}", stacklevel=4)
    if CUDA in chosen:
        if int(chosen[CUDA].get("user_compute_stream", "0"), 0):
            hint = "Call the session inside `with cupy.cuda.ExternalStream(address)`."
            raise errors.NotImplemented("anyop runs on CuPy's current stream", hint=hint)
        chosen[CUDA].setdefault("device_id", "0")
    chosen.setdefault(CPU, {})
    return chosen


def device_of(chosen: Chosen) -> Device:
    """The first provider runs the whole model."""
    return Cpu() if next(iter(chosen)) == CPU else Cuda(int(chosen[CUDA]["device_id"]))


def _with_options(providers: Providers, provider_options: ProviderOptions | None) -> Chosen:
    listed: Sequence[Any] = [providers] if isinstance(providers, str) else providers
    if provider_options is not None and listed:
        if isinstance(provider_options, Mapping) or len(provider_options) != len(listed):
            raise InvalidAttributeError("provider_options must list a dict for each provider")
        listed = list(zip(listed, provider_options, strict=True))
    found: Chosen = {}
    for each in listed:
        match (each, {}) if isinstance(each, str) else each:
            case str(name), Mapping() as options:
                found.setdefault(name, {str(key): str(value) for key, value in options.items()})
            case _:
                fact = f"a provider is a name, or a name and a dict of options, not {each!r}"
                raise InvalidAttributeError(fact)
    return found


def _why_unavailable(name: str) -> str:
    """Empty for a provider that works."""
    if name == CUDA:
        return _why_no_cuda()
    return "" if name == CPU else f"anyop has no provider {name!r}"


@cache
def _why_no_cuda() -> str:
    try:
        if "cupy" not in sys.modules:  # which is too slow to import only to hear this
            ctypes.CDLL("nvcuda" if sys.platform == "win32" else "libcuda.so.1")
        get_backend("cupy")
    except BackendError as error:
        return f"{CUDA} cannot run: {error}"
    except OSError:
        return f"{CUDA} cannot run: no NVIDIA driver is installed"
    return ""
