"""The one block of device memory for a model's intermediate arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Lock
from weakref import WeakKeyDictionary

import numpy as np

from ...framework import Array
from .device import Device


@dataclass
class Block:
    """CUDA graphs have addresses built in, so they are kept with the memory that they use."""

    memory: Array
    #: For each size that has run here, the graph of each stretch that has been captured.
    graphs: WeakKeyDictionary[object, dict[range, Callable[[], None]]] = field(
        default_factory=WeakKeyDictionary
    )


class Arena:
    """Shared by all input sizes. Calls on other streams take turns on the device, not the host."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._block = Block(device.empty([0], np.dtype(np.uint8)))
        self._released = device.event()
        self._lock = Lock()

    @contextmanager
    def lend(self, size: int) -> Iterator[Block]:
        if not size:  # nothing to take turns with
            yield self._block
            return
        with self._lock:
            if self._block.memory.size < size:
                self._released.synchronize()  # the pool may hand the old block to another stream
                self._block = Block(self._device.empty([size], np.dtype(np.uint8)))
            stream = self._device.stream
            stream.wait_event(self._released)
            try:
                yield self._block
            finally:
                stream.record(self._released)
