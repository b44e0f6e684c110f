"""LLVM's part of compiling a kernel. As a script, this is one of the processes in `parallel.py`.

It imports nothing of anyop, so that such a process starts quickly.
"""

from __future__ import annotations

import pickle
import sys
from typing import Any

import llvmlite.binding as llvm


def new_machine(triple: str, cpu: str, features: str) -> Any:
    """LLVM's code generator. It serves one thread at a time."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2, jit=True)


def parsed(text: str, machine: Any) -> Any:
    """The verified module that the IR in `text` describes."""
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    return module


def object_codes(texts: list[str], machine: Any) -> list[bytes]:
    return [machine.emit_object(parsed(text, machine)) for text in texts]


if __name__ == "__main__":
    generator = new_machine(*sys.argv[1:])
    pickle.dump(object_codes(pickle.load(sys.stdin.buffer), generator), sys.stdout.buffer)
