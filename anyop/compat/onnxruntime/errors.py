"""ONNX Runtime's error classes, and which of them stands for each of anyop's errors."""

from __future__ import annotations

from ...framework import errors
from ...framework.errors import AnyopError


class Fail(AnyopError):
    """A model that cannot be built, or a call that cannot finish."""


class InvalidArgument(AnyopError):
    """An input or an output that the model does not have, or an array that does not fit."""


class NoSuchFile(AnyopError):
    """A model file that cannot be read."""


class InvalidProtobuf(AnyopError):
    """A file that is not a model."""


class InvalidGraph(AnyopError):
    """A model that breaks the rules of its format."""


class NotImplemented(AnyopError):
    """An op, a type or an option that anyop lacks."""


class RuntimeException(AnyopError):
    """Never raised. Programs name it, and the next four, when they catch errors."""


class EPFail(AnyopError):
    """Never raised."""


class EngineError(AnyopError):
    """Never raised."""


class ModelLoaded(AnyopError):
    """Never raised."""


class NoModel(AnyopError):
    """Never raised."""


class OverLimit(Fail, errors.LimitError):
    """A failure that code which sets anyop's limits can also catch as theirs."""


class Misuse(AnyopError, RuntimeError):
    """Raised wherever ONNX Runtime raises a plain RuntimeError."""


def while_loading(error: AnyopError, path: str) -> AnyopError:
    match error:
        case errors.FileError():
            return NoSuchFile(str(error))
        case errors.FormatError() if error.where in ("", path):  # of no node or tensor
            return InvalidProtobuf(str(error))
        case errors.FormatError() | errors.GraphError():
            return InvalidGraph(str(error))
    return _at_any_time(error)


def while_running(error: AnyopError) -> AnyopError:
    if isinstance(error, errors.InputError) or error.where.startswith("input "):
        return InvalidArgument(str(error))
    return _at_any_time(error)


def _at_any_time(error: AnyopError) -> AnyopError:
    match error:
        case errors.UnsupportedError():
            return NotImplemented(str(error))
        case errors.LimitError():
            return OverLimit(str(error))
    return Fail(str(error))
