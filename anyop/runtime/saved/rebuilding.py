"""Makes a whole `Model` of a saved one, with whatever of the compiled part is valid here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ...codegen.views import View
from ...framework import Backend, Constant, Graph
from ...framework.errors import UnsupportedError
from ...framework.registry import get_backend
from ...passes import MixedPrecision, Pipeline
from ..model import Model
from ..program import Program
from .contents import Contents


class StoredProgram(NamedTuple):
    graph: Graph  # after the passes
    views: Mapping[Constant, View]  # on which its packed weights hang
    plans: Mapping[str, tuple[str, ...]]  # for each segment's name, those of its plans' documents


@dataclass(frozen=True, eq=False)
class StoredPasses:
    """Stands for a user's own passes. It has what they made of each form of the model."""

    results: Mapping[tuple[str, ...], Graph]  # by the names of the inputs

    def __call__(self, graph: Graph) -> Graph:
        if (result := self.results.get(input_names(graph))) is None:
            raise UnsupportedError(
                "this needs the passes that the model was compiled with, and no file holds those",
                hint="Compile it again: anyop.compile(model.graph, passes=...).",
            )
        return result


def input_names(graph: Graph) -> tuple[str, ...]:
    """What tells apart the forms of a model, in which some of its constants are inputs."""
    return tuple(value.name for value in graph.inputs)


def program_document(backend: str, graph: Graph) -> str:
    return f"program {backend} {input_names(graph)!a}"


def rebuild(contents: Contents) -> Model:
    source, passes, precision = contents.source, None, None
    if "after passes" in source:
        passes = Pipeline([StoredPasses(source["after passes"])])
    elif "precision" in source:
        precision = MixedPrecision(**source["precision"])
    stored = partial(_stored_program, contents)
    model = Model(source["graph"], contents.backend, contents.threads, passes, precision, stored)
    if model.backend:
        model.program(get_backend(model.backend))
    return model


def _stored_program(contents: Contents, source: Graph, backend: Backend) -> Program | None:
    stored: StoredProgram | None = contents.compiled(program_document(backend.name, source))
    if stored is None:
        return None
    program = Program(source, backend, contents.threads, passes=lambda _: stored.graph)
    if contents.code and (session := program.saving_session()):
        session.views.update(stored.views)
        if contents.link:
            for segment, names in stored.plans.items():
                session.restored[segment] = tuple(map(contents.compiled, names))
    return program
