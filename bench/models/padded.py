"""Races padded batches of real paragraphs through an embedding model and a reranker, and prints a Markdown table.

The rivals are CTranslate2, which removes padding by hand, ONNX Runtime, and Pliant on each row alone, unpadded.
The exit status is 1 if an answer differs or a target is missed.
"""

import argparse
import os
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from bench import table
from bench.arguments import positive
from bench.engines import Run
from bench.models import inputs
from bench.models.files import MODEL
from bench.turns import Runner, median_ratio
from bench.workloads import ROOT, Array, Feed

BATCH, LONGEST = 32, 256
TOLERANCES = {"f32": 1e-4, "int8": 0.1}
QUERY = "When is an exception raised?"
OURS, ALONE, RIVAL = "Pliant", "Pliant, row by row", "CTranslate2"
LEAST_SPEEDUPS = {"f32": {ALONE: 1 / 1.05, RIVAL: 1.8}, "int8": {RIVAL: 2.0}}
OPTIONS = {"minilm": {"padding": "zero"}, "reranker": {}}
"""The first returns every position. Of the second, the compiler can prove that nothing reads the padding."""


def mean_of(hidden: Array, mask: Array) -> Array:
    return np.asarray((mask[:, None, :].astype(np.float32) @ hidden)[:, 0] / mask.sum(1, keepdims=True), np.float32)


def pooled(output: Array, feed: Feed) -> list[Array]:
    return [mean_of(output, feed["attention_mask"]) if output.ndim == 3 else output]


def rows_of(feed: Feed) -> list[Feed]:
    lengths = feed["attention_mask"].sum(1)
    return [{name: array[None, row, :length] for name, array in feed.items()} for row, length in enumerate(lengths)]


def open_pliant(folder: Path, threads: int, precision: str) -> Run:
    import pliant

    artifact = folder / "padded.pliant"
    pliant.compile(folder / MODEL, precision=precision, **OPTIONS[folder.name]).save(artifact)
    model = pliant.load(artifact, threads=threads)
    return lambda feed: pooled(next(iter(model.run(feed).values())), feed)


def open_row_by_row(folder: Path, threads: int, precision: str) -> Run:
    run = open_pliant(folder, threads, precision)
    return lambda feed: [np.concatenate([run(row)[0] for row in rows_of(feed)])]


def open_onnxruntime(folder: Path, threads: int, _precision: str) -> Run:
    """Always in f32, since its quantiser strays too far to be compared."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / MODEL, options)
    return lambda feed: pooled(session.run(None, feed)[0], feed)


def open_ctranslate2(folder: Path, threads: int, precision: str) -> Run:
    import ctranslate2

    converted = folder.with_name(f"{folder.name}_ctranslate2")
    compute_type = {"f32": "float32"}.get(precision, precision)
    encoder = ctranslate2.Encoder(str(converted / "encoder"), compute_type=compute_type, intra_threads=threads)
    # Its converter stops at BERT's pooler.
    head = dict(np.load(converted / "head.npz"))

    def run(feed: Feed) -> list[Array]:
        ids, types = ([row[name][0].tolist() for row in rows_of(feed)] for name in ("input_ids", "token_type_ids"))
        output = encoder.forward_batch(ids, token_type_ids=types)
        if head:
            return [np.array(output.pooler_output) @ head["weight"].T + head["bias"]]
        return pooled(np.array(output.last_hidden_state), feed)

    return run


ENGINES = {OURS: open_pliant, ALONE: open_row_by_row, RIVAL: open_ctranslate2, "ONNX Runtime": open_onnxruntime}


def batch_for(folder: Path) -> Feed:
    """Padded to the longest row, as tokenizers do by default."""
    from transformers import AutoTokenizer

    texts = inputs.paragraphs(BATCH)
    given = ([QUERY] * BATCH, texts) if folder.name == "reranker" else (texts,)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    return dict(tokenizer(*given, padding=True, truncation=True, max_length=LONGEST, return_tensors="np"))


def race(folder: Path, threads: int, turns: int, precision: str) -> list[str]:
    """Prints a row, and returns what it missed."""
    feed = batch_for(folder)
    with ExitStack() as stack:
        runners = {
            name: stack.enter_context(Runner(partial(each, folder, threads, precision)))
            for name, each in ENGINES.items()
        }
        answers = {name: runner.outputs(feed)[0] for name, runner in runners.items()}
        taken = [{name: runner.turn() for name, runner in runners.items()} for _ in range(turns)]
    times = {name: [turn[name] for turn in taken] for name in ENGINES}
    speedups = {name: median_ratio(times[name], times[OURS]) for name in ENGINES}
    mask = feed["attention_mask"]
    figures = [f"{median(times[name]) * 1e3:.0f}" + f" ({speedups[name]:.2f}x)" * (name != OURS) for name in ENGINES]
    print(table.cells([folder.name, f"{mask.sum()} of {mask.size}", str(threads), *figures]), flush=True)
    allowed = dict.fromkeys(ENGINES, TOLERANCES[precision] * np.abs(answers[OURS]).max())
    allowed[RIVAL] *= 1 if precision == "f32" else 2  # It has quantised too, so two errors add up.
    wrong = [name for name, answer in answers.items() if not np.abs(answer - answers[OURS]).max() <= allowed[name]]
    misses = [f"the answer differs from that of {name}" for name in wrong]
    misses += [
        f"under {least:.2f}x of {name}" for name, least in LEAST_SPEEDUPS[precision].items() if speedups[name] < least
    ]
    return [f"missed: {folder.name}, threads: {threads}: {miss}" for miss in misses]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "build/models", help="where the models are, or are made")
    parser.add_argument("--threads", nargs="+", type=positive, default=[1, 2], metavar="N")
    parser.add_argument("--turns", type=positive, default=5, metavar="N", help="how often each engine is timed")
    parser.add_argument("--precision", choices=TOLERANCES, default="f32", help="of Pliant and CTranslate2")
    arguments = parser.parse_args()
    root = arguments.folder.absolute()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's threads would spin beside an engine's.
    folders = [name + kind for name in OPTIONS for kind in ("", "_ctranslate2")]
    subprocess.run(
        [sys.executable, "-m", "bench.models.files", root, *folders], cwd=ROOT, stdout=sys.stderr, check=True
    )
    print(table.cells(["Model", "Real positions", "Threads", *(f"{name} (ms)" for name in ENGINES)]))
    print(table.cells(["---"] + ["---:"] * (len(ENGINES) + 2)))
    misses = [
        miss
        for name in OPTIONS
        for threads in arguments.threads
        for miss in race(root / name, threads, arguments.turns, arguments.precision)
    ]
    print(f"\n{table.machine()}.")
    if misses:
        sys.exit("\n".join(misses))


if __name__ == "__main__":
    main()
