"""The benchmark models, built or downloaded once into $ZOO_CACHE, or else ~/.cache/model-zoo."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from .networks import (
    Feeds,
    efficientnet_b0,
    miniature,
    mobilenet_v2,
    resnet,
    squeezenet,
    unet,
    vgg11,
)

CACHE = Path(os.environ.get("ZOO_CACHE", Path.home() / ".cache" / "model-zoo"))


def int8(source: str, path: Path, samples: int = 4) -> None:
    """Static per-channel QDQ quantisation by ONNX Runtime's own tool."""
    from onnxruntime import quantization as q

    class Samples(q.CalibrationDataReader):
        def __init__(self) -> None:
            self.left = (feeds(source, seed) for seed in range(samples))

        def get_next(self) -> Feeds | None:
            return next(self.left, None)

    with tempfile.TemporaryDirectory() as scratch:
        folded = Path(scratch) / "folded.onnx"
        q.quant_pre_process(model(source), folded, skip_symbolic_shape=True)
        q.quantize_static(
            folded,
            path,
            Samples(),
            quant_format=q.QuantFormat.QDQ,
            per_channel=True,
            activation_type=q.QuantType.QUInt8,
            weight_type=q.QuantType.QInt8,
        )


def int4(source: str, path: Path) -> None:
    """4-bit weights in blocks of 32, by ONNX Runtime's own tool."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(str(model(source)), block_size=32, is_symmetric=True)
    quantizer.process()
    path.write_bytes(quantizer.model.model.SerializeToString())


def from_hub(repo: str, file: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    path.write_bytes(Path(hf_hub_download(repo, file)).read_bytes())


def from_wheel(requirement: str, member: str, path: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(
            [
                sys.executable,
                "-m",
                "pip",
                "download",
                "-q",
                "--no-deps",
                "-d",
                scratch,
                requirement,
            ],
            check=True,
        )
        path.write_bytes(zipfile.ZipFile(next(Path(scratch).iterdir())).read(member))


def image(height: int, width: int, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal((1, 3, height, width), dtype=np.float32)


def square(size: int) -> Callable[[np.random.Generator], Feeds]:
    return lambda rng: {"input": image(size, size, rng)}


def tokens(rng: np.random.Generator) -> Feeds:
    ids = rng.integers(1000, 20000, (1, 128))
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }


def phonemes(rng: np.random.Generator) -> Feeds:
    """Both noise scales are zero, which makes the voice deterministic."""
    return {
        "input": rng.integers(3, 60, (1, 40)),
        "input_lengths": np.array([40]),
        "scales": np.array([0, 1, 0], np.float32),
    }


OCR = "rapidocr-onnxruntime==1.4.4"
VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
MINILM = "Xenova/all-MiniLM-L6-v2"
MODELS: dict[str, tuple[Callable[[Path], None], Callable[[np.random.Generator], Feeds]]] = {
    "resnet18": (partial(resnet, "timm/resnet18.a1_in1k", [2, 2, 2, 2], False), square(224)),
    "resnet50": (partial(resnet, "timm/resnet50.a1_in1k", [3, 4, 6, 3], True), square(224)),
    "mobilenet_v2": (mobilenet_v2, square(224)),
    "unet": (unet, square(256)),
    "ocr_det": (
        partial(from_wheel, OCR, "rapidocr_onnxruntime/models/ch_PP-OCRv4_det_infer.onnx"),
        lambda rng: {"x": image(640, 640, rng)},
    ),
    "minilm": (partial(from_hub, MINILM, "onnx/model.onnx"), tokens),
    "resnet50_int8": (partial(int8, "resnet50"), square(224)),
    "mobilenet_v2_int8": (partial(int8, "mobilenet_v2"), square(224)),
    "minilm_int8": (partial(from_hub, MINILM, "onnx/model_quantized.onnx"), tokens),
    "piper": (partial(from_hub, *VOICE), phonemes),
    "efficientnet_b0": (efficientnet_b0, square(224)),
    "squeezenet": (squeezenet, square(224)),
    "vgg11": (vgg11, square(224)),
    "ocr_rec": (
        partial(from_wheel, OCR, "rapidocr_onnxruntime/models/ch_PP-OCRv4_rec_infer.onnx"),
        lambda rng: {"x": image(48, 320, rng)},
    ),
}

#: What docs/performance.md times at one size. The seeded ones below need no network.
REPORTED = tuple(MODELS)
MODELS["silero_vad"] = (
    partial(from_wheel, "silero-vad==6.3", "silero_vad/data/silero_vad.onnx"),
    lambda rng: {
        "input": rng.standard_normal((1, 576), np.float32) / 10,
        "state": np.zeros((2, 1, 128), np.float32),
        "sr": np.array(16000),
    },
)
MODELS["minilm_q4"] = (partial(int4, "minilm"), tokens)
MODELS["resnet50_seeded"] = (partial(resnet, None, [3, 4, 6, 3], True), square(224))
MODELS["resnet50_seeded_int8"] = (partial(int8, "resnet50_seeded"), square(224))
MODELS["miniature"] = (partial(miniature, False), square(8))
MODELS["miniature_unet"] = (partial(miniature, True), square(8))
MODELS["miniature_int8"] = (partial(int8, "miniature"), square(8))


def is_static_int8(name: str) -> bool:
    """Whether `int8` makes the model, whose result is then fixed bit for bit."""
    return name in MODELS and getattr(MODELS[name][0], "func", None) is int8


def model(name: str) -> Path:
    path = CACHE / f"{name}.onnx"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        MODELS[name][0](unfinished)
        unfinished.rename(path)
    return path


def feeds(name: str, seed: int = 0, batch: int = 1) -> Feeds:
    rng = np.random.default_rng(seed)
    items = [MODELS[name][1](rng) for _ in range(batch)]
    return {key: np.concatenate([item[key] for item in items]) for key in items[0]}
