"""What each page takes for granted: the files in its folder, and the names in its snippets."""

import os
import shutil
import sys
from importlib.metadata import EntryPoint
from types import SimpleNamespace

import numpy as np

from tests.docs.pages import ROOT, blocks

#: Stands in for the runtime that conformance.md writes an adapter for.
MY_RUNTIME = """
import anyop

class Session:
    def __init__(self, model):
        self.model = anyop.compile(anyop.load(model), "portable")

    def run(self, feeds):
        return list(self.model(**feeds).values())
"""


def _files():
    from PIL import Image

    from tests.docs import models

    def content(make):
        return lambda path: path.write_bytes(make())

    def stack(path):
        import dask.array

        dask.array.to_npy_stack(
            path, dask.array.from_array(models.normal(4, 3, 224, 224), (2, -1, -1, -1))
        )

    def photos(path):
        path.mkdir()
        for make in Image.radial_gradient, Image.linear_gradient:
            make("L").save(path / f"{make.__name__}.jpg")

    image = models.normal(1, 3, 224, 224)
    return {
        "model.onnx": content(models.classifier),
        "detector.onnx": content(lambda: models.classifier("H, W")),
        "resnet18.onnx": content(models.classifier),
        "decoder.onnx": content(models.decoder),
        "grouped.onnx": content(models.grouped_decoder),
        "counter.onnx": content(models.counter),
        "doubles.onnx": content(models.overflowing),
        "bert.onnx": content(models.with_foreign_ops),
        "snake.onnx": content(models.with_custom_op),
        "model.tflite": content(models.quantized_tflite),
        "wake_word.tflite": content(models.stateful_tflite),
        "detector.tflite": content(models.tflite_with_foreign_ops),
        "graph-100001.json": content(models.onednn_dump),
        "photo.jpg": lambda path: Image.radial_gradient("L").convert("RGB").save(path),
        "photos": photos,
        "image.npy": lambda path: np.save(path, image),
        "sample.npz": lambda path: np.savez(path, image=image),
        "labels.txt": lambda path: path.write_text("\n".join("abcdefghij")),
        "image_stack": stack,
        "my_runtime": lambda path: path.with_suffix(".py").write_text(MY_RUNTIME),
        "anyop-checkout": lambda path: path.symlink_to(ROOT),
    }


def furnish(folder, page):
    """Make the files that the page's blocks name, and a copy of anyop if they change it."""
    found = blocks(page)
    for name, make in _files().items():
        if any(name in block.text for block in found):
            make(folder / name)
    if any(block.file and block.file.parts[0] == "anyop" for block in found):
        shutil.copytree(ROOT / "anyop", folder / "anyop")


def _emulate_cupy():
    from anyop.framework.registry import GROUP, registered

    emulated = "tests.backends.cupy.emulator:EmulatedBackend"
    registered()["cupy"] = EntryPoint("cupy", emulated, GROUP)
    sys.modules["cupy"] = SimpleNamespace(asarray=np.asarray, ndarray=type("ndarray", (), {}))
    os.environ["ANYOP_BACKEND"] = "cupy"  # the emulator's arrays are NumPy's, so they cannot choose


def given_names(page):
    """Three imports, and arrays that fit the page's snippets."""
    import anyop

    def real(*shape):
        return np.random.default_rng(0).random(shape, np.float32)

    def codes(*shape):
        return np.random.default_rng(0).integers(0, 100, shape, np.int8)

    if page.stem in ("README", "tutorial"):  # a newcomer has nothing but what they show
        return {"__name__": "__main__"}
    if page.stem == "cupy":
        _emulate_cupy()
    image = real(1, 3, 224, 224)
    arrays = {
        "backends": {"image": image},
        "onednn": {"x": real(2, 3), "weight": real(3, 4), "pixels": codes(1, 10, 10, 3).view("u1")},
        "quantization": {"w": real(4, 64), "scales": real(4), "a": codes(2, 3), "b": codes(3, 4)}
        | {"image": codes(1, 8, 8, 3), "kernel": codes(4, 3, 3, 3)}
        | {"bias": codes(4).astype(np.int32), "x_scale": 0.02, "w_scale": 0.01, "y_scale": 0.5}
        | {"x_zp": 3, "w_zp": 0, "y_zp": -5},
        "resampling": {"photo": codes(20, 30, 3).view("u1"), "audio": real(2, 90)},
        "streams": {"tokens": real(3, 1, 1, 8)},
        "tflite": {"x": codes(1, 8, 8, 3), "frames": real(2, 3)},
        "quantizing": {"images": real(8, 1, 3, 224, 224)},
        "training": {"weight": real(4, 3, 3, 3), "dy": real(1, 4, 112, 112)}
        | {"image": image, "wanted": real(1, 10)},
    }
    common = {"np": np, "anyop": anyop, "ops": anyop.ops, "x": image, "w": real(4, 3, 3, 3)}
    return {"__name__": "__main__"} | common | arrays.get(page.stem, {})
