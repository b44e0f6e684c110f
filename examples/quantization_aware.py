"""Fine-tune an int8 model through its roundings with JAX, and save it again.

    python examples/quantization_aware.py tuned.onnx

The model is in QDQ form, with float weights behind a QuantizeLinear, as exporters write one for
quantisation-aware training. It learns to match the float network that it was made from.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import onnx

import anyop

rng = np.random.default_rng(0)
# A few hidden units are far louder than the rest, so they set the scales that all must share.
loudness = np.where(np.arange(32) < 2, 30, 1).astype(np.float32)
w1 = rng.standard_normal((16, 32), np.float32) / 4 * loudness
w2 = rng.standard_normal((32, 4), np.float32) / 4 / loudness[:, None]


def batch(size):
    """Inputs, and what the float network makes of them."""
    x = rng.standard_normal((size, 16), np.float32)
    return x, np.maximum(x @ w1, 0) @ w2


def quantized():
    """The network with each scale set by the largest value that it meets."""
    source = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21]>
        mlp (float[N, 16] x) => (float[N, 4] y) <int8 zero = {0}> {
            x_codes = QuantizeLinear (x, x_scale, zero)
            x_real = DequantizeLinear (x_codes, x_scale, zero)
            w1_codes = QuantizeLinear (w1, w1_scale, zero)
            w1_real = DequantizeLinear (w1_codes, w1_scale, zero)
            sums = MatMul (x_real, w1_real)
            hidden = Relu (sums)
            hidden_codes = QuantizeLinear (hidden, hidden_scale, zero)
            hidden_real = DequantizeLinear (hidden_codes, hidden_scale, zero)
            w2_codes = QuantizeLinear (w2, w2_scale, zero)
            w2_real = DequantizeLinear (w2_codes, w2_scale, zero)
            y = MatMul (hidden_real, w2_real)
        }""")
    x, _ = batch(1000)
    tensors = {"x": x, "w1": w1, "hidden": x @ w1, "w2": w2}
    scales = {f"{name}_scale": abs(tensor).max() / 127 for name, tensor in tensors.items()}
    for name, array in {"w1": w1, "w2": w2, **scales}.items():
        source.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return anyop.load(source)


def report(title, graph):
    x, wanted = held_out
    error = np.linalg.norm(anyop.compile(graph)(x)["y"] - wanted) / np.linalg.norm(wanted)
    print(f"{title}: the int8 model is {error:.1%} from the float one")


graph, held_out = quantized(), batch(2000)
report("before", graph)
model = anyop.compile(graph, backend="jax")
scales = {name: model.params[name] for name, role in model.roles.items() if role == "scale"}


def params_of(weights, logarithms):
    """Scales are learnt as logarithms, so that they stay positive."""
    return weights | {name: jnp.exp(value) for name, value in logarithms.items()}


def loss(state, x, wanted):
    return jnp.mean((model.apply(params_of(*state), {"x": x})["y"] - wanted) ** 2)


@jax.jit
def descend(state, rate, x, wanted):
    """A step of a fixed size against the sign of each gradient."""
    gradients = jax.grad(loss)(state, x, wanted)
    return jax.tree.map(lambda value, slope: value - rate * jnp.sign(slope), state, gradients)


state = model.trainable, jax.tree.map(jnp.log, scales)
for rate in np.geomspace(1e-2, 1e-4, 1500, dtype=np.float32):
    state = descend(state, rate, *batch(256))

path = sys.argv[1] if sys.argv[1:] else "tuned.onnx"
anyop.save(graph, path, params=params_of(*state))
report("after", anyop.load(path))
