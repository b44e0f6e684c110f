"""Packages whose names are imported on first use.

A restored model runs without any op, pass or graph, and importing those would take longer than all
else that it does before its first result.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def on_first_use(package: str, exports: Mapping[str, str]) -> Callable[[str], Any]:
    """The `__getattr__` of `package`. It finds submodules, and the names that `exports` lists.

    That maps each submodule to the names which it defines, with spaces between them.
    """
    homes = {name: module for module, names in exports.items() for name in names.split()}

    def find(name: str) -> Any:
        if name in homes:
            found = getattr(import_module(homes[name], package), name)
        elif name.isidentifier() and find_spec(f".{name}", package):
            found = import_module(f".{name}", package)
        else:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        vars(sys.modules[package])[name] = found
        return found

    class Package(ModuleType):
        def __setattr__(self, name: str, value: object) -> None:
            """Importing the submodule `op` must not hide the function `op` that it defines."""
            if not (name in homes and isinstance(value, ModuleType)):
                super().__setattr__(name, value)

    if any(f".{name}" in exports for name in homes):
        sys.modules[package].__class__ = Package
    return find
