"""Which backend a call gets, and how arrays reach it."""

import asyncio
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import array_api_strict as strict
import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import anyop
from anyop import ops
from anyop.framework.errors import BackendError
from anyop.framework.registry import get_backend, select
from tests.backends.samples import load

X = np.float32([[-1, 2], [3, -4]])
EXAMPLE = Path(__file__).parents[2] / "examples" / "fft_backend"
LIBRARIES = {
    "numpy": np.asarray,
    "jax": jnp.asarray,
    "torch": torch.tensor,
    "strict": lambda x: strict.asarray(x, device=strict.Device("device1")),
}


def chosen(name=None):
    return select(name, [X]).name


def python(source, **environment):
    command = [sys.executable, "-c", source]
    ran = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@pytest.mark.parametrize(
    ("library", "backend"),
    [("numpy", "numpy"), ("jax", "jax"), ("torch", "torch"), ("strict", "portable")],
)
def test_by_default_the_arrays_decide(library, backend):
    assert select(None, [LIBRARIES[library](X)]).name == backend


def test_argument_beats_context_beats_environment(monkeypatch):
    monkeypatch.setenv("ANYOP_BACKEND", "jax")
    assert isinstance(ops.relu(X), jax.Array)
    with anyop.use_backend("portable"):
        assert (chosen(), chosen("numpy")) == ("portable", "numpy")
        with pytest.raises(KeyError), anyop.use_backend("numpy"):
            raise KeyError
        assert chosen() == "portable"
    assert chosen() == "jax"


def test_a_model_keeps_the_backend_that_it_was_compiled_for():
    graph = load("g (float[2, 2] x) => (float[2, 2] y) { y = Relu (x) }")
    free = anyop.compile(graph)
    with anyop.use_backend("jax"):
        bound = anyop.compile(graph)
        assert isinstance(free(X)["y"], jax.Array)
    assert isinstance(bound(X)["y"], jax.Array)
    assert isinstance(free(X)["y"], np.ndarray)


def test_threads_choose_independently():
    everyone_has_chosen = Barrier(2)

    def work(name):
        with anyop.use_backend(name):
            everyone_has_chosen.wait()
            seen = chosen()
            everyone_has_chosen.wait()
        return seen

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, ["jax", "portable"])) == ["jax", "portable"]


def test_tasks_choose_independently():
    async def work(name):
        with anyop.use_backend(name):
            await asyncio.sleep(0)
            return chosen()

    async def main():
        return await asyncio.gather(work("jax"), work("portable")), chosen()

    assert asyncio.run(main()) == (["jax", "portable"], "numpy")


def test_an_unknown_backend_is_an_error_however_it_is_asked_for(monkeypatch):
    refused = pytest.raises(BackendError, match=r"no backend named 'jaxx'\s+There are: .*numpy")
    with refused:
        ops.relu(X, backend="jaxx")
    with refused, anyop.use_backend("jaxx"):
        pass
    monkeypatch.setenv("ANYOP_BACKEND", "jaxx")
    with refused:
        ops.relu(X)


def test_a_missing_library_says_what_to_install():
    said = python(
        "import sys; sys.modules['jax'] = None\n"
        "import anyop, numpy\n"
        "try: anyop.ops.relu(numpy.ones(1), backend='jax')\n"
        "except anyop.AnyopError as error: print(error)"
    )
    assert "the jax backend is unavailable" in said
    assert 'pip install "jax>=' in said


@pytest.mark.parametrize(
    ("a", "b", "listed"),
    [
        (X, torch.tensor(X), "numpy on cpu, torch on cpu"),
        (strict.asarray(X), LIBRARIES["strict"](X), "CPU_DEVICE.*device1"),
    ],
)
def test_arrays_in_different_places_need_a_named_backend(a, b, listed):
    with pytest.raises(BackendError, match=f"different places: .*{listed}"):
        ops.add(a, b)
    assert type(ops.add(a, b, backend="portable")) is type(b)


@pytest.mark.parametrize(
    ("backend", "kind"), [("numpy", np.ndarray), ("jax", jax.Array), ("torch", torch.Tensor)]
)
def test_a_named_backend_takes_any_arrays_and_returns_its_own(backend, kind):
    y = ops.concat([convert(X) for convert in LIBRARIES.values()], backend=backend)
    assert isinstance(y, kind)
    assert_array_equal(y, np.tile(X, (4, 1)))


@pytest.mark.parametrize("backend", ["numpy", "jax", "torch", "portable"])
@pytest.mark.parametrize(
    "x",
    [
        X[::-1].copy()[::-1],
        np.repeat(X, 2, axis=1)[:, ::2],
        np.broadcast_to(X, X.shape),
        X.astype(">f4"),
        X.astype(ml_dtypes.bfloat16),
        torch.tensor(X, requires_grad=True),
        torch.tensor(X.T).T,
        torch.tensor(X).bfloat16(),
        torch.tensor(X + 0j).conj(),
    ],
    ids=["reversed", "gapped", "frozen", "swapped", "bf16", "grad", "T", "torch bf16", "conj"],
)
def test_awkward_arrays_are_handed_over_intact(backend, x):
    xp, (_, received) = get_backend(backend).gather([torch.zeros(1), x])
    assert_array_equal(xp.to_host(received).astype(complex), X)


def test_hand_over_shares_memory():
    tensor, array = torch.tensor(X), jnp.asarray(X)
    assert get_backend("numpy").adopt(tensor).ctypes.data == tensor.data_ptr()
    assert get_backend("numpy").adopt(array).ctypes.data == array.unsafe_buffer_pointer()
    assert get_backend("jax").adopt(tensor).unsafe_buffer_pointer() == tensor.data_ptr()
    assert get_backend("portable").gather([tensor, X])[1][1].data_ptr() == X.ctypes.data


def test_a_result_does_not_follow_later_writes_to_a_shared_input():
    flat = np.int64([4])
    graph = load("g (float[2, 2] x) => (float[2, 2] x, float[4] y) { y = Reshape (x, s) }", s=flat)
    tensor = torch.tensor(X)
    ys = [*anyop.compile(graph, "jax")(tensor).values(), ops.cast(tensor, "float32", backend="jax")]
    tensor.zero_()
    for y in ys:
        assert_array_equal(y.reshape(2, 2), X)


def test_the_example_backend_installs_and_runs(tmp_path):
    assert len((EXAMPLE / "fft_backend.py").read_text().splitlines()) < 50
    source = shutil.copytree(EXAMPLE, tmp_path / "source")  # a build litters its folder
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    install = ["pip", "install", "--quiet", *offline, "--target", tmp_path / "site", source]
    subprocess.run([sys.executable, "-m", *install], check=True)
    python(
        "import numpy as np\n"
        "from anyop import ops\n"
        "x, w = np.random.default_rng(0).random((2, 2, 3, 40))\n"
        "for w, by_fft in (w[..., :33], True), (w[..., :3], False):\n"
        "    got = ops.conv(x, w, strides=2, pads=5, backend='fft')\n"
        "    want = ops.conv(x, w, strides=2, pads=5, backend='portable')\n"
        "    assert np.allclose(got, want) and np.array_equal(got, want) != by_fft",
        PYTHONPATH=str(tmp_path / "site"),
    )
