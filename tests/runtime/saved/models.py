"""Small models that between them use every part of a saved file."""

import numpy as np
from onnx import numpy_helper

import anyop
from tests.formats.onnx.models import normal, parse

NETWORK = """g (float[N, 8, H, W] x) => (float[N, 4] y, float[N, 16, H, W] features) {
    [stem] filtered = Conv <pads = [1, 1, 1, 1]> (x, kernel)  features = Relu (filtered)
    pooled = GlobalAveragePool (features)  flat = Flatten (pooled)  y = MatMul (flat, dense)
}"""
CONTROL = """g (float[N, 4] x, int64 turns) => (float[N, 4] y, int64[2, K] places) {
    y = Loop <body = b (int64 i, bool go, float[N, 4] h) => (bool more, float[N, 4] next) {
        more = Identity (go)  mixed = MatMul (h, square)  next = Tanh (mixed)
    }> (turns, "", x)
    positive = Relu (y)  places = NonZero (positive)
}"""
WITHOUT_A_KERNEL = "g (float[N, 3, 3] x) => (float[N] y) { y = Det (x) }"
DEFAULTS = "g (float[N, 2] x, float[2] shift = {10, 20}) => (float[N, 2] y) { y = Add (x, shift) }"
CACHE = """g (float[1, S, 4] x, float[1, P, 4] past) => (float[1, T, 4] present) {
    mixed = MatMul (x, square)  present = Concat <axis = 1> (past, mixed)
}"""
WEIGHTS = {"kernel": normal(16, 8, 3, 3), "dense": normal(16, 4), "square": normal(4, 4)}

#: Each model with two calls of different sizes.
CALLS = {
    NETWORK: [{"x": normal(1, 8, 20, 24)}, {"x": normal(3, 8, 1, 5)}],
    CONTROL: [{"x": normal(n, 4), "turns": np.array(n)} for n in (3, 1)],
    WITHOUT_A_KERNEL: [{"x": normal(n, 3, 3)} for n in (4, 1)],
    DEFAULTS: [{"x": normal(3, 2)}, {"x": normal(1, 2), "shift": normal(2)}],
    CACHE: [{"x": normal(1, n, 4), "past": normal(1, 2, 4)} for n in (5, 1)],
}
NAMES = ["network", "control", "without_a_kernel", "defaults", "cache"]


def proto(text):
    model = parse(text)
    used = (numpy_helper.from_array(x, name) for name, x in WEIGHTS.items() if name in text)
    model.graph.initializer.extend(used)
    return model


def saved(text, path, **options):
    """The model, once it has had its first call and has been saved."""
    model = anyop.compile(anyop.load(proto(text)), "numpy", **options)
    model(**CALLS[text][0])
    model.save(path)
    return model
