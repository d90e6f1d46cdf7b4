"""Compile a neural network once, and run it at any input shape.

model = pliant.compile("model.onnx")
outputs = model.run({"input_ids": ids})
"""

from pliant._binding import IOBinding, OrtValue
from pliant._compile import compile
from pliant._errors import ArtifactError, CompileError, Error, InputError, InternalError, LimitError, UsageError
from pliant._generation import Generator, Stream
from pliant._jax import from_jax
from pliant._model import Model, State, load
from pliant._native import Cancellation, CompilationInfo, LoweringConfig, TranslationInfo
from pliant._native import version as _version
from pliant._session import InferenceSession, ModelMetadata, NodeArg
from pliant._session_globals import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_build_info,
    get_device,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
)
from pliant._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    IgnoredOptionWarning,
    RunOptions,
    SessionOptions,
)
from pliant._tune import Tuning, TuningSite, tune

__version__ = _version

__all__ = [
    "ArtifactError",
    "Cancellation",
    "CompilationInfo",
    "CompileError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Generator",
    "GraphOptimizationLevel",
    "IOBinding",
    "IgnoredOptionWarning",
    "InferenceSession",
    "InputError",
    "InternalError",
    "LimitError",
    "LoweringConfig",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "State",
    "Stream",
    "TranslationInfo",
    "Tuning",
    "TuningSite",
    "UsageError",
    "__version__",
    "compile",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "from_jax",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "load",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "tune",
]
