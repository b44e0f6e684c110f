"""Small model files, as bytes."""

import numpy as np
from onnx import parser

X = np.float32([[1, -2], [3, -4]])


def parsed(text, ir_version=10):
    return parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["" : 21]> {text}')


def model(text, ir_version=10):
    return parsed(text, ir_version).SerializeToString()


SHIFTING = """g (float[N, 2] x, float[2] w = {10, 20}) => (float[M, K] y, float[] z) {
    y = Add (x, w)  z = Relu (x)
}"""
SHIFT = model(SHIFTING)
CONTAINERS = model("""g (seq(float[N]) s, optional(float[2]) o) => (seq(float[N]) t, bool has) {
    t = Identity (s)  has = OptionalHasElement (o)
}""")


def errors(ort):
    return ort.capi.onnxruntime_pybind11_state


def described(ports):
    return [(port.name, port.type, port.shape) for port in ports]
