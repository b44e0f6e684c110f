import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from onnx import AttributeProto, TensorProto, helper, numpy_helper

import anyop
from anyop.formats.onnx.attributes import FIELDS, read_attributes, write_attribute
from anyop.formats.onnx.tensors import TensorReader
from anyop.framework.errors import FormatError
from tests.formats.onnx.models import parse, run

TENSORS = arrays.arrays(
    st.sampled_from(["f4", "f2", "i8", "u1", "?"]), arrays.array_shapes(min_dims=0, min_side=0)
).map(numpy_helper.from_array)
SPARSE = st.sets(st.integers(0, 11)).map(
    lambda places: helper.make_sparse_tensor(
        numpy_helper.from_array(np.ones(len(places), np.float32)),
        numpy_helper.from_array(np.array(sorted(places), np.int64)),
        (3, 4),
    )
)
TYPES = st.lists(st.integers(0, 9) | st.text(min_size=1) | st.none()).map(
    lambda shape: helper.make_tensor_type_proto(TensorProto.FLOAT, shape)
)
ELEMENTS = {
    "FLOAT": st.floats(width=32),
    "INT": st.integers(-(2**63), 2**63 - 1),
    "STRING": st.binary() | st.text().map(str.encode),
    "TENSOR": TENSORS,
    "GRAPH": st.text().map(lambda name: helper.make_graph([], name, [], [])),
    "SPARSE_TENSOR": SPARSE,
    "TYPE_PROTO": TYPES | TYPES.map(lambda each: helper.make_map_type_proto(7, each)),
}
VALUES = ELEMENTS | {f"{kind}S": st.lists(each, max_size=3) for kind, each in ELEMENTS.items()}


@pytest.mark.parametrize("kind", AttributeProto.AttributeType.keys()[1:])
@settings(max_examples=25)
@given(data=st.data())
def test_every_kind_round_trips(kind, data):
    code = AttributeProto.AttributeType.Value(kind)
    fields = {"doc_string": data.draw(st.text(min_size=1) | st.none())}
    if data.draw(st.integers(0, 9)) == 9:
        fields["ref_attr_name"] = "outer"
    else:
        fields[FIELDS[code]] = data.draw(VALUES[kind])
    proto = AttributeProto(name="a", type=code, **fields)
    read = read_attributes([proto], TensorReader(), 10)["a"]
    assert write_attribute(read).SerializeToString() == proto.SerializeToString()


def leaky_relu(*attributes, ir_version=10):
    model = parse("g (float[1] x) => (float[1] y) { [act] y = LeakyRelu(x) }")
    model.graph.node[0].attribute.extend(AttributeProto(**each) for each in attributes)
    model.ir_version = ir_version
    return model


ALPHA = {"name": "alpha", "type": AttributeProto.FLOAT}


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ([ALPHA | {"f": 1, "i": 1}], "alpha has values in both f and i"),
        ([ALPHA | {"i": 1}], "alpha has the type FLOAT, but a value in i"),
        ([{"name": "alpha", "f": 1}], "alpha has no type"),
        ([{"type": AttributeProto.FLOAT, "f": 1}], "has no name"),
        ([ALPHA, ALPHA], "alpha is given twice"),
        ([ALPHA | {"ref_attr_name": "a"}], "alpha refers to a outside a function"),
        ([ALPHA | {"ref_attr_name": "a", "f": 1}], "alpha has a value, but also refers"),
        ([{"name": "alpha", "type": AttributeProto.INTS}], "alpha must be FLOAT, not INTS"),
        ([{"name": "alpha", "type": AttributeProto.TENSOR}], "alpha has no value"),
    ],
)
def test_a_faulty_attribute_is_named_with_its_node(attributes, message):
    with pytest.raises(FormatError, match=f"LeakyRelu 'act': .*{message}"):
        anyop.load(leaky_relu(*attributes))


def test_the_first_ir_version_has_no_types():
    assert run(leaky_relu({"name": "alpha", "f": 2}, ir_version=1), np.float32([-1]))[0] == -2


def test_a_zero_may_be_left_out():
    assert run(leaky_relu(ALPHA), np.float32([-1]))[0] == 0
