"""Free lengths against plain integers: whatever passes the guards must give the same numbers."""

import itertools
import math
import operator
import random
from types import SimpleNamespace

import numpy as np
import pytest

from anyop.codegen.sizing import sizing_function
from anyop.framework.lengths import (
    Length,
    Scope,
    at_most,
    ceil_div,
    computed,
    expression,
    fixed,
    larger,
    size_class,
    smaller,
    surely_equal,
)


def free(*examples):
    scope = Scope()
    return scope, [Length.given(scope, (0, i), n) for i, n in enumerate(examples)]


def evaluator(scope, count, wanted):
    wanted = expression(wanted)
    plan = SimpleNamespace(given_lengths=(count,), atoms=scope.atoms, guards=scope.guards.values())
    evaluate = sizing_function(plan, wanted)
    return lambda *numbers: evaluate((numbers,))


def quotient(a, b):
    return a // b if b else 0


STEPS = [
    *(operator.add, operator.sub, operator.mul, smaller, larger, min, max, quotient, quotient),
    lambda a, b: a % b if b > 0 else a,
    lambda a, b: a if a == b else a + 1,
    lambda a, b: at_most(a) >= a,
    lambda a, b: not surely_equal(a, b) or a == b,
    lambda a, b: abs(a) - b,
]


def program(seed, numbers):
    """Random arithmetic, whose choices do not depend on the numbers."""
    rng, values = random.Random(seed), list(numbers)
    for _ in range(8):
        a, b = rng.choice(values), rng.choice([*values, -2, 1, 2, 2, 3, 4, 8])
        values.append(rng.choice(STEPS)(a, b) + 0)
    return values


@pytest.mark.parametrize("first", range(0, 1200, 300))
def test_sizes_that_pass_the_guards_give_what_integers_give(first):
    passed = 0
    for seed in range(first, first + 300):
        examples = random.Random(seed).choices(range(-2, 12), k=2)
        scope, lengths = free(*examples)
        evaluate = evaluator(scope, 2, program(seed, lengths))
        assert evaluate(*examples) is not None
        for numbers in itertools.product(range(-3, 13), repeat=2):
            if (found := evaluate(*numbers)) is not None:
                assert list(found) == program(seed, numbers), (seed, numbers)
                passed += 1
    assert passed > 300 * 10, "guards should let many sizes through"


def test_the_usual_identities_need_no_guard():
    scope, (n, m) = free(37, 5)
    guards = len(scope.guards)
    assert surely_equal(ceil_div(ceil_div(n, 2), 2), ceil_div(n, 4))
    assert surely_equal((n * 64 * m) // 16 % 4, 0)
    assert surely_equal(larger(n + m, n), n + m)
    assert at_most(2 * ceil_div(n, 2) - n) == 1
    assert surely_equal(m * (n + 1) * 6 // (m * (n + 1)), 6)
    assert len(scope.guards) == guards


def test_an_equality_that_was_checked_is_used_from_then_on():
    scope, (past, new, total) = free(7, 3, 10)
    assert not surely_equal(64 * total, 64 * (past + new))
    assert past + new == total
    assert surely_equal(64 * total * new, 64 * (past + new) * new)
    evaluate = evaluator(scope, 3, total * new)
    assert (evaluate(8, 2, 10), evaluate(8, 2, 11)) == (20, None)


@pytest.mark.parametrize(
    "use", [range, hash, float, np.zeros, math.sqrt, lambda n: n / 2, lambda n: np.ones(2) * n]
)
def test_code_that_needs_the_number_pins_it(use):
    scope, (n,) = free(6)
    np.testing.assert_equal(use(n), use(6))
    evaluate = evaluator(scope, 1, n)
    assert (fixed(n), evaluate(6), evaluate(7)) == (6, 6, None)


def test_a_computed_length_is_computed_again_for_each_size():
    scope, (n,) = free(10)
    evaluate = evaluator(scope, 1, computed(math.isqrt, n * n * 2) + 1)
    assert [evaluate(10), evaluate(100)] == [15, 142]


def test_sizes_of_one_class_share_a_plan():
    scope, (n,) = free(20)
    evaluate = evaluator(scope, 1, size_class(n, 4))
    assert [evaluate(size) for size in (15, 16, 63, 64)] == [None, 32, 32, None]
