"""The cupy backend with a CPU in place of the GPU: its own planning, launch code and kernels.

NumPy stands in for CuPy, with the arithmetic of `arrays.py`, and g++ for NVRTC. This says nothing
about speed. To run all the cases:

    anyop conform -b tests.backends.cupy.emulator:Emulated
"""

import ctypes
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache, lru_cache
from importlib.metadata import EntryPoint
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np

from anyop.backends.cupy import CupyBackend
from anyop.backends.cupy.device import Device
from anyop.backends.cupy.kernels.source import source_of
from anyop.backends.cupy.linked import Call
from anyop.codegen.plan import Place
from anyop.codegen.sizing import sizing_function
from anyop.conformance.subjects import OnBackend
from anyop.framework import DType
from anyop.framework.bridges.cupy import CupyBridge
from anyop.framework.memory import address_of, allocate
from anyop.framework.namespace import HOST
from anyop.framework.registry import GROUP, registered
from tests.backends.cupy.arrays import LIBRARY, on_device

HERE = Path(__file__).parent
FLAGS = ["-std=c++17", "-ffp-contract=off", "-fno-strict-aliasing", "-w", "-shared", "-fPIC"]
FAULTS = {-1: "a misaligned access", -2: "an access outside its arguments"}


def build(source, *flags, mode=ctypes.RTLD_LOCAL):
    with TemporaryDirectory() as folder:
        path = f"{folder}/kernels.so"
        command = ["g++", *FLAGS, *flags, "-I", HERE, "-x", "c++", "-", "-o", path]
        done = subprocess.run(command, input=source, text=True, capture_output=True)
        assert not done.returncode, done.stderr[:4000]
        return ctypes.CDLL(path, mode)


@cache
def scheduler():
    return build('#include "blocks.cpp"', "-O1", mode=ctypes.RTLD_GLOBAL).launch


def build_kernels(kernels, *flags):
    """For each kernel its entry, and where its library keeps static data: that is shared memory."""
    entries = (
        f'extern "C" void run_{name}(const void* k) {{ {name}(*({name.capitalize()}*)k); }}'
        for name, _ in kernels
    )
    shared = (
        'extern "C" __attribute__((visibility("hidden"))) char __bss_start, _end;',
        'extern "C" { char* shared_memory[] = {&__bss_start, &_end}; }',
    )
    scheduler()
    source = "\n".join(['#include "cuda_on_cpu.h"', source_of(kernels), *entries, *shared])
    built = build(source, "-fno-gnu-unique", *flags)
    span = tuple((ctypes.c_size_t * 2).in_dll(built, "shared_memory"))
    return {kernel: (built[f"run_{kernel.name}"], span) for kernel in kernels}


class Stream:
    """Work is done at once, unless it is being captured. `log` has what the stream was asked."""

    def __init__(self, cuda, non_blocking=False):
        self.cuda, self.log, self.captured = cuda, [], None

    def __enter__(self):
        self.cuda.streams.append(self)
        return self

    def __exit__(self, *error):
        self.cuda.streams.pop()

    def enqueue(self, what, work=lambda: None):
        if self.is_capturing():
            assert what == "kernel", f"{what} cannot be captured"
            self.captured.append(work)
        else:
            self.log.append(what)
            work()

    def is_capturing(self):
        return self.captured is not None

    def begin_capture(self):
        assert self is not self.cuda.streams[0], "the default stream cannot be captured"
        self.captured = []

    def end_capture(self):
        kernels, self.captured = self.captured, None

        def launch():
            self.cuda.get_current_stream().enqueue("graph", lambda: [run() for run in kernels])

        return SimpleNamespace(launch=launch)

    def synchronize(self):
        self.enqueue("synchronize")

    def wait_event(self, event):
        self.enqueue("wait")

    def record(self, event):
        self.enqueue("record")


class Cuda:
    """What `Device` uses of `cupy.cuda` for ordering work."""

    def __init__(self):
        self.streams = [Stream(self)]

    def Stream(self, non_blocking=False):
        return Stream(self, non_blocking)

    def Event(self, disable_timing):
        return SimpleNamespace(synchronize=lambda: self.get_current_stream().synchronize())

    def get_current_stream(self):
        return self.streams[-1]


class EmulatedDevice(Device):
    """`reverse` is the order of threads and blocks: a missing barrier shows in one or the other."""

    def __init__(self):
        super().__init__(SimpleNamespace(cuda=Cuda()), CupyBridge(LIBRARY, "cpu"), "80", 4)
        self.reverse = False
        self.optimization = "-O0"
        self.wanted = None  # the kernels asked for while `collecting`
        self.allowed = []  # the spans of memory that the next launch may touch

    def current(self):
        return nullcontext()

    def empty(self, shape, dtype):
        array = allocate(shape, dtype)
        array.reshape(-1).view(np.uint8)[:] = 0xFF  # NaN, or -1
        return on_device(array)

    def upload(self, host):
        self.stream.enqueue("upload")
        array = allocate(host.shape, host.dtype)
        array[...] = host
        return on_device(array)

    def address(self, array):
        return address_of(array)

    def zero_word(self):
        return np.zeros((), np.int64)

    def view(self, owner, offset, shape, dtype, strides):
        if 0 in shape:
            return on_device(np.empty(shape, dtype))
        return on_device(np.ndarray(shape, dtype, owner.reshape(-1), offset, strides))

    @contextmanager
    def collecting(self):
        """Kernels do nothing inside this, and are all compiled at its end, which is far quicker."""
        self.wanted = []
        try:
            yield self.wanted
        finally:
            wanted, self.wanted = self.wanted, None
        self.load(wanted)

    def load(self, kernels):
        if self.wanted is not None:
            self.wanted += kernels
            return
        missing = [kernel for kernel in dict.fromkeys(kernels) if kernel not in self._functions]
        halves = [missing[::2], missing[1::2]] if len(missing) > 16 else [missing]
        scheduler()  # before the threads, each of which would build its own
        with ThreadPoolExecutor() as pool:
            for built in pool.map(
                lambda h: build_kernels(h, self.optimization), filter(None, halves)
            ):
                self._functions |= built

    def launch(self, kernel, blocks, struct):
        if self.wanted is not None:
            return
        entry, shared_memory = self._functions[kernel]
        spans = np.array([shared_memory, *self.allowed, (0, 0)], np.uint64)

        def run():
            fault = scheduler()(entry, struct.ctypes, spans.ctypes, blocks, self.reverse)
            assert not fault, f"{kernel.name}: {FAULTS.get(fault, f'the barrier at {fault}')}"

        self.stream.enqueue("kernel", run)


DEVICE = EmulatedDevice()


@lru_cache(maxsize=8)
def scratch_sizes(linked, given):
    return sizing_function(linked.plan, tuple(each.nbytes for each in linked.plan.scratch))(given)


def launch_within_its_buffers(call, index, launch=Call.launch):
    if call.linked.device is DEVICE:
        plan, DEVICE.allowed = call.linked.plan, []
        scratch = dict(enumerate(scratch_sizes(call.linked, call.sizes.given), plan.port_count))
        for place in plan.steps[index].arguments.values():
            if isinstance(place, Place):
                owner, offset = call.places[place.buffer]
                start = address_of(owner) + offset
                DEVICE.allowed.append((start, start + scratch.get(place.buffer, owner.nbytes)))
    launch(call, index)


Call.launch = launch_within_its_buffers


class EmulatedBackend(CupyBackend):
    name = "emulated"

    def __init__(self):
        self.cupy = SimpleNamespace(ndarray=np.ndarray)

    def device(self, arrays=()):
        return DEVICE

    def describe(self):
        return "the cupy backend's kernels, emulated on a CPU"

    def gather(self, arrays):
        """Arrays are passed as they lie, strided or not, unless CuPy would hold them widened."""
        xp = DEVICE.xp
        arrays = [x if isinstance(x, np.ndarray) else HOST.receive(x) for x in arrays]
        return xp, [
            on_device(x) if xp.native(DType.of(x.dtype)) else xp.constant(x) for x in arrays
        ]


ENTRY_POINT = EntryPoint("emulated", f"{__name__}:EmulatedBackend", GROUP)


class Emulated(OnBackend):
    def __init__(self):
        registered()[ENTRY_POINT.name] = ENTRY_POINT
        super().__init__(ENTRY_POINT.name)

    def _download(self, y, dtype):
        is_widened = isinstance(y, np.ndarray) and not DEVICE.xp.native(dtype)
        return np.asarray(y).astype(dtype.numpy) if is_widened else super()._download(y, dtype)
