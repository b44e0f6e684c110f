"""Zero points in integer sums.

With codes x, their zero point z, and weights w from which their own zero point has been taken,

    sum((x - z) * w) = sum(x * w) - z * sum(w).

So a kernel multiplies the raw codes. The second term is one number for each column, and is added in
the epilogue. Padding must then hold z, the code of real zero. If an instruction wants codes of the
other signedness, the kernel sums x + shift instead, and the term is (z + shift) * sum(w).
"""

from __future__ import annotations

import numpy as np

from ..framework import DType
from ..ops.elementwise import Add, Cast, Multiply, Subtract
from .emitter import Emitter
from .epilogue import Epilogue
from .moves import elementwise
from .tasks import ProductTask
from .tracing import Link, OpChain
from .views import View

_WIDEN = Cast(dtype=DType.int16)
_DIFFERENCE_IN_INT16 = OpChain(
    (
        Link(_WIDEN, (0,), DType.int16),
        Link(_WIDEN, (1,), DType.int16),
        Link(Subtract(), (2, 3), DType.int16),
    ),
    arity=1,
)


def factors(
    emitter: Emitter, x: View, zp: View | None, weights: View, weights_zp: View | None
) -> tuple[View, View | None, View]:
    """The source, the one zero point that is left to it, and weights that have none."""
    weights = _centred_weights(emitter, weights, weights_zp)
    if zp is None:
        return x, None, weights
    if weights.values is None or zp.size != 1:
        return _centred_by_a_step(emitter, x, zp), None, weights
    return x, zp.reshape(()), weights


def _centred_by_a_step(emitter: Emitter, codes: View, zp: View) -> View:
    stored = Epilogue.to_new(codes.shape, DType.int16)
    elementwise(emitter, codes, stored.preceded_by_chain(_DIFFERENCE_IN_INT16, [zp]))
    return stored.result


def _centred_weights(emitter: Emitter, weights: View, zp: View | None) -> View:
    """Constants are centred once, and are int8 if they fit and otherwise int16."""
    codes, zero = weights.values, np.int8(0) if zp is None else zp.values
    if codes is None or zero is None:
        return _centred_by_a_step(emitter, weights, zp) if zp else weights

    def make() -> View:
        values = codes.astype(np.int16) - zero if zero.any() else codes
        fits = values.min() >= -128 and values.max() <= 127
        return View.of(values.astype(np.int8 if fits else np.int16, copy=False))

    centred: View = weights.derive(("centred", zp and zp.key), make)
    return centred


def corrected(emitter: Emitter, task: ProductTask, shift: int = 0) -> Epilogue:
    """The task's epilogue, for sums that are taken over its raw codes plus `shift`."""
    epilogue, weights, zp = task.epilogue, task.weights, task.zero_point
    if not (zp or shift):
        return epilogue
    values, depth, shape = weights.values, tuple(range(1, weights.ndim - 1)), task.shape_of_columns
    assert values is not None, "a zero point is left only beside constant weights"
    sums = weights.derive("sums", lambda: values.sum(depth, np.int32)).reshape(shape)
    zero = None if zp is None else zp.values
    if zp is not None and zero is None:
        excess = Epilogue.to_new(shape, DType.int32)
        scaled = excess.preceded_by(Multiply(), DType.int32, View.of(sums))
        elementwise(emitter, zp, scaled.preceded_by(Cast(dtype=DType.int32), DType.int32))
        epilogue = epilogue.preceded_by(Subtract(), DType.int32, excess.result)
    offset = np.int32(shift if zero is None else int(zero) + shift)
    return plus(epilogue, View.of(np.asarray(-offset * sums))) if offset else epilogue


def plus(epilogue: Epilogue, bias: View) -> Epilogue:
    """`epilogue` after adding `bias`. Integer constants that are added in a row become one."""
    chain = OpChain.of(Add(), bias.dtype.carrier, 1)
    if bias.dtype is DType.int32 and epilogue.chains[:1] == (chain,):
        first, second = bias.values, epilogue.operands[0].distinct.values
        if first is not None and second is not None:
            epilogue = Epilogue(epilogue.result, epilogue.chains[1:], epilogue.operands[1:])
            bias = View.of(np.asarray(first + second))
    return epilogue.preceded_by_chain(chain, [bias])
