"""The functions of the `onnxruntime` module, which programs call before they make a session."""

from pliant._errors import UsageError
from pliant._native import version
from pliant._session_options import CPU, CUDA, TENSORRT, cuda_target, report


def get_all_providers() -> list[str]:
    """Those that Pliant knows, whether or not this machine has their hardware."""
    return [TENSORRT, CUDA, CPU]


def get_available_providers() -> list[str]:
    """As ONNX Runtime's, for this machine."""
    return [CUDA] * (cuda_target() is not None) + [CPU]


def get_device() -> str:
    """Says "GPU" if CUDA's provider is available, and otherwise "CPU"."""
    return "CPU" if cuda_target() is None else "GPU"


def get_version_string() -> str:
    """Pliant's own."""
    return version


def get_build_info() -> str:
    return f"Pliant {version}"


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """There is nothing to do ahead: Pliant opens NVIDIA's libraries when a model first needs them."""
    if directory:
        report([f"the directory {directory}"], 2)


def set_default_logger_severity(severity: int) -> None:
    """Pliant keeps no log, so only a wish for more than warnings is reported as ignored."""
    if severity not in range(5):
        raise UsageError(f"the severity is {severity!r}, but must be from 0 (verbose) to 4 (fatal)")
    if severity < 2:
        report([f"the logger's severity {severity}"], 2)


def set_default_logger_verbosity(verbosity: int) -> None:
    if verbosity:
        report([f"the logger's verbosity {verbosity}"], 2)


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    report(["the sizes of the global thread pools; set intra_op_num_threads for each session"], 2)


def set_seed(seed: int) -> None:
    report(["the global seed; give each random operator a seed of its own"], 2)


def disable_telemetry_events() -> None:
    """Pliant sends none."""


def enable_telemetry_events() -> None:
    report(["enable_telemetry_events"], 2)
