"""The suite's whole graphs: what they cover, and faults that no single op shows."""

import math
import shlex
from dataclasses import replace
from functools import wraps
from pathlib import Path

import numpy as np
import pytest

from anyop.conformance import Subject, runner
from anyop.conformance.graphs import GRAPH, graph_entries, growth
from anyop.conformance.graphs.views import VIEWS
from anyop.conformance.judge import Verdict, judge
from anyop.conformance.reproducer import read_reproducer
from anyop.conformance.runner import Runner
from anyop.conformance.subjects import OnBackend
from anyop.conformance.suite import load_families
from anyop.framework import Deferred, Trait
from anyop.framework.evaluate import apply, evaluate
from anyop.framework.namespace import HOST


@pytest.fixture(scope="module")
def cases():
    return {entry.name: entry.make() for entry in graph_entries()}


class Meddling(Subject):
    """The definitions, on NumPy's own views. `meddle(op, *arrays)` gives what an op reads."""

    def __init__(self, meddle):
        self.meddle = meddle

    def prepare(self, graph):
        def run_op(op, xp, inputs, types):
            return apply(op, xp, self.meddle(op, *inputs), types)

        def run(feeds):
            given = [feeds[value.name] for value in graph.inputs]
            return [np.array(y) for y in evaluate(graph, HOST, given, run_op)]

        return run


def misreading(op_name, has_view):
    """A kernel that reads other elements than it should from such a view."""

    def meddle(op, *arrays):
        if op.name != op_name or not has_view(x := arrays[0]):
            return arrays
        return (np.roll(x, x.size // 2 + 1), *arrays[1:])

    return Meddling(meddle)


def long_strides(x):
    return [stride for stride, length in zip(x.strides, x.shape, strict=True) if length > 1]


KINDS_OF_VIEW = {
    "stride 0": lambda x: x.ndim and x.shape[-1] > 1 and x.strides[-1] == 0,
    "negative": lambda x: min(long_strides(x), default=0) < 0,
    "overlapping": lambda x: x.ndim > 1 and min(x.shape) > 1 and x.strides[-2:] == (4, 4),
    "length 1": lambda x: x.ndim and x.shape[-1] == 1,
}


@pytest.mark.parametrize("view", KINDS_OF_VIEW)
@pytest.mark.parametrize(
    ("op", "name"),
    [("Gather", "gather"), ("Conv", "pointwise"), ("MaxPool", "max_pool"), ("Pad", "pad")],
)
def test_a_kernel_that_misreads_a_view_is_caught(cases, op, name, view):
    case = cases[f"Graph/views/{name}"]
    assert judge(misreading(op, KINDS_OF_VIEW[view]), case).verdict is Verdict.WRONG
    assert judge(misreading(op, lambda x: False), case).verdict is Verdict.PASS


@pytest.mark.parametrize("kernel", [*growth.KERNELS, *growth.INTEGER_KERNELS])
def test_every_kernel_follows_every_view(kernel, monkeypatch):
    """A block that does not suit its operand is left out, which must not leave a view untested."""
    tried, followed = [], set()

    def noting(view):
        return lambda *operands: tried.append(view) or view(*operands)

    @wraps(kernel)
    def noted(*operands):
        result = kernel(*operands)
        followed.add(tried[-1])
        return result

    monkeypatch.setattr(growth, "VIEWS", list(map(noting, VIEWS)))
    if kernel in growth.INTEGER_KERNELS:
        monkeypatch.setattr(growth, "INTEGER_KERNELS", [noted])
    load_families()
    growth.views_graph(0, noted)
    assert followed == set(VIEWS)


def test_the_default_run_has_free_sizes_and_shape_arithmetic(cases):
    drawn = [case for name, case in cases.items() if "/random/" in name]
    free_lengths = {
        length
        for case in drawn
        for run in case.later
        for dim, length in zip(case.graph.inputs[0].shape, run.inputs["x0"].shape, strict=True)
        if isinstance(dim, str)
    }
    assert {0, 1} < free_lengths
    hosted = {n.op.name for c in drawn for n in c.graph.nodes if isinstance(n.op, Deferred)}
    assert hosted >= {"Expand", "Pad", "Range", "Reshape", "Slice"}
    assert all(case.later for case in cases.values())


def test_a_graph_depends_on_the_seed_and_on_nothing_else(cases):
    def last(seed, count):
        *_, entry = graph_entries(seed, count)
        return entry.make().fingerprint

    assert last(0, 4) == cases["Graph/random/3"].fingerprint != last(1, 4)


class OverwritesAnOperand(Subject):
    """Writes an elementwise result over its operand, though another node may still read that."""

    def prepare(self, graph):
        def run_op(op, xp, inputs, types):
            results = tuple(map(np.array, apply(op, xp, inputs, types)))
            x, y = inputs[0] if inputs else None, results[0]
            is_own = any(x is each for each in made)
            if (
                Trait.ELEMENTWISE in op.traits
                and is_own
                and (x.shape, x.dtype) == (y.shape, y.dtype)
            ):
                x[...] = y
            made.extend(results)
            return results

        made = []
        return lambda feeds: evaluate(graph, HOST, [feeds[v.name] for v in graph.inputs], run_op)


class InProcess:
    name, options = "planted", ()

    def __init__(self, subject):
        self.judge = lambda case: judge(subject, case)

    def submit(self, case):
        self.outcome = lambda: self.judge(case)


def test_a_fault_of_planning_is_caught_shrunk_and_replayed(cases, tmp_path, monkeypatch):
    drawn = [entry for entry in graph_entries() if "/random/" in entry.name]
    monkeypatch.setattr("anyop.conformance.selection.graph_entries", lambda seed, count: drawn)
    monkeypatch.setattr(runner, "_FOR_GRAPHS", runner._Effort(1, math.inf))  # however slow it is
    faulty = OverwritesAnOperand()
    result = next(r for r in Runner([InProcess(faulty)], tmp_path).run(GRAPH) if r.is_failure)
    shrunk = read_reproducer(Path(shlex.split(result.replay)[-1]))
    before, after = (
        sum(bool(node.operands) for node in case.graph.nodes)
        for case in (cases[result.case], shrunk)
    )
    assert after <= 5 < before and not shrunk.later
    assert judge(faulty, shrunk)[:2] == ("wrong", result.detail)
    assert judge(OnBackend("portable"), shrunk).verdict is Verdict.PASS


def test_a_slightly_wrong_fold_is_caught(cases):
    def meddle(op, *arrays):
        return (arrays[0] * np.float32(1.002), *arrays[1:]) if op.name == "Conv" else arrays

    convolving = [c for c in cases.values() if any(n.op.name == "Conv" for n in c.graph.nodes)]
    verdicts = [judge(Meddling(meddle), replace(case, later=())).verdict for case in convolving]
    assert verdicts.count(Verdict.WRONG) > 0.7 * len(verdicts)
