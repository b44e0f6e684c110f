"""Measures the suite: generates faults from the ops' declarations, and counts those it catches.

    python -m tests.conformance.generated_faults [--seed N] [--escaped] [OP]...

A fault spoils some results of one op when a condition holds. No backend runs: each case's right
results are spoilt, and judged as a backend's would be. Which faults exist follows from an op's
operands, attributes and type rule. The cases only lend the op instances that the rule is asked on.
Random and the backward ops are left out, and so are faults that need two conditions at once. Nearly
all that escape lie beyond the length at which a recipe stops a dimension.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from anyop.conformance.draw import dtypes_of
from anyop.conformance.families._window import laid_out
from anyop.conformance.suite import entries, op_names
from anyop.conformance.tolerance import excess
from anyop.framework import DType, Kind, Op, TensorType, Trait
from anyop.framework.attributes import attributes_of
from anyop.framework.errors import AnyopError
from anyop.framework.op import REGISTRY, check, operands_of

THRESHOLDS = (8, 32, 64, 256, 512, 1024, 4096, 65536)
AXES = (0, 1, -2, -1)
LONG = 1200  # which any small number of groups divides
TILE = 64  # elements
INDEX_BITS = (7, 8, 15, 16)
BINADES = 8  # in one part of an elementwise op's range

#: Integer attributes that are values or name axes, and so are no size.
NOT_SIZES = {"axes", "axis", "batch_dims", "bits", "high", "low", "order", "p", "seed", "table"}


@dataclass
class Sighting:
    """An op as one case runs it."""

    op: Op
    operands: list  # arrays, lists of arrays, or None
    expected: list
    noticed: list  # for each result, the elements at which the judge notices that it is spoilt

    def shape(self, index):
        """That of a tensor operand, as NCX or OIX whatever its format; otherwise ()."""
        x = self.operands[index] if index < len(self.operands) else None
        if not isinstance(x, np.ndarray):
            return ()
        return laid_out(x.shape, *formats(self.op, index)) if x.ndim > 1 else x.shape

    def notices(self, length=None, beyond=0):
        """Whether spoiling fails the case: of results that have an axis of `length`, only what
        lies `beyond` a place on it, and if none has one, everything."""
        tails = [
            np.moveaxis(mask, mask.shape.index(length), 0)[min(beyond, length - 1) :]
            for mask in self.noticed
            if length in mask.shape
        ]
        return any(mask.any() for mask in tails or self.noticed)


class Fault(NamedTuple):
    kind: str
    name: str
    is_caught_by: Callable[[Sighting], bool]


def formats(op, index):
    """The format of an operand, and the one in which faults number its axes."""
    if index == 0 and hasattr(op, "data_format"):
        return op.data_format, "NCX"
    if index == 1 and hasattr(op, "weights_format"):
        return op.weights_format, "OIX"
    return "X", "X"


def spoilt(expected):
    """Floats 2% too large, which leaves zeros and NaN as they are; other values off by one."""
    if expected.dtype.kind is Kind.BOOL:
        return ~expected.value
    wrong = expected.value * 1.02 if expected.dtype.kind in Kind.INEXACT else expected.value ^ 1
    return np.asarray(wrong).astype(expected.dtype.numpy)


def sighting(op_class, case):
    """What `case` shows of the op, if that makes its results from inputs and constants."""
    node = case.graph.nodes[-1]
    if type(node.op) is not op_class:
        return None
    operands = [value and case.inputs.get(value.name, value.constant) for value in node.inputs]
    noticed = [np.asarray(excess(spoilt(each), each) > 1) for each in case.expected]
    return Sighting(node.op, operands, case.expected, noticed)


def threshold_faults(kind, name, lengths):
    """`lengths` gives the values that some size has in a sighting."""

    def is_caught_by(threshold, is_aligned, seen):
        return any(
            seen.notices(n, threshold)
            for n in lengths(seen)
            if (
                n >= threshold and n % min(threshold, 64) == 0
                if is_aligned
                else n > threshold and n % 8
            )
        )

    for threshold, is_aligned in product(THRESHOLDS, (True, False)):
        title = f"{name} from {threshold}, {'aligned' if is_aligned else 'ragged'}"
        yield Fault(kind, title, partial(is_caught_by, threshold, is_aligned))


def accepts(op, types):
    try:
        check(op, types)
    except AnyopError:
        return False
    return True


def free_types(node):
    """The operand types of `node` with all lengths unknown."""
    return [
        each.reshaped((None,) * each.rank) if isinstance(each, TensorType) and each.rank else each
        for each in (value and value.type for value in node.inputs)
    ]


def takes_shape(nodes, index, shape):
    """Whether the type rule takes an operand of this shape, in which None is any length."""
    for node in nodes:
        types = free_types(node)
        if index < len(types) and isinstance(types[index], TensorType):
            order = range(1, len(shape) + 1)
            order = laid_out(order, *formats(node.op, index)[::-1]) if shape[1:] else order
            types[index] = types[index].reshaped(shape[place - 1] for place in order)
            if accepts(node.op, types):
                return True
    return False


def long_axes(nodes, index):
    """Those of `AXES` on which an operand may be long. An axis with two names counts once."""
    may_be_long = any(takes_shape(nodes, index, (LONG,) * rank) for rank in range(1, 5))
    if takes_shape(nodes, index, ()) and not may_be_long:
        return []  # a single element, at any rank
    found = {}
    for axis in AXES:
        places = frozenset(
            (rank, axis % rank)
            for rank in range(max(axis + 1, -axis), 5)
            if takes_shape(nodes, index, [LONG if i == axis % rank else None for i in range(rank)])
        )
        found.setdefault(places, axis)
    return [axis for places, axis in found.items() if places]


def size_faults(op_class, nodes):
    def axis_lengths(indices, axis, seen):
        shapes = (seen.shape(index) for index in range(len(seen.operands))[indices])
        return [shape[axis] for shape in shapes if -len(shape) <= axis < len(shape)]

    def attribute_values(name, seen):
        values = np.ravel(getattr(seen.op, name) or ()).tolist()
        return [abs(value) for value in values]

    for index, operand in enumerate(operands_of(op_class)):
        indices = slice(index, None if operand.is_variadic else index + 1)
        for axis in long_axes(nodes, index):
            lengths = partial(axis_lengths, indices, axis)
            yield from threshold_faults("axis", f"{operand.name}.shape[{axis}]", lengths)
        if operand.is_variadic:
            yield from threshold_faults(
                "count", "operands", lambda s, i=index: [len(s.operands) - i]
            )
    for name, attribute in attributes_of(op_class).items():
        if attribute.element is int and not attribute.is_axis and name not in NOT_SIZES:
            yield from threshold_faults("attribute", name, partial(attribute_values, name))


def dtype_faults(nodes):
    """The op is wrong for one dtype of its first operand, once some array fills a tile."""

    def takes(node, dtype):
        types = free_types(node)
        if not (types and isinstance(types[0], TensorType)):
            return False
        alike = [isinstance(each, TensorType) and each.dtype is types[0].dtype for each in types]
        pairs = zip(types, alike, strict=True)
        return accepts(node.op, [TensorType(dtype, t.shape) if same else t for t, same in pairs])

    def is_caught_by(dtype, seen):
        first = seen.operands[0] if seen.operands else None
        if not isinstance(first, np.ndarray) or first.dtype != dtype.numpy:
            return False
        sizes = [x.size for x in (*seen.operands, *seen.noticed) if isinstance(x, np.ndarray)]
        return max(sizes) >= TILE and seen.notices()

    for dtype in dtypes_of(Kind.ANY):
        if any(takes(node, dtype) for node in nodes):
            yield Fault("dtype", dtype.name, partial(is_caught_by, dtype))


def index_faults(op_class, nodes):
    """An index that the op takes or finds loses its high bits."""

    def is_taken(index, bits, seen):
        x = seen.operands[index]
        return x is not None and bool((x >= 2**bits).any()) and seen.notices()

    def is_found(bits, seen):
        pairs = zip(seen.expected, seen.noticed, strict=True)
        return any(mask[y.value >= 2**bits].any() for y, mask in pairs if y.dtype is DType.int64)

    names = [operand.name for operand in operands_of(op_class)]
    finds = not op_class.traits & (Trait.ELEMENTWISE | Trait.CONTAINERS) and any(
        node.operands
        and node.operands[0].dtype.kind is Kind.FLOAT
        and any(value.dtype is DType.int64 for value in node.outputs)
        for node in nodes
    )
    for bits in INDEX_BITS:
        if "indices" in names:
            taken = partial(is_taken, names.index("indices"), bits)
            yield Fault("index", f"indices over {bits} bits", taken)
        if finds:
            yield Fault("index", f"results over {bits} bits", partial(is_found, bits))


def range_faults(op_class, nodes):
    """A float32 function of one operand is wrong in a part of its range, and has a value there."""
    is_unary = Trait.ELEMENTWISE in op_class.traits and len(operands_of(op_class)) == 1
    floats = [
        n.op for n in nodes if is_unary and n.output.dtype is n.input(0).dtype is DType.float32
    ]
    choices = [name for name, each in attributes_of(op_class).items() if each.choices]
    variants = product(*(attributes_of(op_class)[name].choices for name in choices))

    def is_caught_by(chosen, sign, exponent, seen):
        (x,), (y,) = seen.operands, seen.expected
        if (
            x is None
            or x.dtype != np.float32
            or chosen != tuple(getattr(seen.op, k) for k in choices)
        ):
            return False
        is_inside = (sign * x >= 2.0**exponent) & (sign * x < np.float64(2) ** (exponent + BINADES))
        # Where the right result is 0, infinite or NaN, the fault gives 1.
        is_lost = ~np.isfinite(y.value) | (y.value == 0)
        return bool((is_inside & np.where(is_lost, y.tolerance < 1, seen.noticed[0])).any())

    for chosen, sign, exponent in product(
        variants if floats else (), (1, -1), range(-120, 128, BINADES)
    ):
        name = " ".join((*chosen, f"from {'-' * (sign < 0)}2**{exponent}"))
        yield Fault("range", name, partial(is_caught_by, chosen, sign, exponent))


def faults_of(op_class):
    graphs = (entry.make().graph for entry in islice(entries(op_class.__name__, examples=3), 12))
    nodes = [node for graph in graphs for node in graph.nodes if type(node.op) is op_class]
    yield from size_faults(op_class, nodes)
    yield from dtype_faults(nodes)
    yield from index_faults(op_class, nodes)
    yield from range_faults(op_class, nodes)


@np.errstate(all="ignore")
def measure(op_class, run):
    """The faults of an op, and those of them that none of the entries of `run` catches."""
    faults = escaped = list(faults_of(op_class))
    for entry in run:
        if seen := sighting(op_class, entry.make()):
            escaped = [fault for fault in escaped if not fault.is_caught_by(seen)]
    return faults, escaped


def is_measured(name):
    """A backward op and a deferred one are other ops, and random draws have no right value."""
    return name in REGISTRY and name != "Deferred" and Trait.IMPURE not in REGISTRY[name].traits


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ops", nargs="*", help="op classes or patterns; by default all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--escaped", action="store_true", help="name each fault that escapes")
    arguments = parser.parse_args()
    planted, missed = Counter(), Counter()
    for name in filter(is_measured, op_names(arguments.ops)):
        faults, escaped = measure(REGISTRY[name], entries(name, arguments.seed))
        for counts, found in (planted, faults), (missed, escaped):
            counts.update(kind for fault in found for kind in (fault.kind, "all"))
        for fault in escaped if arguments.escaped else ():
            print(f"{name}: {fault.name}", flush=True)
    for kind in sorted(planted, key=lambda kind: (kind == "all", kind)):
        caught = planted[kind] - missed[kind]
        print(f"{kind:10} {caught:6} of {planted[kind]:6} caught, {caught / planted[kind]:.1%}")
    return missed["all"] > 0.02 * planted["all"]


if __name__ == "__main__":
    raise SystemExit(main())
