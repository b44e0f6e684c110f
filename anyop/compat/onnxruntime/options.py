"""The options of a session and of a call. Each is honoured, has no effect, or is refused."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NoReturn

from . import errors
from .environment import shared_threads

#: Entries that change what ONNX Runtime computes or writes, with the value that does not.
_REFUSED_UNLESS = {
    "ep.context_enable": "0",
    "mlas.enable_gemm_fastmath_arm64_bfloat16": "0",
    "mlas.qnbit.force_fp32": "0",
    "optimization.enable_cast_chain_elimination": "0",
    "optimization.enable_gelu_approximation": "0",
    "session.disable_quant_qdq": "0",
    "session.enable_quant_qdq_cleanup": "0",
    "session.gqa_value_layout": "BNSH",
    "session.qdq_matmulnbits_accuracy_level": "1",  # float32
    "session.save_model_format": "ONNX",
    "session.set_denormal_as_zero": "0",
}


class GraphOptimizationLevel(IntEnum):
    """No effect: anyop always runs its own passes."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """No effect: nodes run one after another, each on all the threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    """No effect."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(eq=False, slots=True, kw_only=True)
class SessionOptions:
    """The settings of a session. Those without a remark have no effect."""

    intra_op_num_threads: int = 0  # the thread count; 0 is anyop's default
    use_per_session_threads: bool = True  # if not, `set_global_thread_pool_sizes` decides
    optimized_model_filepath: str = ""  # where to write the model, as standard ONNX
    enable_profiling: bool = False  # record the time of each call, for `end_profiling`
    profile_file_prefix: str = "onnxruntime_profile_"  # of the file that `end_profiling` writes
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _lengths: dict[str, int] = field(default_factory=dict, init=False)
    _providers: list[tuple[str, dict[str, str]]] = field(default_factory=list, init=False)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        """An entry that would change results is refused, and any other has no effect."""
        if value != _REFUSED_UNLESS.get(key, value):
            fact = f"{key}={value!r} changes what ONNX Runtime gives, and anyop has no such setting"
            raise errors.NotImplemented(fact, hint="Leave the entry out.")
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return _entry(self, key)

    def add_free_dimension_override_by_name(self, name: str, length: int, /) -> None:
        """Fix the length of the inputs' axes that have this name."""
        self._lengths[name] = length

    def add_free_dimension_override_by_denotation(self, denotation: str, length: int, /) -> None:
        """No effect: the axes stay free."""

    def add_provider(self, name: str, options: Mapping[str, str], /) -> None:
        """For a session that is given no `providers`."""
        self._providers.append((name, dict(options)))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def add_initializer(self, name: str, value: object, /) -> NoReturn:
        """Refused, as are the other ways to replace a model's weights."""
        hint = "Write a model with those weights, by anyop.save(graph, path, params=...)."
        raise errors.NotImplemented("a session cannot replace weights", hint=hint)

    def add_external_initializers(self, names: Sequence[str], *contents: Any) -> NoReturn:
        hint = "Open the model by its path, with its external data in the same folder."
        raise errors.NotImplemented("a session cannot take weights from memory", hint=hint)

    add_external_initializers_from_files_in_memory = add_external_initializers

    def register_custom_ops_library(self, path: str, /) -> NoReturn:
        """Refused."""
        hint = "Define the ops in Python, with anyop.formats.onnx.custom_op."
        raise errors.NotImplemented(f"anyop cannot load the library of ops {path!r}", hint=hint)

    def _threads(self) -> int | None:
        count = self.intra_op_num_threads if self.use_per_session_threads else shared_threads()
        return int(count) if count > 0 else None


@dataclass(eq=False, slots=True, kw_only=True)
class RunOptions:
    """The settings of a call. Those without a remark have no effect."""

    terminate: bool = False  # set it from any thread to end the calls that have these options
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False)

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        """No effect."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        return _entry(self, key)

    def add_active_adapter(self, adapter: object, /) -> NoReturn:
        """Refused."""
        hint = "Pass the adapter's weights in the feed, under the names of the model's inputs."
        raise errors.NotImplemented("anyop has no LoRA adapters", hint=hint)

    def _check(self) -> None:
        if self.terminate:
            raise errors.Fail("Exiting due to terminate flag being set to true.")


def _entry(options: SessionOptions | RunOptions, key: str) -> str:
    if key not in options._entries:
        raise errors.Misuse(f"the {type(options).__name__} have no entry {key!r}")
    return options._entries[key]
