"""The public interface. What a release lists here has to keep working, so add to it with care."""

from __future__ import annotations

from importlib import import_module

from anyop.framework import errors

#: Each public module, with its public names; None stands for its `__all__`.
_MODULES: dict[str, list[str] | None] = {
    "anyop": None,
    "anyop.ops": None,
    "anyop.ops.elementwise": ["Elementwise"],
    "anyop.passes": None,
    "anyop.quantization": None,
    "anyop.framework": None,
    "anyop.framework.errors": [name for name in vars(errors) if name.endswith("Error")],
    "anyop.formats.onnx": None,
    "anyop.formats.onnx.backend": None,
    "anyop.formats.onednn": None,
    "anyop.compat.onnxruntime": None,
    "anyop.conformance": None,
}

#: The public methods and attributes of each class, beyond a record's fields and an enum's members.
MEMBERS = {
    "anyop.Graph": "metadata",
    "anyop.Model": "__call__ params roles trainable apply stream save",
    "anyop.Stream": "__call__ state reset",
    "anyop.ops.MemoryDesc": "shape",
    "anyop.ops.ResamplingDesc": "forward backward",
    "anyop.ops.elementwise.Elementwise": "accepts",
    "anyop.passes.MixedPrecision": "convert",
    "anyop.passes.Pipeline": "names only without adding run",
    "anyop.quantization.Quantizer": "convert",
    "anyop.framework.Backend": "name preferences overrides caveats describe scope adopt namespace "
    "wait session",
    "anyop.framework.Builder": "__call__ input constant node copy finish",
    "anyop.framework.DType": "of numpy",
    "anyop.framework.Executable": "__call__",
    "anyop.framework.Namespace": "constant to_host erf scatter scan",
    "anyop.framework.Node": "input operands output",
    "anyop.framework.Op": "traits of validate infer compute canonical",
    "anyop.framework.Session": "upload prepare",
    "anyop.framework.TensorType": "of rank",
    "anyop.framework.Value": "dtype shape constant",
    "anyop.formats.onnx.backend.Backend": "is_compatible prepare run_node supports_device",
    "anyop.formats.onnx.backend.BackendRep": "run",
    "anyop.formats.onednn.GraphBuilder": "add_op finalize",
    "anyop.compat.onnxruntime.InferenceSession": "run run_with_ort_values run_async io_binding "
    "run_with_iobinding get_inputs get_outputs get_overridable_initializers get_modelmeta "
    "get_session_options get_providers get_provider_options set_providers disable_fallback "
    "enable_fallback end_profiling get_profiling_start_time_ns",
    "anyop.compat.onnxruntime.IOBinding": "bind_cpu_input bind_ortvalue_input bind_input "
    "bind_ortvalue_output bind_output get_outputs copy_outputs_to_cpu clear_binding_inputs "
    "clear_binding_outputs synchronize_inputs synchronize_outputs",
    "anyop.compat.onnxruntime.NodeArg": "shape",
    "anyop.compat.onnxruntime.OrtValue": "ortvalue_from_numpy ortvalue_from_numpy_with_onnx_type "
    "ortvalue_from_shape_and_type from_dlpack numpy update_inplace shape data_type element_type "
    "data_ptr device_name tensor_size_in_bytes has_value is_tensor is_tensor_sequence "
    "is_sparse_tensor",
    "anyop.compat.onnxruntime.RunOptions": "add_run_config_entry get_run_config_entry",
    "anyop.compat.onnxruntime.SessionOptions": "add_session_config_entry get_session_config_entry "
    "add_free_dimension_override_by_name add_free_dimension_override_by_denotation add_provider "
    "has_providers",
    "anyop.conformance.Adapter": "load",
    "anyop.conformance.Subject": "caveats describe prepare",
}

#: Users get instances of these from anyop, so their constructors are not public.
RETURNED = {"Model", "Stream", "Namespace", "BackendRep", "OrtValue"}


def public_names() -> dict[str, dict[str, object]]:
    """Each public module's public objects, by name."""
    found = {}
    for path, listed in _MODULES.items():
        module = import_module(path)
        found[path] = {name: getattr(module, name) for name in listed or module.__all__}
    return found
