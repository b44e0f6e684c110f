"""Train a small CNN on NumPy arrays with the backward ops, and no autodiff library.

    python examples/train_cnn.py

It learns which of four directions a noisy image's stripes run in.
"""

import numpy as np

from anyop import ops

rng = np.random.default_rng(0)
SIZE, CHANNELS, CLASSES = 12, 8, 4
POOL = {"kernel": 2, "strides": 2}


def batch(count):
    labels = rng.integers(CLASSES, size=count)
    angles = (labels * np.pi / CLASSES).reshape(-1, 1, 1, 1)
    rows, columns = np.indices((SIZE, SIZE))
    phases = rng.uniform(0, 2 * np.pi, angles.shape)
    stripes = np.sin(1.5 * (rows * np.cos(angles) + columns * np.sin(angles)) + phases)
    return (stripes + rng.standard_normal(stripes.shape)).astype(np.float32), labels


kernel = 0.3 * rng.standard_normal((CHANNELS, 1, 3, 3), np.float32)
gamma, beta = np.ones(CHANNELS, np.float32), np.zeros(CHANNELS, np.float32)
dense = np.zeros((CHANNELS, CLASSES), np.float32)
running = np.zeros(CHANNELS, np.float32), np.ones(CHANNELS, np.float32)

for step in range(101):
    x, labels = batch(32)
    filtered = ops.conv(x, kernel, pads=1)
    normal, *running, mean, variance = ops.batch_norm_training(filtered, *running, gamma, beta)
    active = ops.relu(normal)
    pooled = ops.max_pool(active, **POOL)
    features = pooled.mean(axis=(2, 3))
    probabilities = ops.softmax(features @ dense)
    if step % 20 == 0:
        print(f"step {step}: loss {-np.log(probabilities[range(len(x)), labels]).mean():.3f}")

    d_logits = (probabilities - np.eye(CLASSES, dtype=np.float32)[labels]) / len(x)
    dy = (d_logits @ dense.T)[:, :, None, None]
    dy = ops.avg_pool_backward(dy, src_shape=pooled.shape, kernel=SIZE // 2)
    dy = ops.relu_backward(active, ops.max_pool_backward(active, dy, **POOL))
    dy, d_gamma, d_beta = ops.batch_norm_backward(filtered, dy, mean, variance, gamma)
    kernel -= 0.5 * ops.conv_backward_weights(x, dy, weights_shape=kernel.shape, pads=1)
    gamma -= 0.5 * d_gamma
    beta -= 0.5 * d_beta
    dense -= 0.5 * features.T @ d_logits

x, labels = batch(256)
active = ops.relu(ops.batch_norm(ops.conv(x, kernel, pads=1), gamma, beta, *running))
logits = ops.max_pool(active, **POOL).mean(axis=(2, 3)) @ dense
accuracy = np.mean(logits.argmax(axis=1) == labels)
print(f"accuracy on new images: {accuracy:.0%}")
