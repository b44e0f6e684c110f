"""Models with state, over several calls, against one LiteRT interpreter."""

import pickle

import numpy as np
import onnxruntime
import pytest

import anyop
from anyop.formats.onnx.save import write_model
from anyop.framework.errors import FormatError, ShapeError, UnsupportedError
from anyop.passes import MixedPrecision, default_pipeline
from tests.formats.tflite.cases import CASES
from tests.formats.tflite.models import (
    Operator,
    Tensor,
    assert_all_same,
    chain,
    constant,
    describe,
    fed,
    options,
    pack,
    run_litert,
    stream_litert,
)


def shuffled(inputs, count=4):
    rng = np.random.default_rng(0)
    return [[rng.permuted(x, axis=None) for x in inputs] for _ in range(count)]


def outputs(result):
    return [np.asarray(y) for y in result.values()]


def assert_streams_agree(graph, content, calls, backend="portable"):
    model, wanted = anyop.compile(graph, backend), stream_litert(content, calls)
    step = model.stream()
    for inputs, want in zip(calls, wanted, strict=True):
        assert_all_same(outputs(step(*inputs)), want)
    assert_all_same(outputs(model(*calls[0])), wanted[0])
    step.reset()
    assert_all_same(outputs(step(*calls[0])), wanted[0])


def assert_agrees(described, inputs, backend="portable"):
    content = pack(described)
    assert_streams_agree(anyop.load(content), content, shuffled(inputs), backend)


LAYERS = [name for name in CASES if "LSTM" in name or "SVDF" in name]


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    assert_agrees(*chain(CASES[name](0)))


@pytest.mark.parametrize("backend", ["numpy", "jax"])
@pytest.mark.parametrize(
    "name", ["UNIDIRECTIONAL_SEQUENCE_LSTM-normalised-int8", "SVDF-plain-int8"]
)
def test_other_backends_give_the_same_bits(name, backend):
    assert_agrees(*chain(CASES[name](0)), backend)


@pytest.mark.parametrize("name", ["UNIDIRECTIONAL_SEQUENCE_LSTM-plain-int8", "SVDF-plain-float32"])
def test_the_state_follows_an_open_batch(name):
    """LiteRT does not resize a variable, so it gets a file that was made for this batch."""
    operator = CASES[name](0)
    described, inputs = chain(operator)
    for tensor in operator.inputs:
        if tensor and (tensor.is_fed or tensor.fields):
            tensor.shape = (1, *tensor.shape[1:])
            tensor.fields["shapeSignature"] = [-1, *tensor.shape[1:]]
    graph = anyop.load(pack(chain(operator)[0]))
    assert_streams_agree(graph, pack(described), shuffled(inputs))
    step = anyop.compile(graph, "portable").stream()
    step(*inputs)
    with pytest.raises(ShapeError):
        step(inputs[0][:1])


def handle(name="total"):
    tensor = Tensor("resource")
    return tensor, Operator("VAR_HANDLE", [], [tensor], options("VarHandle", sharedName=name))


def initialiser():
    """It computes its value, as converters leave it for a large variable."""
    total, made = handle()
    ones = Tensor("float32", (3,))
    fill = Operator("FILL", [constant([3]), constant(1, "float32")], [ones])
    return [], [made, fill, Operator("ASSIGN_VARIABLE", [total, ones], [])], []


def adding(total, x):
    """Operators that add x to the variable, and the sum."""
    before, after = Tensor("float32", (3,)), Tensor("float32", (3,))
    return after, [
        Operator("READ_VARIABLE", [total], [before]),
        Operator("ADD", [before, x], [after], options("Add")),
        Operator("ASSIGN_VARIABLE", [total, after], []),
    ]


CALL_ONCE = Operator("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1))


def running_total():
    x, (total, made) = fed([1, 2, 4], "float32"), handle()
    y, operators = adding(total, x)
    return describe(([x], [CALL_ONCE, made, *operators], [y]), initialiser()), [x.data]


def total_in_a_loop():
    """The loop adds x twice. It gets the handle as an operand."""

    def ports():
        return [Tensor("int32", (1,)), Tensor("resource"), Tensor("float32", (3,))]

    test, goes_on = ports(), Tensor("bool", (1,))
    condition = test, [Operator("LESS", [test[0], constant([2])], [goes_on])], [goes_on]
    step, counted = ports(), Tensor("int32", (1,))
    count = Operator("ADD", [step[0], constant([1])], [counted], options("Add"))
    body = step, [count, *adding(*step[1:])[1]], [counted, *step[1:]]
    x, y, (total, made) = fed([1, 2, 4], "float32"), Tensor("float32", (3,)), handle()
    table = options("While", condSubgraphIndex=2, bodySubgraphIndex=3)
    loop = Operator("WHILE", [constant([0]), total, x], ports(), table)
    main = [x], [CALL_ONCE, made, loop, Operator("READ_VARIABLE", [total], [y])], [y]
    return describe(main, initialiser(), condition, body), [x.data]


def total_in_a_branch():
    """One branch adds x, through a handle of its own. The first flag chooses."""
    taken, skipped, (inner, inner_made) = Tensor("float32", (3,)), Tensor("float32", (3,)), handle()
    added, operators = adding(inner, taken)
    branches = ([taken], [inner_made, *operators], [added]), ([skipped], [], [skipped])
    flags, flag = fed([True, False], "bool"), Tensor("bool", (1,))
    x, (total, made) = fed([1, 2, 4], "float32"), handle()
    chosen, y = Tensor("float32", (3,)), Tensor("float32", (3,))
    main = [
        CALL_ONCE,
        made,
        Operator("GATHER", [flags, constant([0])], [flag], options("Gather")),
        Operator(
            "IF", [flag, x], [chosen], options("If", thenSubgraphIndex=2, elseSubgraphIndex=3)
        ),
        Operator("READ_VARIABLE", [total], [y]),
    ]
    return describe(([flags, x], main, [chosen, y]), initialiser(), *branches), [flags.data, x.data]


def growing_history():
    x, (history, made) = fed([1, 2], "float32"), handle()
    before, after, shape = Tensor("float32"), Tensor("float32"), Tensor("int32", (1,))
    operators = [
        Operator("READ_VARIABLE", [history], [before]),
        Operator("CONCATENATION", [before, x], [after], options("Concatenation")),
        Operator("SHAPE", [before], [shape], options("Shape", outType=2)),
        Operator("ASSIGN_VARIABLE", [history, after], []),
    ]
    return describe(([x], [CALL_ONCE, made, *operators], [after, shape]), initialiser()), [x.data]


RESOURCE_MODELS = [running_total, total_in_a_loop, total_in_a_branch]


@pytest.mark.parametrize("make", RESOURCE_MODELS)
def test_resource_variables(make):
    assert_agrees(*make())


def test_a_variable_that_grows():
    described, (x,) = growing_history()
    step = anyop.compile(anyop.load(pack(described)), "portable").stream()
    step(x)
    history, length = outputs(step(x + 2))
    assert (history.tolist(), length.tolist()) == ([1, 1, 1, 1, 2, 3, 4], [5])


@pytest.mark.parametrize(
    "convert",
    [
        default_pipeline(),
        MixedPrecision(samples={"t0": np.float32([1, 2, 4])}),
        lambda graph: pickle.loads(pickle.dumps(graph)),
    ],
)
def test_a_graph_keeps_its_variables(convert):
    described, inputs = running_total()
    content = pack(described)
    assert_streams_agree(convert(anyop.load(content)), content, shuffled(inputs))


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("name", ["SVDF-plain-int8", "UNIDIRECTIONAL_SEQUENCE_LSTM-plain-float32"])
def test_a_saved_model_keeps_its_variables(name, native, tmp_path):
    described, inputs = chain(CASES[name](0))
    content = pack(described)
    anyop.save(anyop.load(content), tmp_path / "saved.onnx", native=native)
    graph = anyop.load(tmp_path / "saved.onnx")
    assert_streams_agree(graph, content, shuffled(inputs))
    assert not graph.metadata


def test_another_runtime_can_carry_a_saved_state(tmp_path):
    described, (x,) = running_total()
    anyop.save(anyop.load(pack(described)), tmp_path / "saved.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "saved.onnx")
    (state,) = session.run(["total.next"], {"t0": x})
    assert session.run(None, {"t0": x, "total": state})[0].tolist() == [3, 5, 9]


@pytest.mark.parametrize(
    ("entry", "error", "message"),
    [
        ("[", FormatError, "is damaged"),
        ('{"version": 2}', UnsupportedError, "version 2 of their format"),
        ('{"version": 1, "next": {"total": "y"}}', FormatError, "that the model does not have"),
    ],
)
def test_saved_variables_that_cannot_be_read(entry, error, message):
    model = write_model(anyop.load(pack(running_total()[0])))
    model.metadata_props[0].value = entry
    with pytest.raises(error, match=message):
        anyop.load(model)


def test_a_variable_goes_by_its_name_and_is_no_weight():
    described, (x,) = running_total()
    model = anyop.compile(anyop.load(pack(described)), "numpy")
    step = model.stream(initial={"total": np.float32([10, 20, 30])})
    assert outputs(step(x))[0].tolist() == step.state["total"].tolist() == [11, 22, 34]
    assert not model.params
    assert_all_same(outputs(model.apply({}, {"t0": x})), run_litert(pack(described), [x]))


def test_a_variable_that_nothing_assigns():
    described, _ = running_total()
    del described.subgraphs[0].operators[0]
    with pytest.raises(UnsupportedError, match="neither CALL_ONCE nor this signature assigns"):
        anyop.load(pack(described))


def test_a_state_must_be_a_variable():
    operator = CASES["SVDF-plain-float32"](0)
    operator.inputs[4].fields = {}
    with pytest.raises(FormatError, match="its state 't4' is not a variable tensor"):
        anyop.load(pack(chain(operator)[0]))
