from collections import defaultdict

import pytest

from anyop import ops
from anyop.conformance.declare import ORACLES, RECIPES
from anyop.conformance.suite import entries, load_families, op_names
from anyop.framework import Constant, Deferred
from anyop.framework.attributes import attributes_of
from anyop.framework.errors import InputError
from anyop.framework.op import REGISTRY

load_families()
SHIPPED = {name: op for name, op in REGISTRY.items() if op.__module__.startswith("anyop.")}


def test_every_op_has_cases_and_an_oracle():
    assert SHIPPED.keys() - {recipe.op.__name__ for recipe in RECIPES} == set()
    # A constant is its own oracle, and a deferred op has that of the op it becomes.
    assert set(SHIPPED.values()) - set(ORACLES) == {Constant, Deferred}


def test_every_backward_op_has_cases():
    backward = {name for name in ops.__all__ if "_backward" in name or "_training" in name}
    assert len(backward) > 20
    assert backward - set(op_names()) == set()


@pytest.mark.parametrize("name", [name for name, op in SHIPPED.items() if attributes_of(op)])
def test_the_default_run_varies_every_attribute_and_takes_every_choice(name):
    op, seen = SHIPPED[name], defaultdict(set)

    def missing():
        wanted = attributes_of(op).items()
        return {k for k, each in wanted if len(seen[k]) < 2 or not seen[k] >= set(each.choices)}

    for entry in entries(name):
        for node in entry.make().graph.nodes:
            for key in attributes_of(op) if type(node.op) is op else ():
                seen[key].add(str(getattr(node.op, key)))
        if not missing():
            break
    assert {key: seen[key] for key in missing()} == {}


def test_the_default_run_has_every_dtype_and_the_awkward_inputs():
    cases = [entry.make() for entry in entries("Add")]
    inputs = [case.inputs["x0"] for case in cases]
    assert len({x.dtype for x in inputs}) == 14
    assert {case.memory for case in cases} == {"plain", "strided", "read-only"}
    assert {len(case.inputs) for case in cases} == {1, 2}  # b is a constant, or an input


def test_cases_depend_on_the_seed_and_on_nothing_else():
    def fingerprints(seed, examples):
        return {e.name: e.make().fingerprint for e in entries("Pad", seed, examples)}

    assert fingerprints(0, 2).items() < fingerprints(0, 4).items()
    assert fingerprints(0, 2) != fingerprints(1, 2)


def test_ops_are_chosen_by_pattern():
    assert op_names(["conv", "*gpool"]) == ["AvgPool", "Conv"]
    with pytest.raises(InputError, match="no op matches 'Convv'"):
        op_names(["Convv"])


def test_four_times_the_examples_take_every_length_of_every_dimension():
    names = {entry.name for entry in entries("MatMul", examples=64)}
    lengths = (8, 13, 32, 37, 64, 75, 256, 269, 512, 541, 1024, 1051, 4096, 4133, 65579, 66560)
    dimensions = ("batch", "heads", "rows", "depth", "columns")
    assert {f"MatMul/sized/{each}={n}" for each in dimensions for n in lengths} <= names


def test_a_large_case_takes_only_its_values_from_the_seed():
    first, second = (
        next(e for e in entries("MatMul", seed) if e.name.endswith("depth=65579")).make()
        for seed in (0, 1)
    )
    assert first.inputs["x0"].shape == second.inputs["x0"].shape
    assert first.inputs["x0"].shape[-1] == 65579
    assert first.fingerprint != second.fingerprint


def test_a_large_case_shrinks_to_the_shortest_length_that_fails():
    offered = []

    def fails(case):
        offered.append(case.inputs["x0"].shape[-1])
        return offered[-1] > 256

    next(e for e in entries("MatMul") if e.name.endswith("depth=65579")).shrink(fails, 60)
    assert offered[-1] == 269
