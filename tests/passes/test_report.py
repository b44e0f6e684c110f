from dataclasses import replace

import numpy as np

from anyop.ops.activation import Relu, Sigmoid
from anyop.ops.elementwise import Abs, Add, Negative
from anyop.ops.shape import Identity
from anyop.passes import FoldAffine, Pipeline, PropagateCasts, Simplify
from anyop.passes.rewrite import RulePass, rule
from tests.passes.graphs import Sketch, chain, feeds, names


@rule(Identity, exact=True)
def drop_copy(op, node, build):
    return node.input(0)


@rule(Abs, exact=True)
def drop_abs(op, node, build):
    """Wrong, but for operands that happen not to be negative."""
    return node.input(0)


class Faulty(RulePass):
    def rules(self):
        return (drop_copy, drop_abs)


def test_the_report_counts_rewrites_and_nodes():
    graph = chain(Identity(), Relu(), Identity())
    report = Pipeline([FoldAffine(), Simplify()]).run(graph, feeds(graph))
    assert [stage[:4] for stage in report.stages] == [
        ("FoldAffine", {}, 3, 3),
        ("Simplify", {"drop_spent_identity": 2}, 3, 1),
    ]
    assert (names(report.graph), report.change) == (["Relu"], None)


def test_checking_names_the_first_rewrite_that_changes_a_result():
    graph = chain(Identity(), Sigmoid(), Abs(), Negative(), Abs(), Identity(), Abs())
    change = Pipeline([FoldAffine(), Faulty()]).run(graph, feeds(graph)).change
    assert change[:4] == ("Faulty", "drop_abs", "Abs 'n6'", "y0")


def test_checking_names_the_node_whose_narrowing_overflows():
    g = Sketch()
    x = g(Relu(), g.cast(g.x(1, dtype="float16"), "float32"))
    graph = g.done(g.node(Add(), [x, x], ("double",)).output)
    change = Pipeline([PropagateCasts(2)]).run(graph, {"x0": np.float16([6e4])}).change
    assert str(change) == (
        "PropagateCasts, in its rule run_in_float16 at Add 'double', changed the output 'y0' by inf"
    )


def test_checking_names_a_pass_that_has_no_rules():
    def shortcut(graph):
        return replace(graph, outputs={"y0": graph.inputs[0]})

    graph = chain(Relu())
    assert Pipeline([shortcut]).run(graph, feeds(graph)).change[:2] == ("shortcut", "")
