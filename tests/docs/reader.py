"""Does what a page says, block by block, in the working folder: python -m tests.docs.reader PAGE"""

import doctest
import io
import re
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

from tests.docs.furniture import given_names
from tests.docs.pages import blocks
from tests.docs.project_commands import check_instead

PROGRAMS = {"anyop", "cp", "mkdir", "pip", "pytest", "python"}
DIAGRAM = "──"


def run_command(line):
    """What it prints. It must succeed, unless its comment says "status 1"."""
    command = re.sub(r"^(\w+=\S* +)*", "", line)
    if check_instead(line, command):
        return ""
    assert command.split()[0] in PROGRAMS, f"no test knows how to run: {line}"
    ran = subprocess.run(
        ["bash", "-c", line], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert "Traceback" not in ran.stdout, f"{line}\n{ran.stdout}"
    assert ran.returncode == bool(re.search("#.*status 1", line)), f"{line}\n{ran.stdout}"
    return ran.stdout


def write_file(block):
    is_addition = block.text.startswith("# At the end of")
    assert block.file.exists() == is_addition, f"{block.file} is not as the page assumes"
    block.file.parent.mkdir(parents=True, exist_ok=True)
    with block.file.open("a", encoding="utf-8") as file:
        file.write(block.text)


def run_block(page, block, names):
    """What it prints."""
    if block.file:
        write_file(block)
    elif block.language == "python":
        names.update({} if names else given_names(page))
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile("\n" * block.line + block.text, page, "exec"), names)
        return printed.getvalue()
    elif block.language == "sh":
        lines = block.text.replace("\\\n", "").splitlines()
        return "".join(run_command(line) for line in lines if line and line[0] != "#")
    else:
        is_diagram = block.language == "text" and DIAGRAM in block.text
        assert is_diagram, f"no test knows how to run this {block.language} block"
    return ""


def follow(page):
    names = {}
    for block in blocks(page):
        print(f"{page.name}:{block.line}", flush=True)
        printed = run_block(page, block, names)
        if block.output is not None:
            loosely = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            is_same = doctest.OutputChecker().check_output(block.output, printed, loosely)
            assert is_same, f"the page shows\n{block.output}but it prints\n{printed}"


if __name__ == "__main__":
    follow(Path(sys.argv[1]))
