"""The stages: which tests each runs, and what it needs of the machine."""

import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gpu_kit import targets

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
    receipt: str = ""
    """What that tool prints if it has watched the process. Without it, a test that is right counts as skipped."""
    cores_for_each_worker: int = 1
    gib_for_each_worker: float = 2
    """Of the GPU's memory. Each process has a context there, and the libraries' handles."""
    patience: float | None = 180
    """The seconds after which a test is taken to hang."""
    figures: Callable[[list[targets.Measurement]], Iterable[targets.Figure]] | None = None
    """What its measurements come to."""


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
    command = [*SANITIZER, sys.executable, "-m", "gpu_kit.smallest", target]
    try:
        said = subprocess.run(command, cwd=ROOT, capture_output=True, timeout=60, check=False).stdout
    except subprocess.TimeoutExpired:
        return None  # The tests will show where it hangs.
    # So it says in some sandboxes, such as gVisor.
    return "compute-sanitizer does not support this device" if b"Device not supported" in said else None


def e2e(*patterns: str) -> list[str]:
    folder = ROOT / "tests/e2e"
    return [str(file.relative_to(ROOT)) for name in patterns for file in sorted(folder.glob(f"test_{name}.py"))]


def device_tests() -> list[str]:
    """Every file that takes its targets from `accelerators`."""
    takes_targets = re.compile(r"^from accelerators import .*TARGETS", re.MULTILINE)
    files = [*e2e("*"), "tests/e2e/device_state_cases.py"]
    return [file for file in files if takes_targets.search((ROOT / file).read_text())]


def under(tool: str, *flags: str) -> Stage:
    """A test for each generator of kernels, for the libraries, and for graphs and caches."""
    return Stage(
        f"a part of the device suite under compute-sanitizer's {tool}",
        [*device_tests(), "--only-accelerated", "--shuffle", "-k", " or ".join(SANITIZED)],
        needs=[cuda, sanitizer],
        wrapper=[*SANITIZER, "--tool", tool, *flags],
        receipt=" SUMMARY: ",
        gib_for_each_worker=4,
        patience=None,
    )


def of_the_zoo(summary: str, test: str, **settings: Any) -> Stage:
    needs = [partial(packages, ["onnxscript", "torch", "transformers"])]
    return Stage(summary, ["gpu_kit/tests/test_zoo.py", "-k", test], needs=needs, patience=None, **settings)


SANITIZER = [
    "compute-sanitizer",
    *("--error-exitcode", "9"),
    # A library may refuse a call, a test may be skipped before it uses CUDA, and the compiler has no use for the tool.
    *("--report-api-errors", "no", "--require-cuda-init", "no", "--target-processes", "application-only"),
    # By default it waits ten seconds for the first call of CUDA, which comes after collecting and compiling.
    *("--launch-timeout", "0"),
    # By default it has ten ports, and there may be more workers than that.
    *("--max-connections", "256"),
]
SANITIZED = [
    "norms_and_reductions",
    "convolutions_and_pools",
    "test_products",
    "one_call_with_its_views",
    "layer_of_bert",
    "rotary_positions_and_biases",
    "prompt_after_a_cache",
    "hidden_rows_and_keys",
    "sequential_ops",
    "bad_index",
    "heuristics_kernels",
    "any_schedule",
    "mask_keeps_its_range",
    "parts_of_a_concat",
    "few_rows_decode",
    "shapes_recur",
    "many_sequences",
    "cache_of_16_bits",
    "only_the_masks",
    "causal_masks",
    "grouped_heads",
]
MIXED = "splits or several_callers or large_transfers or test_cuda.py"

STAGES = {
    "machine": Stage("the smallest kernel, matmul, convolution and attention", ["gpu_kit/tests/test_smallest.py"]),
    "devices": Stage("the device suite", [*device_tests(), "--only-accelerated", "--shuffle", "-k", f"not ({MIXED})"]),
    "placement": Stage(
        "graphs split with the CPU, concurrent callers, and DLPack",
        [*device_tests(), "--only-accelerated", "-k", f"({MIXED}) and not tensorrt"],
    ),
    "memcheck": under("memcheck"),
    "race": of_the_zoo(
        "the zoo, padded batches and generation in f16, beside their rivals",
        "test_race",
        gib_for_each_worker=6,
        figures=targets.of_race,
    ),
    "zoo": of_the_zoo("the zoo's answers in f32, f16 and bf16, and split with the CPU", "test_answers"),
    "nodes": Stage("ONNX's node tests", ["gpu_kit/tests/test_nodes.py::test_node", "--shuffle"]),
    "cases": Stage(
        "the operators' hard cases, in f32, f16 and bf16", [*e2e("operators_*"), "-p", "gpu_kit.twins", "--shuffle"]
    ),
    "tuner": of_the_zoo("a model tuned, beside itself untuned", "test_tuning", figures=targets.of_tuner),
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
    # The races of the libraries' own kernels are not Pliant's to mend, and those kernels take the tool longest.
    "racecheck": under("racecheck", "--kernel-name", "kns=pliant_"),
    "halves": Stage("the node tests in f16 and bf16", ["gpu_kit/tests/test_nodes.py::test_in_halves", "--shuffle"]),
}

ROUNDS = {
    "basics": {"machine": 40, "devices": 170, "placement": 40, "memcheck": 110},
    "models": {"race": 490, "zoo": 80},
    "operators": {
        "nodes": 100,
        "cases": 100,
        "tensorrt": 30,
        "tuner": 120,
        "pytorch": 40,
        "racecheck": 70,
        "halves": 100,
    },
}
"""For a machine that is lent by the minute: the seconds of each stage, to which come those that earlier ones left."""
