"""Opening a model, asking about it and calling it."""

import gc
import pickle
import queue
import threading
import weakref

import numpy as np
import onnx
import onnxruntime as theirs
import pytest
from numpy.testing import assert_array_equal

import anyop
from anyop.compat import onnxruntime as ours
from anyop.compat.onnxruntime.type_names import ONNX_TYPES
from anyop.framework import DType
from anyop.framework.errors import LimitError
from tests.compat.models import CONTAINERS, SHIFT, SHIFTING, X, described, errors, model, parsed
from tests.docs.models import counter


def facts(session):
    meta = session.get_modelmeta()
    ports = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    names = [name for name in dir(theirs.ModelMetadata) if not name.startswith("_")]
    return (
        [[str(port) for port in each] for each in ports],
        {name: getattr(meta, name) for name in names},
        session.get_providers(),
        session.get_provider_options(),
    )


def annotated():
    proto = parsed(SHIFTING)
    proto.producer_name, proto.domain, proto.model_version = "maker", "org.example", 3
    proto.doc_string, proto.graph.doc_string = "of the model", "of the graph"
    onnx.helper.set_model_props(proto, {"labels": "ä\nb"})
    return proto.SerializeToString()


MODELS = {
    "notes": annotated(),
    "containers": CONTAINERS,
    "weights listed as inputs": model(SHIFTING, ir_version=3),
    "a stated length": model("g (float[N, 2] x) => (float[1, 2] y) { y = Relu (x) }"),
    "an unknown rank": model("g (double[] x) => (double[3, A] y) { y = Neg (x) }"),
    "unnamed lengths": model("g (int64[?, -1] x) => (int64[?, ?] y) { y = Neg (x) }"),
    "a free default": model("g (float[N] w) => (float[N] y) <float[2] w = {1, 2}> { y = Neg (w) }"),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_session_says_what_onnx_runtime_says(name, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(MODELS[name])
    wanted = facts(theirs.InferenceSession(path, providers=["CPUExecutionProvider"]))
    for source in path, str(path), MODELS[name]:
        assert facts(ours.InferenceSession(source)) == wanted


def test_types_have_their_names_and_numbers_in_onnx():
    assert set(ONNX_TYPES) == set(DType)
    for dtype, (name, number) in ONNX_TYPES.items():
        assert onnx.helper.tensor_dtype_to_np_dtype(number) == dtype.numpy
        assert onnx.TensorProto.DataType.Name(number).lower() == name


def test_a_shape_is_the_callers_to_change(ort):
    session = ort.InferenceSession(SHIFT)
    session.get_inputs()[0].shape[0] = 1
    assert described(session.get_inputs()) == [("x", "tensor(float)", ["N", 2])]


def test_outputs_come_as_they_are_asked_for(ort):
    session, y, z = ort.InferenceSession(SHIFT), np.add(X, [10, 20]), np.maximum(X, 0)
    for names, wanted in (None, [y, z]), ([], [y, z]), (("z", "y", "z"), [z, y, z]):
        got = session.run(output_names=names, input_feed={"x": X})
        assert type(got) is list and all(each.flags.writeable for each in got)
        assert_array_equal(got, wanted)


def test_a_feed_holds_lists_values_and_replaced_weights(ort):
    session = ort.InferenceSession(SHIFT)
    for x in X.tolist(), list(X), ort.OrtValue.ortvalue_from_numpy(X), np.asfortranarray(X):
        assert_array_equal(session.run(["y"], {"x": x, "w": None})[0], np.add(X, [10, 20]))
    assert_array_equal(session.run(["y"], {"x": X, "w": np.float32([1, 1])})[0], X + 1)


def test_sequences_are_lists_and_an_optional_may_be_left_out(ort):
    session = ort.InferenceSession(CONTAINERS)
    items, has = session.run(None, {"s": [X[0], X[1, :1]], "o": X[0]})
    assert ([each.tolist() for each in items], has) == ([[1, -2], [3]], True)
    assert session.run(None, {"s": []}) == session.run(None, {"s": [], "o": None}) == [[], False]


@pytest.mark.parametrize(
    ("names", "feed"),
    [
        (None, {"x": X.astype(float)}),
        (None, {"x": X[0]}),
        (None, {"x": X[:, :1]}),
        (None, {"x": X, "other": X}),
        (["other"], {"x": X}),
    ],
)
def test_a_call_that_does_not_fit_is_an_invalid_argument(ort, names, feed):
    with pytest.raises(errors(ort).InvalidArgument, match=r"x|other|type"):
        ort.InferenceSession(SHIFT).run(names, feed)


def test_a_ragged_list_names_its_input():
    with pytest.raises(errors(ours).InvalidArgument, match="input 'x'"):
        ours.InferenceSession(SHIFT).run(None, {"x": [[1, 2], [3]]})


def test_other_mistakes_have_their_classes(ort, tmp_path):
    def run(op):
        text = f"g (float[N] x, int64[1] i) => (float[] y) {{ y = {op} (x, i) }}"
        ort.InferenceSession(model(text)).run(None, {"x": X[0], "i": np.array([5])})

    unsorted = model("g (float x) => (float y) { y = Add (x, nowhere) }")
    for kind, mistake in [
        (ValueError, lambda: ort.InferenceSession(SHIFT).run(None, {})),
        (TypeError, lambda: ort.InferenceSession(SHIFT).run("y", {"x": X})),
        (TypeError, lambda: ort.InferenceSession(parsed(SHIFTING))),
        (errors(ort).NoSuchFile, lambda: ort.InferenceSession(tmp_path / "absent.onnx")),
        (errors(ort).InvalidProtobuf, lambda: ort.InferenceSession(SHIFT[:-9])),
        (errors(ort).Fail, lambda: run("Add")),
        (errors(ort).Fail, lambda: run("Reshape")),
        (errors(ort).InvalidArgument, lambda: run("Gather")),
    ]:
        with pytest.raises(kind):
            mistake()
    with pytest.raises((errors(ort).InvalidGraph, errors(ort).InvalidArgument), match="nowhere"):
        ort.InferenceSession(unsorted)


def test_an_error_names_what_is_missing_and_can_leave_its_process():
    with pytest.raises(errors(ours).NotImplemented, match="the op Foo") as caught:
        ours.InferenceSession(model("g (float x) => (float y) { y = Foo (x) }"))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, anyop.AnyopError) and str(copy) == str(caught.value)


def test_terminate_ends_a_call_from_another_thread(ort):
    session, options = ort.InferenceSession(counter()), ort.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    for end in np.inf, 3.0:
        with pytest.raises(errors(ort).Fail, match="terminate flag"):
            session.run(None, {"end": np.array(end)}, options)
    options.terminate = False
    assert session.run(None, {"end": np.array(3.0)}, options) == [3]


def test_a_deadline_is_a_failure_and_a_limit_error():
    session = ours.InferenceSession(counter())
    with anyop.use_limits(seconds=0.05), pytest.raises(errors(ours).Fail) as caught:
        session.run(None, {"end": np.array(np.inf)}, ours.RunOptions())
    assert isinstance(caught.value, LimitError)


def test_an_asynchronous_call_reports_its_result_or_its_error(ort):
    options, reports = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(SHIFT, options)

    def report(outputs, data, error):
        reports.put(([each.tolist() for each in outputs], data, "x" in error))

    for x, wanted in (X, ([[[1, 0], [3, 0]]], 7, False)), (X[0], ([], 7, True)):
        session.run_async(["z"], {"x": x}, report, 7)
        assert reports.get(timeout=60) == wanted


def test_a_dropped_session_is_freed_without_the_collector():
    session = ours.InferenceSession(SHIFT)
    session.run(None, {"x": X})
    alive = weakref.ref(session)
    gc.disable()
    try:
        del session
        assert alive() is None
    finally:
        gc.enable()
