"""`install`, each time in a process of its own."""

import subprocess
import sys

from tests.compat.models import SHIFT
from tests.docs.pages import ROOT

PACKAGE = """
import importlib.util, numpy as np
import onnxruntime
import onnxruntime.capi._pybind_state as C
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

assert onnxruntime is ort and InferenceSession is ort.InferenceSession
assert importlib.util.find_spec("onnxruntime") and C.RunOptions is ort.RunOptions
try:
    InferenceSession(sys.argv[1]).run(None, {"x": np.ones(1)})
except InvalidArgument:
    print("caught")
"""


def output_of(program, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(SHIFT)
    opening = "import sys\nfrom anyop.compat import onnxruntime as ort\n"
    command = [sys.executable, "-c", opening + program, path]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.split(), ran.stderr


def test_packages_and_onnx_runtimes_tools_get_anyop(tmp_path):
    tools = """
from onnxruntime import datasets
import onnxruntime.datasets as again
example = InferenceSession(datasets.get_example("sigmoid.onnx"))
print(datasets is again, example.get_inputs()[0].name)
print(any("onnxruntime_pybind11_state." in line for line in open("/proc/self/maps")))
"""
    program = f"ort.install()\nort.install()\n{PACKAGE}{tools}"
    assert output_of(program, tmp_path) == (["caught", "True", "x", "False"], "")


def test_onnx_runtime_need_not_be_installed(tmp_path):
    hidden = """
path, sys.path = sys.path, []
ort.install()
sys.path = path
print(hasattr(ort, "quantization"))
"""
    assert output_of(hidden + PACKAGE, tmp_path) == (["False", "caught"], "")


def test_installing_too_late_warns(tmp_path):
    printed, warned = output_of(f"import onnxruntime\nort.install()\n{PACKAGE}", tmp_path)
    assert printed == ["caught"] and "already imported" in warned
