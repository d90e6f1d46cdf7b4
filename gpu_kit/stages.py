"""The stages: which tests each runs, and what it needs of the machine."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]

Need = Callable[[str, dict[str, Any]], str | None]
"""Takes the target and the machine's facts, and gives the reason to skip the stage, if there is one."""


@dataclass(frozen=True)
class Stage:
    summary: str
    tests: Sequence[str]
    """Arguments for pytest."""
    needs: Sequence[Need] = ()
    wrapper: Sequence[str] = ()
    """A tool to run under. It gives its verdict on leaving, so each test then has a process of its own."""
    cores_for_each_worker: int = 1
    patience: float | None = 180
    """The seconds after which a test is taken to hang."""


def cuda(target: str, machine: dict[str, Any]) -> str | None:
    return None if target.startswith("cuda") else f"it is for CUDA, and the target is {target}"


def packages(names: list[str], target: str, machine: dict[str, Any]) -> str | None:
    missing = [name for name in names if not find_spec(name)]
    return f"{sys.executable} lacks {', '.join(missing)}" if missing else None


def library(name: str, target: str, machine: dict[str, Any]) -> str | None:
    return None if machine.get("libraries", {}).get(name) else f"{name} is not installed"


def sanitizer(target: str, machine: dict[str, Any]) -> str | None:
    if not machine.get("compute-sanitizer"):
        return "compute-sanitizer is not on the PATH"
    command = ["compute-sanitizer", sys.executable, "-m", "gpu_kit.smallest", target]
    try:
        said = subprocess.run(command, cwd=ROOT, capture_output=True, timeout=60, check=False).stdout
    except subprocess.TimeoutExpired:
        return None  # The tests will show where it hangs.
    # So it says in some sandboxes, such as gVisor.
    return "compute-sanitizer does not support this device" if b"Device not supported" in said else None


def e2e(*patterns: str) -> list[str]:
    folder = ROOT / "tests/e2e"
    return [str(file.relative_to(ROOT)) for name in patterns for file in sorted(folder.glob(f"test_{name}.py"))]


def under(tool: str) -> Stage:
    """A test for each generator of kernels, and for the libraries."""
    names = "norms_and_reductions or convolutions_and_pools or test_products or attention or sequential or bad_index"
    return Stage(
        f"a part of the device suite under compute-sanitizer's {tool}",
        [*e2e("devices"), "-k", names],
        needs=[cuda, sanitizer],
        wrapper=["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", "--report-api-errors", "no"],
        patience=None,
    )


MIXED = "splits or several_callers or large_transfers"
exporter = partial(packages, ["onnxscript", "torch", "transformers"])

STAGES = {
    "machine": Stage("the smallest kernel, matmul and convolution", ["gpu_kit/tests/test_smallest.py"]),
    "devices": Stage(
        "the device suite",
        [*e2e("devices", "convolution_windows", "long_*", "norms"), "--only-accelerated", "-k", f"not ({MIXED})"],
    ),
    "nodes": Stage("ONNX's node tests", ["gpu_kit/tests/test_nodes.py"]),
    "cases": Stage("the operators' hard cases", [*e2e("operators_*"), "--accelerate"]),
    "memcheck": under("memcheck"),
    "racecheck": under("racecheck"),
    "placement": Stage(
        "graphs split with the CPU, concurrent callers, and DLPack",
        [*e2e("devices", "cuda"), "--only-accelerated", "-k", f"{MIXED} or (test_cuda and not tensorrt)"],
    ),
    "pytorch": Stage(
        "the backend on CUDA tensors, and DLPack across PyTorch's streams",
        ["-p", "gpu_kit.older_torch", "gpu_kit/tests/test_pytorch.py", "tests/pytorch/test_cuda_tensors.py"],
        needs=[partial(packages, ["torch"])],
    ),
    "tensorrt": Stage(
        "offloaded clusters",
        [*e2e("cuda"), "-k", "tensorrt"],
        needs=[cuda, partial(library, "TensorRT"), partial(library, "Pliant's TensorRT plug-in")],
    ),
    "zoo": Stage(
        "the zoo's answers, whole and split with the CPU",
        ["gpu_kit/tests/test_zoo.py::test_answers"],
        needs=[exporter],
        cores_for_each_worker=2,
        patience=None,
    ),
    "race": Stage(
        "the zoo beside its rivals, with each kernel's time",
        ["gpu_kit/tests/test_zoo.py::test_race"],
        needs=[exporter],
        cores_for_each_worker=2,
        patience=None,
    ),
}
