"""What `anyop optimize` says of a model that it has quantised, in the terminal and as a page."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ..framework import Constant, DType, Graph
from ..quantization import Quantized
from ..quantization.preparing import all_nodes
from .terminal import say, show_table

_SHOWN = 10  # nodes in the terminal


@dataclass(frozen=True)
class QuantizationReport:
    source: Graph
    result: Quantized
    seconds: tuple[float, float] | None  # of a call, before and after
    is_held_out: bool  # whether the error was measured on samples that did not calibrate

    def show(self) -> None:
        show_table(("", "before", "after"), self._summary(), numeric=2)
        say(*self._remarks(), "")
        ranked = sorted(self.result.nodes, key=lambda node: -node.error)
        rows = [
            (n.name, n.op, f"{n.error:.2g}", f"{n.share:.1%}" if n.is_quantized else "in float")
            for n in ranked[:_SHOWN]
        ]
        show_table(("node", "op", "error", "share"), rows, numeric=2)
        say(self._legend(), *(["--html lists all nodes."] if ranked[_SHOWN:] else []))

    def page(self, model: str, precision: str) -> str:
        from ..pages import render

        nodes = self.result.nodes
        return render(
            "quantization.html",
            model=model,
            precision=precision,
            summary=self._summary(),
            remarks=self._remarks(),
            legend=self._legend(),
            nodes=nodes,
            top=max((node.error for node in nodes if 0 < node.error < math.inf), default=1),
        )

    def _summary(self) -> list[tuple[str, ...]]:
        nodes, graphs = self.result.nodes, (self.source, self.result.graph)
        rows = [("weights", *(f"{_stored_bytes(graph) / 1e6:.4g} MB" for graph in graphs))]
        if self.seconds:
            rows.append(("a call", *(f"{each * 1e3:.3g} ms" for each in self.seconds)))
        rows += [(f"error of {name}", "0", f"{e:.2g}") for name, e in self.result.errors.items()]
        count = sum(node.is_quantized for node in nodes)
        return [*rows, ("quantised nodes", "0", f"{count} of {len(nodes)}")]

    def _remarks(self) -> list[str]:
        if not self.result.errors:
            timing = [] if self.seconds else ["Give --shape to measure the speed."]
            return ["Give samples to measure the error, and to round weights better.", *timing]
        which = "that calibration did not use" if self.is_held_out else "that calibrated it"
        return [f"An error is the relative L2 distance from the float model, on samples {which}."]

    def _legend(self) -> str:
        if not self.result.errors:
            return "A node's error is that of its rounded weights. Shares are of the squares."
        return "A node's error is the model's with only it quantised. Shares are of the squares."


def _stored_bytes(graph: Graph) -> float:
    """The size of the weights in a file, where two 4-bit codes share a byte."""
    constants = {node.op for node in all_nodes(graph) if isinstance(node.op, Constant)}
    return sum(each.value.size * DType.of(each.value.dtype).bits / 8 for each in constants)
