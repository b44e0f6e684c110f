"""Graphs in oneDNN's JSON form, and the values to run them on."""

import json
from typing import NamedTuple

import ml_dtypes
import numpy as np

import anyop
from tests.formats.onednn.library import ATTRIBUTES, UNKNOWN

DTYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8_e4m3": ml_dtypes.float8_e4m3fn,
    "f8_e5m2": ml_dtypes.float8_e5m2,
    "s4": ml_dtypes.int4,
    "u4": ml_dtypes.uint4,
    "s8": np.int8,
    "u8": np.uint8,
    "s32": np.int32,
    "s64": np.int64,
    "boolean": np.bool_,
}
NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}


class Case(NamedTuple):
    """Ops as a file lists them, and an array for the id of each input."""

    ops: list
    feeds: dict

    @property
    def text(self):
        return json.dumps({"version": "3.13.4", "engine_kind": "cpu", "graph": self.ops})

    def run(self, backend="numpy"):
        model = anyop.compile(anyop.load(self.text.encode()), backend)
        results = model(**{str(id): x for id, x in self.feeds.items()})
        return {int(name): np.asarray(y) for name, y in results.items()}

    def then(self, kind, *inputs, **options):
        """One more op, whose first input is the last one's first output."""
        return case(kind, *inputs, before=self, **options)


def case(kind, *inputs, dst=None, before=None, **attributes):
    """One op. `dst` lists its outputs as dtypes, or as arrays where their shapes are declared."""
    ops, feeds = before or ([], {})
    first = max((each["id"] for op in ops for each in op["outputs"]), default=-1) + 1
    given = dict(enumerate(map(np.asarray, inputs), first))
    read = [*(ops[-1]["outputs"][:1] if ops else ()), *(tensor(id, x) for id, x in given.items())]
    made = [tensor(id, y) for id, y in enumerate(dst or [read[0]["dtype"]], first + len(given))]
    attrs = {
        name: {"type": ATTRIBUTES[name][1], "value": np.asarray(value).tolist()}
        for name, value in attributes.items()
    }
    op = {"id": len(ops), "name": kind.lower(), "kind": kind, "attrs": attrs}
    return Case([*ops, op | {"inputs": read, "outputs": made}], feeds | given)


def tensor(id, x):
    if isinstance(x, str):
        return {"id": id, "dtype": x, "shape": [UNKNOWN]}
    property = "variable" if x.ndim else "host_scalar"
    return {"id": id, "dtype": NAMES[x.dtype], "shape": list(x.shape), "property_type": property}


class Values:
    """Seeded arrays and choices."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def whole(self, *shape, dtype="f32", low=-4, high=4):
        """Small integers, whose sums of products are exact in any order."""
        return self.rng.integers(low, high + 1, shape).astype(DTYPES[dtype])

    def real(self, *shape, dtype="f32", low=-4, high=4):
        return self.rng.uniform(low, high, shape).astype(DTYPES[dtype])

    def positive(self, *shape, dtype="f32"):
        return self.real(*shape, dtype=dtype, low=0.25)

    def ints(self, count, low, high):
        return self.rng.integers(low, high + 1, count).tolist()

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def some(self, **options):
        """A choice for each attribute, or none so that its default counts."""
        picked = {name: self.pick(None, *each) for name, each in options.items()}
        return {name: value for name, value in picked.items() if value is not None}
