import runpy
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_table_of_ops_is_up_to_date():
    page = runpy.run_path(str(DOCS / "make_ops.py"))["page"]()
    assert (DOCS / "ops.md").read_text() == page, "Run python docs/make_ops.py"
