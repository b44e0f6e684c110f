"""What a library pays for building on `anyop.ops`, or for carrying its own copy."""

import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import anyop

PACKAGE = Path(anyop.__file__).parent

USE_A_COPY = """
import array_api_strict, numpy
from host._vendor.nn import ops

for xp in numpy, array_api_strict:
    x = xp.reshape(xp.arange(4, dtype=xp.float32), (1, 1, 4))
    y = ops.conv(x, xp.ones((1, 1, 2), dtype=xp.float32))
    y = ops.resample(y, sizes=6, mode="linear")
    print(numpy.asarray(ops.quantize(y, 0.5, 3)).tolist())
"""


def python(*arguments, cwd=None):
    ran = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_importing_ops_imports_nothing_heavy():
    modules = set(python("-c", "from anyop import ops; import sys; print(*sys.modules)").split())
    assert not modules & {"onnx", "llvmlite", "jax", "ml_dtypes", "typer", "rich", "torch", "dask"}
    assert not modules & {"anyop.cli", "anyop.backends", "anyop.formats", "anyop.passes"}


def test_a_vendored_copy_needs_only_numpy_and_the_array_api_packages(tmp_path):
    for folder in "framework", "ops":
        shutil.copytree(PACKAGE / folder, tmp_path / "host" / "_vendor" / "nn" / folder)
    for name in "numpy", "array_api_compat", "array_api_strict":
        (tmp_path / name).symlink_to(Path(import_module(name).__file__).parent)
    # With -S and -E, only the standard library and the working folder are importable.
    printed = python("-S", "-E", "-c", USE_A_COPY, cwd=tmp_path)
    assert printed.splitlines() == ["[[[5, 6, 8, 10, 12, 13]]]"] * 2


def test_the_package_is_marked_as_typed():
    assert (PACKAGE / "py.typed").is_file()
