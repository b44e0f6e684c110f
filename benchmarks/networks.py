"""Well-known networks written as ONNX files, with trained weights or with seeded ones."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

Feeds = dict[str, np.ndarray]


class Net:
    """Collects the nodes of a float32 NCHW network, left unfused as exporters leave them."""

    def __init__(self, weights: Feeds | None = None) -> None:
        self.weights = weights
        self.rng = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def const(self, value: np.ndarray) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(value, name))
        return name

    def param(self, key: str, shape: tuple[int, ...], mean: float, std: float) -> str:
        """The trained tensor `key`, or a seeded one where the network has no weights."""
        value = self.weights[key] if self.weights else self.rng.normal(mean, std, shape)
        return self.const(value.astype(np.float32))

    def op(self, kind: str, *inputs: str, **attrs: object) -> str:
        out = f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [out], name=out, **attrs))
        return out

    def conv_bn(
        self,
        x: str,
        cin: int,
        cout: int,
        k: int,
        stride: int = 1,
        group: int = 1,
        conv: str = "",
        bn: str = "",
    ) -> str:
        fan_in = cin // group * k * k
        w = self.param(f"{conv}.weight", (cout, cin // group, k, k), 0, (1.6 / fan_in) ** 0.5)
        x = self.op(
            "Conv", x, w, strides=[stride] * 2, pads=[k // 2] * 4, group=group, kernel_shape=[k, k]
        )
        stats = [
            ("weight", 1, 0.1),
            ("bias", 0, 0.1),
            ("running_mean", 0, 0.1),
            ("running_var", 1, 0.05),
        ]
        return self.op(
            "BatchNormalization", x, *(self.param(f"{bn}.{s}", (cout,), m, d) for s, m, d in stats)
        )

    def classifier(self, x: str, cin: int) -> str:
        x = self.op("Flatten", self.op("GlobalAveragePool", x))
        return self.op(
            "Gemm",
            x,
            self.param("fc.weight", (1000, cin), 0, cin**-0.5),
            self.param("fc.bias", (1000,), 0, 0.1),
            transB=1,
        )

    def save(self, out: str, size: int, out_shape: list[int], path: Path) -> None:
        self.nodes.append(helper.make_node("Identity", [out], ["output"]))
        graph = helper.make_graph(
            self.nodes,
            path.stem,
            [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch", 3, size, size])],
            [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["batch", *out_shape])],
            self.constants,
        )
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def _trained(repo: str) -> Feeds:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    return load_file(hf_hub_download(repo, "model.safetensors"))


def resnet(repo: str | None, blocks: list[int], bottleneck: bool, path: Path) -> None:
    """With the trained weights of a Hugging Face repository, or else seeded ones."""
    net = Net(_trained(repo) if repo else None)
    x = net.op("Relu", net.conv_bn("input", 3, 64, 7, 2, conv="conv1", bn="bn1"))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    cin = 64
    for stage, count in enumerate(blocks):
        width = 64 << stage
        cout = width * 4 if bottleneck else width
        for block in range(count):
            at, stride = f"layer{stage + 1}.{block}", 2 if stage and not block else 1
            layers = (
                [(cin, width, 1, 1), (width, width, 3, stride), (width, cout, 1, 1)]
                if bottleneck
                else [(cin, width, 3, stride), (width, cout, 3, 1)]
            )
            y = x
            for i, layer in enumerate(layers, 1):
                y = net.conv_bn(y, *layer, conv=f"{at}.conv{i}", bn=f"{at}.bn{i}")
                y = net.op("Relu", y) if i < len(layers) else y
            if stride > 1 or cin != cout:
                x = net.conv_bn(
                    x, cin, cout, 1, stride, conv=f"{at}.downsample.0", bn=f"{at}.downsample.1"
                )
            x, cin = net.op("Relu", net.op("Add", y, x)), cout
    net.save(net.classifier(x, cin), 224, [1000], path)


def mobilenet_v2(path: Path) -> None:
    """The published architecture with seeded weights: for speed and agreement, not accuracy."""
    net = Net()
    low, high = net.const(np.array(0, np.float32)), net.const(np.array(6, np.float32))

    def relu6(x: str) -> str:
        return net.op("Clip", x, low, high)

    x, cin = relu6(net.conv_bn("input", 3, 32, 3, 2)), 32
    for expand, cout, count, first_stride in [
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    ]:
        for block in range(count):
            stride, wide = 1 if block else first_stride, cin * expand
            y = relu6(net.conv_bn(x, cin, wide, 1)) if expand > 1 else x
            y = net.conv_bn(relu6(net.conv_bn(y, wide, wide, 3, stride, wide)), wide, cout, 1)
            x, cin = net.op("Add", x, y) if block else y, cout
    net.save(net.classifier(relu6(net.conv_bn(x, cin, 1280, 1)), 1280), 224, [1000], path)


def unet(path: Path) -> None:
    """A four-level U-Net with bilinear upsampling and seeded weights."""
    net = Net()
    twice = net.const(np.array([1, 1, 2, 2], np.float32))

    def double_conv(x: str, cin: int, cout: int) -> str:
        x = net.op("Relu", net.conv_bn(x, cin, cout, 3))
        return net.op("Relu", net.conv_bn(x, cout, cout, 3))

    x, cin, skips = "input", 3, []
    for width in (16, 32, 64):
        skips.append((double_conv(x, cin, width), width))
        x, cin = net.op("MaxPool", skips[-1][0], kernel_shape=[2, 2], strides=[2, 2]), width
    x, cin = double_conv(x, cin, 128), 128
    for skip, width in reversed(skips):
        x = net.op("Concat", net.op("Resize", x, "", twice, mode="linear"), skip, axis=1)
        x, cin = double_conv(x, cin + width, width), width
    net.save(net.conv_bn(x, cin, 2, 1), 256, [2, 256, 256], path)


def efficientnet_b0(path: Path) -> None:
    """Depthwise 5x5, swish and squeeze-and-excitation, with seeded weights."""
    net = Net()

    def swish(x: str) -> str:
        return net.op("Mul", x, net.op("Sigmoid", x))

    x, cin = swish(net.conv_bn("input", 3, 32, 3, 2)), 32
    stages = [
        (1, 16, 1, 1, 3),
        (6, 24, 2, 2, 3),
        (6, 40, 2, 2, 5),
        (6, 80, 3, 2, 3),
        (6, 112, 3, 1, 5),
        (6, 192, 4, 2, 5),
        (6, 320, 1, 1, 3),
    ]
    for expand, cout, count, first_stride, k in stages:
        for block in range(count):
            wide = cin * expand
            y = swish(net.conv_bn(x, cin, wide, 1)) if expand > 1 else x
            y = swish(net.conv_bn(y, wide, wide, k, 1 if block else first_stride, wide))
            gate = swish(net.conv_bn(net.op("GlobalAveragePool", y), wide, cin // 4, 1))
            gate = net.op("Sigmoid", net.conv_bn(gate, cin // 4, wide, 1))
            y = net.conv_bn(net.op("Mul", y, gate), wide, cout, 1)
            x, cin = net.op("Add", x, y) if block else y, cout
    net.save(net.classifier(swish(net.conv_bn(x, cin, 1280, 1)), 1280), 224, [1000], path)


def squeezenet(path: Path) -> None:
    """SqueezeNet 1.1's concatenated branches, with seeded weights."""
    net = Net()

    def conv(x: str, cin: int, cout: int, k: int, stride: int = 1) -> str:
        return net.op("Relu", net.conv_bn(x, cin, cout, k, stride))

    x, cin = conv("input", 3, 64, 3, 2), 64
    for widths in (16, 16), (32, 32), (48, 48, 64, 64):
        x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
        for width in widths:
            x = conv(x, cin, width, 1)
            x = net.op("Concat", *(conv(x, width, 4 * width, k) for k in (1, 3)), axis=1)
            cin = 8 * width
    x = net.op("Flatten", net.op("GlobalAveragePool", conv(x, cin, 1000, 1)))
    net.save(x, 224, [1000], path)


def vgg11(path: Path) -> None:
    """VGG-11's convolutions under a pooled classifier, with seeded weights."""
    net = Net()
    x, cin = "input", 3
    for widths in (64,), (128,), (256, 256), (512, 512), (512, 512):
        for width in widths:
            x, cin = net.op("Relu", net.conv_bn(x, cin, width, 3)), width
        x = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    net.save(net.classifier(x, cin), 224, [1000], path)


def miniature(upsamples: bool, path: Path) -> None:
    """Each kind of layer of ResNet, MobileNet and perhaps U-Net, small enough to emulate."""
    net = Net()
    low, high = net.const(np.array(0, np.float32)), net.const(np.array(6, np.float32))
    stem = net.op("Relu", net.conv_bn("input", 3, 8, 3))
    x = net.op("MaxPool", stem, kernel_shape=[2, 2], strides=[2, 2])
    depthwise = net.op("Clip", net.conv_bn(x, 8, 8, 3, group=8), low, high)
    x = net.op("Add", x, net.conv_bn(depthwise, 8, 8, 1))
    if upsamples:
        twice = net.const(np.array([1, 1, 2, 2], np.float32))
        x = net.op("Concat", net.op("Resize", x, "", twice, mode="linear"), stem, axis=1)
    net.save(net.classifier(x, 16 if upsamples else 8), 8, [1000], path)
