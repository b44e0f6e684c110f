import itertools

import numpy as np

from anyop.codegen.arena import Lifetime, assign_offsets
from tests.framework.test_lengths import evaluator, free


def test_a_chain_takes_two_buffers():
    assert assign_offsets([Lifetime(1024, i, i + 1) for i in range(10)])[1] == 2048


def test_buffers_alive_together_overlap_at_no_size():
    rng, (scope, (n, m)) = np.random.default_rng(0), free(30, 7)
    forms = [n, m, n * m, n * n, 40, n // 2 + m]
    lives = [
        Lifetime(int(rng.integers(1, 90)) * forms[rng.integers(6)], a, a + int(rng.integers(9)))
        for a in rng.integers(0, 30, 60).tolist()
    ]
    evaluate = evaluator(scope, 2, (*assign_offsets(lives), [each.nbytes for each in lives]))
    for numbers in (30, 7), (2, 2), (2, 900), (900, 2):
        starts, total, sizes = evaluate(*numbers)
        assert total == max(
            start + size + -size % 64 for start, size in zip(starts, sizes, strict=True)
        )
        for (i, a), (j, b) in itertools.combinations(enumerate(lives), 2):
            if a.first <= b.last and b.first <= a.last:
                assert starts[i] + sizes[i] <= starts[j] or starts[j] + sizes[j] <= starts[i]
