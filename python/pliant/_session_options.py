"""ONNX Runtime's options, and what Pliant makes of them. Its own option objects are read in the same way."""

import os
import subprocess
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from pathlib import Path
from threading import Event, Thread
from typing import Any

from pliant._errors import UsageError
from pliant._native import Cancellation

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"
Provider = str | tuple[str, Mapping[str, Any]]


class IgnoredOptionWarning(UserWarning):
    """An option of ONNX Runtime's that Pliant cannot honour."""

    __module__ = "pliant"


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class SessionOptions:
    """Those of ONNX Runtime, with its defaults."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _dims: dict[str, int] = field(default_factory=dict, init=False)
    _calls: list[str] = field(default_factory=list, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise UsageError(f"the options have no entry '{key}'")
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._calls.append(f"the size for the denotation '{denotation}'")

    def register_custom_ops_library(self, path: str) -> None:
        self._calls.append(f"the custom operators in {path}")

    def add_initializer(self, name: str, value: Any) -> None:
        raise UsageError(f"to replace the initializer '{name}', give the session an onnxruntime.SessionOptions")

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any]) -> None:
        raise UsageError("to take initializers from memory, give the session an onnxruntime.SessionOptions")


class RunOptions:
    """Setting `terminate`, from any thread, stops the runs that were given this."""

    __slots__ = (
        "_cancellation",
        "_entries",
        "_followers",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "only_execute_path_to_fetches",
    )

    def __init__(self) -> None:
        self._cancellation = Cancellation()
        self._entries: dict[str, str] = {}
        self._followers: list[Any] = []
        self.log_severity_level, self.log_verbosity_level, self.logid = -1, 0, ""
        self.only_execute_path_to_fetches = False

    @property
    def terminate(self) -> bool:
        return self._cancellation.cancelled

    @terminate.setter
    def terminate(self, stops: bool) -> None:
        if stops:
            self._cancellation.cancel()
            for follower in self._followers.copy():
                follower.terminate = True
        elif self.terminate:
            self._cancellation = Cancellation()

    @contextmanager
    def _leading(self, follower: Any) -> Iterator[Any]:
        """Makes ONNX Runtime's own options like these, and terminates them with these."""
        for name in ("log_severity_level", "log_verbosity_level", "logid", "only_execute_path_to_fetches"):
            setattr(follower, name, getattr(self, name))
        for key, value in self._entries.items():
            follower.add_run_config_entry(key, value)
        self._followers.append(follower)
        try:
            if self.terminate:
                follower.terminate = True
            yield follower
        finally:
            self._followers.remove(follower)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise UsageError(f"the options have no entry '{key}'")
        return self._entries[key]


def report(ignored: Sequence[str], depth: int) -> None:
    for what in ignored:
        warnings.warn(f"Pliant ignores {what}", IgnoredOptionWarning, stacklevel=depth + 1)


# For each option that Pliant lacks, the values that ask for nothing but what it does anyway.
_HARMLESS: dict[str, tuple[Any, ...]] = {
    "graph_optimization_level": (99,),
    "execution_mode": (0,),
    "execution_order": (0,),
    "enable_cpu_mem_arena": (True,),
    "enable_mem_reuse": (True,),
    "enable_profiling": (False,),
    "optimized_model_filepath": ("",),
    "use_per_session_threads": (True,),
    "log_severity_level": (-1, 2, 3, 4),
    "log_verbosity_level": (0,),
}


def _changed(options: Any) -> list[str]:
    values = {name: getattr(options, name) for name in _HARMLESS if hasattr(options, name)}
    return [
        f"{name} = {value!r}" for name, value in values.items() if getattr(value, "value", value) not in _HARMLESS[name]
    ]


def ignored_in(options: Any) -> list[str]:
    entries = getattr(options, "_entries", {})
    return (
        _changed(options)
        + [f"the entry {key} = {value}" for key, value in entries.items()]
        + getattr(options, "_calls", [])
    )


@contextmanager
def cancellation_of(options: Any) -> Iterator[Cancellation]:
    ignored = _changed(options) + [f"the entry {key}" for key in getattr(options, "_entries", ())]
    report(ignored + ["only_execute_path_to_fetches"] * options.only_execute_path_to_fetches, 6)
    if isinstance(options, RunOptions):
        yield options._cancellation
        return
    # One of ONNX Runtime's tells nobody when it is set.
    cancellation, done = Cancellation(), Event()

    def watch() -> None:
        while not done.wait(0.005):
            if options.terminate:
                cancellation.cancel()

    if options.terminate:
        cancellation.cancel()
    Thread(target=watch, daemon=True).start()
    try:
        yield cancellation
    finally:
        done.set()


_ASK_THE_DRIVER = """
import ctypes
driver, major, minor = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
if not (driver.cuInit(0) or driver.cuDeviceGetAttribute(ctypes.byref(major), 75, 0)):
    driver.cuDeviceGetAttribute(ctypes.byref(minor), 76, 0)
    print(f"cuda:sm_{major.value}{minor.value}")
"""


@cache
def _first_gpu(_visible_devices: str | None) -> str | None:
    """Another process asks, because one that has started CUDA leaves it unusable in the children of its forks."""
    answer = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _ASK_THE_DRIVER], capture_output=True, text=True, check=False
    )
    return answer.stdout.strip() or None


def cuda_target() -> str | None:
    """That of the first GPU, if there is one."""
    return _first_gpu(os.environ.get("CUDA_VISIBLE_DEVICES"))


def choose_provider(
    providers: Sequence[Provider] | None, settings: Sequence[Mapping[str, Any]] | None
) -> tuple[dict[str, Any], list[str]]:
    """The compile options for the first provider that can be had, and what is ignored on the way."""
    if isinstance(providers, str) or (settings is not None and len(settings) != len(providers or ())):
        raise UsageError("providers must be a list, and provider_options one of the same length")
    ignored = []
    for number, provider in enumerate(providers or ()):
        name, own = (provider, settings[number] if settings else {}) if isinstance(provider, str) else provider
        target = cuda_target() if name in (CUDA, TENSORRT) else None
        if name != CPU and not target:
            ignored.append(f"the provider {name}" + (": there is no NVIDIA GPU" if name in (CUDA, TENSORRT) else ""))
            continue
        ignored += [
            f"{name}'s option {key} = {value}"
            for key, value in (own or {}).items()
            if (key, str(value)) not in (("device_id", "0"), ("use_tf32", "0"))
        ]
        return ({"target": ["cpu", target]} if target else {}) | (
            {"offload": "tensorrt"} if name == TENSORRT else {}
        ), ignored
    return {}, ignored


def default_cache() -> str:
    """The folder that the command line uses."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("PLIANT_CACHE_DIR", f"{base}/pliant" if Path(base).is_absolute() else "") or "off"
