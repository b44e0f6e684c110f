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

An oracle gets the op as the case spelt it, negative axes and all. It reads the op's attributes, but
calls none of its methods. Floats arrive as float64, unless it asks for them `raw`, and its result
is rounded or wrapped to the inferred dtype afterwards. It returns one of these:

    an array                         an exact result
    Near(value, steps, magnitude)    within `steps` epsilons of `magnitude`
    summed(value, magnitude, depth)  a sum of `depth` terms, in any order
    a tuple, a list or None          several results, a sequence or an absent optional
    nested(graph, arrays)            the results of a graph attribute, by the oracles of its ops

A recipe gets a `Draw`, whose methods choose dtypes, shapes, attributes and values. It returns:

    Call(op, *operands)                  an operand is an array, None, a list, `Fixed` or a Call
    Same(call, call)                     a law: both give exactly the same result
    Rewritten(call, passes)              a graph that goes through `passes` first
    Formula(function, operands, oracle)  the graph that a formula builds, with one oracle

A draw that the op refuses is replaced by another. JAX compiles each case, so give a simple op
`share=0.5`. An op's first recipe also draws its large cases, in which each `draw.length()` is a
dimension, so the oracle has to be quick on 200,000 elements. A `sized` recipe names its dimensions,
or stretches an attribute, through the further methods of `Sized`.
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
