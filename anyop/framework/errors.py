"""Every deliberate failure. Each class also derives from the built-in a caller would expect."""

from __future__ import annotations

from typing import Self


class AnyopError(Exception):
    """A fact, and optionally a hint at what would work.

    The code that finds a fault states only the fact. Code further out knows the node and its
    operands, and adds them with `at`.
    """

    def __init__(self, fact: str, *, hint: str = "") -> None:
        super().__init__(fact)
        self.hint = hint
        self.where = ""
        self.details = ""

    def at(self, where: str, details: str = "") -> Self:
        """Say where this happened, unless code nearer to the fault already has."""
        if not self.where:
            self.where, self.details = where, details
        return self

    def __str__(self) -> str:
        headline = f"{self.where}: {self.args[0]}" if self.where else self.args[0]
        return "\n  ".join(line for line in (headline, self.details, self.hint) if line)


class ShapeError(AnyopError, ValueError):
    """Shapes that do not fit an op, a model or each other."""


class DTypeError(AnyopError, TypeError):
    """An element type that an op, a model or a device does not take."""


class InvalidAttributeError(AnyopError, ValueError):
    """An attribute or option with a value outside its range."""


class InputError(AnyopError, ValueError):
    """Inputs that are missing, unknown, not arrays, or hold values that have no meaning."""


class GraphError(AnyopError, ValueError):
    """A graph that is not well formed."""


class FormatError(AnyopError, ValueError):
    """A file that is not what its format requires."""


class FileError(AnyopError, OSError):
    """A file that cannot be read or written."""


class UnsupportedError(AnyopError, NotImplementedError):
    """Something valid that anyop, a backend or a format cannot do."""


class BackendError(AnyopError, RuntimeError):
    """A backend that is unknown, unavailable or cannot be chosen."""


class LimitError(AnyopError, MemoryError):
    """A model that asks for more than a stated limit, or than the machine has."""


def too_little_memory(error: MemoryError) -> LimitError:
    return LimitError(f"the machine has too little memory: {error}")
