"""Small float models, with samples for them."""

import numpy as np
from onnx import numpy_helper

import anyop
from tests.formats.onnx.models import normal, parse


def loaded(text, **weights):
    model = parse(text)
    arrays = (numpy_helper.from_array(np.float32(x), name) for name, x in weights.items())
    model.graph.initializer.extend(arrays)
    return anyop.load(model)


def network(**changed):
    """It has a residual sum, a join, both kinds of pool and a depthwise layer."""
    weights = {
        "w1": normal(16, 3, 3, 3) / 5,
        "b1": normal(16) / 5,
        "w2": normal(16, 1, 3, 3) / 3,
        "w3": normal(16, 16, 1, 1) / 4,
        "w4": normal(24, 32, 3, 3) / 17,
        "w5": normal(24, 10) / 5,
        "b5": normal(10),
    }
    text = """g (float[N, 3, H, W] image) => (float[N, 10] logits) {
        [stem] a = Conv <pads = [1, 1, 1, 1]> (image, w1, b1)  b = Relu (a)
        [depthwise] c = Conv <group = 16, pads = [1, 1, 1, 1]> (b, w2)  d = Relu (c)
        [project] e = Conv (d, w3)  [sum] f = Add (e, b)  [join] h = Concat <axis = 1> (f, d)
        i = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (h)
        [mix] j = Conv (i, w4)  k = Relu (j)  l = GlobalAveragePool (k)  m = Flatten (l)
        [head] logits = Gemm (m, w5, b5)
    }"""
    return loaded(text, **weights | changed)


def images(count, seed=0):
    rng = np.random.default_rng(seed)
    return [{"image": rng.standard_normal((1, 3, 12, 12), np.float32)} for _ in range(count)]


def encoder():
    text = """g (int64[N, T] ids) => (float[N, T, 64] y) {
        [embed] x = Gather (table, ids)  n = LayerNormalization (x, gain)
        [up] h = MatMul (n, w1)  i = Add (h, b1)  j = Gelu (i)  [down] k = MatMul (j, w2)
        y = Add (k, x)
    }"""
    weights = {"w1": normal(64, 200) / 8, "b1": normal(200), "w2": normal(200, 64) / 14}
    return loaded(text, table=normal(100, 64), gain=np.exp(normal(64) / 2), **weights)


def sentences(count, seed=0):
    rng = np.random.default_rng(seed)
    return [{"ids": rng.integers(0, 100, (1, rng.integers(4, 30)))} for _ in range(count)]


def results(graph, samples, backend="numpy"):
    model = anyop.compile(graph, backend)
    return np.concatenate([np.ravel(*model(**sample).values()) for sample in samples])


def distance(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def error(quantized, graph, samples):
    return distance(results(quantized, samples), results(graph, samples))
