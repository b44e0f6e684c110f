"""Turns what a planner has made into a `Plan`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..framework.lengths import Expression, Scope, expression, larger
from .arena import Lifetime, assign_offsets
from .emitter import Fallback, Launch
from .plan import Blob, KernelStep, Place, Plan, PortableStep, Region, Scratch
from .planner import Planner
from .views import Buffer, View


def plan_of(planner: Planner, scope: Scope, given_lengths: Sequence[int]) -> Plan:
    """The planner's steps as data."""
    emitter = planner.emitter
    used: dict[Buffer, tuple[int, int]] = {}  # the first and last steps
    for i, step in enumerate(emitter.steps):
        for view in step.views:
            used[view.buffer] = used.get(view.buffer, (i, i))[0], i
    ports = [view.buffer for view in (*planner.inputs, *planner.outputs, emitter.fault_word)]
    in_arena = [buffer for buffer in used if buffer.is_in_arena]
    tables = {buffer: buffer.table for buffer in used if buffer.table}
    blobs = {
        buffer: buffer.derived.setdefault(Blob, Blob(buffer.constant))
        for buffer in used
        if buffer.constant is not None
    }
    numbers = {buffer: i for i, buffer in enumerate([*ports, *in_arena, *tables, *blobs])}

    lifetimes = [Lifetime(buffer.nbytes + buffer.slack, *used[buffer]) for buffer in in_arena]
    offsets, arena_bytes = assign_offsets(lifetimes)
    largest = 0
    for view in planner.outputs:
        largest = larger(largest, view.buffer.nbytes)
    steps = tuple(_as_data(step, numbers) for step in emitter.steps)
    return Plan(
        input_count=len(planner.inputs),
        outputs=tuple((view.dtype, expression(view.shape)) for view in planner.outputs),
        scratch=tuple(
            Scratch(expression(offset), expression(life.nbytes))
            for offset, life in zip(offsets, lifetimes, strict=True)
        ),
        arena_bytes=expression(arena_bytes),
        largest_output_bytes=expression(largest),
        tables=tuple(tables.values()),
        blobs=tuple(blobs.values()),
        steps=steps,
        checks=tuple(each._replace(length=expression(each.length)) for each in emitter.checks),
        given_lengths=tuple(given_lengths),
        atoms=tuple(scope.atoms),  # last, since all of the above may add to them
        guards=tuple(scope.guards.values()),
    )


def _as_data(step: Launch | Fallback, numbers: Mapping[Buffer, int]) -> KernelStep | PortableStep:
    def word(argument: int | View) -> Expression | Place:
        if not isinstance(argument, View):
            return expression(argument)
        offset = argument.offset * argument.dtype.numpy.itemsize
        return Place(numbers[argument.buffer], expression(offset))

    def region(view: View) -> Region:
        size = view.dtype.numpy.itemsize
        geometry = view.offset * size, view.shape, [stride * size for stride in view.strides]
        return Region(numbers[view.buffer], view.dtype, expression(geometry))

    if isinstance(step, Launch):
        arguments = {name: word(argument) for name, argument in step.arguments.items()}
        return KernelStep(step.kernel, arguments, expression(step.units), expression(step.work))
    operands = tuple(region(view) if view else None for view in step.operands)
    return PortableStep(
        expression(step.op), step.sources, operands, tuple(map(region, step.results))
    )
