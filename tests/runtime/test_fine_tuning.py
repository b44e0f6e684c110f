"""From a loaded model to gradients, and from tuned weights back to a file."""

import runpy
import sys
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest
import torch

import anyop
from tests.backends.samples import assert_agree, load, real, unet

ROOT = Path(__file__).parents[2]
X, W = real(5, 3), real(3, 4)
SCALES = {"s": np.float32(0.05), "t": np.float32(0.05), "per_column": np.full(4, 0.02, np.float32)}


def quantized(way_out):
    return load(
        f"""g (float[5, 3] x) => (float[N, M] y) {{
            codes = QuantizeLinear (w, per_column, zeros)
            rounded = DequantizeLinear (codes, per_column, zeros)
            product = MatMul (x, rounded)
            q = QuantizeLinear (product, s, z)
            {way_out}
        }}""",
        w=W,
        z=np.int8(3),
        zeros=np.zeros(4, np.int8),
        **SCALES,
    )


@pytest.mark.parametrize(
    "way_out",
    [
        "y = DequantizeLinear (q, s, z)",
        "y = DequantizeLinear (q, t, z)",
        "moved = Transpose (q)  y = DequantizeLinear (moved, s, z)",
    ],
)
def test_gradients_pass_straight_through_each_pair(way_out):
    def spelt_out(w, scale):
        rounded = torch.fake_quantize_per_tensor_affine(w, 0.02, 0, -128, 127)
        product, zp = torch.tensor(X) @ rounded, torch.tensor([3.0])
        return torch._fake_quantize_learnable_per_tensor_affine(product, scale, zp, -128, 127).sum()

    model = anyop.compile(quantized(way_out))
    assert_agree(model.apply(model.params, {"x": X})["y"], model(X)["y"])
    dw, dscale = torch.func.grad(spelt_out, (0, 1))(torch.tensor(W), torch.tensor([0.05]))
    by_jax = jax.grad(lambda params: model.apply(params, {"x": X})["y"].sum())
    with anyop.use_backend("jax"):
        gradients = by_jax(model.params)
    assert_agree(gradients["w"], dw)
    np.testing.assert_allclose(gradients["s"] + gradients.get("t", 0), dscale[0], atol=1e-3)


def test_statistics_and_scales_are_not_trainable():
    model = anyop.compile(unet())
    assert set(model.params) - set(model.trainable) == {"mean", "variance"}
    assert model.roles["variance"] == "statistic"
    roles = anyop.compile(quantized("y = DequantizeLinear (q, s, z)")).roles
    assert roles == {"w": "weight", "s": "scale", "per_column": "scale"}


@pytest.mark.parametrize("convert", [np.asarray, jax.numpy.asarray, torch.nn.Parameter])
def test_tuned_weights_are_saved_wherever_the_file_kept_them(convert, tmp_path):
    graph = load(
        """g (float[2] x) => (float[2] y) {
            gain = Constant <value = float[2] {1, 2}> ()
            scaled = Mul (x, gain)
            y = Add (scaled, shift)
        }""",
        shift=np.float32([3, 4]),
    )
    tuned = {k: convert(torch.tensor(10 * w)) for k, w in anyop.compile(graph).trainable.items()}
    anyop.save(graph, path := tmp_path / "tuned.onnx", params=tuned)
    x = np.float32([1, 1])
    assert onnxruntime.InferenceSession(path).run(None, {"x": x})[0].tolist() == [40, 60]
    assert set(anyop.compile(anyop.load(path)).params) == {"gain", "shift"}
    assert anyop.compile(graph)(x)["y"].tolist() == [4, 6]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"b4": real(2)}, "no weight named 'b4'"),
        ({"b3": real(3)}, r"weight 'b3': got float32\[3\], but the graph has float32\[2\]"),
        ({"b3": np.zeros(2)}, r"got float64\[2\]"),
        ({"b3": [1, 2]}, "expected an array"),
    ],
)
def test_save_refuses(params, message, tmp_path):
    with pytest.raises(anyop.AnyopError, match=message):
        anyop.save(unet(), tmp_path / "tuned.onnx", params=params)
    assert not list(tmp_path.iterdir())


def test_the_example_lowers_the_error_of_the_int8_model_that_it_saves(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", path := str(tmp_path / "tuned.onnx")])
    example = runpy.run_path(str(ROOT / "examples" / "quantization_aware.py"))
    x, wanted = example["held_out"]

    def error(y):
        return np.mean((y - wanted) ** 2)

    (after,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
    assert error(after) < 0.7 * error(anyop.compile(example["graph"])(x)["y"])
