"""A large eager call is a model of one node."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache

from ...codegen.eager import one_node
from ...codegen.lowering import has_lowering
from ...framework import Array, Backend, Executable, Op, TensorType, Type
from ...framework.evaluate import apply
from ...framework.namespace import HOST
from ...passes import default_pipeline
from .native.target import Target, current_target
from .session import NumpySession


def run_natively(
    backend: Backend, op: Op, inputs: Sequence[Array], types: Sequence[Type]
) -> tuple[Array, ...]:
    if not has_lowering(op):
        return apply(op, HOST, inputs, types)
    operands = tuple(None if x is None else TensorType.of(x) for x in inputs)
    plan = _plan(_session(backend, current_target()), op, operands)
    return tuple(plan([x for x in inputs if x is not None]))


@cache
def _session(backend: Backend, target: Target) -> NumpySession:
    return NumpySession(backend, None)


@lru_cache(maxsize=128)
def _plan(session: NumpySession, op: Op, operands: tuple[TensorType | None, ...]) -> Executable:
    graph = one_node(op, operands)
    return session.prepare(default_pipeline(session.backend.preferences)(graph))
