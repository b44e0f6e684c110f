"""Files and the builder: what they accept, and what they say when they do not."""

import json

import numpy as np
import pytest

import anyop
from anyop.formats.onednn import GraphBuilder, LogicalTensor
from tests.formats.onednn.graphs import Values, case

X = Values(0).real(2, 3, 4)
POOL = {"strides": [1], "pads_begin": [0], "pads_end": [0], "kernel": [2]}


def chain():
    return case("ReLU", X).then("Sqrt")


def edited(graph, op, side, **changes):
    graph.ops[op][side] = [graph.ops[op][side][0] | changes, *graph.ops[op][side][1:]]
    return graph


def test_the_builder_takes_ops_in_any_order():
    x, hidden, y = LogicalTensor(7, "f32", (None, 4)), LogicalTensor(8), LogicalTensor(9, "bf16")
    builder = GraphBuilder()
    builder.add_op("TypeCast", [hidden], [y])
    with pytest.raises(anyop.AnyopError, match="LeakyReLU '#1': it needs the attribute alpha: f32"):
        builder.add_op("LeakyReLU", [x], [hidden])
    builder.add_op("LeakyReLU", [x], [hidden], alpha=0.5)
    builder.add_op("End", [hidden], [])
    results = anyop.compile(builder.finalize())(X[0])
    assert {name: str(y.dtype) for name, y in results.items()} == {"9": "bfloat16", "8": "float32"}
    np.testing.assert_array_equal(results["8"], np.maximum(X[0], X[0] / 2))


def test_an_op_that_changes_nothing_keeps_both_names():
    graph = anyop.load(case("Reorder", X).then("Reorder").text.encode())
    results = anyop.compile(graph, outputs=["1", "2"])(**{"0": X})
    np.testing.assert_array_equal(list(results.values()), [X, X])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    document = json.loads(chain().text) | {"input_ports": [0, 0, 5], "output_ports": [1]}
    path = tmp_path / "GRAPH.JSON"
    path.write_text("\n" + json.dumps(document, indent=2), encoding, newline="\r\n")
    graph = anyop.load(path)
    assert ([x.name for x in graph.inputs], list(graph.outputs)) == (["0"], ["2"])


def test_old_names_and_long_defaults():
    assert case("BiasAddBackprop", X).run()[1].shape == (4,)
    assert case("MaxPool", X, dilations=[1] * 12, **POOL).run()[1].shape == (2, 2, 4)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (case("Wildcard", X), "Wildcard stands for an op outside oneDNN"),
        (case("Softmax", X), "Did you mean SoftMax"),
        (case("ReLU", X, alpha=1), "ReLU 'relu': it has no attribute 'alpha'"),
        (case("ReLU", X, X), "inputs must be 1, not 2"),
        (case("GELU", X, mode="nearest"), "mode must be one of 'gelu_erf', 'gelu_tanh'"),
        (case("MaxPool", X, **POOL | {"pads_end": [-1]}), "each of pads_end must be at least 0"),
        (case("MaxPool", X, **POOL | {"kernel": [2, 2]}), "kernel has 2 entries for 1 axes"),
        (case("AvgPool", X, **POOL), "it needs the attribute exclude_pad: bool"),
        (case("Elu", X, alpha=-1), "alpha must be at least 0"),
        (case("RMSNorm", X, epsilon=0), "epsilon must be above 0"),
        (case("ReLU", X.astype(np.int8)), "input 0 must be f32 or bf16 or f16, not s8"),
        (case("Maximum", X, X.astype(np.float16)), "input 1 must be f32, not f16"),
        (case("TypeCast", X, dst=["f32"]), "to or from f32 only"),
        (case("Quantize", X, dst=["undef"], scales=[1]), "output 0 must be u8 or s8"),
        (case("Quantize", X, dst=["f8_e5m2"], scales=[1], zps=[1]), "take no zps"),
        (case("Select", X > 0, X[0], X[0], dst=["f32"]), "may not enlarge"),
        (case("Interpolate", X, mode="linear", sizes=[2], scales=[2]), "either sizes or scales"),
        (case("ReduceSum", X, np.int32([0]), axes=[0]), "not both"),
        (case("ReLU", X, dst=[X[0]]), r"tensor 1 must be \[2, 3, 4\], not \[3, 4\]"),
        (edited(chain(), 1, "inputs", dtype="f16"), "tensor 1 is both f32 and f16"),
        (edited(case("ReLU", X, dst=[X]).then("Exp"), 1, "inputs", shape=[24]), "two shapes"),
        (edited(chain(), 1, "outputs", id=1), "tensor 1 is made twice"),
        (edited(chain(), 0, "inputs", id=2), "cycle"),
        (edited(chain(), 0, "inputs", dtype="f64"), "dtype must be one of"),
        (edited(chain(), 0, "inputs", shape="2x3"), "needs the field 'shape', as a list"),
    ],
)
def test_refusals(graph, message):
    with pytest.raises(anyop.AnyopError, match=message):
        anyop.load(graph.text.encode())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ('{"graph": [', "not valid JSON"),
        ('{"partitions": []}', "needs the field 'graph'"),
        ('{"graph": []}', "no ops"),
        ('{"graph": [3]}', "op number 0 needs the field 'kind'"),
        ('{"graph": [], "fpmath_mode": "fast"}', "fpmath_mode must be one of"),
    ],
)
def test_other_files(tmp_path, text, message):
    (tmp_path / "graph.json").write_text(text)
    with pytest.raises(anyop.AnyopError, match=f"graph.json: .*{message}"):
        anyop.load(tmp_path / "graph.json")


def test_the_corpus_loads(corpus):
    refused = []
    for path in corpus.glob("onednn-graphs/**/*.json"):
        try:
            anyop.load(path)
        except anyop.AnyopError:
            refused.append(path.stem)
    assert sorted(refused) == ["avgpool_3d_chain_fusion", "int8_maxpool_add_mul_fusion"]
