"""Options and providers: what is honoured, what has no effect and what is refused."""

import json
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import onnxruntime as theirs
import pytest
from numpy.testing import assert_array_equal

from anyop.compat import onnxruntime as ours
from anyop.compat.onnxruntime import devices, environment, providers
from tests.compat.models import SHIFT, X, described, errors

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
without_a_gpu = pytest.mark.skipif(ours.get_device() == "GPU", reason="this machine has a GPU")


def session_with(ort, **settings):
    options = ort.SessionOptions()
    for name, value in settings.items():
        setattr(options, name, value)
    return ort.InferenceSession(SHIFT, options)


def test_every_name_is_one_of_onnx_runtimes_and_enums_have_its_members():
    assert set(ours.__all__) - set(dir(theirs)) == {"install"}
    for name in ours.__all__:
        if members := getattr(getattr(ours, name), "__members__", None):
            assert members == {k: int(v) for k, v in getattr(theirs, name).__members__.items()}


@pytest.mark.parametrize("kind", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_attributes_and_defaults(kind):
    mine, wanted = getattr(ours, kind)(), getattr(theirs, kind)()
    for name in (name for name in dir(wanted) if not name.startswith("_")):
        if not callable(default := getattr(wanted, name)):
            assert getattr(mine, name) == getattr(default, "value", default)
    with pytest.raises(AttributeError):
        mine.intra_op_threads = 1


@pytest.mark.parametrize(("count", "threads"), [(3, 3), (0, None), (-1, None)])
def test_the_thread_count_is_honoured(count, threads):
    assert session_with(ours, intra_op_num_threads=count)._model.threads == threads


def test_so_is_the_global_one(monkeypatch):
    monkeypatch.setattr(environment, "_shared_threads", 0)
    ours.set_global_thread_pool_sizes(3, 1)
    assert session_with(ours, use_per_session_threads=False)._model.threads == 3
    assert session_with(ours)._model.threads is None


def test_tuning_is_accepted_and_read_back(ort):
    options, run_options = ort.SessionOptions(), ort.RunOptions()
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.set_denormal_as_zero", "0")
    run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    session = ort.InferenceSession(SHIFT, options, disabled_optimizers=["ConstantFolding"])
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    kept = session.get_session_options()
    assert kept.execution_mode == ort.ExecutionMode.ORT_PARALLEL
    assert kept.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert run_options.get_run_config_entry("memory.enable_memory_arena_shrinkage") == "cpu:0"
    assert_array_equal(session.run(["z"], {"x": X}, run_options), [[[1, 0], [3, 0]]])
    with pytest.raises(RuntimeError, match="absent"):
        kept.get_session_config_entry("absent")


@pytest.mark.parametrize(
    "change",
    [
        lambda o: o.add_session_config_entry("session.set_denormal_as_zero", "1"),
        lambda o: o.add_session_config_entry("optimization.enable_gelu_approximation", "1"),
        lambda o: o.add_initializer("w", ours.OrtValue.ortvalue_from_numpy(X[0])),
        lambda o: o.add_external_initializers(["w"], [ours.OrtValue.ortvalue_from_numpy(X[0])]),
        lambda o: o.register_custom_ops_library("libops.so"),
        lambda o: ours.RunOptions().add_active_adapter(object()),
        lambda o: ours.set_seed(1),
    ],
)
def test_what_would_change_results_is_refused(change):
    with pytest.raises(errors(ours).NotImplemented) as caught:
        change(ours.SessionOptions())
    assert caught.value.hint


def test_a_named_length_can_be_fixed(ort):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("N", 1)
    session = ort.InferenceSession(SHIFT, options)
    assert [shape for *_, shape in described(session.get_outputs())] == [[1, 2], [1, 2]]
    with pytest.raises(errors(ort).InvalidArgument):
        session.run(None, {"x": X})


def test_the_model_that_a_session_writes_opens_on_both(ort, tmp_path):
    session = session_with(ours, optimized_model_filepath=str(path := tmp_path / "again.onnx"))
    assert_array_equal(ort.InferenceSession(path).run(None, {"x": X}), session.run(None, {"x": X}))


def test_a_profile_has_an_event_for_each_call(ort, tmp_path):
    session = session_with(ort, enable_profiling=True, profile_file_prefix=str(tmp_path / "p"))
    for _ in range(3):
        session.run(None, {"x": X})
    events = json.loads(Path(session.end_profiling()).read_text())
    assert [each["ph"] for each in events if each["name"] == "model_run"] == ["X"] * 3
    assert session_with(ort).end_profiling() == ""


def test_providers_come_in_every_form(ort):
    tuned = {"arena_extend_strategy": "kSameAsRequested"}
    for arguments in [[CPU]], [[(CPU, tuned)]], [(CPU,), [tuned]], [[]], [None, None]:
        assert ort.InferenceSession(SHIFT, None, *arguments).get_providers() == [CPU]
    for arguments in [[CPU], [{}, {}]], [[3]]:
        with pytest.raises(ValueError, match="provider"):
            ort.InferenceSession(SHIFT, None, *arguments, enable_fallback=0)


@without_a_gpu
@pytest.mark.parametrize("lacking", [CUDA, "CoreMLExecutionProvider"])
def test_a_provider_that_is_lacking_needs_another_beside_it(lacking):
    assert ours.get_available_providers() == [CPU]
    with pytest.warns(UserWarning, match=lacking) as warned:
        session = ours.InferenceSession(SHIFT, providers=[lacking, CPU])
    assert session.get_providers() == [CPU] and warned[0].filename == __file__
    with pytest.raises(RuntimeError, match=lacking):
        session.set_providers([lacking])
    assert len(session.run(None, {"x": X})) == 2


def test_the_cuda_provider_runs_the_cupy_backend_on_its_device(emulated, monkeypatch):
    cupy = mock.MagicMock()
    monkeypatch.setattr(providers, "_why_no_cuda", lambda: "")
    monkeypatch.setattr(devices, "get_backend", lambda name: SimpleNamespace(cupy=cupy))
    monkeypatch.setattr(devices.Cuda, "backend", emulated.backend)
    assert (ours.get_available_providers(), ours.get_device()) == ([CUDA, CPU], "GPU")
    session = ours.InferenceSession(SHIFT, providers=[(CUDA, {"device_id": 1})])
    assert session.get_provider_options() == {CUDA: {"device_id": "1"}, CPU: {}}
    assert_array_equal(session.run(["z"], {"x": X}), [[[1, 0], [3, 0]]])
    assert session._model.backend == emulated.backend
    assert cupy.cuda.Device.mock_calls[:2] == [mock.call(1), mock.call().__enter__()]
    with pytest.raises(errors(ours).NotImplemented, match="stream"):
        session.set_providers([CUDA], [{"user_compute_stream": 4096}])
    session.set_providers([CPU, CUDA])
    assert session._model.backend == "numpy"
