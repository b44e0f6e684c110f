"""Runs trials in a child process that has little time and memory, and that may crash."""

import os
import pickle
import resource
import select
import signal
import subprocess
import sys
import traceback
import warnings
from pathlib import Path

import anyop
from tests.formats.fuzz.trial import Outcome, trial

_CPU_SECONDS = 10  # for one trial
_PATIENCE = 90  # seconds, since a signal's handler cannot interrupt native code
_ADDRESS_SPACE = 3 << 30
_LIMITS = {"expanded_nodes": 2000, "constant_bytes": 4 << 20, "arena_bytes": 4 << 20}


class Worker:
    """Call it as `trial`. The child is started again after it dies."""

    def __init__(self):
        self._child = None

    def __call__(self, content, feeds=()):
        self._child = self._child or subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parents[3],
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
        pickle.dump((content, feeds), self._child.stdin)
        self._child.stdin.flush()
        if not select.select([self._child.stdout], [], [], _PATIENCE)[0]:
            self.close()
            return Outcome("fault", "hang in native code")
        try:
            return pickle.load(self._child.stdout)
        except EOFError:
            status = self._child.wait()
            self.close()
            return Outcome("fault", f"crash with status {status}")

    def close(self):
        if self._child:
            with self._child:
                self._child.kill()
        self._child = None


class _Hang(BaseException):
    pass


def _give_up(signal_number, frame):
    raise _Hang


def _attempt(content, feeds):
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
    try:
        return trial(content, feeds)
    except (Exception, _Hang) as error:
        signal.setitimer(signal.ITIMER_PROF, 0)
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        names = [frame.f_code.co_qualname for frame in frames]
        if isinstance(error, _Hang) and {"Model.__call__", "Loop.compute"} <= set(names):
            return Outcome("looping")  # which is what the model says to do
        own = [f for f in frames if f.f_globals["__name__"].startswith("anyop.")] or frames
        where = f"{own[-1].f_globals['__name__']}.{own[-1].f_code.co_qualname}"
        return Outcome("fault", f"{type(error).__name__} in {where}", traceback.format_exc())
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _serve():
    resource.setrlimit(resource.RLIMIT_AS, (_ADDRESS_SPACE, _ADDRESS_SPACE))
    signal.signal(signal.SIGPROF, _give_up)
    warnings.simplefilter("ignore")
    with anyop.use_limits(**_LIMITS):
        while sys.stdin.buffer.peek(1):
            pickle.dump(_attempt(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
