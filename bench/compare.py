"""Says whether two builds generate the same machine code, packed weights, launch sizes and tuning signatures.

It proves that a change to the compiler's structure changes no model. The exit status is 1 if anything differs.
"""

import argparse
import hashlib
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import onnx

from bench import fingerprint as fingerprints
from bench.arguments import model_names, positive
from bench.fingerprint import Fingerprint, digest, fingerprint
from bench.workloads import ROOT, SETS, WORKLOADS, image, model_file

PRECISIONS = ["f32", "bf16", "int8", "int4"]


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    precision: str
    target: str

    def compile(self, compiler: Path) -> Fingerprint:
        return fingerprint(compiler, self.model, self.target, "bf16" if self.precision == "bf16" else "f32")


def cpu_targets(compiler: Path) -> list[str]:
    """The compiler lists them when it is asked for one that it lacks."""
    command = [str(compiler), "compile", __file__, "--target=none", "--output=none"]
    listed = re.findall(r"cpu:[\w-]+", subprocess.run(command, capture_output=True, text=True, check=False).stderr)
    return [name for name in listed if not name.endswith("-all")]


def stamp(model: Path) -> str:
    """Changes with the model, or with a file of weights that is named after it."""
    files = sorted(each for each in model.resolve().parent.iterdir() if each.name.startswith(model.resolve().name))
    return digest([(str(each), each.stat().st_size, each.stat().st_mtime_ns) for each in files])


@cache
def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def files_of(choice: str, folder: Path) -> list[Path]:
    if choice in SETS or choice in WORKLOADS:
        return [model_file(folder, name) for name in model_names([choice])]
    files = sorted(Path(choice).glob("*.onnx")) if Path(choice).is_dir() else [Path(choice)]
    if not files or not files[0].exists():
        sys.exit(f"error: '{choice}' is no set, no model, no ONNX file and no folder of them")
    return files


def in_precision(model: Path, precision: str, kept: Path) -> Path | None:
    """The model, or its quantised copy. None if the quantiser would find nothing to do."""
    if precision in ("f32", "bf16"):
        return model
    copy = kept / f"{model.stem}_{precision}.{stamp(model)}.onnx"
    if not copy.exists():
        operators = {node.op_type for node in onnx.load(model, load_external_data=False).graph.node}
        if operators.isdisjoint(["MatMul"] if precision == "int4" else ["MatMul", "Gemm", "Conv"]):
            return None
        from bench.quantize import quantize

        # As their users do, image models get their scales from a sample, and others work them out in each run.
        takes_images = model.stem in WORKLOADS and WORKLOADS[model.stem].feed is image
        quantize(model, "qdq" if precision == "int8" and takes_images else precision, copy)
    return copy


def reference_of(case: Case, compiler: Path, kept: Path) -> Fingerprint:
    made_by = map(file_digest, [compiler, Path(fingerprints.__file__)])
    entry = kept / f"{digest(*made_by, stamp(case.model), case.precision, case.target)}.json"
    if not entry.exists():
        entry.with_suffix(".partial").write_text(json.dumps(case.compile(compiler)))
        entry.with_suffix(".partial").replace(entry)
    return dict(json.loads(entry.read_text()))


def differences(old: Fingerprint, new: Fingerprint) -> Iterator[str]:
    for what, before in old.items():
        after = new[what]
        for verb, names in (
            ("changed", [name for name in before if name in after and before[name] != after[name]]),
            ("gone", [name for name in before if name not in after]),
            ("new", [name for name in after if name not in before]),
        ):
            if names:
                yield f"{what} {verb}: {', '.join(names)}"


def compare(case: Case, reference: Path, compiler: Path, kept: Path) -> tuple[bool, str]:
    """Whether the two are the same, and what to say of it."""
    try:
        old = reference_of(case, reference, kept)
        found = [] if compiler.samefile(reference) else list(differences(old, case.compile(compiler)))
    except subprocess.CalledProcessError as failure:
        return False, f"{failure.cmd[0]} FAILED\n  {(failure.stderr or str(failure)).strip()}"
    counts = ", ".join(f"{what} {len(digests)}" for what, digests in old.items())
    return not found, "\n  ".join(["DIFFERS", *found]) if found else f"identical ({counts})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the other build's pliant")
    parser.add_argument("--compiler", type=Path, default=ROOT / "build/bin/pliant", help="by default, this build's")
    parser.add_argument("--models", nargs="+", default=["zoo"], help="sets, models, ONNX files or folders of them")
    parser.add_argument("--precisions", nargs="+", default=PRECISIONS, choices=PRECISIONS)
    parser.add_argument("--targets", nargs="+", help="by default, every CPU that the reference knows")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/zoo", help="where the models are, or are made")
    parser.add_argument(
        "--keep",
        type=Path,
        default=ROOT / "build/compare",
        help="where quantised copies and the reference's digests stay",
    )
    parser.add_argument("--jobs", type=positive, default=2, metavar="N", help="how many cases are compiled at once")
    arguments = parser.parse_args()
    reference, compiler, kept = arguments.reference.absolute(), arguments.compiler.absolute(), arguments.keep
    for program in (reference, compiler):
        if not program.is_file():
            parser.error(f"{program} is not a program")
    kept.mkdir(parents=True, exist_ok=True)
    targets = arguments.targets or cpu_targets(reference)
    cases = [
        Case(model.absolute().parent.name if model.stem == "model" else model.stem, file, precision, target)
        for model in dict.fromkeys(each for choice in arguments.models for each in files_of(choice, arguments.folder))
        for precision in arguments.precisions
        if (file := in_precision(model, precision, kept))
        for target in targets
    ]
    identical = 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = pool.map(lambda case: compare(case, reference, compiler, kept), cases)
        for case, (is_same, text) in zip(cases, results, strict=True):
            identical += is_same
            print(f"{case.name} {case.precision} {case.target}: {text}", flush=True)
    print(f"{identical} of {len(cases)} cases are identical.")
    sys.exit(0 if cases and identical == len(cases) else 1)


if __name__ == "__main__":
    main()
