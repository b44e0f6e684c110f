"""A case's graph as the standard ONNX model that another runtime or a device gets."""

from __future__ import annotations

import numpy as np
from onnx import ModelProto, checker, helper, shape_inference, version_converter

from ..formats.onnx.save import write_model
from ..framework import DType, Graph, Node
from ..framework.errors import UnsupportedError
from .oracles import element_dtype

#: Older opsets have other meanings for Resize, Pad, Clip and more, which no checker would notice.
OLDEST_OPSET = 13
_IR_WITH_PLAIN_WEIGHTS = 4  # before it, every weight had to be an input too
# Since the oldest opset these have only gained types and optional attributes, yet the converter
# refuses to take them back. So they are hidden from it, in a domain that it leaves alone.
_ONLY_EXTENDED = {"BatchNormalization", "CumSum", "Identity", "LpPool", "Pow", "Shape", "Split"}
_HIDDEN = "anyop.hidden"
_REFUSALS = (
    RuntimeError,
    checker.ValidationError,
    shape_inference.InferenceError,
    version_converter.ConvertError,
)


def standard_model(graph: Graph, opset: int | None = None) -> ModelProto:
    """Raises UnsupportedError for a graph that ONNX, or that opset, cannot express."""
    if any(map(_needs_double_attribute, graph.nodes)):
        raise UnsupportedError("ONNX's attributes have 32 bits, too few for a float64 result")
    model = write_model(graph)
    if opset is None or opset == model.opset_import[0].version:
        return model
    return _converted(model, opset)


def _needs_double_attribute(node: Node) -> bool:
    numbers = (each for each in node.op.attributes.values() if isinstance(each, float))
    is_double = element_dtype(node.output) is DType.float64
    return is_double and any(float(np.float32(each)) != each for each in numbers)


def _converted(model: ModelProto, opset: int) -> ModelProto:
    """By ONNX's own converter. Its checker then finds the types and attributes that are too new."""
    model = shape_inference.infer_shapes(model)  # the converter cannot see through hidden nodes
    model.opset_import.add(domain=_HIDDEN, version=1)
    for node in model.graph.node:
        if node.op_type in _ONLY_EXTENDED:
            node.domain = _HIDDEN
    try:
        model = version_converter.convert_version(model, opset)
        for node in model.graph.node:
            node.ClearField("domain")
        del model.opset_import[1:]
        oldest = helper.find_min_ir_version_for(model.opset_import)
        model.ir_version = max(oldest, _IR_WITH_PLAIN_WEIGHTS)
        checker.check_model(model, full_check=True)
    except _REFUSALS as error:
        reason = " ".join(str(error).rpartition(" failed: ")[2].split())
        raise UnsupportedError(f"opset {opset} cannot express it: {reason}") from None
    return model
