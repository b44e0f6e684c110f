"""Cases and oracles. Every module here is loaded.

Each module of `anyop.ops` that defines ops has one of the same name here. Those whose names start
with an underscore serve several families.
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
