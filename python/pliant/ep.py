"""Pliant as a plug-in execution provider of ONNX Runtime 1.24 or later.

onnxruntime.register_execution_provider_library(pliant.ep.get_ep_name(), pliant.ep.get_library_path())
"""

from pathlib import Path


def get_ep_name() -> str:
    """The name for a session's `providers`."""
    return "PliantExecutionProvider"


def get_ep_names() -> list[str]:
    """Those of all the providers in the library."""
    return [get_ep_name()]


def get_library_path() -> str:
    return str(Path(__file__).parent / "lib" / "libpliant_provider.so")
