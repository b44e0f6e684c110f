"""uint16, uint32 and uint64, which torch can store and convert but has few operators for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from ...framework.errors import UnsupportedError

UNSIGNED = frozenset({torch.uint16, torch.uint32, torch.uint64})
_RETURN_POSITIONS = frozenset({"argmax", "argmin", "argsort", "nonzero", "searchsorted"})


class InWiderIntegers(TorchFunctionMode):  # type: ignore[misc]
    """If an operator lacks an unsigned type, runs it in int64 and converts the result back."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        positional: Sequence[Any] = (),
        named: Mapping[str, Any] | None = None,
    ) -> Any:
        try:
            return function(*positional, **(named or {}))
        except NotImplementedError:
            given = (getattr(each, "dtype", None) for each in tree_leaves([positional, named]))
            if (dtype := next((each for each in given if each in UNSIGNED), None)) is None:
                raise
        if dtype is torch.uint64:  # its values do not fit int64
            raise UnsupportedError(f"torch has no {function.__name__} for uint64")
        positional, named = tree_map_only(
            (torch.Tensor, torch.dtype), _widened, (positional, named or {})
        )
        result = function(*positional, **(named or {}))
        if function.__name__ in _RETURN_POSITIONS or result.dtype is not torch.int64:
            return result
        return result.to(dtype)


def _widened(given: Any) -> Any:
    if isinstance(given, torch.dtype):
        return torch.int64 if given in UNSIGNED else given
    return given.to(torch.int64) if given.dtype in UNSIGNED else given
