"""A Scan whose body is one plan runs in one native loop, and any other turn by turn."""

from unittest import mock

import numpy as np
import pytest

import anyop
from anyop.backends.numpy.linked import LinkedCpuPlan
from anyop.framework.errors import InputError
from tests.backends.numpy.guards import guards
from tests.backends.samples import assert_agree, load, real


def scan(body, results="next, other, next"):
    return load(
        f"""g (float[N, 5] h, float[N, 5] c, float[T, N, 5] x, float[5] shift) => (a, b, y) {{
            a, b, y = Scan <num_scan_inputs = 1, body = b (s, t, item) => ({results}) {{
                {body}
            }}> (h, c, x)
        }}""",
        w=real(5, 5) / 3,
    )


def operands(turns, batch=3):
    return real(batch, 5), real(batch, 5), real(batch, turns, 5).swapaxes(0, 1), real(5)


def turns_in_native_loops(graph, inputs):
    spy = mock.patch.object(
        LinkedCpuPlan, "repeat", autospec=True, side_effect=LinkedCpuPlan.repeat
    )
    with spy as repeat, guards("end"):
        got = anyop.compile(graph, "numpy")(*inputs)
    for name, want in anyop.compile(graph, "portable")(*inputs).items():
        assert got[name].shape == want.shape
        assert_agree(got[name], want)
        assert not any(np.shares_memory(got[name], y) for k, y in got.items() if k != name)
    return [call.args[2] for call in repeat.call_args_list]


CELL = """m = MatMul (s, w)   p = Add (m, item)   q = Add (p, shift)   r = Add (q, t)
    next = Tanh (r)   other = Softmax (p)"""


@pytest.mark.parametrize("turns", [1, 2, 7, 700])
@pytest.mark.parametrize("results", ["next, other, next", "other, next, m"])
def test_all_turns_are_one_native_loop(turns, results):
    assert turns_in_native_loops(scan(CELL, results), operands(turns)) == [turns]


@pytest.mark.parametrize(
    ("body", "results"),
    [
        (CELL, "next, next, other"),
        (CELL, "next, t, other"),
        (f"{CELL}  wide = Cast <to = 11> (next)  sine = Sin (wide)", "next, other, sine"),
        (f"{CELL}  one = ReduceMax (next)", "one, other, other"),
    ],
    ids=["one result for two states", "a state that stays", "a portable node", "a new shape"],
)
def test_another_body_runs_turn_by_turn(body, results):
    turns = 1 if "one" in results else 4
    assert turns_in_native_loops(scan(body, results), operands(turns)) == []


def test_a_bad_index_in_a_late_turn_is_reported():
    graph = load(
        """g (float h, int64[T] x) => (last) {
            last = Scan <num_scan_inputs = 1, body = b (s, i) => (next) {
                found = Gather (table, i)   next = Add (s, found)
            }> (h, x)
        }""",
        table=np.float32([1, 2, 4]),
    )
    model, start = anyop.compile(graph, "numpy"), np.zeros((), np.float32)
    assert model(start, np.int64([0, 2, 2, -2]))["last"] == 11
    with pytest.raises(InputError, match="outside axis 0, whose length is 3"):
        model(start, np.int64([0, 2, 3, 1]))
