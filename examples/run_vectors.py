"""Plays the part of a device for `anyop conform --export`, with ONNX Runtime and without anyop.

python examples/run_vectors.py FOLDER

Port this to your device. For each data set it reads input_K.pb and writes result_K.pb. It writes
nothing for a model that the runtime says it cannot run, and error.txt for any other failure.
"""

import os
import re
import sys
from pathlib import Path

import onnx
from onnx import numpy_helper

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

#: For each kind of value: its message, and how that is read and written.
KINDS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.to_array, numpy_helper.from_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list, numpy_helper.from_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional, numpy_helper.from_optional),
}
LACKS_SOMETHING = re.compile(r"NOT_IMPLEMENTED|unsupported|not (yet )?support|only.*support", re.I)


def kind_of(port):
    return KINDS[port.type.WhichOneof("value")]


def fits_numpy(port):
    """ONNX Runtime's Python interface takes only NumPy's own types, so no bfloat16 or int4."""
    type = port.type
    while (kind := type.WhichOneof("value")) != "tensor_type":
        type = getattr(type, kind).elem_type
    return onnx.helper.tensor_dtype_to_np_dtype(type.tensor_type.elem_type).isbuiltin == 1


def run_data_set(session, graph, folder):
    feeds = {}
    for k, port in enumerate(graph.input):
        message, read, _ = kind_of(port)
        feeds[port.name] = read(message.FromString((folder / f"input_{k}.pb").read_bytes()))
    for k, (port, y) in enumerate(zip(graph.output, session.run(None, feeds), strict=True)):
        _, _, write = kind_of(port)
        (folder / f"result_{k}.pb").write_bytes(write(y).SerializeToString())


def run_case(model):
    graph, session = onnx.load(model).graph, None
    if not all(map(fits_numpy, [*graph.input, *graph.output])):
        return
    for folder in sorted(model.parent.glob("test_data_set_*")):
        try:
            session = session or onnxruntime.InferenceSession(model)
            run_data_set(session, graph, folder)
        except Exception as error:
            if not LACKS_SOMETHING.search(str(error)):
                (folder / "error.txt").write_text(str(error), encoding="utf-8")


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(4)
    for each in sorted(Path(sys.argv[1]).glob("*/model.onnx")):
        run_case(each)
