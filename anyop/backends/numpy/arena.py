"""One block of memory for all of a call's intermediate arrays."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ...codegen.layout import Layout
from ...codegen.views import address_of, allocate

_MOST_HEADROOM = 1 << 30


class Arenas:
    """The blocks of one model: one for each call in progress, shared by all its input sizes."""

    def __init__(self) -> None:
        self._idle: list[tuple[np.ndarray, int]] = []

    @contextmanager
    def lend(self, layout: Layout) -> Iterator[np.ndarray]:
        """The address of each buffer of `layout`."""
        try:
            block, address = self._idle.pop()
        except IndexError:
            block = allocate([0], np.dtype(np.uint8))
            address = address_of(block)  # older NumPy refuses a null one, even for an empty array
        if len(block) < layout.size:
            # Pages cost nothing until they are touched, and a larger input then touches only more.
            block = allocate([layout.size + min(3 * layout.size, _MOST_HEADROOM)], block.dtype)
            address = address_of(block)
        try:
            yield layout.offsets + address
        finally:
            self._idle.append((block, address))
