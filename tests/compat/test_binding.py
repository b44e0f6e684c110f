"""OrtValue and IO binding."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from anyop.compat import onnxruntime as ours
from tests.compat.models import SHIFT, X, model

Y, Z = np.add(X, [10, 20]), np.maximum(X, 0)


def test_a_value_shares_its_arrays_memory(ort):
    value = ort.OrtValue.ortvalue_from_numpy(x := X.copy())
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 2], "tensor(float)", 1)
    assert (value.device_name(), value.data_ptr()) == ("cpu", x.ctypes.data)
    assert (value.is_tensor(), value.has_value(), value.tensor_size_in_bytes()) == (True, True, 16)
    value.update_inplace(X.T)
    for got in x, value.numpy(), np.asarray(value), ort.OrtValue.from_dlpack(value).numpy():
        assert_array_equal(got, X.T)
    with pytest.raises(RuntimeError):
        value.update_inplace(X[0])


def test_values_of_other_types_and_layouts(ort):
    assert_array_equal(ort.OrtValue.ortvalue_from_numpy(X.T).numpy(), X.T)
    assert ort.OrtValue.ortvalue_from_numpy(np.array(1)).shape() == []
    for element_type in np.int64, 7:
        value = ort.OrtValue.ortvalue_from_shape_and_type([3], element_type)
        assert (value.shape(), value.data_type()) == ([3], "tensor(int64)")
    bits = np.uint16([0x3F80, 0xC000])
    halves = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, 16)
    session = ort.InferenceSession(model("g (bfloat16[2] x) => (y) { y = Cast <to = 1> (x) }"))
    assert session.run_with_ort_values(None, {"x": halves})[0].numpy().tolist() == [1, -2]


def test_a_value_can_be_a_sequence(ort):
    session = ort.InferenceSession(model("g (float[2, 2] x) => (y) { y = SplitToSequence (x) }"))
    (value,) = session.run_with_ort_values(["y"], {"x": ort.OrtValue.ortvalue_from_numpy(X)})
    assert (value.is_tensor_sequence(), value.data_type()) == (True, "seq(tensor(float))")


def test_outputs_are_allocated_in_the_order_of_binding(ort):
    session = ort.InferenceSession(SHIFT)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    for name in "zyz":
        binding.bind_output(name)
    session.run_with_iobinding(binding)
    binding.copy_outputs_to_cpu()[0][...] = 0
    assert_array_equal([each.numpy() for each in binding.get_outputs()], [Z, Y])
    assert_array_equal(binding.copy_outputs_to_cpu(), [Z, Y])


def test_memory_is_bound_by_address_as_optimum_does(ort):
    session = ort.InferenceSession(SHIFT)
    binding, x, y = ort.IOBinding(session), X.copy(), np.zeros_like(X)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, 1, y.shape, y.ctypes.data)
    for turn in range(2):
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        assert_array_equal(y, Y + turn)
        x += 1


def test_an_output_feeds_the_next_call(ort):
    session = ort.InferenceSession(SHIFT)
    binding, state = session.io_binding(), ort.OrtValue.ortvalue_from_numpy(X.copy())
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert_array_equal(state.numpy(), np.add(X, [30, 60]))


def test_a_binding_that_does_not_fit_is_a_runtime_error(ort):
    session = ort.InferenceSession(SHIFT)
    binding = session.io_binding()
    with pytest.raises(RuntimeError, match="other"):
        binding.bind_cpu_input("other", X)
    binding.bind_cpu_input("x", X)
    with pytest.raises(RuntimeError, match="output"):
        session.run_with_iobinding(binding)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_shape_and_type([4, 2], np.float32))
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    binding.clear_binding_outputs()
    binding.clear_binding_inputs()
    binding.bind_output("y")
    with pytest.raises(RuntimeError, match="x"):
        session.run_with_iobinding(binding)
    with pytest.raises(ValueError, match="session"):
        ort.InferenceSession(SHIFT).run_with_iobinding(binding)


def test_what_cannot_be_memory_is_refused_before_it_is_read():
    session = ours.InferenceSession(SHIFT)
    binding = session.io_binding()
    for device, element_type, shape, address in [
        ("cpu", 1, [2, 2], 0),
        ("cpu", 1, [-1, 2], X.ctypes.data),
        ("cpu", 22, [2, 2], X.ctypes.data),
        ("dml", 1, [2, 2], X.ctypes.data),
    ]:
        with pytest.raises(RuntimeError):
            binding.bind_input("x", device, 0, element_type, shape, address)
    binding.bind_input("x", "cpu", 0, 1, [0, 2], 0)
    binding.bind_output("y")
    with pytest.raises(RuntimeError, match="until run_with_iobinding"):
        binding.get_outputs()
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].shape() == [0, 2]
