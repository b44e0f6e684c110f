from collections import defaultdict

import pytest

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


@pytest.mark.parametrize("name", [name for name in op_names() if attributes_of(SHIPPED[name])])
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
