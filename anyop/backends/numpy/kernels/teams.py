"""Lets the threads that happen to be free share each of the many short rounds of one unit of work.

The pool does not promise that units run at the same time, so no member may count on another. A
round's parts are claimed one by one, each member trying its own first, so that it finds that part's
weights in its cache. Whoever finishes the last part concludes the round and opens the next. That
member never waits, so any other may leave when it tires of waiting.
"""

from __future__ import annotations

from collections.abc import Callable

from ..native import atomics
from ..native.atomics import LINE
from ..native.compiler import KernelFunction
from ..native.ir import Pointer, Register

# Where things are in a team's words, which start as zeros.
_ROUND, _PARTS_DONE, _CLAIMS = 0, LINE, 2 * LINE
_PATIENCE = 20_000  # turns: about half a millisecond


def words_of_team(members: int) -> int:
    return _CLAIMS + members * LINE


def work_as_team(
    f: KernelFunction,
    words: Pointer,
    member: Register,
    members: Register,
    rounds: Register,
    do_part: Callable[[Register, Register], None],
    conclude: Callable[[Register], None],
) -> None:
    """In each round, `do_part(round, part)` for each of `members` parts, then `conclude(round)`."""
    with f.section() as gone, f.loop(0, 1, 0):
        current = atomics.load(f, words + _ROUND)
        f.leave_if(current >= rounds, gone)
        with f.loop(member, member + members) as tries:
            part = (tries.index < members).where(tries.index, tries.index - members)
            claim = words + _CLAIMS + part * LINE  # the rounds in which it has been taken
            with (
                f.when(atomics.load(f, claim) <= current),
                f.when(atomics.update(f, "max", claim, current + 1) <= current),
            ):
                do_part(current, part)
                done = atomics.update(f, "add", words + _PARTS_DONE, 1) + 1
                with f.when(done.equals((current + 1) * members)):
                    conclude(current)
                    atomics.update(f, "xchg", words + _ROUND, current + 1)
        with f.section() as opened, f.loop(0, 1, 0, carry=[f.constant(0)]) as waiting:
            f.leave_if(atomics.load(f, words + _ROUND).differs(current), opened)
            f.leave_if(waiting.carried[0] > _PATIENCE, gone)
            atomics.pause(f)
            waiting.carried = [waiting.carried[0] + 1]
