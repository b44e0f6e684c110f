"""Puts every buffer that a kernel touches against an unreadable page, so a stray access faults."""

import ctypes
import mmap
from contextlib import contextmanager
from unittest import mock

import numpy as np

from anyop.backends.numpy import linked
from anyop.codegen import views
from anyop.codegen.sizing import sizing_function

_libc = ctypes.CDLL(None)
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_PAGE = mmap.PAGESIZE
_GUARD = 16 * _PAGE


def guarded_bytes(size, side):
    """`size` bytes that start or end at a guard. All ones is NaN, to show unwritten reads."""
    room = size + -size % _PAGE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * _GUARD), np.uint8)
    for start in (0, _GUARD + room):
        assert _libc.mprotect(memory.ctypes.data + start, _GUARD, 0) == 0
    first = _GUARD + (room - size if side == "end" else 0)
    memory[_GUARD : _GUARD + room] = 0xFF
    return memory[first : first + size]


def guarded_empty(shape, dtype, side):
    size = int(np.prod(shape, dtype=int)) * dtype.itemsize
    return guarded_bytes(size, side).view(dtype).reshape(shape)


def guarded_copy(array, side):
    copy = guarded_empty(array.shape, array.dtype, side)
    copy[...] = array
    return copy


@contextmanager
def guards(side):
    """Guards the arena's buffers, outputs, weights, packed weights and tables."""

    held, in_one_block = [], linked.LinkedCpuPlan.addresses

    def addresses(self, sizes, ports, arena):
        plan = self.plan
        scratch = sizing_function(plan, tuple(each.nbytes for each in plan.scratch))(sizes.given)
        held[:] = [guarded_bytes(nbytes, side) for nbytes in scratch]
        held.extend(guarded_copy(table, side) for table in sizes.tables)
        found = in_one_block(self, sizes, ports, arena)
        found[plan.port_count :][: len(held)] = [block.ctypes.data for block in held]
        return found

    unguarded = views.View.of
    with (
        mock.patch.object(linked.LinkedCpuPlan, "addresses", addresses),
        mock.patch.object(linked, "new_output", lambda *a: guarded_empty(*a, side)),
        mock.patch.object(views.View, "of", lambda array: unguarded(guarded_copy(array, side))),
    ):
        yield
