"""Races greedy decoding, a prompt and then the steps after it, against ONNX Runtime, and prints a Markdown table.

The exit status is 1 if the tokens differ.
"""

import argparse
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

import pliant
from bench import engines, table
from bench.arguments import common_parser, model_names, positive
from bench.figures.lab import pliant_bench
from bench.turns import EngineError, Runner, median_ratio
from bench.workloads import WORKLOADS, Array, Feed, model_file

Advance = Callable[[Feed], Array]
"""Gives a decoder more tokens, and returns its logits."""


def with_state(artifact: Path, threads: int, last: int | None) -> Callable[[], Advance]:
    state = pliant.load(artifact, threads).new_state()

    def begin() -> Advance:
        state.reset()
        return lambda feed: state.run(feed, last=last)["output"]

    return begin


def by_hand(model: Path, threads: int) -> Callable[[], Advance]:
    run = engines.onnxruntime(model, threads)

    def begin() -> Advance:
        cache = {name: value for name, value in WORKLOADS[model.stem].feed(1, 1, 0).items() if "past" in name}

        def advance(feed: Feed) -> Array:
            logits, *present = run(feed | cache)
            cache.update(zip(cache, present, strict=True))
            return logits

        return advance

    return begin


def decoder(open_engine: Callable[[], Callable[[], Advance]], steps: int) -> engines.Run:
    """Answers a prompt with the tokens, and the seconds of the prompt and of each step."""
    begin = open_engine()

    def decode(prompt: Feed) -> list[Array]:
        advance, new, length = begin(), prompt["input_ids"], 0
        tokens, seconds = [], []
        for _ in range(1 + steps):
            start, length = time.perf_counter(), length + new.shape[1]
            new = advance({"input_ids": new, "attention_mask": np.ones((1, length), np.int64)})[:, -1:].argmax(-1)
            seconds.append(time.perf_counter() - start)
            tokens.append(new.item())
        return [np.array(tokens), np.array(seconds)]

    return decode


def race(model: Path, artifact: Path, threads: int, arguments: argparse.Namespace) -> str:
    entrants = {
        "last": partial(with_state, artifact, threads, 1),
        "all": partial(with_state, artifact, threads, None),
        "peer": partial(by_hand, model, threads),
    }
    # The cache is half-way through the steps.
    middle = arguments.prompt + arguments.steps // 2
    prompts: dict[str, list[float]] = {name: [] for name in entrants}
    steps: dict[str, list[float]] = {name: [] for name in entrants}
    shares = []
    with ExitStack() as stack:
        # Only its prompt is of interest.
        counts = dict.fromkeys(entrants, arguments.steps) | {"all": 1}
        runners = {name: stack.enter_context(Runner(partial(decoder, entrants[name], counts[name]))) for name in counts}
        for turn in range(arguments.turns):
            prompt = {"input_ids": np.random.default_rng(turn).integers(0, 5000, (1, arguments.prompt))}
            answers = {name: runner.outputs(prompt) for name, runner in reversed(runners.items())}
            for name, (tokens, seconds) in answers.items():
                if not np.array_equal(tokens, answers["peer"][0][: len(tokens)]):
                    raise EngineError(f"{model.stem} gives other tokens than under ONNX Runtime")
                prompts[name].append(seconds[0])
                steps[name].append(float(np.median(seconds[1:])))
            report = pliant_bench(artifact, {"past": middle, "total": middle + 1}, f"--threads={threads}", "--profile")
            moved = sum(kernel["bytes"] for kernel in report["kernels"])
            shares.append(moved / steps["last"][-1] / report["roofline"]["bytes_per_second"])

    def cell(times: dict[str, list[float]], name: str) -> str:
        return f"{median(times[name]) * 1e3:.4g} ms, {median_ratio(times['peer'], times[name]):.2f}x"

    cells = [cell(prompts, "all"), cell(prompts, "last"), cell(steps, "last"), f"{median(shares):.0%}"]
    return f"| {model.stem} | {threads} | {' | '.join(cells)} |"


def main() -> None:
    parser = common_parser(__doc__)
    parser.set_defaults(models=["decoders"], turns=3)
    parser.add_argument("--prompt", type=positive, default=896, metavar="TOKENS")
    parser.add_argument("--steps", type=positive, default=128, metavar="N")
    arguments = parser.parse_args()
    print("| Model | Threads | Prompt | Prompt, last logits only | Step | Share of bandwidth |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |", flush=True)
    for name in model_names(arguments.models):
        model = model_file(arguments.folder, name)
        with TemporaryDirectory() as folder:
            pliant.compile(model, state="auto", **dict(arguments.option)).save(artifact := Path(folder) / "m.pliant")
            for threads in arguments.threads:
                print(race(model, artifact, threads, arguments), flush=True)
    print(f"\n{table.machine()}.")


if __name__ == "__main__":
    try:
        main()
    except EngineError as failure:
        sys.exit(f"error: {failure}")
