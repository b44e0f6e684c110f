"""Makes the model that a session runs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ...framework import Graph, TensorType
from ...framework.errors import UnsupportedError
from ...framework.types import Shape
from ...runtime.saved import SUFFIX
from ...runtime.saved.restoring import restore
from .options import SessionOptions

if TYPE_CHECKING:
    from ...runtime.model import Model


def open_model(source: str | bytes, backend: str, options: SessionOptions) -> Model:
    """Formats and passes are imported only where they are needed, so a saved model starts fast."""
    if isinstance(source, str) and source.endswith(SUFFIX):
        model = restore(source, backend, threads=options._threads())
        if _with_fixed_lengths(model.interface, options._lengths):
            raise UnsupportedError("the free lengths of a saved model cannot be overridden")
    else:
        model = _compiled(source, backend, options)
    if options.optimized_model_filepath:
        from ...formats import save

        save(model.graph, options.optimized_model_filepath)
    return model


def _compiled(source: str | bytes, backend: str, options: SessionOptions) -> Model:
    from ...formats import load
    from ...runtime.model import compile

    graph = load(source)
    if shapes := _with_fixed_lengths(graph, options._lengths):
        graph = load(source, shapes=shapes)
    return compile(graph, backend, threads=options._threads())


def _with_fixed_lengths(graph: Graph, lengths: Mapping[str, int]) -> dict[str, Shape]:
    """The new shape of each input that has an axis named in `lengths`."""
    return {
        value.name: tuple(lengths.get(dim, dim) if isinstance(dim, str) else dim for dim in shape)
        for value in graph.inputs
        if isinstance(value.type, TensorType) and lengths.keys() & (shape := value.shape or ())
    }
