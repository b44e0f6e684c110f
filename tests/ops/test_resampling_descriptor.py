import numpy as np
import pytest

import anyop
from anyop.ops import MemoryDesc, ResamplingDesc, resample

X = np.random.default_rng(0).standard_normal((2, 3, 10, 5), np.float32)
SRC, DST = MemoryDesc(X.shape), MemoryDesc((2, 3, 7, 7))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("prop_kind", ["forward_training", "forward_inference"])
@pytest.mark.parametrize(
    "form", [{"dst": DST}, {"factors": (0.7, 1.5)}, {"factors": (9, 9), "dst": DST}]
)
def test_three_forms(form, prop_kind, mode):
    desc = ResamplingDesc(prop_kind, f"resampling_{mode}", SRC, **form)
    assert desc.dst == DST
    np.testing.assert_array_equal(desc.forward(X), resample(X, sizes=7, mode=mode, like="onednn"))


@pytest.mark.parametrize(("backend", "layout"), [("numpy", "NXC"), ("portable", "NCX")])
def test_the_backend_chooses_a_layout(backend, layout):
    dst = MemoryDesc(DST.dims, layout="any")
    desc = ResamplingDesc("forward_training", "resampling_linear", SRC, dst, backend=backend)
    y = desc.forward(X)
    assert (desc.dst.layout, desc.dst.shape) == (layout, y.shape)
    wanted = resample(X, sizes=7, mode="linear")
    np.testing.assert_array_equal(y, wanted if layout == "NCX" else np.moveaxis(wanted, 1, -1))
    np.testing.assert_allclose(np.vdot(desc.backward(y), X), np.vdot(y, y), rtol=1e-5)


def test_an_integer_dst_is_rounded_once_and_saturated():
    x = np.float32([[[0.5, 1.5, 2.5, -1.5, 300]]])
    described = MemoryDesc(x.shape), MemoryDesc(x.shape, "int8")
    y = ResamplingDesc("forward_inference", "resampling_nearest", *described).forward(x)
    np.testing.assert_array_equal(y, np.int8([[[0, 2, 2, -2, 127]]]), strict=True)


@pytest.mark.parametrize(
    ("changes", "x", "message"),
    [
        ({"prop_kind": "backward"}, X, "prop_kind must be one of"),
        ({"dst": None}, X, "give dst, or a factor"),
        ({"dst": MemoryDesc((2, 4, 7, 7))}, X, "only in spatial lengths"),
        ({"src": MemoryDesc(X.shape, layout="any")}, X, "only dst may be 'any'"),
        ({}, X[:1], "src, as NCX, must be"),
        ({}, X.astype(np.float16), "src must be float32"),
    ],
)
def test_refusals(changes, x, message):
    usual = {"prop_kind": "forward_training", "algorithm": "resampling_linear"}
    with pytest.raises(anyop.AnyopError, match=message):
        ResamplingDesc(**usual | {"src": SRC, "dst": DST} | changes).forward(x)
