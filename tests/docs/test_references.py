"""What the manual points at is there."""

import re
from itertools import pairwise

import pytest

from anyop.cli import bench
from anyop.conformance import known, reproducer, results, vectors
from anyop.formats.onnx import native, variables
from anyop.framework.limits import Limit
from anyop.runtime.saved import container
from tests.docs.pages import PAGES, ROOT, prose

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@each_page
def test_relative_links_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub("`[^`]*`", "", prose(page)))
    assert [link for link in links if not resolves(link)] == []


@each_page
def test_the_files_and_make_targets_that_prose_names_exist(page):
    quoted = " ".join(re.findall("`([^`]*)`", prose(page)))
    paths = re.findall(r"(?<![\w/])(?:anyop|tests|benchmarks|examples|docs)/[\w/.*-]+", quoted)
    assert [path for path in paths if not any(ROOT.glob(path))] == []
    targets = set(re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text()))
    assert set(re.findall(r"`make (\w+)", prose(page))) <= targets


@each_page
def test_each_table_has_a_title_and_a_legend(page):
    paragraphs = re.sub(r"<!--.*-->\n", "", prose(page)).split("\n\n")
    for before, paragraph in pairwise(paragraphs):
        if paragraph.startswith("|"):
            assert re.match(r"\*\*.+\*\*\s\S", before), paragraph.partition("\n")[0]


def test_the_environment_variables_are_read_somewhere():
    def variables(paths):
        return {name for p in paths for name in re.findall(r"ANYOP_\w*[A-Z]\b", p.read_text())}

    sources = (p for top in ("anyop", "tests", "benchmarks") for p in (ROOT / top).rglob("*.py"))
    assert variables(PAGES) - variables(sources) <= {limit.variable for limit in Limit}


def test_the_readme_leads_to_every_page():
    linked = {ROOT / path for path in re.findall(r"\]\(([^)#]+)", prose(ROOT / "README.md"))}
    assert set(PAGES) - linked == {ROOT / "README.md"}


def test_the_stored_formats_are_listed_at_their_versions():
    rows = re.findall(r"(?m)^\|.*\| (\d+) \| `(anyop/\S+)` \|$", prose(ROOT / "CONTRIBUTING.md"))
    assert {(ROOT / path, int(version)) for version, path in rows} == {
        (ROOT / f"{module.__name__.replace('.', '/')}.py", module.VERSION)
        for module in (native, variables, known, reproducer, results, vectors, container, bench)
    }
