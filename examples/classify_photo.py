"""Classify a photo with ResNet-18, built as a graph from trained weights.

    pip install huggingface_hub safetensors pillow
    python examples/classify_photo.py PHOTO [--save resnet18.onnx]

The weights (timm/resnet18.a1_in1k, by Ross Wightman, Apache-2.0) and the class names (from
microsoft/resnet-50's configuration) are downloaded from Hugging Face once.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import anyop
from anyop.framework import Builder, DType, TensorType, Value
from anyop.ops.activation import Relu
from anyop.ops.convolution import Conv
from anyop.ops.elementwise import Add
from anyop.ops.linear import MatMul
from anyop.ops.normalization import BatchNorm, Softmax
from anyop.ops.pooling import MaxPool
from anyop.ops.reduction import ReduceMean

SIZE = 224
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def resnet18(weights: dict[str, np.ndarray]) -> anyop.Graph:
    build = Builder()

    def weight(name: str) -> Value:
        return build.constant(weights[name], name=name)

    def conv_bn(x: Value, conv: str, bn: str, stride: int = 1) -> Value:
        build.sources = (conv,)
        pad = weights[f"{conv}.weight"].shape[-1] // 2
        x = build(
            Conv.of(strides=stride, pads_begin=pad, pads_end=pad), x, weight(f"{conv}.weight")
        )
        vectors = (weight(f"{bn}.{k}") for k in ("weight", "bias", "running_mean", "running_var"))
        return build(BatchNorm(), x, *vectors)

    x = build.input("image", TensorType(DType.float32, ("batch", 3, SIZE, SIZE)))
    x = build(Relu(), conv_bn(x, "conv1", "bn1", stride=2))
    x = build(MaxPool.of(kernel=3, strides=2, pads_begin=1, pads_end=1), x)
    for block in (f"layer{stage}.{index}" for stage in (1, 2, 3, 4) for index in (0, 1)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = build(Relu(), conv_bn(x, f"{block}.conv1", f"{block}.bn1", stride))
        y = conv_bn(y, f"{block}.conv2", f"{block}.bn2")
        if stride == 2:
            x = conv_bn(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = build(Relu(), build(Add(), y, x))
    build.sources = ("fc",)
    x = build(MatMul(), build(ReduceMean(axes=(2, 3)), x), build.constant(weights["fc.weight"].T))
    logits = build(Add(), x, weight("fc.bias"))
    return build.finish({"probabilities": build(Softmax(), logits)}, "resnet18")


def main() -> None:
    parser = argparse.ArgumentParser(description="Classify a photo with ResNet-18.")
    parser.add_argument("photo", type=Path)
    parser.add_argument("--save", type=Path, help="also write the network as an ONNX file")
    arguments = parser.parse_args()

    graph = resnet18(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    if arguments.save:
        anyop.save(graph, arguments.save)
    config = Path(hf_hub_download("microsoft/resnet-50", "config.json"))
    names = json.loads(config.read_bytes())["id2label"]

    photo = ImageOps.exif_transpose(Image.open(arguments.photo)).convert("RGB")
    pixels = np.asarray(ImageOps.fit(photo, (SIZE, SIZE)), np.float32)
    image = ((pixels / 255 - MEAN) / STD).transpose(2, 0, 1)[None]
    (probabilities,) = anyop.compile(graph, "numpy")(image)["probabilities"]
    for index in np.argsort(-probabilities)[:5]:
        print(f"{probabilities[index]:6.1%}  {names[str(index)]}")


if __name__ == "__main__":
    main()
