import anyop
from anyop.passes import EliminateCommonSubexpressions
from tests.formats.onnx.models import op_names, parse


def test_repeated_nodes_are_merged():
    model = parse(
        "g (float[2] x) => (y) { a = Elu(x) b = Elu(x) c = Elu<alpha=2.0>(x) y = Sum(a, b, c) }"
    )
    assert op_names(EliminateCommonSubexpressions()(anyop.load(model))).count("Elu") == 2
