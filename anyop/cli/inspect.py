"""anyop inspect"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..backends.model import compile
from ..formats import load
from ..framework import Constant, Graph, Step
from ..framework.errors import InputError
from ..framework.registry import select
from . import options
from .inputs import fill_inputs
from .terminal import say, show_table


def inspect(
    model: options.ModelPath, shape: options.Shapes = None, backend: options.BackendName = None
) -> None:
    """Show a model's inputs and outputs, its graph before and after the passes, and its kernels."""
    graph = load(model)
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
        say(f"Kernels are chosen once sizes are known: {error}")
        return
    steps = compiled.steps(feeds)
    counts = Counter(step.kernel for step in steps)
    say(f"Kernels: {', '.join(f'{kernel} x{count}' for kernel, count in counts.most_common())}")
    say(portable_summary(steps))


def _show_graph(title: str, graph: Graph) -> None:
    count = sum(not isinstance(node.op, Constant) for node in graph.nodes)
    say(f"\n{title}, {count} nodes:\n{graph}")


def portable_summary(steps: Sequence[Step]) -> str:
    nodes = [step.node for step in steps if step.kernel == "portable"]
    if not nodes:
        return "No node ran its portable body."
    if len(nodes) == len(steps):
        return "Every node ran its portable body."
    return f"These ran their portable bodies: {', '.join(node.label for node in nodes)}"
