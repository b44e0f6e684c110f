"""What `anyop bench` says of where the time goes."""

import json
from pathlib import Path

import numpy as np
import pytest

import anyop
from tests.backends.samples import load, real


def save_a_loop(turns):
    graph = load(
        """g (float[4, 8] x) => (y) {
            [repeat] y = Loop <body = b (int64 i, bool go, float[4, 8] a) => (bool go, c) {
                [mix] mixed = MatMul (a, w)
                total = ReduceSum <keepdims = 0> (mixed)   is_positive = Less (zero, total)
                [choose] c = If <
                    then_branch = t () => (d) { [squash] d = Softmax (mixed) },
                    else_branch = e () => (d) { [squash_too] d = Softmax (mixed) }
                > (is_positive)
            }> (turns, , x)
        }""",
        w=abs(real(8, 8)),
        zero=np.float32(0),
        turns=np.int64(turns),
    )
    anyop.save(graph, "loop.onnx")
    np.save("ones.npy", np.ones((4, 8), np.float32))


def figures(cli, *arguments):
    status, text = cli("bench", *arguments, "--seconds", "0", "--json", "-")
    assert status == 0
    return json.loads(text)


def rows_under(title, text):
    return text.partition(title)[2].partition("\n\n")[0].splitlines()[3:]


def test_it_ends_with_totals_and_the_ten_slowest_nodes(cli):
    chain = " ".join(f"x{i + 1} = Softmax <axis = {i % 2}> (x{i})" for i in range(14))
    anyop.save(
        load(f"g (float[4, 8] x0) => (y) {{ {chain} y = MatMul (x14, w) }}", w=real(8, 3)),
        "long.onnx",
    )
    status, text = cli("bench", "long.onnx", "--seconds", "0")
    totals = {row.split()[0]: row.split()[1:3] for row in rows_under("Totals by op:", text)}
    assert (status, totals) == (0, {"Softmax": ["rows", "14"], "MatMul": ["gemm", "1"]})
    slowest = rows_under("The slowest nodes:", text)
    times = [float(next(cell for cell in row.split() if "." in cell)) for row in slowest]
    assert len(times) == 10 and times == sorted(times, reverse=True)
    assert text.count("float32[") == 10
    assert cli("bench", "long.onnx", "--seconds", "0", "--all").text.count("float32[") == 25


def test_json_has_every_node_and_why_one_has_no_kernel(cli):
    status, text = cli("bench", "model.onnx", "--seconds", "0", "--json", "times.json")
    found = json.loads(Path("times.json").read_text())
    assert status == 0 and "Totals by op" in text
    assert found.keys() == figures(cli, "model.onnx").keys()
    (mirror,) = (node for node in found["nodes"] if node["kernel"] == "portable")
    assert mirror["names"] == ["mirror"] and "longer than the axis" in mirror["reason"]
    for key in "seconds", "flops":
        by_op, by_node = (sum(each[key] for each in found[part]) for part in ("ops", "nodes"))
        assert by_op == pytest.approx(by_node)
    assert found["flops"] == 2 * 3 * 3 * 4 * 6


def test_json_does_not_replace_the_model(cli):
    status, text = cli("bench", "model.onnx", "--json", "model.onnx")
    assert status == 1 and "this is also an input" in text


@pytest.mark.parametrize("backend", ["numpy", "portable"])
@pytest.mark.parametrize("turns", [3, 20])
def test_it_looks_inside_control_flow(cli, backend, turns):
    save_a_loop(turns)
    nodes = figures(cli, "loop.onnx", "ones.npy", "--backend", backend)["nodes"]
    by_op = {node["op"]: node for node in nodes}
    assert [node["op"] for node in nodes if node["kernel"] == "control"] == ["Loop", "If"]
    assert [by_op[op]["calls"] for op in ("Loop", "MatMul", "If", "Softmax")] == [1, *[turns] * 3]
    assert [label.split()[0] for label in by_op["Softmax"]["within"]] == ["Loop", "If"]
    assert by_op["MatMul"]["flops"] == turns * 2 * 4 * 8 * 8
    assert all(node["seconds"] > 0 for node in nodes if node["kernel"] != "control")


def test_a_node_in_a_loop_is_named_after_it(cli):
    save_a_loop(3)
    text = cli("bench", "loop.onnx", "ones.npy", "--seconds", "0").text
    assert "Loop 'repeat' > mix (x3)" in text and "No node ran its portable body." in text


def test_a_node_whose_sizes_depend_on_the_data_has_a_reason_too(cli):
    anyop.save(load("g (float[4] x) => (y) { [once] y = Unique (x) }"), "unique.onnx")
    assert "(Unique has no kernel)" in cli("bench", "unique.onnx", "--seconds", "0").text
