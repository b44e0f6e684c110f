"""Whatever a model calls its tensors, nodes and dimensions stays text, wherever it goes."""

from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import llvmlite.binding
import numpy as np
import pytest
from markdown_it import MarkdownIt

import anyop
from anyop.backends.cupy.kernels.source import source_of
from anyop.backends.numpy.native import loader
from anyop.conformance import pages
from anyop.conformance.case import Case
from anyop.conformance.judge import Verdict
from anyop.conformance.reproducer import write_reproducer
from anyop.conformance.results import Report, Result
from anyop.conformance.worker import About
from anyop.framework import Builder, DType, TensorType
from anyop.ops.activation import Relu
from anyop.ops.convolution import Conv
from anyop.ops.elementwise import Exp
from anyop.ops.normalization import Softmax
from anyop.ops.pooling import MaxPool
from tests.backends.cupy.emulator import DEVICE

NAME = "../[red][/x]:smile:\x1b[2J\x9b\r\u202e\0<script>\"'&|`a` *b* _c_ [d](e)*/;\nFORGED"
X = np.ones((1, 4, 6, 6), np.float32)


def network():
    build = Builder()
    y = build.input(f"in{NAME}", TensorType(DType.float32, (NAME, 4, 6, 6)))
    weight = build.constant(np.ones((4, 4, 1, 1), np.float32))
    weight.name = f"weight{NAME}"
    for i, op in enumerate([Conv(), Relu(), MaxPool(kernel=(2,)), Exp(), Softmax(axis=1)]):
        y = build.node(op, [y] if i else [y, weight], (f"{i}{NAME}",)).output
        y.name = f"tensor{i}{NAME}"
    return build.finish({NAME: y}, NAME)


def tags(page):
    found, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.add(tag)
    parser.feed(page)
    return found


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("run odd.onnx --random --top 1 -o out.npz", 0),
        ("run odd.onnx", 1),
        ("run odd.onnx x.npy", 1),
        ("bench odd.onnx --seconds 0", 0),
        ("inspect odd.onnx", 0),
        ("optimize odd.onnx --precision float16 --shape 1x4x6x6", 0),
        ("diff odd.onnx", 0),
    ],
)
def test_in_the_terminal(cli, command, status):
    anyop.save(network(), "odd.onnx")
    ended = cli(*command.split())
    assert ended.status == status and "[red][/x]:smile:\\x1b[2J" in ended.text
    assert all(
        line.isprintable() and not line.startswith("FORGED") for line in ended.text.split("\n")
    )


def test_in_an_archive_that_feeds_another_model(cli):
    build = Builder()
    x = build.input("x", TensorType(DType.float32, X.shape))
    anyop.save(build.finish({f"in{NAME}": build(Relu(), x)}), "first.onnx")
    anyop.save(network(), "odd.onnx")
    assert "is called 'in..%2F" in cli("run", "first.onnx", "--random", "-o", "y.npz").text
    assert cli("run", "odd.onnx", "y.npz").status == 0


def test_in_the_page_of_a_diff(cli):
    model = "<i>\udcff.onnx"  # a file name that is not UTF-8
    anyop.save(network(), model)
    assert cli("diff", model, "--html", "page.html").status == 0
    page = Path("page.html").read_text("utf-8")
    assert "&lt;script&gt;" in page and not {"script", "i"} & tags(page)


def test_in_the_names_of_reproducers(tmp_path):
    case = Case(network(), {f"in{NAME}": X}, [])
    names = [NAME, "/x", "..", "层一", "层二", "a" * 300 + "1", "a" * 300 + "2"]
    for name in names:
        write_reproducer(case, tmp_path / "failures", "../numpy", name)
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [path.parent.name for path in written] == ["failures"] * len(names)
    assert all(path.name.startswith("numpy") and path.name.isprintable() for path in written)


@pytest.fixture
def report():
    result = Result(NAME, f"Conv/{NAME}", Verdict.WRONG, NAME, graph=NAME, replay=NAME)
    return Report(0, 1, {NAME: About(NAME, (NAME,))}, {"cpu": NAME}, [result], [NAME])


def test_in_the_matrix_page(report):
    page = pages.matrix_page(report)
    assert "&lt;script&gt;" in page and "script" not in tags(page) and "\x1b" not in page


def test_in_junit(report):
    suite = ElementTree.fromstring(pages.junit(report).encode()).find("testsuite")
    assert "\\x1b[2J" in suite.get("name") and "<script>" in suite.find("testcase/failure").text


def test_in_markdown(report):
    page = MarkdownIt().enable("table").render(pages.markdown(report))
    assert tags(page) == {"p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    assert page.count("<strong>") == 2  # the titles of the tables
    assert page.count("<tr>") == 4 and page.count("|`a` *b* _c_ [d](e)*/; FORGED") == 5


def test_none_reaches_llvm(monkeypatch):
    sources, parse = [], llvmlite.binding.parse_assembly
    monkeypatch.setattr(
        llvmlite.binding, "parse_assembly", lambda text: sources.append(text) or parse(text)
    )
    monkeypatch.setattr(loader, "_known", {})
    loader.compile_kernel.cache_clear()
    anyop.compile(network(), "numpy", threads=1)(X)
    assert sum("define" in source for source in sources) >= 3
    assert not any(word in source for source in sources for word in ("FORGED", "smile"))


def test_none_reaches_cuda(emulated, monkeypatch):
    kernels = []
    monkeypatch.setattr(DEVICE, "wanted", kernels)  # they are collected, and not built
    anyop.compile(network(), emulated.backend)(X)
    source = source_of(kernels)
    assert len(kernels) >= 3 and "FORGED" not in source and "smile" not in source
