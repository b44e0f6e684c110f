"""TfIdfVectorizer, which counts n-grams of integer tokens."""

from __future__ import annotations

from functools import reduce
from itertools import pairwise

import numpy as np

from ....framework import DType, Kind
from ....framework.errors import FormatError, UnsupportedError
from ....framework.limits import Limit
from ....framework.types import common_dtype
from ....ops.elementwise import Equal, Minimum
from ....ops.indexing import Concat, Gather, Slice
from ....ops.logic import Logical
from ....ops.reduction import ReduceSum
from ....ops.shape import Unsqueeze
from ....ops.support.terms import Term
from ..source import SourceNode, reads


@reads("TfIdfVectorizer", since=9)
def tf_idf(node: SourceNode) -> Term:
    if node.has("pool_strings"):
        raise UnsupportedError("TfIdfVectorizer on strings, for which arrays have no type")
    common_dtype(node.input(0).tensor, kind=Kind.INTEGER)
    tokens, places = node.term(0).cast(DType.int64), node.attribute("ngram_indexes")
    pool = np.array(node.attribute("pool_int64s"), np.int64)
    lengths = range(node.attribute("min_gram_length"), node.attribute("max_gram_length") + 1)
    skips = node.attribute("max_skip_count")
    counts, total = [], 0
    # The pool lists all 1-grams, then all 2-grams and so on. ngram_counts is where each kind
    # starts.
    sections = pairwise((*node.attribute("ngram_counts"), len(pool)))
    for length, (start, end) in enumerate(sections, start=1):
        if not 0 <= start <= end <= len(pool) or (end - start) % length or skips < 0:
            raise FormatError(f"its pool has no whole n-grams of length {length}")
        found = _count(tokens, pool[start:end].reshape(-1, length), skips if length > 1 else 0)
        counts.append(found if length in lengths else found * 0)
        total += (end - start) // length
    if not places or min(places) < 0 or len(places) != total:
        raise FormatError("its ngram_indexes do not give each n-gram of its pool a place")
    if len(set(places)) < len(places):
        raise UnsupportedError("TfIdfVectorizer with n-grams that share a place")
    Limit.constant_bytes.spend(16 * max(places), "the places of n-grams")
    sources, weights = np.zeros(max(places) + 1, np.int64), np.zeros(max(places) + 1)
    sources[list(places)], weights[list(places)] = range(len(places)), 1
    joined = counts[0].apply(Concat(axis=-1), *counts[1:])
    y = joined.apply(Gather(axis=-1), joined.constant(sources, DType.int64))
    mode, given = node.choice("mode", None, ["TF", "IDF", "TFIDF"]), node.attribute("weights", ())
    if given and mode != "TF":  # runtimes index them by the place in the output
        if len(given) < len(weights):
            raise FormatError(f"it has {len(given)} weights for {len(weights)} places")
        weights *= given[: len(weights)]
    return (y.apply(Minimum(), 1) if mode == "IDF" else y) * y.constant(weights)


def _count(tokens: Term, grams: np.ndarray, skips: int) -> Term:
    """How often each row of `grams` occurs along the last axis, with gaps of up to `skips`."""
    length, last = grams.shape[1], int(DType.int64.limits[1])
    Limit.expanded_nodes.spend(4 * length * (skips + 1), "the comparisons of its n-grams")
    column, totals = tokens.apply(Unsqueeze(axes=(-1,))), []
    for step in range(1, skips + 2):
        matches = []
        for i in range(length):
            part = Slice(starts=(i * step,), ends=((i + 1 - length) * step or last,), axes=(-2,))
            matches.append(column.apply(part).apply(Equal(), column.constant(grams[:, i])))
        is_match = reduce(lambda a, b: a.apply(Logical(function="and"), b), matches)
        totals.append(is_match.cast(DType.float32).apply(ReduceSum(axes=(-2,))))
    return sum(totals[1:], totals[0])
