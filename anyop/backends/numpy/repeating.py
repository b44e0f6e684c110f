"""One table of steps for many turns of a plan, so that a loop never comes back to Python."""

from __future__ import annotations

import numpy as np

from .native.step_loop import Header, StepField


def in_one_table(tables: np.ndarray, step_count: int) -> np.ndarray:
    """`tables` has the words of each turn in a row. All their steps come first in the result."""
    turns, end_of_steps = len(tables), len(Header) + step_count * len(StepField)
    steps = tables[:, len(Header) : end_of_steps].reshape(turns, step_count, len(StepField))
    arguments, turn = tables[:, end_of_steps:], np.arange(turns)[:, None]
    # The later turns' steps and the earlier turns' arguments now lie in between.
    between = (turns - 1 - turn) * steps[0].size + turn * arguments.shape[1]
    steps[..., StepField.ARGUMENTS] += between
    return np.concatenate([tables[0, : len(Header)], steps.ravel(), arguments.ravel()])
