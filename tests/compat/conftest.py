import onnxruntime as theirs
import pytest

from anyop.compat import onnxruntime as ours


@pytest.fixture(params=[theirs, ours], ids=["onnxruntime", "anyop"])
def ort(request):
    """A test that takes this passes on ONNX Runtime too, so it expects what that really does."""
    return request.param
