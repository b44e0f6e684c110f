import mmap

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import defs, helper, numpy_helper

import anyop
from anyop.formats.onnx.functions import has_body
from anyop.formats.onnx.source import find_reader
from anyop.framework.errors import FileError, FormatError, ShapeError, UnsupportedError
from tests.formats.onnx.models import assert_same, normal, op_names, parse, run, run_peer

X = np.float32([-2, 3])


def test_one_error_lists_every_unsupported_op_and_attribute_value():
    model = parse(
        """g (float[1,1,4,4] x, string[1] s) => (float[] y) {
            [first] a = my.Thing(x)
            [second] b = my.Thing(a)
            [pool] c = GlobalAveragePool(b)
            [act] d = Gelu<approximate="sigmoid">(c)
            [pad] e = MaxPool<kernel_shape=[1,1], auto_pad="SIDEWAYS">(d)
            [odd] f = Relu<slope=1>(e)
            [new] y = Swish(f)
            [text] t = StringNormalizer(s)
        }""",
        domains=', "my": 1',
    )
    with pytest.raises(UnsupportedError) as caught:
        anyop.load(model)
    assert [line.strip() for line in str(caught.value).splitlines()[1:]] == [
        "the element type STRING (the array API has no strings): 's'",
        "the op my.Thing: 'first', 'second'",
        "Gelu with approximate='sigmoid': 'act'",
        "MaxPool with auto_pad='SIDEWAYS': 'pad'",
        "Relu with the attribute slope: 'odd'",
        "the op Swish: 'new'",
        "the op StringNormalizer (the array API has no strings): 'text'",
    ]


def test_every_version_of_every_op_since_opset_7_can_be_read():
    lacking = {
        schema.name
        for opset in range(7, defs.onnx_opset_version() + 1)
        for schema in defs.get_all_schemas()
        if defs.has(schema.name, opset) and not schema.domain
        if not (find_reader(schema.name, opset) or has_body(defs.get_schema(schema.name, opset)))
    }
    assert lacking == {
        *("StringConcat", "StringNormalizer", "StringSplit", "RegexFullMatch"),
        "ImageDecoder",
    }


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("y = Relu(z)", FormatError, "Relu 'y': nothing defines the tensor 'z'"),
        ("y = Relu(a) a = Neg(y)", FormatError, "form a cycle"),
        ("y = Relu(x) y = Neg(x)", FormatError, "'y' is defined twice"),
        ("y = Concat(x, x)", FormatError, "attribute axis is missing"),
        ("y = Softmax<axis=3>(x)", ShapeError, "Softmax 'y': there is no axis 3"),
        ("y, z = Relu(x)", UnsupportedError, "Relu with output 1"),
        ("y = Selu<delta=1.0>(x)", UnsupportedError, "Selu with the attribute delta"),
    ],
)
def test_a_faulty_graph_is_refused(body, error, message):
    with pytest.raises(error, match=message):
        anyop.load(parse(f"g (float[2] x) => (float[2] y) {{ {body} }}"))


def test_what_is_not_a_model_is_refused():
    whole = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }").SerializeToString()
    for content in (b"", b"not a model", whole[:20]):
        with pytest.raises(FormatError):
            anyop.load(content)


def test_a_later_opset_is_refused():
    with pytest.raises(UnsupportedError, match="opset 99"):
        anyop.load(parse("g (float[2] x) => (float[2] y) { y = Relu(x) }", 99))


def test_nodes_may_come_in_any_order():
    model = parse("""g (bool c, float[2] x) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] r) { r = Neg(a) },
                   else_branch = e () => (float[2] r) { r = Identity(x) }>
        a = Relu(x)
    }""")
    assert_same(run(model, np.array(True), X), [np.float32([0, -3])])


def test_an_initializer_that_is_also_an_input_is_a_weight():
    model = parse(
        "g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {2, 4}> {y = Mul(x, w)}"
    )
    compiled = anyop.compile(anyop.load(model))
    assert_same(compiled(X)["y"], np.float32([-4, 12]))
    assert_same(compiled.apply({"w": X}, {"x": X})["y"], X * X)


@pytest.mark.parametrize("indices", [[1, 2], [[0, 1], [1, 0]]])
def test_sparse_tensors_are_made_dense(indices):
    model = parse("g () => (float[2,2] y) { c = Constant() y = Add(w, c) }")
    parts = numpy_helper.from_array(X, "w"), numpy_helper.from_array(np.array(indices))
    sparse = helper.make_sparse_tensor(*parts, (2, 2))
    model.graph.sparse_initializer.append(sparse)
    model.graph.node[0].attribute.append(helper.make_attribute("sparse_value", sparse))
    assert_same(run(model), [np.float32([[0, -4], [6, 0]])])
    model.graph.sparse_initializer[0].dims[:] = [1, 1]
    with pytest.raises(FormatError, match="indices do not fit"):
        anyop.load(model)


FUNCTIONS = """
    <domain: "f", opset_import: ["": 21, "f": 1]>
    Outer <slope, depth: float = 4.0> (x, c, low) => (y) {
        a = f.Inner<alpha: float = @slope>(x)
        b = Clip(a, low)
        y = If(c) <then_branch = t () => (r) { r = LeakyRelu<alpha: float = @depth>(b) },
                   else_branch = e () => (r) { r = LeakyRelu<alpha: float = @slope>(b) }>
    }
    <domain: "f", opset_import: ["": 21]>
    Inner <alpha: float = 0.5> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }
"""


@pytest.mark.parametrize("condition", [True, False])
@pytest.mark.parametrize("call", ["(x, c)", "<slope=2.0>(x, c)", "<depth=3.0>(x, c, low)"])
def test_references_resolve_through_calls_and_branches(call, condition):
    main = f"g (float[2] x, bool c) => (float[2] y) <float low = {{-0.75}}> {{ y = f.Outer{call} }}"
    model, inputs = parse(main + FUNCTIONS, domains=', "f": 1'), (X, np.array(condition))
    assert_same(run(model, *inputs), run_peer(model, *inputs))


def test_a_graph_passed_to_a_function_reads_the_names_of_its_caller():
    model = parse(
        """g (float[2] a, bool c) => (float[2] y) {
            y = f.Either<branch = t () => (float[2] r) { r = Identity(a) }>(a, c)
        }
        <domain: "f", opset_import: ["": 21]>
        Either <branch> (x, c) => (y) {
            a = Neg(x)
            y = If(c) <then_branch: graph = @branch, else_branch = e () => (r) { r = Identity(a) }>
        }""",
        domains=', "f": 1',
    )
    assert_same([run(model, X, np.array(c))[0] for c in (True, False)], [X, -X])


def test_a_function_that_calls_itself_is_refused():
    text = """g (float[2] x) => (float[2] y) { y = f.Again(x) }
        <domain: "f", opset_import: ["f": 1]> Again (x) => (y) { y = f.Again(x) }"""
    with pytest.raises(FormatError, match="Again calls itself"):
        anyop.load(parse(text, domains=', "f": 1'))


def test_a_branch_that_fixed_sizes_rule_out_need_not_fit_them():
    model = parse("""g (float[n,3] x) => (float[n,3] y) <int64 one = {1}, int64[1] axes = {1}> {
        shape = Shape(x)  size = Gather(shape, one)  c = Equal(size, one)
        y = If(c) <then_branch = t () => (float[] r) { r = Squeeze(x, axes) },
                   else_branch = e () => (float[] r) { r = Relu(x) }>
    }""")
    assert op_names(anyop.load(model)) == ["Relu"]


def test_stale_output_shapes_are_not_trusted():
    model = parse("g (float[n] x) => (float[7] y, float[a,b] z) { y = NonZero(x) z = Relu(x) }")
    assert [y.shape for y in run(model, X)] == [(1, 2), (2,)]


class TestExternalData:
    @pytest.fixture
    def path(self, tmp_path):
        model = parse("g () => (float[300] a, int4[5] b) { }")
        self.weights = [normal(300), np.arange(-2, 3).astype(ml_dtypes.int4)]
        model.graph.initializer.extend(map(numpy_helper.from_array, self.weights, "ab"))
        path = tmp_path / "inner" / "model.onnx"
        path.parent.mkdir()
        onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
        return path

    def test_it_is_mapped_rather_than_read(self, path):
        graph = anyop.load(path)
        assert_same(run(graph), self.weights)
        owner = graph.outputs["a"].constant
        while isinstance(owner, np.ndarray):
            owner = owner.base
        assert isinstance(owner, mmap.mmap)

    @pytest.mark.parametrize("location", ["../data", "{folder}/data", "link"])
    def test_it_is_never_read_from_outside_the_folder(self, path, tmp_path, location):
        path.with_name("data").rename(tmp_path / "data")
        path.with_name("link").symlink_to(tmp_path / "data")
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = location.format(folder=tmp_path)
        path.write_bytes(model.SerializeToString())
        with pytest.raises(FormatError, match="outside the model's folder"):
            anyop.load(path)

    def test_it_is_found_through_the_links_of_a_hugging_face_cache(self, path, tmp_path):
        (snapshot := tmp_path / "snapshots" / "main").mkdir(parents=True)
        for name, blob in (path.name, "0a"), ("data", "1b"):
            (snapshot / name).symlink_to(path.with_name(name).rename(path.with_name(blob)))
        assert_same(run(snapshot / path.name), self.weights)

    def test_saving_never_replaces_it(self, path, monkeypatch):
        graph = anyop.load(path)
        with pytest.raises(FileError, match="holds the weights of a model that is loaded"):
            anyop.save(graph, path.with_name("data"))
        monkeypatch.setattr("anyop.formats.onnx.save.MAX_FILE_BYTES", 0)
        for _ in range(2):
            anyop.save(anyop.load(path), path)
        assert_same([*run(graph), *run(path)], self.weights * 2)

    def test_a_short_or_missing_file_is_refused(self, path):
        path.with_name("data").write_bytes(bytes(100))
        with pytest.raises(FormatError, match="'data' has 100 bytes, but needs 1,200"):
            anyop.load(path)
        path.with_name("data").unlink()
        with pytest.raises(FormatError, match="external data file 'data' is missing"):
            anyop.load(path)

    def test_it_needs_the_path(self, path):
        with pytest.raises(FormatError, match="loaded by its path"):
            anyop.load(path.read_bytes())
