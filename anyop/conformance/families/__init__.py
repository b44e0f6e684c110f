"""Cases and oracles, one module for each family of ops. Every module here is loaded."""

from ..declare import Call, Fixed, Rewritten, Same, cases, edges, elementwise, oracle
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
    "dtypes_of",
    "edges",
    "elementwise",
    "nested",
    "oracle",
    "round_to",
    "spacing",
    "special_values",
    "stored",
    "summed",
]
