import pytest

import anyop
from anyop.passes import Simplify
from tests.formats.onnx.models import op_names, parse


@pytest.mark.parametrize(("size", "names"), [(10, []), (10**6, ["Expand"])])
def test_folding_does_not_blow_a_model_up(size, names):
    model = parse(f"g () => (y) <int64[1] n = {{{size}}}> {{ y = ConstantOfShape(n) }}")
    assert op_names(Simplify()(anyop.load(model))) == names


def test_a_loop_that_draws_random_numbers_is_never_folded():
    model = parse("""g () => (y) <int64 n = {2}, float[3] s = {0, 0, 0}> {
        y = Loop(n, "", s) <body = b (i, c, a) => (c, r) { r = RandomNormalLike(a) }>
    }""")
    assert op_names(Simplify()(anyop.load(model))) == ["Loop"]
