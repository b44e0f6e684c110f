"""What goes into each document of a saved model.

| Document | Part | Holds |
|---|---|---|
| options | lasting | The backend and the thread count that were asked for |
| interface | lasting | The source graph without its nodes |
| source | lasting | The source graph, its precision, and what the user's own passes made of it |
| build | compiled | Which build of anyop wrote the rest |
| code | compiled | The machine code, and what it needs of the CPU |
| shortcut | compiled | The `Wiring` of a model that is one static segment |
| program NAMES | compiled | A `StoredProgram`, for the form of the model that has these inputs |
| plan N | compiled | One plan |
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from ...codegen.plan import Plan
from ...codegen.session import SavingSession
from ...formats.files import write_file
from ...framework import Backend, Constant, DType, Graph
from ...framework.graph import subgraphs
from ...framework.namespace import namespace_of
from ...framework.preparing import preparing
from ..model import Model
from ..program import Program
from ..signature import map_tensors
from .build import this_build
from .container import Writer
from .rebuilding import StoredPasses, StoredProgram, input_names, program_document
from .shortcut import Wiring
from .values import Encoder


def save_model(model: Model, path: Path) -> None:
    file = Writer()
    with preparing:
        _write_lasting(file, model)
        if this_build():
            _CompiledPart(file).write(model)
    write_file(path, *file.chunks())


def _write_lasting(file: Writer, model: Model) -> None:
    source: dict[str, Any] = {"graph": model.graph}
    if model.passes is not None:
        source["after passes"] = _after_own_passes(model)
    elif model.precision:
        samples = [
            {name: map_tensors(lambda a: namespace_of(a).to_host(a), x) for name, x in each.items()}
            for each in model.precision.feeds
        ]
        source["precision"] = {"dtype": DType.of(model.precision.dtype), "samples": samples}
    documents = {
        "options": {"backend": model.backend, "threads": model.threads},
        "interface": model.interface,
        "source": source,
    }
    for name, content in documents.items():
        file.add_document(name, Encoder(file, is_lasting=True)(content))


def _after_own_passes(model: Model) -> dict[tuple[str, ...], Graph]:
    """A user's passes are code, which no file can hold. So it holds their results."""
    assert model.passes is not None
    stored = (each for each in model.passes.passes if isinstance(each, StoredPasses))
    results = {names: graph for each in stored for names, graph in each.results.items()}
    for form in model.forms(with_state=True):
        program = next(iter(form.programs.values()), None) or form.program(Backend())
        results[input_names(form.graph)] = program.graph
    return results


class _CompiledPart:
    def __init__(self, file: Writer) -> None:
        self._file = file
        self._plan_numbers = count()

    def write(self, model: Model) -> None:
        every_plan: list[Plan] = []
        saving = None
        for form in model.forms():
            for program in form.programs.values():
                if not (session := program.saving_session()):
                    continue
                program.plan_fixed_sizes()
                saving, plans = session, session.every_plan()
                every_plan += [plan for each in plans.values() for plan in each]
                names = {key: self._add_plans(session, each) for key, each in plans.items()}
                constants = filter(session.views.__contains__, _constants(program.graph))
                views = {constant: session.views[constant] for constant in constants}
                document = program_document(program.backend.name, form.graph)
                self._add(document, StoredProgram(program.graph, views, names))
                if form is model:
                    self._add_shortcut(model, program, names)
        if saving:
            self._file.add_document("build", this_build())
            self._add("code", saving.machine_code(every_plan))

    def _add_plans(self, session: SavingSession, plans: Sequence[Plan]) -> tuple[str, ...]:
        saved = map(session.as_saved, plans)
        return tuple(self._add(f"plan {next(self._plan_numbers)}", plan) for plan in saved)

    def _add_shortcut(
        self, model: Model, program: Program, plans: dict[str, tuple[str, ...]]
    ) -> None:
        if not (whole := program.as_one_segment()) or not plans.get(whole.name):
            return
        if len(set(whole.results)) == len(whole.results):  # or two outputs would share memory
            results = dict(zip(model.graph.outputs, whole.results, strict=True))
            wiring = Wiring(
                program.backend.name, model.plain_call, whole.reads, results, plans[whole.name]
            )
            self._add("shortcut", wiring)

    def _add(self, name: str, content: object) -> str:
        self._file.add_document(name, Encoder(self._file, is_lasting=False)(content))
        return name


def _constants(graph: Graph) -> Iterator[Constant]:
    for node in graph.nodes:
        if isinstance(node.op, Constant):
            yield node.op
        for body in subgraphs(node.op).values():
            yield from _constants(body)
