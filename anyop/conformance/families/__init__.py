"""The cases and the oracle of every op. Every module here is loaded.

Each module of `anyop.ops` that defines ops has one of the same name here. Those whose names start
with an underscore serve several families. The modules use five decorators from `declare.py`:

    @oracle  computes an op's expected result, and shares no code with the op
    @cases   draws small random calls
    @sized   draws calls in which one dimension at a time is long
    @large   makes one call for each row of a table, such as the layers of real networks
    @edges   lists fixed calls that are part of every run

The name of a `cases` or `large` function is part of its cases' names, which users list as known
failures. So do not rename one.
"""

from ..declare import (
    Call,
    Fixed,
    Formula,
    Rewritten,
    Same,
    cases,
    declare_elementwise,
    edges,
    large,
    oracle,
    sized,
)
from ..draw import FLOATS, Data, Draw, dtypes_of, special_values, stored
from ..oracles import nested
from ..sizes import Sized, judged_places
from ..tolerance import Near, round_to, spacing, summed

__all__ = [
    "FLOATS",
    "Call",
    "Data",
    "Draw",
    "Fixed",
    "Formula",
    "Near",
    "Rewritten",
    "Same",
    "Sized",
    "cases",
    "declare_elementwise",
    "dtypes_of",
    "edges",
    "judged_places",
    "large",
    "nested",
    "oracle",
    "round_to",
    "sized",
    "spacing",
    "special_values",
    "stored",
    "summed",
]
