"""Sphinx's settings for `make site`. The site has the same pages as the repository."""

import re

project = "anyop"
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["README.md", "CONTRIBUTING.md", "docs/*.md"]
myst_heading_anchors = 4
html_theme = "furo"
html_title = "anyop"
html_show_copyright = html_copy_source = False
smartquotes = False  # which would turn an option's two hyphens into a dash


def add_navigation(app, name, source):
    """The sidebar has the groups and pages that the README lists under "Manual"."""
    if name != root_doc:
        return
    manual = source[0].partition("## Manual")[2]
    for caption, links in re.findall(r"(?m)^\*\*(.+?)\*\*\n\n((?:[- ] .*\n)+)", manual):
        pages = "\n".join(re.findall(r"\]\(([\w/-]+)\.md\)", links))
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"


def setup(app):
    app.connect("source-read", add_navigation)
