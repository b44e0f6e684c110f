"""Recurrent layers: one product for the inputs of all times, and then a loop over time."""

from __future__ import annotations

from ...framework import DType
from ...ops.elementwise import Less
from ...ops.linear import MatMul
from ...ops.recurrent import Recurrent
from ..emitter import Emitter
from ..epilogue import Epilogue
from ..loop_tasks import RecurrenceTask, StateUpdate
from ..moves import copy, elementwise, ramp, reshaped
from ..routines import RoutineRecorder
from ..tasks import ProductTask
from ..tracing import Traced
from ..views import View
from ..zero_points import plus
from .products import as_product
from .site import Lowerings, Site, recording
from .widening import in_standard_dtypes


@in_standard_dtypes
def as_recurrence(op: Recurrent, site: Site) -> None:
    emitter = site.emitter
    x, weight, recurrence, bias, lengths, *initial, peepholes = site.operands
    every, *last = (epilogue.result for epilogue in site.epilogues)
    size = every.shape[-1]

    def by_gate(stem: str, view: View, count: int, first: int = 0) -> dict[str, View]:
        return {f"{stem}{i}": view.narrow(-1, (first + i) * size, size) for i in range(count)}

    arrays = {"output": every, **by_gate("input", _projected(site, x, weight, bias), op.gates)}
    for i, (given, result) in enumerate(zip(initial, last, strict=False)):
        state = View.new(result.shape, x.dtype)
        arrays[f"state{i}"] = copy(emitter, given or View.number(0, x.dtype), state)
    if bias:
        arrays |= by_gate("bias", bias.unsqueeze(1), op.gates, first=op.gates)
    if peepholes:
        arrays |= by_gate("peephole", peepholes.unsqueeze(1), 3)
    if lengths:
        arrays["is_live"] = _is_live(emitter, lengths, every.shape[0]).unsqueeze(1).unsqueeze(-1)
    arrays = {name: view.broadcast_to(every.shape) for name, view in arrays.items()}

    # Directions that have the same functions share a task, and so can run at the same time.
    count = op.directions if op.functions_of(0) == op.functions_of(op.directions - 1) else 1
    for way in range(0, op.directions, count):
        own = {name: view.narrow(1, way, count) for name, view in arrays.items()}
        with recording() as xp:
            emitter.add(_loop(op, xp, way, own, recurrence.narrow(0, way, count)))
    for i, result in enumerate(last):
        copy(emitter, arrays[f"state{i}"].at(0, 0), result)


def _projected(site: Site, x: View, weight: View, bias: View | None) -> View:
    """The input's share of the gates, as [time, direction, item, gates * hidden]."""
    (time, batch, features), (ways, rows, _) = x.shape, weight.shape
    matrix = reshaped(site.emitter, weight, (ways * rows, features)).transpose((1, 0))
    sums = Epilogue.to_new((time, batch, ways * rows), x.dtype)
    if bias:
        sums = plus(sums, reshaped(site.emitter, bias.narrow(1, 0, rows), (ways * rows,)))
    as_product(MatMul(), Site(site.emitter, [x, matrix], [sums], site.label))
    return sums.result.reshape((time, batch, ways, rows)).move_axis(2, 1)


def _is_live(emitter: Emitter, lengths: View, time: int) -> View:
    """[time, item]: whether an item has yet to reach its length."""
    wide = copy(emitter, lengths, View.new(lengths.shape, DType.int64))
    is_live = Epilogue.to_new((time, *lengths.shape), DType.bool)
    times = ramp(emitter, 0, 1, time, DType.int64).unsqueeze(1)
    elementwise(emitter, times, is_live.preceded_by(Less(), DType.bool, wide))
    return is_live.result


def _loop(
    op: Recurrent, xp: RoutineRecorder, way: int, arrays: dict[str, View], recurrence: View
) -> RecurrenceTask:
    """Traces one step of the op, and cuts it wherever it asks for a product."""
    shape, dtype = arrays["output"].shape, recurrence.dtype
    *items, size = shape[1:]
    given = {name: xp.load(name, view) for name, view in arrays.items()}
    states, inputs, biases, peepholes = (
        [each for name, each in given.items() if name.startswith(stem)]
        for stem in ("state", "input", "bias", "peephole")
    )
    products, routines = [], []

    def recur(factor: Traced, gates: range) -> list[Traced]:
        name = "state0" if factor is states[0] else f"factor{gates.start}"
        if name not in xp.arrays:  # the update before this one has to make it
            xp.arrays[name] = View.new((*items, size), dtype).broadcast_to(shape)
            routines.append(xp.routine({name: factor}))
        sums = Epilogue.to_new((*items, len(gates) * size), dtype)
        matrices = recurrence.narrow(1, gates.start * size, len(gates) * size).move_axis(1, 2)
        products.append(ProductTask(xp.arrays[name].at(0, 0), matrices, sums))
        parts = (sums.result.narrow(-1, i * size, size) for i in range(len(gates)))
        pairs = zip(gates, parts, strict=True)
        found = {gate: xp.load(f"product{gate}", part.broadcast_to(shape)) for gate, part in pairs}
        return [each + biases[gate] if biases else each for gate, each in found.items()]

    states, output = op.step(xp, way, states, inputs, recur, peepholes, given.get("is_live"))
    results = {f"state{i}": state for i, state in enumerate(states)}
    routines.append(xp.routine(results | {"output": output}))
    updates = tuple(map(StateUpdate, products, routines))
    return RecurrenceTask(updates, xp.arrays, forwards=int(not op.is_reversed(way)))


LOWERINGS: Lowerings = {Recurrent: [as_recurrence]}
