"""The NumPy backend."""

from typing import TYPE_CHECKING

from ...framework.lazy import on_first_use

if TYPE_CHECKING:
    from .backend import NumpyBackend
else:
    __getattr__ = on_first_use(__name__, {".backend": "NumpyBackend"})

__all__ = ["NumpyBackend"]
