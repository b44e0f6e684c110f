import os
import pickle
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anyop
from anyop.backends.numpy.native.target import runnable
from anyop.codegen.session import Plans
from anyop.framework.errors import DTypeError, FormatError, UnsupportedError
from anyop.passes import Pipeline, default_pipeline
from anyop.runtime.saved import container, contents
from tests.formats.onnx.models import normal, run_peer
from tests.formats.tflite.models import pack
from tests.formats.tflite.test_state import running_total
from tests.runtime.saved.models import CACHE, CALLS, NAMES, NETWORK, proto, saved

each_model = pytest.mark.parametrize("text", CALLS, ids=NAMES)
X = CALLS[NETWORK][0]["x"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.anyop"


def assert_same(got, wanted, compare=assert_array_equal):
    assert list(got) == list(wanted)
    for name in wanted:
        compare(np.asarray(got[name]), wanted[name])


def assert_close(got, wanted):
    assert_same(got, wanted, lambda a, b: assert_allclose(a, b, 1e-4, 1e-4))


def forbid(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail(f"{name} was called"))


@each_model
def test_a_stored_size_needs_no_pass_or_plan_and_a_new_one_is_planned(text, path, monkeypatch):
    model = saved(text, path)
    first, second = CALLS[text]
    with monkeypatch.context() as patch:
        forbid(patch, Pipeline, "__call__")
        forbid(patch, Plans, "make")
        restored = anyop.restore(path)
        got = restored(**first)
    assert_same(got, model(**first))
    assert_same(restored(**second), model(**second))
    assert_same(restored(**first), got)


def test_a_new_process_imports_no_format_op_or_compiler(path):
    model = saved(NETWORK, path)
    np.save(path.with_name("x.npy"), X)
    program = """import sys, numpy as np, anyop
np.save("y.npy", anyop.restore("model.anyop")(np.load("x.npy"))["y"])
print(*sys.modules)"""
    modules = subprocess.check_output([sys.executable, "-c", program], cwd=path.parent, text=True)
    unwanted = {"onnx", "ml_dtypes", "anyop.ops", "anyop.passes", "anyop.formats"}
    assert unwanted.isdisjoint(modules.split()) and "native.compiler" not in modules
    assert_array_equal(np.load(path.with_name("y.npy")), model(X)["y"])


def test_a_restored_model_is_a_whole_model(path):
    model = saved(NETWORK, path)
    restored = anyop.restore(path.read_bytes(), threads=1)
    assert isinstance(restored, anyop.Model) and restored.threads == 1
    assert str(restored.graph) == str(model.graph)
    assert_same(restored.params, model.params)
    assert_same(pickle.loads(pickle.dumps(restored))(X), model(X))
    with pytest.raises(DTypeError):
        restored(X.astype(float))
    mapped = anyop.restore(path)
    mapped.save(path)  # over the file that it is mapped from
    assert_same(mapped(X), anyop.restore(path)(X))


@each_model
@pytest.mark.parametrize("change", ["target", "release", "backend", "threads"])
def test_elsewhere_the_graph_is_compiled_again(text, change, path, monkeypatch):
    model = saved(text, path, threads=1)
    wanted = [model(**call) for call in CALLS[text]]
    if change == "target":
        monkeypatch.setenv("ANYOP_TARGET", runnable()[-1].name)
    if change == "release":
        monkeypatch.setattr(contents, "this_build", lambda: "another")
    backend = "portable" if change == "backend" else None
    restored = anyop.restore(path, backend, threads=3 if change == "threads" else None)
    for call, outputs in zip(CALLS[text], wanted, strict=True):
        assert_close(restored(**call), outputs)


def test_code_for_another_target_is_never_run(path):
    if len(runnable()) < 2:
        pytest.skip("this CPU has one target")
    saved(NETWORK, path)
    program = f"""import anyop, numpy as np
from anyop.backends.numpy.native import loader
model = anyop.restore({str(path)!r})
assert not loader._known
model(np.ones((1, 8, 20, 24), np.float32))"""
    settings = os.environ | {"ANYOP_TARGET": runnable()[-1].name}
    subprocess.run([sys.executable, "-c", program], env=settings, check=True)


def test_streams_and_variables_work_after_restoring(path):
    model = saved(CACHE, path)
    steps = [each.stream({"past": "present"}) for each in (model, anyop.restore(path))]
    for length in 3, 1, 1:
        assert_same(*(step(normal(1, length, 4)) for step in steps))
    model = anyop.compile(anyop.load(pack(running_total()[0])))
    model.save(path)
    steps = [each.stream() for each in (model, anyop.restore(path))]
    (value,) = model.graph.inputs
    for _ in range(3):
        assert_same(*(step(np.ones(value.shape, value.dtype.numpy)) for step in steps))


@pytest.mark.parametrize("options", [{"precision": "bfloat16"}, {"passes": default_pipeline()}])
def test_the_options_of_compile_last_into_another_release(options, path, monkeypatch):
    model = saved(NETWORK, path, **options)
    monkeypatch.setattr(contents, "this_build", lambda: "another")
    assert_same(anyop.restore(path)(X), model(X))


def test_load_and_restore_refuse_each_others_files(path):
    saved(NETWORK, path)
    with pytest.raises(FormatError, match=r"machine code(?s:.*)anyop\.restore"):
        anyop.load(path)
    with pytest.raises(FormatError, match=r"anyop\.load"):
        anyop.restore(proto(NETWORK).SerializeToString())


def test_a_cut_or_damaged_file_is_an_error(path):
    saved(NETWORK, path)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    places = [*range(40), *rng.integers(0, len(whole), 300), len(whole) - 1]
    for place in places:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << rng.integers(8)
        overwritten = whole[:place] + b"\xa5" * 64 + whole[place + 64 :]
        for content in whole[:place], bytes(flipped), overwritten, whole[:place] + whole:
            if content != whole:
                path.write_bytes(content)
                with pytest.raises((FormatError, UnsupportedError), match=r"model\.anyop"):
                    anyop.restore(path)


@pytest.mark.parametrize(("text", "name"), list(zip(CALLS, NAMES, strict=True)), ids=NAMES)
def test_files_of_version_1_open(text, name):
    content = ZipFile(Path(__file__).with_name("version-1.zip")).read(f"{name}.anyop")
    call = CALLS[text][0]
    got = anyop.restore(content)(**call)
    assert_close(got, dict(zip(got, run_peer(proto(text), *call.values()), strict=True)))


def test_a_later_version_is_refused(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "VERSION", container.VERSION + 1)
        saved(NETWORK, path)
    with pytest.raises(UnsupportedError, match="A later anyop wrote it"):
        anyop.restore(path)
