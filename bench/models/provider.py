"""Runs libraries with only the provider's registration and name added, against ONNX Runtime alone."""

import argparse
import sys
from functools import partial
from pathlib import Path
from statistics import median

import pliant.ep
from bench import table
from bench.arguments import positive
from bench.engines import Run
from bench.models import callers
from bench.models.files import make
from bench.models.rows import ROWS, Row
from bench.turns import Runner, median_ratio
from bench.workloads import ROOT

HEADER = """\
| Model | Run with | Agreement | Provider (ms) | ONNX Runtime (ms) | Speed-up |
| --- | --- | --- | ---: | ---: | ---: |"""
TEXT = Row("topics", "Session, 100 paragraphs", partial(callers.classify_texts, count=100))
USUAL = ("minilm", "smollm2", TEXT.model)


def open_row(row: Row, root: Path, uses_pliant: bool) -> Run:
    import onnxruntime

    if uses_pliant and callers.providers[0] != pliant.ep.get_ep_name():
        onnxruntime.register_execution_provider_library(pliant.ep.get_ep_name(), pliant.ep.get_library_path())
        callers.providers.insert(0, pliant.ep.get_ep_name())
    return row.open(root, uses_pliant=False)


def main() -> None:
    rows = [*ROWS, TEXT]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "build/models", help="where the models are, or are made")
    parser.add_argument("--models", nargs="+", default=USUAL, choices={row.model for row in rows}, metavar="NAME")
    parser.add_argument("--match", default="", metavar="TEXT", help="only the rows whose second column contains this")
    parser.add_argument("--turns", type=positive, default=5, metavar="N", help="how often each engine is timed")
    arguments = parser.parse_args()
    root, agrees = arguments.folder.absolute(), True
    print(HEADER, flush=True)
    with Runner() as ours, Runner() as theirs:
        for row in rows:
            if row.model not in arguments.models or arguments.match not in row.use:
                continue
            for name in (row.model, *row.needs):
                make(root, name)
            for runner in (ours, theirs):
                runner.switch_to(partial(open_row, row, root, runner is ours))
            error = row.agreement.error(ours.outputs({}), theirs.outputs({}))
            agrees &= error <= row.agreement.tolerance
            turns = [(ours.turn(), theirs.turn()) for _ in range(arguments.turns)]
            own, other = map(list, zip(*turns, strict=True))
            times = (f"{median(seconds) * 1e3:.4g}" for seconds in (own, other))
            figures = [row.agreement.describe(error), *times, f"{median_ratio(other, own):.2f}x"]
            print(table.cells([row.model, row.use, *figures]), flush=True)
    print(f"\n{table.machine()}.")
    sys.exit(None if agrees else "an answer differs")


if __name__ == "__main__":
    main()
