"""What a library pays for building on `anyop.ops`, or for carrying its own copy."""

import doctest
import inspect
import os
import re
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest

import anyop
from anyop import ops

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


USE_A_LIGHT_INSTALL = """
import numpy
import anyop

print(anyop.ops.max_pool(numpy.ones((1, 1, 512, 512), "uint8"), 3).sum())
try:
    anyop.ops.relu(numpy.ones(1), backend="numpy")
except anyop.AnyopError as error:
    print(error)
"""

USE_THE_TYPES = """
import numpy as np
from numpy.typing import NDArray
from anyop import ops

class Mine: ...

def use(x: NDArray[np.float32], mine: Mine) -> None:
    a: NDArray[np.float32] = ops.conv(x, x, auto_pad="same_upper")
    b: NDArray[np.int8] = ops.quantize(x, 0.5)
    c: Mine = ops.relu_backward(ops.cast(mine, "float32"), mine, backend="portable")
    d: int = ops.relu(mine)  # type: ignore[assignment]
    ops.resample(x, factors=2, mode="bilinear")  # type: ignore[arg-type]
    ops.quantize(x, 0.5, ties="up")  # type: ignore[call-overload]
    ops.max_pool_backward(x, x, kernel=2, stride=2)  # type: ignore[arg-type]
"""

FUNCTIONS = [name for name in ops.__all__ if inspect.isfunction(getattr(ops, name))]


def python(*arguments, cwd=None, **environment):
    command, environment = [sys.executable, *arguments], os.environ | environment
    ran = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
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
    printed = python("-S", "-E", "-c", USE_A_COPY, cwd=tmp_path, ANYOP_BACKEND="jax")
    assert printed.splitlines() == ["[[[5, 6, 8, 10, 12, 13]]]"] * 2


def test_an_install_without_dependencies_runs_the_portable_bodies(tmp_path):
    for name in "anyop", "numpy", "array_api_compat":
        (tmp_path / name).symlink_to(Path(import_module(name).__file__).parent)
    (metadata := tmp_path / "anyop-0.dist-info").mkdir()
    for name in "METADATA", "entry_points.txt":
        (metadata / name).write_text(distribution("anyop").read_text(name))
    total, refusal = python("-S", "-E", "-c", USE_A_LIGHT_INSTALL, cwd=tmp_path).split("\n", 1)
    assert int(total) == 510 * 510
    assert "pip install llvmlite ml_dtypes platformdirs" in refusal


def test_without_llvmlite_the_list_of_backends_says_so():
    hidden = "import sys; sys.modules.update(llvmlite=None, jax=None, torch=None, cupy=None)"
    listed = python(
        "-c", f"{hidden}; from anyop.cli import main; main()", "backends", COLUMNS="200"
    )
    assert re.search("numpy +no +.*without llvmlite", listed)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_docstring_gives_the_arguments_and_an_example_that_is_right(name):
    function = getattr(ops, name)
    described = re.findall(r"(?m)^    ([\w, ]+):", inspect.getdoc(function))
    if "The other keyword arguments are those of" not in function.__doc__:
        wanted = set(inspect.signature(function).parameters) - {"backend"}
        assert set(", ".join(described).split(", ")) == wanted
    (example,) = doctest.DocTestFinder().find(function, globs={"np": np, "ops": ops})
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_mypy_knows_the_options_and_the_type_of_a_result(tmp_path):
    """A strict run fails for a `type: ignore` that is not needed."""
    (tmp_path / "use.py").write_text(USE_THE_TYPES)
    python("-m", "mypy", "--follow-imports=silent", tmp_path / "use.py", cwd=PACKAGE.parent)


def test_the_package_is_marked_as_typed():
    assert (PACKAGE / "py.typed").is_file()
