"""Runs published files through their users' libraries, on Pliant and on ONNX Runtime, and prints a Markdown table.

Only the class of the session changes. The exit status is 1 if a file is refused, differs or misses a target.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory

import pliant
from bench import table
from bench.arguments import positive
from bench.models.rows import ROWS, Row
from bench.turns import EngineError, Runner, median_ratio
from bench.workloads import ROOT

LEAST_MEAN_SPEEDUP = 1.5
MOST_COMPILE_SECONDS = 10
HEADER = """\
| Model | Run with | Agreement | Compile (s) | Pliant (ms) | ONNX Runtime (ms) | Speed-up |
| --- | --- | --- | ---: | ---: | ---: | ---: |"""


@dataclass(frozen=True)
class Result:
    row: Row
    error: float
    compile_seconds: float
    """Of the row's slowest file."""
    ours: list[float]
    theirs: list[float]

    @property
    def speedup(self) -> float:
        return median_ratio(self.theirs, self.ours)

    def line(self) -> str:
        agreement = self.row.agreement.describe(self.error)
        times = (f"{median(seconds) * 1e3:.4g}" for seconds in (self.ours, self.theirs))
        figures = [f"{self.compile_seconds:.1f}", *times, f"{self.speedup:.2f}x"]
        return table.cells([self.row.model, self.row.use, agreement, *figures])

    def misses(self) -> Iterator[str]:
        if not self.error <= self.row.agreement.tolerance:
            yield f"the relative error of its {self.row.agreement.what} is over {self.row.agreement.tolerance}"
        if self.compile_seconds > MOST_COMPILE_SECONDS:
            yield f"it takes over {MOST_COMPILE_SECONDS} s to compile"
        if self.speedup < self.row.least_speedup:
            yield f"its speed-up is under {self.row.least_speedup}x"


@cache
def compile_seconds(file: Path) -> float:
    """How long a first session takes to open. Later ones find its artifact in the cache."""
    start = time.perf_counter()
    pliant.InferenceSession(file)
    return time.perf_counter() - start


def measure(row: Row, root: Path, runners: list[Runner], turns: int) -> Result:
    compiling = max(compile_seconds(root / row.model / file) for file in row.files)
    for runner, uses_pliant in zip(runners, (True, False), strict=True):
        runner.switch_to(partial(row.open, root, uses_pliant))
    error = row.agreement.error(*(runner.outputs({}) for runner in runners))
    ours, theirs = zip(*([runner.turn() for runner in runners] for _ in range(turns)), strict=True)
    return Result(row, error, compiling, list(ours), list(theirs))


def survey(rows: list[Row], root: Path, turns: int) -> list[str]:
    """Prints the table, and returns what was missed."""
    results, misses = [], []
    print(HEADER, flush=True)
    with ExitStack() as stack:
        os.environ["PLIANT_CACHE_DIR"] = stack.enter_context(TemporaryDirectory())
        # Importing the libraries takes longer than most rows, so each engine keeps its process.
        runners = [stack.enter_context(Runner()) for _ in range(2)]
        for row in rows:
            try:
                results.append(measure(row, root, runners, turns))
                print(results[-1].line(), flush=True)
                reasons = list(results[-1].misses())
            except (pliant.Error, EngineError) as failure:
                reasons = [str(failure)]
            misses += [f"{row.model} ({row.use}): {reason}" for reason in reasons]
    if results:
        mean = geometric_mean(result.speedup for result in results)
        files = {(result.row.model, file) for result in results for file in result.row.files}
        print(f"\n{len(files)} files, with a geometric mean of {mean:.2f}x. {table.machine()}.")
        if len(rows) == len(ROWS) and mean < LEAST_MEAN_SPEEDUP:
            misses.append(f"the geometric mean is under {LEAST_MEAN_SPEEDUP}x")
    return misses


def main() -> None:
    names = list(dict.fromkeys(row.model for row in ROWS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "build/models", help="where the models are, or are made")
    parser.add_argument("--models", nargs="+", default=names, choices=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--turns", type=positive, default=5, metavar="N", help="how often each engine is timed")
    arguments = parser.parse_args()
    root, rows = arguments.folder.absolute(), [row for row in ROWS if row.model in arguments.models]
    # In a process of its own, so that PyTorch's threads and memory are gone before anything is timed.
    folders = [name for row in rows for name in (row.model, *row.needs)]
    subprocess.run(
        [sys.executable, "-m", "bench.models.files", root, *folders], cwd=ROOT, stdout=sys.stderr, check=True
    )
    if misses := survey(rows, root, arguments.turns):
        sys.exit("\n".join(f"missed: {miss}" for miss in misses))


if __name__ == "__main__":
    main()
