"""Depth-first execution: a chain of layers is run on one strip of the image after another.

The large tensors between the layers, such as a MobileNet block's expansion, then never leave the
cache. It is a rewrite of the static graph into slices and a concatenation, which the planner makes
free. Each strip recomputes the few rows that it shares with the one before.

Strips change no bit, so they are chosen for the plan's example, and serve all sizes near it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from ...framework import Builder, Graph, Node, Value
from ...framework.lengths import ceil_div, example, surely_equal
from ...ops.convolution import Conv
from ...ops.indexing import Concat, Slice
from ...ops.integer import IntegerConv
from ...ops.pooling import Pool
from ...ops.structure import Fused
from ...ops.support.window import Slide

_LONGEST_CHAIN = 4
_MOST_STRIPS = 8  # each is planned by itself
_FEWEST_ROWS = 6
_ROWS_PER_SHARED_ROW = 9  # so that a strip recomputes little
_LEEWAY = 8  # how much larger or smaller an image may be than the one that strips were chosen for


def in_strips(graph: Graph, cache: int) -> Graph:
    """`graph`, with the chains whose inner tensors exceed `cache` bytes cut into strips."""
    local = list(filter(_is_local, graph.nodes))
    chains = _chains(graph, local, cache)
    if len(local) > 1:
        _guard_size(max((node.output for node in local), key=_bytes), cache, bool(chains))
    if not chains:
        return graph
    inner = {node for chain in chains.values() for node in chain}
    build, renamed = Builder(), dict[Value, Value]()
    build.inputs = list(graph.inputs)
    for node in graph.nodes:
        if node in chains:
            renamed[node.output] = _cut(chains[node], cache, build, renamed)
        elif node not in inner:
            build.extend([node], renamed)
    return build.finish({k: renamed.get(v, v) for k, v in graph.outputs.items()}, graph.name)


def _guard_size(largest: Value, cache: int, has_strips: bool) -> None:
    """Record that images far from the example's size should get a plan of their own."""
    nbytes, now = largest.tensor.nbytes, _bytes(largest)
    if now < _MOST_STRIPS * cache:
        bool(nbytes <= _LEEWAY * max(now, cache))
    if has_strips:
        bool(nbytes * _LEEWAY >= min(now, _MOST_STRIPS * cache))


def _chains(graph: Graph, local: Sequence[Node], cache: int) -> dict[Node, list[Node]]:
    """Each chain, under its last node."""
    uses, chains = graph.uses(), dict[Node, list[Node]]()
    for node in local:
        x = node.input(0)
        earlier = chains.get(x.producer, []) if x.producer else []
        is_linked = earlier and uses[x] == 1 and _bytes(x) > 2 * cache
        chains[node] = [*chains.pop(earlier[-1]), node] if is_linked else [node]
    parts = (part for chain in chains.values() for part in _short_parts(chain))
    return {part[-1]: part for part in parts if _count(part, cache) > 1}


def _short_parts(chain: list[Node]) -> Iterator[list[Node]]:
    """A long chain is broken at its smallest tensors, since those then go through memory."""
    while len(chain) > _LONGEST_CHAIN:
        length = min(range(_LONGEST_CHAIN, 0, -1), key=lambda n: _bytes(chain[n - 1].output))
        yield chain[:length]
        chain = chain[length:]
    yield chain


def _window(node: Node) -> Node:
    return node.op.body.nodes[0] if isinstance(node.op, Fused) else node


def _is_local(node: Node) -> bool:
    """Whether a few rows of the node's result follow from a few rows of its first operand."""
    window = _window(node)
    op: Any = window.op
    ignores_padding = isinstance(op, Pool) and op.padding_value == -math.inf
    if not (type(op) in (Conv, IntegerConv) or ignores_padding):
        return False
    if window.output.shape != node.output.shape:
        return False
    if isinstance(node.op, Fused) and node.op.body.uses()[window.input(0)] > 1:
        return False
    if not (op.data_format == "NXC" and window.output.rank == 4 and _bytes(node.output)):
        return False
    rows, columns = _slides(window)
    # Winograd's tiles, and so its roundings, would depend on the strips.
    is_long = max(rows.kernel, columns.kernel) >= 3 and rows.stride == columns.stride == 1
    is_for_winograd = type(op) is Conv and op.groups == 1 and is_long
    return not is_for_winograd and rows.extent <= 7 and rows.before < rows.extent > rows.reach


def _slides(window: Node) -> list[Slide]:
    op: Any = window.op
    kernel = op.kernel if isinstance(op, Pool) else op.kernel(window.input(1).tensor.sizes)
    slides: list[Slide] = op.slides(window.input(0).tensor.sizes, kernel)
    return slides


def _bytes(value: Value) -> int:
    """At the example's size."""
    return math.prod(map(example, value.tensor.sizes)) * value.dtype.bits // 8


def _count(chain: Sequence[Node], cache: int) -> int:
    """How many strips pay: for one image, one unless the chain is twice as large inside as out."""
    inner = max((_bytes(node.output) for node in chain[:-1]), default=0)
    batch, height = map(example, chain[-1].output.tensor.sizes[:2])
    if batch == 1 and inner < 2 * max(_bytes(chain[0].input(0)), _bytes(chain[-1].output)):
        return 1
    down = [_slides(_window(node))[0] for node in chain[1:]]
    shared = sum(max(slide.extent - slide.stride, 0) for slide in down)
    fewest_rows = max(_FEWEST_ROWS, _ROWS_PER_SHARED_ROW * shared)
    return int(min(ceil_div(inner, cache), _MOST_STRIPS, height // fewest_rows))


def _cut(chain: Sequence[Node], cache: int, build: Builder, renamed: dict[Value, Value]) -> Value:
    height, count = chain[-1].output.tensor.sizes[1], _count(chain, cache)
    edges = [height * i // count for i in range(count + 1)]
    strips = [_rows_of(chain, span, build, renamed) for span in pairwise(edges)]
    return build(Concat(axis=1), *strips)


def _rows_of(
    chain: Sequence[Node], rows: tuple[int, int], build: Builder, renamed: dict[Value, Value]
) -> Value:
    """The rows of the last result of `chain` from the first of `rows` up to the second."""
    *earlier, node = chain
    window = _window(node)
    down, across = _slides(window)
    top, bottom = down.position(rows[0], 0), down.position(rows[1] - 1, down.kernel - 1) + 1
    if surely_equal(rows[1], down.places):  # the last strip ends as the whole does, at any size
        needed, after = (max(top, 0), down.size), down.after
    else:
        needed, after = (max(top, 0), min(bottom, down.size)), max(bottom - down.size, 0)
    op: Any = window.op
    pads = {"pads_begin": (needed[0] - top, across.before), "pads_end": (after, across.after)}
    op = replace(op, auto_pad="none", **pads)

    def sliced(value: Value, span: tuple[int, int]) -> Value:
        cut = Slice(starts=span[:1], ends=span[1:], steps=(1,), axes=(-3,))
        return build(cut, renamed.get(value, value))

    x = _rows_of(earlier, needed, build, renamed) if earlier else sliced(node.input(0), needed)
    build.sources = node.sources
    if not isinstance(node.op, Fused):
        return build(op, x, *(value and renamed.get(value, value) for value in node.inputs[1:]))
    operands = [x, *(renamed.get(value, value) for value in node.operands[1:])]
    body, inner = node.op.body, Builder()
    for i, value in enumerate(body.inputs):
        if value not in window.inputs and value.tensor.sizes[-3:-2] not in ((), (1,)):
            operands[i] = sliced(node.input(i), rows)
    inside = {
        old: inner.input(old.name, new.type) for old, new in zip(body.inputs, operands, strict=True)
    }
    inside[window.output] = inner(op, *(value and inside[value] for value in window.inputs))
    inner.extend(body.nodes[1:], inside)
    return build(Fused(body=inner.finish({"0": inside[body.nodes[-1].output]})), *operands)
