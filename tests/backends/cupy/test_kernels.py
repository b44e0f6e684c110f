"""The same kernels are run by the emulator, in both thread orders, and compiled by NVRTC.

ANYOP_CUDA_EXAMPLES=n takes n conformance cases of every op instead of a sample, and some minutes.
"""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import anyop
from anyop.backends.cupy.kernels.source import compile_source, source_of
from anyop.conformance.judge import Verdict, judge
from anyop.conformance.suite import entries, op_names
from tests.backends.cupy.emulator import DEVICE
from tests.backends.cupy.workloads import WORKLOADS

EXAMPLES = int(os.environ.get("ANYOP_CUDA_EXAMPLES", 0))
SAMPLE = ["ConvTranspose", "IntegerConv", "AvgPool", "MinPool", "LayerNorm", "Quantize", "Resample"]
OPS = op_names([] if EXAMPLES else [*SAMPLE, "Remainder"])  # which runs its portable body

both_orders = pytest.mark.parametrize("reverse", [False, True], ids=["forward", "reverse"])


def cases_of(op):
    if EXAMPLES:
        return list(entries(op, examples=EXAMPLES))
    return [entry for entry in entries(op, examples=2) if entry.name[-1].isdigit()]


@pytest.fixture(scope="module")
def built(emulated):
    """The cases and the kernels, with all of those compiled for the emulator at once."""
    cases = {op: {entry.name: entry.make() for entry in cases_of(op)} for op in OPS}
    code = {}
    with DEVICE.collecting() as kernels:
        for name, (graph, x, _) in WORKLOADS.items():
            first = len(kernels)
            anyop.compile(graph, "emulated")(x)
            code[name] = "".join(kernel.definition for kernel in kernels[first:])
        for op in set(OPS) - {"Loop"}:  # it would never end on kernels that do nothing
            for case in cases[op].values():
                judge(emulated, case)
    return SimpleNamespace(cases=cases, code=code, kernels=sorted(set(kernels)))


@both_orders
@pytest.mark.parametrize("op", OPS)
def test_conformance(emulated, built, op, reverse, monkeypatch):
    monkeypatch.setattr(DEVICE, "reverse", reverse)
    if op in SAMPLE:  # these have kernels, which keep subnormals
        monkeypatch.setattr(emulated, "caveats", frozenset())
    outcomes = {name: judge(emulated, case) for name, case in built.cases[op].items()}
    assert outcomes
    assert {name: o.detail for name, o in outcomes.items() if o.verdict is not Verdict.PASS} == {}


@both_orders
@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_has_kernels_and_agrees_with_the_definitions(built, name, reverse, monkeypatch):
    monkeypatch.setattr(DEVICE, "reverse", reverse)
    graph, x, code = WORKLOADS[name]
    assert [each for each in code if each not in built.code[name]] == []
    model = anyop.compile(graph, "emulated")
    assert "portable" not in {step.kernel for step in model.reports({graph.inputs[0].name: x})}
    (got,), (want,) = model(x).values(), anyop.compile(graph, "portable")(x).values()
    assert got.dtype == want.dtype
    assert len(np.unique(want)) > 20, "the result is saturated"
    tolerance = {"float16": 2**-10, "float32": 1e-5}.get(want.dtype.name, 0)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * abs(want).max())


@pytest.mark.parametrize("architecture", ["80", "90"])
def test_nvrtc_compiles_every_kernel_without_spills(built, architecture):
    pytest.importorskip("cupy")
    count = max(len(built.kernels) // 64, 2)
    sources = [source_of(built.kernels[i::count]) for i in range(count)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        logs = [
            log for _, log in pool.map(partial(compile_source, architecture=architecture), sources)
        ]
    spills = dict(re.findall(r"properties for (\w+)\n.* (\d+) bytes spill stores", "".join(logs)))
    assert spills.keys() >= {kernel.name for kernel in built.kernels}
    assert {name: size for name, size in spills.items() if size != "0"} == {}
