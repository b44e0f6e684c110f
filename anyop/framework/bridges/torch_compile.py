"""Lets `torch.compile` take a call whole.

Dynamo reads Python's bytecode, and cannot follow caches, context variables or tables that NumPy
builds. So it is told to record one opaque node. The stages after it run that node on symbolic
tensors, and see only the torch operations that come out.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map

from ..opaque import CALLABLES


def _fixed(argument: Any) -> Any:
    """Type rules and tables need numbers. Asking for one makes torch guard on it."""
    if isinstance(argument, torch.Tensor):
        is_symbolic = any(isinstance(size, torch.SymInt) for size in argument.shape)
        return argument.expand([int(size) for size in argument.shape]) if is_symbolic else argument
    kinds: dict[type, Callable[[Any], Any]] = {torch.SymInt: int, torch.SymFloat: float}
    return kinds[type(argument)](argument) if type(argument) in kinds else argument


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def run_opaquely(key: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
    return CALLABLES[key]()(*tree_map(_fixed, positional), **tree_map(_fixed, named))
