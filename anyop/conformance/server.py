"""The process of a `Worker`: it reads pickled cases, and answers each with a line of JSON.

Its standard streams are all that it needs, so it can run under an emulator or behind ssh.
"""

from __future__ import annotations

import gc
import json
import os
import pickle
import signal
import sys
from typing import IO, Any

from ..framework.errors import AnyopError
from .adapters import Adapter
from .host import this_machine
from .judge import judge
from .subjects import open_subject


def serve(requests: IO[bytes], answers: IO[bytes]) -> None:
    def answer(**fields: Any) -> None:
        answers.write(json.dumps(fields).encode() + b"\n")
        answers.flush()

    name, opset = pickle.load(requests)
    try:
        subject = open_subject(name)
    except AnyopError as error:
        answer(fact=error.args[0], hint=error.hint)
        return
    if opset and isinstance(subject, Adapter):
        subject.opset = opset
    answer(
        description=subject.describe(),
        caveats=sorted(subject.caveats),
        is_adapter=isinstance(subject, Adapter),
        machine=this_machine(),
    )
    gc.freeze()  # or each full collection walks the imported libraries again
    while True:
        try:
            case = pickle.load(requests)
        except EOFError:
            return
        answer(**judge(subject, case)._asdict())


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    # The subject must not reach the two pipes: it reads nothing, and prints to standard error.
    with open(os.dup(0), "rb") as requests, open(os.dup(1), "wb") as answers:
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        serve(requests, answers)


if __name__ == "__main__":
    main()
