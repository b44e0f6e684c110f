import pytest

from anyop.framework.errors import GraphError
from anyop.ops.activation import Relu
from anyop.passes.rewrite import RulePass, rule
from tests.passes.graphs import chain


def test_rules_that_never_settle_are_reported():
    class Endless(RulePass):
        def rules(self):
            return [rule(Relu, exact=True)(lambda op, node, build: build(op, node.input(0)))]

    with pytest.raises(GraphError, match="never settle"):
        Endless()(chain(Relu()))
