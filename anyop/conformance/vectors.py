"""Cases as test vectors in ONNX's test-data layout, for a device that has no Python.

vectors.json            the settings, and each case with its folder or the reason it has none
Conv-small-3/
    model.onnx
    tolerances.json     for each result, the file with its value and how far it may be off
    test_data_set_0/    input_K.pb and output_K.pb; the device adds result_K.pb or error.txt
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from onnx import OptionalProto, SequenceProto, TensorProto, numpy_helper

from ..formats.files import read_file, write_file
from ..formats.onnx.tensors import TensorReader, write_tensor
from ..framework import DType, OptionalType, SequenceType, Type
from ..framework.errors import AnyopError, FileError, UnsupportedError
from .case import Case
from .documents import check_text, check_version, file_stem, make_folder, reading
from .judge import Outcome, Verdict, compare
from .known import Known
from .oracles import map_tensors
from .results import Report, Result
from .selection import Selection
from .standard import standard_model
from .subjects import Float64
from .tolerance import Expected, round_to, widen
from .worker import About

VERSION = 1
_INDEX, _TOLERANCES, _ERROR = "vectors.json", "tolerances.json", "error.txt"
_MESSAGES = {"tensor": TensorProto, "sequence": SequenceProto, "optional": OptionalProto}
_LONGEST_ERROR = 2000  # characters of a device's message that a report keeps


def export(
    root: Path, selection: Selection, ops: Iterable[str], opset: int | None
) -> list[dict[str, str]]:
    """Write the cases of `ops`, and return what the index says of each."""
    make_folder(root)
    if any(root.iterdir()):
        hint = "Name a new one, so that no earlier result is taken for that of a new case."
        raise FileError("this folder is not empty", hint=hint).at(str(root))
    listed = []
    for entry in (entry for op in ops for entry in selection.entries(op)):
        case, stem = entry.make(), file_stem(entry.name)
        fields = {"name": entry.name, "fingerprint": case.fingerprint}
        stems = (f"{stem}-{number}" if number else stem for number in count())
        folder = next(root / each for each in stems if not (root / each).exists())
        try:
            _write_case(case, folder, opset)
            listed.append(fields | {"folder": folder.name})
        except UnsupportedError as error:
            listed.append(fields | {"unsupported": error.args[0]})
    settings = {"seed": selection.seed, "examples": selection.examples, "share": selection.share}
    _write_json(root / _INDEX, settings | {"cases": listed})
    return listed


def _write_case(case: Case, folder: Path, opset: int | None) -> None:
    model = standard_model(case.graph, opset)
    make_folder(folder)
    write_file(folder / "model.onnx", model.SerializeToString(), sync=False)
    runs = enumerate((case, *case.later))
    fields = {
        "outputs": [_kind(value.type) for value in case.graph.outputs.values()],
        "data_sets": [_write_data_set(run, folder / f"test_data_set_{n}") for n, run in runs],
    }
    _write_json(folder / _TOLERANCES, fields)


@np.errstate(all="ignore")
def _write_data_set(case: Case, folder: Path) -> dict[str, Any]:
    """Returns its part of the file of tolerances."""

    def write(name: str, x: Any, kind: str = "tensor", port: str = "") -> str:
        write_file(folder / name, _message(x, kind, port).SerializeToString(), sync=False)
        return name

    def described(expected: Expected, label: str, stored: str = "") -> dict[str, Any]:
        """`stored` is a file that has the very value already."""
        dtype, value, tolerance = expected
        return {
            "dtype": dtype.name,
            "value": stored or write(f"value_{label}.pb", value),
            "tolerance": write(f"tolerance_{label}.pb", tolerance) if tolerance.any() else 0,
        }

    make_folder(folder)
    for k, value in enumerate(case.graph.inputs):
        write(f"input_{k}.pb", case.inputs[value.name], _kind(value.type), value.name)
    rounded = [round_to(each.value, each.dtype).astype(each.dtype.numpy) for each in case.expected]
    stored = {}
    outputs = zip(case.graph.outputs.items(), _grouped(case, rounded), strict=True)
    for k, ((name, value), y) in enumerate(outputs):
        stored[id(y)] = write(f"output_{k}.pb", y, _kind(value.type), name)
    listed = []
    for k, (each, y) in enumerate(zip(case.expected, rounded, strict=True)):
        is_precise = np.array_equal(widen(y), each.value, equal_nan=True)
        listed.append(described(each, str(k), stored.get(id(y), "") if is_precise else ""))
    excused = {
        caveat: [described(each, f"{k}_{file_stem(caveat)}") for k, each in enumerate(allowed)]
        for caveat, allowed in case.excused.items()
    }
    return {"expected": listed, "excused": excused}


def _grouped(case: Case, tensors: Sequence[np.ndarray]) -> list[Any]:
    """`tensors` as the graph's outputs. Only a run tells how many a sequence or optional holds."""
    if all(_kind(value.type) == "tensor" for value in case.graph.outputs.values()):
        return list(tensors)
    left = iter(tensors)
    return [
        map_tensors(lambda _: next(left), y) for y in Float64().prepare(case.graph)(case.inputs)
    ]


def _kind(type: Type) -> str:
    if isinstance(type, SequenceType):
        return "sequence"
    return "optional" if isinstance(type, OptionalType) else "tensor"


def _message(x: Any, kind: str, name: str) -> TensorProto | SequenceProto | OptionalProto:
    if kind == "sequence":
        return numpy_helper.from_list(x, name, SequenceProto.TENSOR)
    if kind == "optional":
        return numpy_helper.from_optional(x, name)
    return write_tensor(np.asarray(x), name)


def _write_json(path: Path, fields: dict[str, Any]) -> None:
    write_file(path, json.dumps({"version": VERSION} | fields, indent=1).encode(), sync=False)


def judge_vectors(
    root: Path, device: str, caveats: Collection[str], known: Sequence[Known]
) -> Report:
    """The verdicts on the results that `device` has written into an exported folder."""
    about = About(f"the results in {root.resolve().name}", tuple(sorted(caveats)))
    with reading(root / _INDEX, "the index from `anyop conform --export`") as content:
        fields = json.loads(content)
        check_version(fields, VERSION)
        report = Report(fields["seed"], fields["examples"], {device: about}, machine={})
        report.share = float(fields["share"])
        for case in fields["cases"]:
            check_text(**case)
            if "unsupported" in case:
                outcome = Outcome(Verdict.UNSUPPORTED, case["unsupported"])
            else:
                outcome = _judge_case(root / case["folder"], caveats)
            result = Result.of(device, case["name"], case["fingerprint"], outcome, known)
            report.results.append(result)
    return report


def _judge_case(folder: Path, caveats: Collection[str]) -> Outcome:
    """The first data set that does not pass decides."""
    if not folder.exists():
        return Outcome(Verdict.UNSUPPORTED, "there is no result")
    outcomes = []
    with reading(folder / _TOLERANCES, "a file of tolerances") as content:
        fields = json.loads(content)
        check_version(fields, VERSION)
        messages = [_MESSAGES[kind] for kind in fields["outputs"]]
        for number, allowed in enumerate(fields["data_sets"]):
            data_set = folder / f"test_data_set_{number}"
            outcome = _judge_data_set(data_set, messages, allowed, caveats)
            if outcome.verdict is not Verdict.PASS:
                return outcome.in_run(number + 1)
            outcomes.append(outcome)
        return outcomes[0]._replace(worst=max(each.worst for each in outcomes))


def _judge_data_set(
    folder: Path, messages: Sequence[Any], allowed: dict[str, Any], caveats: Collection[str]
) -> Outcome:
    paths = {folder / f"result_{k}.pb": message for k, message in enumerate(messages)}
    try:
        if (error := folder / _ERROR).exists():
            text = read_file(error).decode(errors="replace").strip()[:_LONGEST_ERROR]
            return Outcome(Verdict.CRASH, f"{error}: {text}")
        results = [y for path in paths if path.exists() for y in _read_tensors(path, paths[path])]
    except AnyopError as damage:
        return Outcome(Verdict.CRASH, str(damage))
    if not all(path.exists() for path in paths):
        return Outcome(Verdict.UNSUPPORTED, "there is no result")

    def array(name: str) -> np.ndarray:
        return widen(*_read_tensors(folder / name, TensorProto))

    def expected(entry: dict[str, Any]) -> Expected:
        value, tolerance = array(entry["value"]), entry["tolerance"]
        tolerance = array(tolerance) if isinstance(tolerance, str) else float(tolerance)
        return Expected(DType[entry["dtype"]], value, np.broadcast_to(tolerance, value.shape))

    excused = [list(map(expected, each)) for k, each in allowed["excused"].items() if k in caveats]
    outcome = compare(results, list(map(expected, allowed["expected"])), excused)
    if outcome.verdict is Verdict.PASS:
        return outcome
    return outcome._replace(detail=f"{folder}: {outcome.detail}")


def _read_tensors(path: Path, message: Any) -> list[np.ndarray]:
    with reading(path, f"an ONNX {message.__name__}") as content:
        return list(map(TensorReader().dense, _tensors_in(message.FromString(content))))


def _tensors_in(message: TensorProto | SequenceProto | OptionalProto) -> Sequence[TensorProto]:
    if isinstance(message, TensorProto):
        return [message]
    if isinstance(message, SequenceProto):
        return list(message.tensor_values)
    if message.HasField("tensor_value"):
        return [message.tensor_value]
    return list(message.sequence_value.tensor_values)
