import sys
from typing import NamedTuple

import numpy as np
import pytest

import anyop
from anyop.cli import main
from anyop.framework import Builder, DType, TensorType
from anyop.ops.convolution import Conv
from anyop.ops.indexing import Pad
from anyop.ops.reduction import ReduceMean


class Ended(NamedTuple):
    status: int
    text: str


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command in a folder with x.npy and model.onnx, which gives each channel's mean.

    Whatever would reach a user as a traceback is raised.
    """
    build = Builder()
    x = build.input("image", TensorType(DType.float32, ("n", 3, 4, 6)))
    build.sources = ("stem",)
    y = build(Conv(), x, build.constant(np.eye(3, dtype=np.float32)[..., None, None]))
    build.sources = ("mirror",)
    y = build(Pad(pads_begin=(0,), pads_end=(8,), axes=(2,), mode="wrap"), y)
    monkeypatch.chdir(tmp_path)
    anyop.save(build.finish({"file": build(ReduceMean(axes=(2, 3)), y)}), "model.onnx")
    np.save("x.npy", np.arange(72, dtype=np.float32).reshape(1, 3, 4, 6))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["anyop", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return Ended(exit.value.code or 0, "".join(capsys.readouterr()))

    return run
