"""Races each way of having 16-bit weights against Pliant's own f32, and prints a Markdown table.

The ways are `--precision bf16`, and the model as PyTorch saves it in float16 and in bfloat16. A cell is the speed-up,
and then the relative error.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from bench import engines, table
from bench.arguments import common_parser, model_names
from bench.turns import Runner, median_ratio
from bench.workloads import WORKLOADS, Shape, model_file

# The suffix of each one's file, the type of its inputs, and its options.
WAYS: dict[str, tuple[str, Any, dict[str, str]]] = {
    "f32": ("", np.float32, {}),
    "--precision bf16": ("", np.float32, {"precision": "bf16"}),
    "Saved in f16": ("_f16", np.float16, {}),
    "Saved in bf16": ("_bf16", bfloat16, {}),
}


def race(
    folder: Path, name: str, threads: int, turns: int, options: dict[str, str]
) -> Iterator[tuple[Shape, dict[str, list[float]], dict[str, float]]]:
    """For each shape: each way's seconds, turn by turn, and its error."""
    with ExitStack() as stack:
        runners = {
            way: stack.enter_context(
                Runner(partial(engines.pliant, model_file(folder, name + suffix), threads, **options, **own))
            )
            for way, (suffix, _, own) in WAYS.items()
        }
        for shape in WORKLOADS[name].shapes:
            feed, answers = WORKLOADS[name].feed(*shape), {}
            for way, runner in runners.items():
                typed = {key: x.astype(WAYS[way][1]) if x.dtype.kind == "f" else x for key, x in feed.items()}
                answers[way] = [output.astype(np.float32) for output in runner.outputs(typed)]
            rounds = [{way: runner.turn() for way, runner in runners.items()} for _ in range(turns)]
            errors = {way: engines.relative_error(answers[way], answers["f32"]) for way in WAYS}
            yield shape, {way: [times[way] for times in rounds] for way in WAYS}, errors


def main() -> None:
    arguments = common_parser(__doc__).parse_args()
    ways, gains = list(WAYS)[1:], defaultdict(list)
    print(f"| Model | Shape | Threads | f32 (ms) | {' | '.join(ways)} |\n| --- | --- |{' ---: |' * 5}", flush=True)
    for name in model_names(arguments.models):
        for threads in arguments.threads:
            for shape, times, errors in race(arguments.folder, name, threads, arguments.turns, dict(arguments.option)):
                cells = [name, ", ".join(map(str, shape)), str(threads), f"{median(times['f32']) * 1e3:.4g}"]
                for way in ways:
                    gains[way].append(median_ratio(times["f32"], times[way]))
                    cells.append(f"{gains[way][-1]:.2f}x, {errors[way]:.0e}")
                print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\n{table.machine()}.\n")
    for way, all_gains in gains.items():
        print(f"- {way}: geometric mean {geometric_mean(all_gains):.2f}x, worst row {min(all_gains):.2f}x.")


if __name__ == "__main__":
    main()
