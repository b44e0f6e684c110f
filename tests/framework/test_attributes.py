import numpy as np
import pytest

from anyop import ops
from anyop.framework.errors import InvalidAttributeError
from anyop.ops.convolution import Conv


def test_every_spelling_gives_one_hashable_op():
    loose = Conv.of(strides=[np.int64(2)], dilations=3, auto_pad="SAME_UPPER", data_format="nxc")
    assert {loose} == {Conv(strides=(2,), dilations=(3,), auto_pad="same_upper", data_format="NXC")}


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"strides": (1, 0)}, "Conv: each of strides must be at least 1, not 0"),
        ({"groups": 1.5}, "groups must be an integer, not 1.5"),
        ({"auto_pad": "same"}, "auto_pad must be one of 'none', 'same_upper', .*, not 'same'"),
        ({"auto_pad": "valid", "pads": 1}, "either pads or auto_pad"),
        ({"pads": 1, "pads_end": 2}, "either pads, or pads_begin and pads_end"),
        ({"strides": (1, 1, 1)}, "strides has 3 entries for 2 axes"),
    ],
)
def test_a_bad_attribute_is_named_with_what_is_allowed(attributes, message):
    x = np.zeros((1, 1, 3, 3), np.float32)
    with pytest.raises(InvalidAttributeError, match=message):
        ops.conv(x, x, **attributes)
