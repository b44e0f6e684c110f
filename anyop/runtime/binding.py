"""Finds what runs a segment on the inputs of one call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import TypeAlias

from ..codegen.given import Given, as_given, elements_of
from ..codegen.session import PlanningSession
from ..framework import Array, Executable, Session, TensorType
from ..framework.preparing import preparing
from ..passes.specialization import require_room, specialize
from .bodies import Branching
from .scanning import Scanning
from .segments import Segment
from .stand_ins import StandingIn, stand_in_for

Binder: TypeAlias = Callable[[Sequence[Array]], Executable]

_RECENT_SIZES = 8  # whose numbers are kept, where one plan serves many sizes
_RECENT_PROGRAMS = 32  # where each size takes a program of its own, as on JAX


def binder_for(segment: Segment, session: Session, name: str) -> Binder:
    """`name` is that under which a saved model has the plans of `segment`."""
    if not segment.is_static:
        return _dynamic_binder(segment, session, name)
    if isinstance(session, PlanningSession) and session.can_plan(segment.graph):
        plans = session.plans_of(name, segment.graph, segment.host)
        for_sizes = lru_cache(_RECENT_SIZES)(plans.bind)
    else:
        for_sizes = lru_cache(_RECENT_PROGRAMS)(partial(_prepared, segment, session))
    host = [(i, segment.inputs[i].dtype.numpy) for i in segment.host]

    def bind(inputs: Sequence[Array]) -> Executable:
        given = [x.shape for x in inputs]
        for i, dtype in host:
            given.append(as_given(session.xp.to_host(inputs[i]).astype(dtype, copy=False)))
        return for_sizes(tuple(given))

    return bind


def _dynamic_binder(segment: Segment, session: Session, name: str) -> Binder:
    takes_stand_ins = isinstance(session, PlanningSession) and session.takes_stand_ins
    if not (stand_in := takes_stand_ins and stand_in_for(segment.graph)):
        direct = Branching.of(session, segment.graph) or Scanning.of(session, segment.graph)
        executable = direct or Executable(session, segment.graph)
        return lambda inputs: executable
    static = replace(segment, graph=stand_in.graph, host=stand_in.host, is_static=True)
    bind = binder_for(static, session, name)
    return lambda inputs: StandingIn(segment.graph, stand_in, bind(stand_in.operands(inputs)))


def _prepared(segment: Segment, session: Session, given: Given) -> Executable:
    """For a backend that is handed graphs whose sizes are all fixed."""
    types = [
        TensorType(v.dtype, tuple(shape)) for v, shape in zip(segment.inputs, given, strict=False)
    ]
    hosted = zip(segment.host, given[len(types) :], strict=True)
    known = {i: elements_of(numbers, types[i]) for i, numbers in hosted}
    with preparing:
        graph = specialize(segment.graph, types, known)
        require_room(graph)
        return session.prepare(graph)
