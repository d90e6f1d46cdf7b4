"""Checks and races Pliant on this machine's GPU, and writes OUT/report.json and OUT/log.txt.

The exit status is 1 if a test fails, crashes or hangs, and 2 if the kit cannot start.
"""

import argparse
import json
import math
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, TextIO

from gpu_kit.stages import ROOT, ROUNDS, STAGES, packages
from gpu_kit.supervisor import OUT_OF_TIME, UNWATCHED, Outcome, run_stage, workers_for
from gpu_kit.targets import Figure

Report = dict[str, Any]
ALWAYS_NEEDED = ["ml_dtypes", "numpy", "onnx", "onnxruntime", "pytest"]


def parse_arguments(program: Path, words: list[str]) -> argparse.Namespace:
    listing = "stages:\n" + "\n".join(f"  {name:10} {stage.summary}" for name, stage in STAGES.items())
    listing += "\n\nrounds, which are stages that together take a fixed time at most:"
    for name, seconds in ROUNDS.items():
        listing += f"\n  {name:10} {', '.join(seconds)}: {sum(seconds.values())} s"
    parser = argparse.ArgumentParser(
        str(program), description=__doc__, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path, metavar="OUT", help="the folder for the report")
    parser.add_argument("stages", nargs="*", default=[], metavar="STAGE", help="stages, by default all; or one round")
    parser.add_argument("--target", help="opencl, or one such as cuda:sm_90; by default the first NVIDIA GPU's")
    parser.add_argument("--seconds", type=float, default=540, help="the most that a stage may take (default: 540)")
    parser.add_argument("--only", metavar="TEST", help="run one test of one stage, named as in the report")
    parser.add_argument("--models", type=Path, metavar="DIR", help="keep the exported models there, for a later run")
    arguments = parser.parse_intermixed_args(words)
    arguments.ends = {}
    if rounds := [ROUNDS[name] for name in arguments.stages if name in ROUNDS]:
        if len(arguments.stages) > 1:
            parser.error("a round goes alone, without other rounds or stages")
        arguments.stages = list(rounds[0])
        arguments.ends = dict(zip(rounds[0], accumulate(rounds[0].values()), strict=True))
    if unknown := [name for name in arguments.stages if name not in STAGES]:
        parser.error(f"there is no stage '{unknown[0]}'; the stages are {', '.join(STAGES)}")
    if arguments.target and not re.fullmatch(r"opencl|cuda:sm_\w+", arguments.target):
        parser.error(f"--target is '{arguments.target}', but must be opencl or one such as cuda:sm_90")
    if not arguments.seconds > 0:
        parser.error("--seconds must be positive")
    if arguments.only and len(arguments.stages) != 1:
        parser.error("--only needs the test's stage, and no other")
    return arguments


def prepare_environment(models: Path | None) -> None:
    """The workers find the kit's package, and NVIDIA's libraries among this Python's. The user's folders come first."""
    patterns = ("nvidia/*/lib", "tensorrt_libs")
    nvidia = [folder for site in sys.path for pattern in patterns for folder in sorted(Path(site).glob(pattern))]
    paths = {
        "LD_LIBRARY_PATH": [*given_folders("LD_LIBRARY_PATH"), ROOT / "build/lib", *nvidia],
        "PATH": [*given_folders("PATH"), Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"],
        "PLIANT_TEST_PROGRAMS": [ROOT / "build/python/pliant/bin"],
        "PYTHONPATH": [ROOT / "build/python", ROOT, *given_folders("PYTHONPATH")],
    }
    os.environ.update({name: os.pathsep.join(map(str, folders)) for name, folders in paths.items()})
    # What a killed worker leaves behind then goes with the kit.
    (scratch := ROOT / "tmp").mkdir()
    os.environ.update(TMPDIR=str(scratch), PLIANT_CACHE_DIR=str(scratch / "cache"), HF_HUB_OFFLINE="1")
    os.environ["PLIANT_KIT_MODELS"] = str((models or ROOT / "zoo").absolute())
    # Many workers export and compile at once, and each would start a thread or a process for every core.
    for name in ("OMP_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"):
        os.environ.setdefault(name, "4")


def given_folders(variable: str) -> list[Path]:
    return [Path(folder).absolute() for folder in os.environ.get(variable, "").split(os.pathsep) if folder]


def describe_machine() -> Report:
    command = [sys.executable, "-m", "gpu_kit.machine", str(path := ROOT / "machine.json")]
    try:
        subprocess.run(command, cwd=ROOT, capture_output=True, timeout=45, check=True)
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        return {"error": f"{error}\n{(error.stderr or b'').decode(errors='replace')}"}
    return dict(json.loads(path.read_text()))


def command_to_repeat(program: Path, out: Path, target: str, stage: str, test: str) -> str:
    words = [str(program.absolute()), str(out.absolute() / "again"), "--target", target, stage]
    return f"PYTHON={shlex.quote(sys.executable)} {shlex.join(words + ['--only', test] * bool(test))}"


def stage_report(outcome: Outcome, repeat: Callable[[str], str]) -> Report:
    reasons = dict.fromkeys(outcome.skipped.values())
    cuts = [reason for reason in (OUT_OF_TIME, UNWATCHED) if reason in reasons]
    status = "unfinished" if cuts else "passed" if outcome.passed else "skipped"
    reason = "; ".join({"unfinished": cuts, "skipped": list(reasons)}.get(status, []))
    return {
        "status": "failed" if outcome.failed else status,
        "failures": [{"test": test, "error": why, "repeat": repeat(test)} for test, why in outcome.failed.items()],
        "skipped": [{"test": test, "reason": why} for test, why in outcome.skipped.items()],
        "passed": sorted(outcome.passed),
        "measurements": outcome.measurements,
        **({"reason": reason} if reason else {}),
    }


def show(name: str, stage: Report) -> None:
    counts = ", ".join(f"{len(stage[kind])} {kind}" for kind in ("passed", "failures", "skipped") if stage.get(kind))
    details = "; ".join(filter(None, [counts, stage.get("reason")]))
    print(f"{name}: {stage['status']} in {stage['seconds']:.0f} s ({details})", flush=True)
    for failure in stage.get("failures", [])[:5]:
        print(f"  {failure['repeat']}", flush=True)


def save(report: Report, out: Path) -> None:
    (partial_file := out / "report.json.partial").write_text(json.dumps(report, indent=1) + "\n")
    partial_file.replace(out / "report.json")


def run(program: Path, arguments: argparse.Namespace, log: TextIO) -> int:
    began = time.monotonic()
    prepare_environment(arguments.models)
    missing = packages(ALWAYS_NEEDED, "", {})
    machine = {} if missing else describe_machine()
    target = arguments.target or machine.get("cuda_target")
    report: Report = {
        "commit": (ROOT / "COMMIT").read_text().strip(),
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "target": target,
        "machine": machine,
        "stages": {name: {"status": "not started"} for name in arguments.stages or STAGES},
    }
    if missing or not target:
        report["error"] = missing or machine.get("error", "CUDA finds no GPU; '--target opencl' runs without one")
        save(report, arguments.out)
        print(f"error: {report['error']}", file=sys.stderr)
        return 2
    figures: list[Figure] = []
    for name in report["stages"]:
        report["stages"][name] = {"status": "started"}
        save(report, arguments.out)
        print(f"== {name}", file=log)
        start, stage = time.monotonic(), STAGES[name]
        if reason := next(filter(None, (need(target, machine) for need in stage.needs)), None):
            result: Report = {"status": "skipped", "reason": reason}
        else:
            deadline = min(start + arguments.seconds, began + arguments.ends.get(name, math.inf))
            count = 1 if arguments.only else workers_for(stage, machine.get("gpu_gib"))
            outcome = run_stage(stage, target, deadline, log, arguments.only, count)
            result = stage_report(outcome, partial(command_to_repeat, program, arguments.out, target, name))
            if stage.figures:
                figures += (own := list(stage.figures(outcome.measurements)))
                result["figures"] = [{**asdict(figure), "verdict": figure.verdict} for figure in own]
        report["stages"][name] = {"seconds": round(time.monotonic() - start, 1), **result}
        save(report, arguments.out)
        show(name, report["stages"][name])
    for figure in figures:
        print(figure)
    return int(any(stage["status"] == "failed" for stage in report["stages"].values()))


def main(program: Path, words: list[str]) -> int:
    """`program` is the script that the user ran."""
    arguments = parse_arguments(program, words)
    try:
        arguments.out.mkdir(parents=True, exist_ok=True)
        with (arguments.out / "log.txt").open("w") as log:
            return run(program, arguments, log)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
