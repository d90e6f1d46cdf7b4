"""Checks whole models on an accelerator, split between it and the CPU, and offloaded with some nodes left out.

It also compiles each for CUDA, with and without TensorRT, and has ONNX check every cluster. That needs no GPU.
The exit status is 1 if an answer is wrong.
"""

import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx

import pliant
from bench import engines
from bench.arguments import common_parser, model_names
from bench.workloads import WORKLOADS, model_file, profile_of


def placements(model: Path, target: str) -> dict[str, dict[str, Any]]:
    nodes = [node.name for node in onnx.load(model, load_external_data=False).graph.node]
    return {
        "whole": {"target": target},
        "split": {"target": ["cpu", target], "place": dict.fromkeys(nodes[1::5], "cpu")},
        "offloaded": {"offload": "onnxruntime", "place": dict.fromkeys(nodes[2 :: 1 + len(nodes) // 8], "cpu")},
    }


def summary(compiled: pliant.Model) -> str:
    description = compiled.inspect()
    counts = Counter(kernel["device"] + " kernels" for kernel in description["kernels"])
    counts.update({kind: len(description[kind]) for kind in ("engines", "transfers")})
    return ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)


def errors_of(compiled: pliant.Model, model: Path) -> list[float]:
    """At each of the workload's shapes, against unoptimised ONNX Runtime."""
    workload, reference = WORKLOADS[model.stem], engines.onnxruntime(model, 2, optimize=False)
    feeds = (workload.feed(*shape) for shape in workload.shapes)
    return [engines.relative_error(list(compiled.run(feed).values()), reference(feed)) for feed in feeds]


def answers_right(model: Path, target: str) -> bool:
    errors = []
    for name, options in placements(model, target).items():
        compiled = pliant.compile(model, **options)
        own = errors_of(compiled, model)
        print(f"| {model.stem} | {name} | {summary(compiled)} | error {max(own):.1e} |", flush=True)
        errors += own
    return all(error <= WORKLOADS[model.stem].tolerance for error in errors)


def compile_for_cuda(model: Path) -> None:
    for name, options in {"cuda": {}, "tensorrt": {"offload": "tensorrt", "dims": profile_of(model)}}.items():
        with TemporaryDirectory() as folder:
            start = time.perf_counter()
            compiled = pliant.compile(model, target="cuda:sm_90", dump_ir=folder, **options)
            seconds = time.perf_counter() - start
            for engine in compiled.inspect()["engines"]:
                onnx.checker.check_model(Path(folder) / f"{engine['name']}.onnx", full_check=True)
        print(f"| {model.stem} | {name} | {summary(compiled)} | compiled in {seconds:.1f} s |", flush=True)


def main() -> None:
    parser = common_parser(__doc__)
    parser.add_argument("--target", default="opencl", help="the accelerator to run on, or 'none' only to compile")
    arguments = parser.parse_args()
    right = True
    for name in model_names(arguments.models):
        model = model_file(arguments.folder, name)
        right &= arguments.target == "none" or answers_right(model, arguments.target)
        compile_for_cuda(model)
    sys.exit(not right)


if __name__ == "__main__":
    main()
