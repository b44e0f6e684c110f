"""Every code block of the manual. CONTRIBUTING.md says how to write one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError

from tests.docs.furniture import furnish
from tests.docs.pages import PAGES, ROOT, blocks
from tests.docs.reader import follow


@pytest.fixture(scope="module")
def kernel_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


def fetch_the_tutorials_model():
    try:
        for name in "onnx/model.onnx", "tokenizer.json":
            hf_hub_download("Xenova/all-MiniLM-L6-v2", name)
    except LocalEntryNotFoundError:
        pytest.skip("the tutorial's model cannot be downloaded here")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_a_reader_can_follow(page, tmp_path, kernel_cache):
    if page.stem == "tutorial":
        fetch_the_tutorials_model()
    furnish(tmp_path, page)
    site = tmp_path / "site"
    settings = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(map(str, (tmp_path, site, ROOT))),
        "ANYOP_CACHE": str(kernel_cache),
        "COLUMNS": "100",
        # pip installs only what is on disk, and only into the scratch folder.
        "PIP_TARGET": str(site),
        "PIP_NO_INDEX": "1",
        "PIP_NO_DEPS": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one the other way round
    }
    command = [sys.executable, "-m", "tests.docs.reader", page]
    ran = subprocess.run(
        command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
    )
    assert ran.returncode == 0, f"{ran.stdout.splitlines()[-1:]}\n{ran.stderr}"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```c\nint x;\n```", "knows how to run this c block"),
        ("```text\nsaid by nothing\n```", "knows how to run this text block"),
        ("```sh\ntrue\n```", "knows how to run: true"),
        ("```sh\nmake nothing\n```", "make nothing"),
        ('```sh\npip install ".[nothing]"\n```', "nothing"),
        ("```sh\npytest tests/nothing\n```", "tests/nothing"),
        ("```sh\ncp nothing here\n```", "cp nothing"),
        ("```python\nprint(1)\n```\n\n```text\n2\n```", "but it prints"),
        ("```python\n# At the end of nothing.py\n```", "not as the page assumes"),
    ],
)
def test_a_wrong_or_unknown_block_fails(text, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (page := tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError, match=complaint):
        follow(page)
