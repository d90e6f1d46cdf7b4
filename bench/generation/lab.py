"""What the parts of the benchmark share: files, text, turns and tables."""

import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import pliant
from bench import table
from bench.engines import Run
from bench.figures.lab import pliant_bench
from bench.figures.matmul import Product
from bench.models import inputs
from bench.turns import Runner, median_ratio
from bench.workloads import ROOT, Array, Feed

Generate = Callable[[Array, int], Sequence[Sequence[int]]]
"""Takes prompts, one in each row, and the most tokens to add. Returns the new tokens of each."""
Opener = Callable[[], Generate]


@dataclass(frozen=True)
class Result:
    seconds: list[float]
    """Turn by turn."""
    tokens: list[list[int]]
    """Of the last turn."""

    def speedup_over(self, rival: "Result") -> float:
        return median_ratio(rival.seconds, self.seconds)

    @property
    def milliseconds(self) -> float:
        return median(self.seconds) * 1e3


def on_pliant(folder: Path, threads: int, options: Mapping[str, Any], **settings: Any) -> Generate:
    """Makes no guesses, unless the options say so."""
    generator = pliant.Generator(folder, threads, **{"guess": False, **options})
    return lambda prompts, count: generator.generate(prompts, max_new_tokens=count, **settings)


def _timed(open_engine: Opener) -> Run:
    generate = open_engine()

    def run(feed: Feed) -> list[Array]:
        start = time.perf_counter()
        rows = generate(feed["prompts"], int(feed["count"]))
        return [np.array(time.perf_counter() - start), *map(np.array, rows)]

    return run


@dataclass(frozen=True)
class Lab:
    root: Path
    threads: list[int]
    turns: int
    precisions: list[str]
    options: dict[str, str]
    """For `pliant.compile`, wherever Pliant quantises."""

    def among(self, *precisions: str) -> list[str]:
        return [precision for precision in precisions if precision in self.precisions]

    def options_at(self, precision: str) -> dict[str, Any]:
        return {} if precision == "f32" else {"precision": precision, **self.options}

    def folder(self, name: str) -> Path:
        """Makes it if need be, in another process, so that this one stays small and quiet."""
        if not (self.root / name).exists():
            command = [sys.executable, "-m", "bench.models.files", str(self.root), name]
            subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
        return self.root / name

    def encode(self, name: str, text: str, marks: bool = True) -> list[int]:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self.folder(name) / "tokenizer.json"))
        return list(tokenizer.encode(text, add_special_tokens=marks).ids)

    def speech(self) -> Array:
        """What Whisper's encoder takes for one spoken sentence."""
        return np.asarray(np.load(self.folder("speech_features") / "features.npy"))

    def prose(self, name: str, count: int) -> list[int]:
        """So many tokens of real text."""
        return self.encode(name, "\n\n".join(inputs.paragraphs(count // 20 + 5)))[:count]

    def race(self, engines: Mapping[str, Opener], tasks: Sequence[tuple[Array, int]]) -> list[dict[str, Result]]:
        """For each task, of prompts and a count, the engines' results. They take turns, after one that is not timed."""
        results = []
        with ExitStack() as stack:
            runners = {name: stack.enter_context(Runner(partial(_timed, each))) for name, each in engines.items()}
            for prompts, count in tasks:
                feed = {"prompts": prompts, "count": np.array(count)}
                turns = [{name: each.outputs(feed) for name, each in runners.items()} for _ in range(1 + self.turns)]
                tokens = {name: [row.tolist() for row in rows] for name, (_, *rows) in turns[-1].items()}
                results.append({name: Result([float(t[name][0]) for t in turns[1:]], tokens[name]) for name in runners})
        return results


def bandwidth(threads: int) -> float:
    """The memory's, in bytes a second, as `pliant bench --profile` measures it."""
    product = Product("any", 1, 64, 64)
    with TemporaryDirectory() as scratch:
        pliant.compile(product.model()).save(artifact := Path(scratch, "model.pliant"))
        report = pliant_bench(artifact, product.sizes(), "--profile", f"--threads={threads}", "--seconds=0.01")
    return float(report["roofline"]["bytes_per_second"])


def step_bytes(folder: Path, options: Mapping[str, Any], past: int) -> int:
    """What the products in one step of Optimum's decoder read and write, by the compiler's count."""
    sizes = {"batch_size": 1, "sequence_length": 1, "past_sequence_length": past}
    sizes["past_sequence_length + sequence_length"] = past + 1
    with TemporaryDirectory() as scratch:
        pliant.Generator(folder, **options).model.save(artifact := Path(scratch, "model.pliant"))
        kernels = pliant_bench(artifact, sizes, "--profile", "--seconds=0.01")["kernels"]
    # That count has a gather read all of its table, where it reads one row.
    return sum(kernel["bytes"] for kernel in kernels if kernel["name"].startswith(("matmul", "attention")))


def print_row(*texts: object) -> None:
    print(table.cells([str(text) for text in texts]), flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))
