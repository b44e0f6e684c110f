"""Cases and oracles. Every module here is loaded.

Each module of `anyop.ops` that defines ops has one of the same name here. Those whose names start
with an underscore serve several families.
"""

from ..declare import Call, Fixed, Rewritten, Same, cases, declare_elementwise, edges, oracle
from ..draw import FLOATS, Data, Draw, dtypes_of, special_values, stored
from ..oracles import nested
from ..tolerance import Near, round_to, spacing, summed

__all__ = [
    "FLOATS",
    "Call",
    "Data",
    "Draw",
    "Fixed",
    "Near",
    "Rewritten",
    "Same",
    "cases",
    "declare_elementwise",
    "dtypes_of",
    "edges",
    "nested",
    "oracle",
    "round_to",
    "spacing",
    "special_values",
    "stored",
    "summed",
]
