"""The native code of the thread pool: the caller's loop over steps, and the workers' loop.

The caller announces a step by raising the epoch. Each chunk of the step has a claim that holds the
last epoch in which it was taken, so a thread takes a chunk by raising its claim, and only then
reads the step. A late thread finds every claim already raised. The caller works too, and waits
for chunks, never for threads.

Thread t tries chunk t * chunks / threads first. It so tends to get the same part of the image in
one layer after another, and finds that part in its own cache.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

from ....framework import DType
from .atomics import LINE, load, pause, update
from .ir import Pointer, Register

if TYPE_CHECKING:
    from .compiler import KernelFunction

MAX_THREADS = 256
MAX_CHUNKS = 1024
CHUNK_BITS = 16  # an announcement is the epoch, shifted up past the number of chunks

_WORK_PER_CHUNK = 100_000
_MOST_CHUNKS_PER_THREAD = 8

# About 20 microseconds of spinning, then 200 of yielding, and then a worker sleeps. Two threads
# that share a core and only spin are slower than one thread.
_SPINS = 1000
_YIELDS = 600


class Field(IntEnum):
    """Where things are in the pool's state, in words."""

    THREADS = 0
    YIELD = 1  # the addresses of three C functions
    ACQUIRE = 2
    RELEASE = 3
    GET_CPU = 4  # a fourth, or 0 where threads should not or cannot move
    ANNOUNCED = LINE
    STEP = LINE + 1
    CALLER_CPU = LINE + 2
    STOPPED = LINE + 3  # set to make the workers return
    TAKEN = LINE + 4  # by a caller
    FIRST_UNIT = LINE + 5  # the part of the step that is announced
    UNITS = LINE + 6
    DONE = 2 * LINE
    ASLEEP = 3 * LINE  # a flag for each thread
    LOCKS = ASLEEP + MAX_THREADS
    CLAIMS = LOCKS + MAX_THREADS
    END = CLAIMS + MAX_CHUNKS * LINE


class Header(IntEnum):
    """The first words of a table of steps, which say how far a call has got."""

    NEXT_STEP = 0
    NEXT_UNIT = 1


class StepField(IntEnum):
    """The words of one step."""

    KERNEL = 0
    ARGUMENTS = 1  # how many words after this step they start
    UNITS = 2
    WORK = 3


@dataclass(frozen=True)
class CallerLoop:
    """Runs the table that is its arguments, from where its header says up to step `end`.

    It returns early once it has done `begin` of work, and cuts a larger step into parts for that.
    `thread` is the address of the pool's state, or 0 to work alone. So does a caller that finds
    the pool taken. It is taken here because in Python an interrupt could leave it so.
    """

    #: Below this, handing work to another thread takes longer than doing it.
    least_shared_work: int = 10_000

    def generate(self, f: KernelFunction) -> None:
        table = Pointer(f, "%arguments", DType.int64, read_only=False)
        state, allowed = f.address(f.thread, DType.int64, writes=True), f.begin
        has_pool = f.thread.differs(0)
        with f.loop(0, has_pool.to(DType.int64), carry=[has_pool, f.constant(1)]) as at_most_once:
            is_taken = update(f, "xchg", state + Field.TAKEN, 1).equals(0)
            at_most_once.carried = [is_taken, is_taken.where(state[Field.THREADS], 1)]
        has_pool, threads = at_most_once.carried
        with f.section() as paused, f.loop(0, 1, 0, carry=[f.constant(0)]) as forever:
            (done,), index, first = (
                forever.carried,
                table[Header.NEXT_STEP],
                table[Header.NEXT_UNIT],
            )
            f.leave_if((index >= f.end) | (done >= allowed), paused)
            step = table + (index * len(StepField) + len(Header))
            units, parts = step[StepField.UNITS], step[StepField.WORK] // allowed + 1
            count = ((units + parts - 1) // parts).greater(threads).lesser(units - first)
            work = step[StepField.WORK] // parts
            chunks = self._count_chunks(count, work, threads)
            with f.when((chunks <= 1) & (count > 0)):
                _run(f, step, first, first + count, f.constant(0))
            with f.when(chunks > 1):
                _share(f, state, step, first, count, chunks)
            is_finished = first + count >= units
            (table + Header.NEXT_STEP).store(index + is_finished.to(DType.int64))
            (table + Header.NEXT_UNIT).store(is_finished.where(0, first + count))
            forever.carried = [done + work]
        with f.when(has_pool):
            update(f, "xchg", state + Field.TAKEN, 0)

    def _count_chunks(self, units: Register, work: Register, threads: Register) -> Register:
        each = (work // (threads * _WORK_PER_CHUNK) + 1).lesser(_MOST_CHUNKS_PER_THREAD)
        chunks = (each * threads).lesser(units).lesser(MAX_CHUNKS)
        return (threads > 1).where(chunks.lesser(work // max(self.least_shared_work // 2, 1)), 1)


def _share(
    f: KernelFunction,
    state: Pointer,
    step: Pointer,
    first: Register,
    count: Register,
    chunks: Register,
) -> None:
    (state + Field.FIRST_UNIT).store(first)
    (state + Field.UNITS).store(count)
    announcement = _announce(f, state, step, chunks)
    _take_chunks(f, state, announcement, f.constant(0))
    # A thread that was descheduled in a chunk may take any time.
    _wait(f, state, 1 << 62, lambda: load(f, state + Field.DONE).equals(chunks))


@dataclass(frozen=True)
class WorkerLoop:
    """Takes chunks as thread number `thread`. Its arguments are the state.

    It returns when told to stop or, from epoch `begin` on, if it is on the caller's core.
    """

    def generate(self, f: KernelFunction) -> None:
        state = Pointer(f, "%arguments", DType.int64, read_only=False)
        with f.section() as stopped, f.loop(0, 1, 0, carry=[f.constant(0)]) as forever:
            (seen,) = forever.carried

            def is_stopped() -> Register:
                return load(f, state + Field.STOPPED).differs(0)

            def has_news() -> Register:
                return load(f, state + Field.ANNOUNCED).differs(seen) | is_stopped()

            _wait(f, state, _SPINS + _YIELDS, has_news)
            with f.when(~has_news()):
                _sleep(f, state, has_news)
            announcement = load(f, state + Field.ANNOUNCED)
            f.leave_if(is_stopped(), stopped)
            with f.when(state[Field.GET_CPU].differs(0) & (announcement >> CHUNK_BITS >= f.begin)):
                f.leave_if(_cpu(f, state).equals(state[Field.CALLER_CPU]), stopped)
            _take_chunks(f, state, announcement, f.thread)
            forever.carried = [announcement]


def _announce(f: KernelFunction, state: Pointer, step: Pointer, chunks: Register) -> Register:
    (state + Field.STEP).store(f.value(f"ptrtoint {step} to i64", DType.int64))
    (state + Field.DONE).store(f.constant(0))
    with f.when(state[Field.GET_CPU].differs(0)):
        (state + Field.CALLER_CPU).store(_cpu(f, state))
    epoch = (state[Field.ANNOUNCED] >> CHUNK_BITS) + 1
    announcement = (epoch << CHUNK_BITS) | chunks
    update(f, "xchg", state + Field.ANNOUNCED, announcement)
    with f.loop(1, state[Field.THREADS]) as threads:
        flag = state + Field.ASLEEP + threads.index
        with f.when(load(f, flag).equals(1)), f.when(update(f, "xchg", flag, 0).equals(1)):
            _call(f, state[Field.RELEASE], (state + Field.LOCKS)[threads.index])
    return announcement


def _sleep(f: KernelFunction, state: Pointer, has_news: Callable[[], Register]) -> None:
    """Whoever lowers the flag decides: if it is the caller, it releases the lock exactly once."""
    flag = state + Field.ASLEEP + f.thread
    update(f, "xchg", flag, 1)
    with f.section() as awake:
        with f.when(has_news()):
            f.leave_if(update(f, "xchg", flag, 0).equals(1), awake)
        _call(f, state[Field.ACQUIRE], (state + Field.LOCKS)[f.thread], "i32 1")


def _take_chunks(
    f: KernelFunction, state: Pointer, announcement: Register, thread: Register
) -> None:
    epoch, chunks = announcement >> CHUNK_BITS, announcement & ((1 << CHUNK_BITS) - 1)
    own = thread * chunks // state[Field.THREADS]
    with f.loop(own, own + chunks) as tries:
        chunk = tries.index % chunks
        claim = state + Field.CLAIMS + chunk * LINE
        with f.when(load(f, claim) < epoch), f.when(update(f, "max", claim, epoch) < epoch):
            step = f.address(state[Field.STEP], DType.int64, writes=True)
            first, units = state[Field.FIRST_UNIT], state[Field.UNITS]
            begin, end = (first + each * units // chunks for each in (chunk, chunk + 1))
            _run(f, step, begin, end, thread)
            update(f, "add", state + Field.DONE, 1)


def _run(
    f: KernelFunction, step: Pointer, begin: Register, end: Register, thread: Register
) -> None:
    _call(f, step[StepField.KERNEL], step + step[StepField.ARGUMENTS], begin, end, thread)


def _wait(f: KernelFunction, state: Pointer, limit: int, is_over: Callable[[], Register]) -> None:
    with f.section() as over, f.loop(0, limit) as turns:
        f.leave_if(is_over(), over)
        pause(f)
        with f.when(turns.index >= _SPINS):
            _call(f, state[Field.YIELD])


def _cpu(f: KernelFunction, state: Pointer) -> Register:
    function = f.address(state[Field.GET_CPU], DType.int64)
    return Register(f, f.impure(f"call i32 {function.name}()"), DType.int32).to(DType.int64)


def _call(f: KernelFunction, address: Register, *arguments: object) -> None:
    function = f.address(address, DType.int64)
    f.emit(f"call void {function.name}({', '.join(map(str, arguments))})")
