"""One file is loaded, run on the numpy backend, and checked against the portable one."""

import math
from typing import NamedTuple

import numpy as np

import anyop
from anyop.framework import Kind, OptionalType, SequenceType
from anyop.framework.errors import LimitError
from anyop.framework.graph import is_pure
from anyop.ops.convolution import Convolution

_MOST_FED = 50_000  # elements of one input


class Outcome(NamedTuple):
    """How far a file got, or else "fault".

    It is "refused" at load, "loaded" but too large to try, "declined" by both backends, "ran" with
    results that are not specified, "compared", or "looping". `details` has a refusal's reason.
    """

    stage: str
    fault: str = ""
    details: str = ""


def trial(content, feeds):
    try:
        graph = anyop.load(content)
    except anyop.AnyopError as error:
        if b"too little memory" in str(error).encode():  # a limit should have come first
            raise
        return Outcome("refused", details=str(error))
    try:
        inputs = [_fed(v.type, feeds[i : i + 1]) for i, v in enumerate(graph.inputs)]
    except _TooLargeError:
        return Outcome("loaded")
    got, wanted = (_run(graph, backend, inputs) for backend in ("numpy", "portable"))
    ops = " ".join(node.op.name for node in graph.nodes if node.op.name != "Constant")[:60]
    refusals = [each for each in (got, wanted) if isinstance(each, anyop.AnyopError)]
    if any(isinstance(each, LimitError) for each in refusals):  # each backend has its own needs
        return Outcome("loaded")
    if len(refusals) == 2:
        return Outcome("declined", details=str(got))
    if refusals:
        backend = "numpy" if refusals[0] is got else "portable"
        return Outcome("fault", f"only {backend} refuses {ops}", str(refusals[0]))
    if not all(map(_is_specified, graph.nodes)):
        return Outcome("ran")
    if difference := _difference(got, wanted):
        return Outcome("fault", f"garbage from {ops}", difference)
    return Outcome("compared")


def _is_specified(node):
    """The numerics contract leaves open what an infinite weight gives next to padding."""
    weight = node.input(1).constant if isinstance(node.op, Convolution) else None
    return is_pure(node.op) and (weight is None or np.isfinite(weight).all())


def _run(graph, backend, inputs):
    """The results, or the refusal. A model with variables gives those of a stream's second step."""
    try:
        model = anyop.compile(graph, backend, threads=1)
        if graph.variables:
            model = model.stream()
            model(*inputs)
        return list(model(*inputs).values())
    except anyop.AnyopError as error:
        return error


class _TooLargeError(Exception):
    """The model is valid, but the fuzzer cannot afford its inputs."""


def _fed(type, candidates):
    if isinstance(type, OptionalType):
        return _fed(type.element, candidates)
    if isinstance(type, SequenceType):
        return [_fed(type.element, ())] * 2
    given = next((x for x in candidates if isinstance(x, np.ndarray | np.generic)), None)
    dims = type.dims(2 if given is None else given.ndim)
    usual = given.shape if given is not None and given.ndim == len(dims) else (2,) * len(dims)
    shape = [dim if isinstance(dim, int) else size for dim, size in zip(dims, usual, strict=True)]
    if math.prod(size or 1 for size in shape) > _MOST_FED:
        raise _TooLargeError
    if given is None or not given.size or given.dtype != type.dtype.numpy:
        rng, is_real = np.random.default_rng(0), type.dtype.kind in Kind.INEXACT
        given = rng.uniform(-2, 2, 97) if is_real else rng.integers(0, 4, 97)
    return np.resize(given, math.prod(shape)).reshape(shape).astype(type.dtype.numpy)


def _difference(got, wanted):
    """Garbage is far off. Rounding is for the conformance suite to judge, on sane values."""
    if isinstance(wanted, list):
        if len(got) != len(wanted):
            return f"{len(got)} items, not {len(wanted)}"
        return next(filter(None, map(_difference, got, wanted)), "")
    if wanted is None or got is None:
        return "" if got is wanted else "only one has a value"
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return f"{got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
    if not wanted.size:
        return ""
    with np.errstate(all="ignore"):
        a, b = got.astype(complex), wanted.astype(complex)
        if wanted.dtype.kind in "iub":
            is_off = np.abs(a - b) > 1  # a float before a quantiser may fall either side of a tie
        else:
            is_sane = np.abs(b) < 1e30  # where sums overflow, their order decides
            bound = 1e-3 + 0.02 * np.abs(b[is_sane]).max(initial=0)
            is_off = is_sane & ~(np.abs(a - b) <= bound)
    return f"{got[is_off][:4]}, not {wanted[is_off][:4]}" if is_off.any() else ""
