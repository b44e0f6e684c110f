import json
import re
import shlex
import sys
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from anyop.cli.app import app
from anyop.conformance.reproducer import write_reproducer
from anyop.conformance.suite import entries
from anyop.framework.errors import AnyopError

MOODY = "tests.conformance.faults:Moody"
KNOWN = f'version = 1\n[[failure]]\nbackend = "{MOODY}"\ncase = "Round"\nreason = "Ties."\n'


def conform(*arguments):
    return CliRunner().invoke(app, ["conform", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with space")
    kinds = ("json", "html", "junit", "markdown", "failures")
    files = [f"--{kind}={folder / kind}" for kind in kinds]
    ops = ("--ops", "abs,Exp", "--ops", "Round,Neg*")
    return folder, conform("-b", f"portable,{MOODY}", *ops, "--examples", 1, *files)


def test_a_failure_sets_the_exit_status_and_replays_with_one_command(run):
    _, result = run
    assert result.exit_code == 1
    (command,) = (line for line in result.output.splitlines() if "Round-special" in line)
    _, _, *arguments = shlex.split(command)
    replayed = conform(*arguments)
    assert replayed.exit_code == 1 and "it gave 1.0, not 0.0" in replayed.output
    assert conform("-b", "portable", *arguments[2:]).exit_code == 0


def test_the_reports_agree(run):
    folder, _ = run
    report = json.loads((folder / "json").read_text())
    assert report["seed"] == 0 and {"cpu", "numpy"} <= report["machine"].keys()
    verdicts = [each["verdict"] for each in report["results"] if each["backend"] == MOODY]
    suite = ElementTree.parse(folder / "junit").find(f"testsuite[@name='{MOODY}']")
    for attribute, verdict in [
        ("failures", "wrong"),
        ("errors", "crash"),
        ("skipped", "unsupported"),
    ]:
        assert int(suite.get(attribute)) == verdicts.count(verdict) > 0
    assert "| Abs | exact | crash 4/4 |" in (folder / "markdown").read_text()
    assert re.search(r"\| Exp \| \S+ \| declined (\d+)/\1 \|", (folder / "markdown").read_text())
    page = (folder / "html").read_text()
    assert "&lt;b&gt;no&lt;/b&gt;" in page and "<b>no" not in page and "http" not in page


def test_compare_shows_where_two_runs_differ(run, tmp_path):
    ours, theirs = run[0] / "json", tmp_path / "theirs.json"
    assert conform("--compare", ours, ours).exit_code == 0
    report = json.loads(ours.read_text())
    first, second, third, *_ = (each for each in report["results"] if each["digest"])
    first["digest"], second["verdict"], third["fingerprint"] = "0", "timeout", "0"
    theirs.write_text(json.dumps(report))
    result = conform("--compare", ours, theirs)
    assert result.exit_code == 1
    assert "different bits" in result.output and "pass against timeout" in result.output
    assert "2 of 31 cases differ; 2 are in only one of the runs" in result.output


def test_a_backend_that_declines_everything_fails(tmp_path):
    arguments = ("-b", MOODY, "--examples", 1, "--junit", tmp_path / "junit")
    result = conform(*arguments, "--ops", "Exp")
    assert result.exit_code == 1 and "declined all of its" in result.output
    assert ElementTree.parse(tmp_path / "junit").find("testsuite/testcase/failure") is not None
    assert conform(*arguments, "--ops", "Exp,Sqrt").exit_code == 0
    write_reproducer(next(entries("Exp")).make(), tmp_path, "some", "case")
    assert conform("-b", MOODY, "--replay", tmp_path / "some-case.zip").exit_code == 1


def test_graphs_are_not_asked_for_in_vain():
    with pytest.raises(AnyopError, match="--ops leaves out the graphs"):
        conform("--ops", "Relu", "--graphs", 100)


def test_known_failures_are_strict(tmp_path):
    known = tmp_path / "known.toml"
    arguments = ("-b", MOODY, "--ops", "Round,Sqrt", "--examples", 1, "--known", known)
    known.write_text(KNOWN, "utf-8-sig", newline="\r\n")
    assert conform(*arguments).exit_code == 0
    known.write_text(KNOWN + KNOWN.partition("\n")[2].replace("Round", "Sqrt/sweep"))
    result = conform(*arguments)
    assert result.exit_code == 1 and "Sqrt/sweep is listed as a known failure" in result.output


@pytest.mark.parametrize(
    ("option", "content", "message"),
    [
        ("--known", KNOWN.replace("Ties.", " "), "has no reason"),
        ("--known", KNOWN.replace('reason = "Ties."', ""), "reason"),
        ("--known", KNOWN.replace("Round", "Rund"), "does not start with the name of an op"),
        ("--known", KNOWN.replace("failure", "failures"), "it has a key 'failures'"),
        ("--known", KNOWN.replace("= 1", "= 2"), "it has version 2"),
        ("--known", KNOWN.replace("[[failure]]", "[failure]"), "not a list"),
        ("--known", KNOWN.replace(f'"{MOODY}"', "[1]"), r"its backend is \[1\], not text"),
        ("--known", "", "'version' is missing"),
        ("--replay", "text", "this is not a reproducer"),
        ("--compare", "[" * 100_000, "this is not a report"),
        ("--compare", "[]", "this is not a report"),
        ("--compare", '{"version": 2}', "it has version 2"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_files_are_refused(option, content, message, tmp_path):
    path = tmp_path / "file"
    path.write_text(content)
    with pytest.raises(AnyopError, match=message):
        conform(option, *[path] * (1 + (option == "--compare")))


def test_compare_makes_one_page_of_many_runs_in_which_declining_is_no_difference(run, tmp_path):
    report = json.loads((run[0] / "json").read_text())
    exact = next(each for each in report["results"] if each["digest"])
    paths = [tmp_path / f"{name}.json" for name in ("x86", "<arm>", "windows")]
    paths[0].write_text(json.dumps(report))
    exact.update(verdict="unsupported", digest="")
    paths[1].write_text(json.dumps(report))
    assert conform("--compare", *paths[:2]).exit_code == 0
    exact.update(verdict="pass", digest="other")
    paths[2].write_text(json.dumps(report))
    result = conform("--compare", *paths, "--html", tmp_path / "page.html")
    assert result.exit_code == 1 and "1 of 32 cases differ" in result.output
    page = (tmp_path / "page.html").read_text()
    assert page.count("differs in 1") == 1 and "&lt;arm&gt;" in page and "<arm>" not in page


def test_a_backend_runs_in_another_python_on_a_share_of_the_cases(tmp_path):
    def cases(*options):
        arguments = ("-b", "portable", "--ops", "Abs", "--json", tmp_path / "json")
        assert conform(*arguments, *options).exit_code == 0
        report = json.loads((tmp_path / "json").read_text())
        return {each["case"] for each in report["results"]}, report["machine"]

    some, machine = cases("--share", 0.2, "--python", shlex.join(["env", sys.executable]))
    assert machine["through"] == "env" and set() < some < cases()[0]
    with pytest.raises(AnyopError, match="could not start"):
        cases("--python", tmp_path / "nothing")
