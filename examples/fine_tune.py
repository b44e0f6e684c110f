"""Fine-tune an ONNX model with JAX, and save it again.

    python examples/fine_tune.py tuned.onnx

The model is a blur that is taught to sharpen instead. For your own, change `source` and `batches`.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import onnx

import anyop

source = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 21]>
    blur (float[N, 1, H, W] image) => (float[N, 1, H, W] filtered)
    <float[1, 1, 3, 3] kernel = {0.1, 0.1, 0.1, 0.1, 0.2, 0.1, 0.1, 0.1, 0.1}> {
        filtered = Conv <pads = [1, 1, 1, 1]> (image, kernel)
    }""")


def batches(count):
    sharpen = np.float32([[[[0, -1, 0], [-1, 5, -1], [0, -1, 0]]]])
    for images in np.random.default_rng(0).standard_normal((count, 8, 1, 16, 16), np.float32):
        yield images, anyop.ops.conv(images, sharpen, pads=1)


graph = anyop.load(source)
model = anyop.compile(graph, backend="jax")


def loss(params, images, wanted):
    return jnp.mean((model.apply(params, {"image": images})["filtered"] - wanted) ** 2)


@jax.jit
def descend(params, images, wanted):
    value, gradients = jax.value_and_grad(loss)(params, images, wanted)
    return jax.tree.map(lambda weight, gradient: weight - 0.2 * gradient, params, gradients), value


params = model.trainable  # a dict by the names in the file; leave a weight out to freeze it
for step, batch in enumerate(batches(41)):
    params, value = descend(params, *batch)
    if step % 10 == 0:
        print(f"step {step}: loss {value:.2g}")

anyop.save(graph, sys.argv[1] if sys.argv[1:] else "tuned.onnx", params=params)
