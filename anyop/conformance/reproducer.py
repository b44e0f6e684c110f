"""A case as one file: a zip archive of its model, its inputs and what has to come out."""

from __future__ import annotations

import json
import shlex
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from ..formats import load
from ..formats.files import write_file
from ..formats.onnx.save import write_model
from ..framework import DType
from ..framework.errors import UnsupportedError
from .case import Case
from .documents import check_version, file_stem, make_folder, reading
from .oracles import element_dtype, map_tensors
from .tolerance import Expected, widen

VERSION = 2  # version 1 had a single run


def write_reproducer(case: Case, folder: Path, backend: str, name: str) -> str:
    """Save `case` in `folder`, and return the command that replays it."""
    content = BytesIO()
    with ZipFile(content, "w", ZIP_DEFLATED) as archive:

        def add(x: np.ndarray) -> str:
            with archive.open(key := f"{len(archive.namelist())}.npy", "w") as member:
                # The .npy format has no names for the narrow types.
                np.save(member, widen(x) if DType.of(x.dtype).is_narrow else x)
            return key

        def listed(expected: list[Expected]) -> list[list[str]]:
            return [[each.dtype.name, add(each.value), add(each.tolerance)] for each in expected]

        def described(run: Case) -> dict[str, Any]:
            return {
                "inputs": [map_tensors(add, run.inputs[value.name]) for value in case.graph.inputs],
                "expected": listed(run.expected),
                "excused": {caveat: listed(each) for caveat, each in run.excused.items()},
            }

        runs = [described(run) for run in (case, *case.later)]
        fields = {"version": VERSION, "memory": case.memory, "runs": runs}
        archive.writestr("case.json", json.dumps(fields, indent=1))
        archive.writestr("native.onnx", write_model(case.graph, native=True).SerializeToString())
        with suppress(UnsupportedError):  # for a report to those who do not have anyop
            archive.writestr("standard.onnx", write_model(case.graph).SerializeToString())
    make_folder(folder)
    path = folder / f"{file_stem(f'{backend} {name}')}.zip"
    write_file(path, content.getvalue())
    return shlex.join(["anyop", "conform", "--backend", backend, "--replay", str(path)])


def read_reproducer(path: Path) -> Case:
    with reading(path, "a reproducer") as content, ZipFile(BytesIO(content)) as archive:
        fields = json.loads(archive.read("case.json"))
        check_version(fields, VERSION)

        def array(key: str, dtype: DType | None = None) -> np.ndarray:
            loaded = np.load(BytesIO(archive.read(key)), allow_pickle=False)
            return np.asarray(loaded, dtype.numpy if dtype else None)

        def expected(listed: Any) -> list[Expected]:
            return [Expected(DType.of(dtype), array(a), array(b)) for dtype, a, b in listed]

        def read_run(run: Any) -> Case:
            inputs = {
                value.name: map_tensors(lambda key, v=value: array(key, element_dtype(v)), keys)
                for value, keys in zip(graph.inputs, run["inputs"], strict=True)
            }
            excused = {caveat: expected(each) for caveat, each in run["excused"].items()}
            return Case(graph, inputs, expected(run["expected"]), excused, fields["memory"])

        graph = load(archive.read("native.onnx"))
        first, *later = map(read_run, [fields] if fields["version"] == 1 else fields["runs"])
        return replace(first, later=later)
