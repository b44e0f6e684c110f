import pytest

from anyop.ops.elementwise import Add, Divide, Multiply, Subtract
from anyop.ops.indexing import Slice, Split
from anyop.ops.shape import Expand, Flatten, Reshape, Squeeze, Tile, Unsqueeze
from anyop.passes import RemoveRedundancy
from tests.passes.graphs import Sketch, assert_untouched, names, rewritten

KEEP_TWO = Reshape(shape=(0, 0, -1), special_zero=True)

SHORTENED = {
    "times one": (lambda g: g(Multiply(), g.number([1, 1]), g.x("n", 2)), []),
    "plus zero": (lambda g: g(Add(), g.x(2), g.number(0)), []),
    "a whole slice": (lambda g: g(Slice(starts=(0,), ends=(9,)), g.x(4)), []),
    "a split in one": (lambda g: g(Split(parts=1), g.x(4)), []),
    "an idle expand": (lambda g: g(Expand(shape=(1, 4)), g.x("n", 4)), []),
    "an idle tile": (lambda g: g(Tile(repeats=(1,)), g.x(4)), []),
    "reshapes that cancel": (
        lambda g: g(Squeeze(axes=(1,)), g(Unsqueeze(axes=(1,)), g.x("n", "m"))),
        [],
    ),
    "reshapes in a row": (
        lambda g: g(Flatten(), g(Unsqueeze(axes=(1,)), g(KEEP_TWO, g.x("n", 2, 3, 4)))),
        ["Reshape"],
    ),
    "a widening undone": (lambda g: g.cast(g.cast(g.x(4), "float64"), "float32"), []),
}

KEPT = {
    "zero minus x": lambda g: g(Subtract(), g.number(0), g.x(2)),
    "one over x": lambda g: g(Divide(), g.number(1), g.x(2)),
    "ones that stretch": lambda g: g(Multiply(), g.x(1), g.number([1, 1])),
    "ones that stretch an unknown length": lambda g: g(Multiply(), g.x(None), g.number([1, 1])),
    "not all ones": lambda g: g(Multiply(), g.x(2), g.number([1, 2])),
    "a reversal": lambda g: g(Slice(starts=(-1,), ends=(-9,), steps=(-1,)), g.x(4)),
    "a slice of an unknown length": lambda g: g(Slice(starts=(1,), ends=(9,)), g.x(None)),
    "sizes that move": lambda g: g(KEEP_TWO, g(Unsqueeze(axes=(0,)), g.x("n", "m", 2))),
    "a rounding": lambda g: g.cast(g.cast(g.x(4), "float16"), "float32"),
    "a truncation": lambda g: g.cast(g.cast(g.x(4), "int64"), "float32"),
}


@pytest.mark.parametrize("case", SHORTENED)
def test_shortens(case):
    g, (sketch, left) = Sketch(), SHORTENED[case]
    assert names(rewritten(RemoveRedundancy(), g.done(sketch(g)))) == left


@pytest.mark.parametrize("case", KEPT)
def test_keeps(case):
    g = Sketch()
    assert_untouched(RemoveRedundancy(), g.done(KEPT[case](g)))
