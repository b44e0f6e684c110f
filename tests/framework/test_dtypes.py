import array_api_strict as strict
import numpy as np
import pytest

from anyop import ops
from anyop.framework import DType
from anyop.framework.errors import DTypeError

NARROW_FLOATS = [dtype for dtype in DType if dtype.narrow_format and dtype.bits >= 8]


@pytest.mark.parametrize("dtype", NARROW_FLOATS, ids=str)
def test_a_library_that_lacks_a_type_rounds_as_one_that_has_it(dtype):
    """Every value of the type, every tie between two of them, and the floats next to those."""
    with np.errstate(all="ignore"):
        codes = np.arange(1 << dtype.bits, dtype=f"u{dtype.bits // 8}")
        exact = np.sort(codes.view(dtype.numpy).astype(np.float32))
        ties = exact[:-1] / 2 + exact[1:] / 2
        x = np.concatenate([exact, ties, exact * np.float32(1.1)])
        x = np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])
        want = x.astype(dtype.numpy).astype(np.float32)
    got = ops.cast(strict.asarray(x), dtype)
    assert got.dtype == strict.float32
    np.testing.assert_array_equal(np.asarray(got), want)


def test_names_and_any_librarys_objects_are_understood():
    spellings = "float32", np.float32, np.dtype(">f4"), strict.float32, DType.float32
    assert {DType.of(each) for each in spellings} == {DType.float32}
    with pytest.raises(DTypeError, match="no dtype 'float31'"):
        DType.of("float31")
