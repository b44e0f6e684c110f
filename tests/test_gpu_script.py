"""`python -m benchmarks.gpu`, as far as a machine without a GPU can run it."""

import json
import os

from benchmarks.gpu.__main__ import main


def statuses(path):
    _, *rows = map(json.loads, path.read_text().splitlines())
    return [row["status"] for row in rows]


def test_a_part_can_be_rehearsed(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    assert not main(["conform-torch", "--rehearse", "--out", str(tmp_path)])
    assert statuses(tmp_path / "conform-torch.jsonl") == ["ok"]


def test_a_check_that_runs_out_of_time_fails_and_the_run_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    assert main(["arrays", "bits", "--rehearse", "--limit", "0.1", "--out", str(tmp_path)])
    for part in "arrays", "bits":
        assert set(statuses(tmp_path / f"{part}.jsonl")) == {"failed"}
