"""anyop inspect"""

from __future__ import annotations

from ..framework import Constant, Graph
from ..framework.errors import InputError
from ..framework.registry import select
from ..runtime.model import compile
from . import options
from .kernels import kernel_summary, portable_summary
from .loading import load_model
from .random_inputs import fill_inputs
from .terminal import say, say_block, say_graph, show_table


def inspect(
    model: options.ModelPath,
    shape: options.Shapes = None,
    backend: options.BackendName = None,
    signature: options.Signature = None,
    input_shape: options.InputShapes = None,
) -> None:
    """Show a model's inputs and outputs, its graph before and after the passes, and its kernels."""
    graph = load_model(model, signature, input_shape)
    chosen = select(backend, [])
    compiled = compile(graph, chosen.name)
    ports = [("input", value.name, str(value.type)) for value in graph.inputs]
    ports += [("output", name, str(value.type)) for name, value in graph.outputs.items()]
    show_table(("", "name", "type"), ports)
    _show_graph("As loaded", graph)
    _show_graph(f"After the passes for {chosen.name}", compiled.program(chosen).graph)
    say()
    try:
        feeds = fill_inputs(graph, {}, shape)
    except InputError as error:
        if shape:
            raise
        say_block(f"Kernels are chosen once sizes are known: {error}")
        return
    reports = compiled.reports(feeds)
    say(kernel_summary(reports), portable_summary(reports))


def _show_graph(title: str, graph: Graph) -> None:
    count = sum(not isinstance(node.op, Constant) for node in graph.nodes)
    say()
    say_graph(f"{title}, {count} nodes:", graph)
