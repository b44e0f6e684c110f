"""docs/ops.md, from the registry of ops and the tables of the formats and backends."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable

from onnx import defs

from anyop.backends.jax import JaxBackend
from anyop.backends.torch import TorchBackend
from anyop.codegen.lowering import LOWERINGS
from anyop.formats.onnx import load, save, source  # noqa: F401  (they fill the tables)
from anyop.formats.onnx.functions import has_body
from anyop.formats.onnx.target import WRITERS
from anyop.formats.tflite import readers  # noqa: F401  (fills the table)
from anyop.formats.tflite.source import READERS as TFLITE_READERS
from anyop.framework import Constant, Deferred, Op, Trait
from anyop.framework.op import REGISTRY


def listed(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(sorted(names, key=str.lower)) + ".", 100)


def on_numpy(kind: type[Op]) -> str:
    if kind in LOWERINGS:
        return "kernel"
    if Trait.ELEMENTWISE in kind.traits:
        return "fused loop"
    return "view or copy" if Trait.VIEW in kind.traits else "definition"


def op_rows() -> Iterable[str]:
    for name, kind in sorted(REGISTRY.items()):
        if kind.__module__.startswith("anyop.") and kind not in (Constant, Deferred):
            on_jax = "`lax`" if kind in JaxBackend.overrides else "definition"
            on_torch = "operator" if kind in TorchBackend.overrides else "definition"
            saved = "standard" if kind in WRITERS else "native only"
            module = kind.__module__.split(".")[2]
            yield f"| {name} | `{module}` | {on_numpy(kind)} | {on_jax} | {on_torch} | {saved} |"


def page() -> str:
    schemas = {each.name: each for each in defs.get_all_schemas() if not each.domain}
    read = schemas.keys() & source.READERS.keys()
    expanded = {name for name, schema in schemas.items() if has_body(schema)} - read
    rows = "\n".join(op_rows())
    return f"""\
# Ops by format and backend

## anyop's ops

Every op runs on every backend, by its definition in `anyop/ops/` unless the table names something
faster. A kernel, `lax` form or operator takes the common cases, and leaves the rest to the
definition; `anyop inspect` says what each node of a model gets. A standard writer refuses by name
the attribute values that ONNX cannot express.

**How each op runs.** The last column says whether standard ONNX can express it.

| Op | Module | numpy and cupy | jax | torch | Saved as ONNX |
|---|---|---|---|---|---|
{rows}

## ONNX, default domain, up to opset {defs.onnx_opset_version()}

Translated by a reader:

{listed(read)}

Expanded from the function body in their schema:

{listed(expanded)}

Not supported:

{listed(schemas.keys() - read - expanded)}

## TFLite builtins

{listed(TFLITE_READERS)}
"""
