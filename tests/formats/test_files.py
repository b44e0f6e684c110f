"""What writing does to the file that was there, and what it leaves when it is cut short."""

import os
import signal
import stat
import subprocess
import sys

import pytest

import anyop
from anyop.formats.files import write_file
from anyop.formats.onnx import save
from anyop.framework import Builder
from anyop.framework.errors import FileError
from tests.formats.onnx.models import normal


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("kept", [0o600, 0o664, 0o755])
def test_a_file_keeps_its_mode(kept, tmp_path):
    (path := tmp_path / "file").touch()
    path.chmod(kept)
    write_file(path, b"new")
    assert (path.read_bytes(), mode(path)) == (b"new", kept)


def test_a_new_file_has_the_usual_mode(tmp_path):
    (tmp_path / "usual").touch()
    write_file(tmp_path / "new", b"")
    assert mode(tmp_path / "new") == mode(tmp_path / "usual")


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_stays_and_its_target_is_written(exists, tmp_path):
    (tmp_path / "far").mkdir()
    link, target = tmp_path / "link", tmp_path / "far" / "target"
    link.symlink_to("far/target")
    if exists:
        target.write_text("old")
    write_file(link, b"new")
    assert link.is_symlink() and target.read_bytes() == b"new"


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with pytest.raises(FileError, match="a device or a pipe"):
        write_file(path, b"new")
    assert path.is_fifo()


def test_the_weights_of_a_private_model_are_private(monkeypatch, tmp_path):
    monkeypatch.setattr(save, "MAX_FILE_BYTES", 5000)
    build, path = Builder(), tmp_path / "out.onnx"
    path.touch(0o600)
    anyop.save(build.finish({"y": build.constant(normal(2000))}), path)
    assert [mode(each) for each in tmp_path.iterdir()] == [0o600, 0o600]


@pytest.mark.parametrize(
    ("mishap", "status"),
    [
        ("os.fsync = lambda _: signal.raise_signal(signal.SIGTERM)", -signal.SIGTERM),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))", 1),
    ],
    ids=["terminated", "no room"],
)
def test_a_write_that_is_cut_short_leaves_only_the_old_file(mishap, status, tmp_path):
    (path := tmp_path / "file").write_text("old")
    program = f"""if True:
        import os, pathlib, resource, signal, sys
        from anyop.formats.files import write_file
        {mishap}
        write_file(pathlib.Path(sys.argv[1]), bytes(100))"""
    finished = subprocess.run([sys.executable, "-Bc", program, path], capture_output=True)
    assert finished.returncode == status, finished.stderr
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"
