"""The command as a process, and the commands that only print."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest

import anyop.cli.run
from anyop.cli.terminal import say
from anyop.cli.varied_shapes import varied_shapes
from anyop.framework.errors import FileError

MAIN = "import anyop.cli; anyop.cli.main()"


def start(*arguments, program=MAIN, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([sys.executable, "-c", program, *arguments], **options)


def test_inspect_and_bench_say_which_nodes_have_no_kernel(cli):
    inspected, timed = cli("inspect", "model.onnx"), cli("bench", "model.onnx", "--seconds", "0")
    for status, text in inspected, timed:
        assert status == 0
        assert "These ran their portable bodies: Pad 'mirror' (its padding is longer than" in text
    assert "data_format='NXC'" in inspected.text.partition("After the passes")[2]
    assert "GFLOP/s" in timed.text and "gemm" in timed.text


def test_bench_draws_new_sizes_from_a_range(cli):
    status, text = cli("bench", "model.onnx", "--shape", "2-9x3x4x6", "--seconds", "0")
    assert status == 0 and "With new sizes in 3 calls: mean " in text
    status, text = cli("bench", "model.onnx", "--shape", "9-2x3x4x6")
    assert status == 1 and "the range '9-2' has no sizes" in text


def test_ranges_that_are_written_alike_on_one_axis_agree():
    shapes = varied_shapes(["a-1=1x8-64/8x8-64/8", "mask=1x8-64/8"])
    drawn = [[each.rpartition("=")[2].split("x") for each in next(shapes)] for _ in range(60)]
    assert all(a[1] == mask[1] for a, mask in drawn) and any(a[1] != a[2] for a, _ in drawn)
    assert {int(a[1]) for a, _ in drawn} == set(range(8, 65, 8))
    assert next(shapes)[0].startswith("a-1=1x")


def test_demo_and_backends(cli):
    status, text = cli("demo")
    assert status == 0 and "All agree" in text and text.count("identical") >= 3
    available = [line.split()[:2] for line in cli("backends").text.splitlines()]
    assert ["numpy", "yes"] in available and ["portable", "yes"] in available


@pytest.mark.parametrize(
    "arguments",
    [
        "bench model.onnx --seconds inf",
        "diff model.onnx --tolerance nan",
        "optimize model.onnx --check --tolerance nan",
        "conform --timeout nan",
        "conform --timeout 1e30",
    ],
)
def test_a_number_without_meaning_is_a_usage_error(cli, arguments):
    status, text = cli(*arguments.split())
    assert status == 2 and "Invalid value" in text


def test_a_closed_pipe_costs_neither_the_file_nor_the_status(cli):
    reading, writing = os.pipe()
    os.close(reading)
    process = start("run", "model.onnx", "x.npy", "--top", "3", "-o", "out.npz", stdout=writing)
    os.close(writing)
    assert process.communicate()[1] == "" and process.returncode == 0
    assert Path("out.npz").exists()


def test_windows_calls_a_closed_pipe_an_invalid_argument(monkeypatch, tmp_path):
    with open(tmp_path / "pipe", "w") as file:
        failing = MagicMock(encoding="utf-8", fileno=file.fileno)
        failing.write.side_effect = OSError(errno.EINVAL, "Invalid argument")
        monkeypatch.setattr(sys, "stdout", failing)
        with pytest.raises(FileError, match="Invalid argument"):
            say("lost")
        monkeypatch.setattr(sys, "platform", "win32")
        say("unheard")


def test_a_terminal_without_unicode_gets_escapes(cli):
    Path("labels.txt").write_text("a\nb\n茶", "utf-8")
    arguments = "run", "model.onnx", "x.npy", "--labels", "labels.txt"
    text, errors = start(*arguments, env=os.environ | {"PYTHONIOENCODING": "ascii"}).communicate()
    assert "\\u8336" in text and errors == ""


def test_ctrl_c_ends_quietly(cli):
    program = f"""
import anyop.cli.bench as bench, signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
measure = bench.median_time
bench.median_time = lambda *arguments: print("measuring", flush=True) or measure(*arguments)
{MAIN}
"""
    process = start("bench", "model.onnx", "--seconds", "600", program=program)
    assert process.stdout.readline() == "measuring\n"
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1].strip() == "" and process.returncode == 130


def test_running_out_of_memory_gets_a_message(cli, monkeypatch):
    monkeypatch.setattr(anyop.cli.run, "read_inputs", lambda *_: bytearray(1 << 60))
    status, text = cli("run", "model.onnx")
    assert status == 1 and "not enough memory" in text


@pytest.mark.parametrize(
    ("module", "arguments", "package"),
    [
        ("hypothesis", "conform", "hypothesis"),
        ("hypothesis", "diff model.onnx", "hypothesis"),
        ("PIL", "run model.onnx model.onnx", "pillow"),
        ("jax", "run model.onnx x.npy -b jax", "jax"),
    ],
)
def test_a_missing_extra_is_named(cli, module, arguments, package):
    program = f"import sys; sys.modules[{module!r}] = None; {MAIN}"
    process = start(*arguments.split(), program=program)
    errors = process.communicate()[1]
    assert process.returncode == 1 and f'"{package}>=' in errors and "anyop[" not in errors
    assert "Traceback" not in errors
