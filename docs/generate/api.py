"""docs/api.md, from the signatures and docstrings in the source of the public names."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from enum import Enum
from functools import cache
from types import ModuleType

from .public import MEMBERS, RETURNED, public_names

_INTRODUCTION = """\
# API reference

This page is anyop's public interface in Python, together with the [op classes](ops.md)
and their fields, and the [pytest plugin](conformance.md#test-your-own-runtime). Any other name,
member or module may change.
"""
_REMARK = re.compile(r"#:? (.*)")


@cache
def _source(module: str) -> tuple[list[str], list[ast.stmt]]:
    text = inspect.getsource(sys.modules[module])
    return text.splitlines(), ast.parse(text).body


def _named(body: list[ast.stmt], name: str) -> ast.stmt | None:
    return next((each for each in reversed(body) if _name(each) == name), None)


def _name(statement: ast.stmt) -> str | None:
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]):
            return name
    return None


def _definition(module: str, name: str) -> tuple[str, ast.stmt]:
    """The statement that defines `name`, at the end of however many imports, and its module."""
    _, body = _source(module)
    if found := _named(body, name):
        return module, found
    for statement in ast.walk(ast.Module(body, [])):
        if isinstance(statement, ast.ImportFrom) and name in (a.name for a in statement.names):
            package = sys.modules[module].__package__.rsplit(".", statement.level - 1)[0]
            return _definition(f"{package}.{statement.module}", name)
    raise LookupError(f"{module} does not define {name}")


def _about(module: str, statement: ast.stmt) -> str:
    """A docstring, or for an assignment the `#:` comment above it or the comment after it."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return ast.get_docstring(statement) or ""
    lines, _ = _source(module)
    above = lines[statement.lineno - 2].strip()
    after = lines[statement.end_lineno - 1].encode()[statement.end_col_offset :].decode().strip()
    found = _REMARK.match(above if above.startswith("#:") else after)
    return found[1] if found and not found[1].startswith(("noqa", "type:")) else ""


def _signature(statement: ast.stmt) -> str:
    if not isinstance(statement, ast.FunctionDef):
        return re.sub(r"ClassVar\[(.*)\]( =|$)|: TypeAlias", r"\1\2", ast.unparse(statement))
    returns = f" -> {ast.unparse(statement.returns)}" if statement.returns else ""
    if any("property" in ast.unparse(each) for each in statement.decorator_list):
        return statement.name + returns.replace(" ->", ":")
    parameters = re.sub(r"^(self|cls)(, /)?(, |$)", "", ast.unparse(statement.args))
    return f"{statement.name}({parameters}){returns}"


def _makes_instances(kind: type, statement: ast.stmt) -> bool:
    """Whether `statement` is a record's field, an enum's member or a public constructor."""
    name = _name(statement) or "_"
    if issubclass(kind, Enum):
        return name in kind.__members__
    if dataclasses.is_dataclass(kind) or issubclass(kind, tuple):
        is_field = isinstance(statement, ast.AnnAssign) and "ClassVar" not in ast.unparse(statement)
        return is_field and not name.startswith("_")
    return name == "__init__" and kind.__name__ not in RETURNED


def _members(path: str, kind: type, definition: ast.ClassDef) -> Iterator[ast.stmt]:
    yield from (each for each in definition.body if _makes_instances(kind, each))
    for name in MEMBERS.get(path, "").split():
        if not (statement := _named(definition.body, name)):
            raise LookupError(f"{path} no longer has the public member {name}")
        yield statement


def _member_lines(path: str, module: str, kind: type, definition: ast.ClassDef) -> Iterator[str]:
    for statement in _members(path, kind, definition):
        is_option = issubclass(kind, Enum) and isinstance(statement, ast.Assign)
        title = _name(statement) if is_option else _signature(statement)
        about = " ".join(_about(module, statement).split())
        yield f"- `{title}`" + (f": {about}" if about else "")


def _as_markdown(docstring: str) -> str:
    """The arguments become a list, and an example an indented block."""

    def paragraph(text: str) -> str:
        if text.startswith(">>>"):
            return "For example:\n\n" + textwrap.indent(text, "    ")
        if not text.startswith("Args:"):
            return text
        entries = re.sub(r"\n {8}", " ", text).splitlines()[1:]
        return "\n".join("- `{}`: {}".format(*each.strip().split(": ", 1)) for each in entries)

    return "\n\n".join(map(paragraph, docstring.split("\n\n")))


def _paragraphs(public: str, name: str, found: object) -> Iterator[str]:
    module, statement = _definition(public, name)
    about = _about(module, statement)
    if isinstance(statement, ast.ClassDef):
        bases = [each for each in map(ast.unparse, statement.bases) if "Error" in each]
        yield f"A subclass of {' and '.join(f'`{each}`' for each in bases)}." if bases else ""
    else:
        yield f"`{_signature(statement)}`"
    if not about and isinstance(statement, ast.FunctionDef | ast.ClassDef):
        raise LookupError(f"{public}.{name} is public, and has no docstring")
    yield _as_markdown(about)
    if isinstance(statement, ast.ClassDef):
        yield "\n".join(_member_lines(f"{public}.{name}", module, found, statement))


def page() -> str:
    parts, homes = [_INTRODUCTION.rstrip()], {}
    modules = public_names()
    parts.append("\n".join(f"- [`{each}`](#{each.replace('.', '')})" for each in modules))
    for public, names in modules.items():
        parts += [f"## `{public}`", inspect.getdoc(sys.modules[public]).split("\n\n")[0]]
        for name, found in names.items():
            if not isinstance(found, ModuleType):
                home = homes.setdefault(_definition(public, name), public)
                elsewhere = [f"The same as `{home}.{name}`."]
                parts.append(f"### `{name}`")
                parts += _paragraphs(public, name, found) if home == public else elsewhere
    return "\n\n".join(filter(None, parts)) + "\n"
