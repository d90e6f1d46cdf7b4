"""Races fastembed and Optimum on Pliant's session against the same on ONNX Runtime's, and prints a Markdown table.

Only the class of the session changes. The exit status is 1 if the embeddings differ.
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np

from bench import table
from bench.engines import Run, relative_error
from bench.turns import EngineError, Runner
from bench.workloads import Array

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
Embed = Callable[[list[str]], Array]


def on_fastembed() -> Embed:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(REPOSITORY, PoolingType.MEAN, True, ModelSource(hf=REPOSITORY), 384)
    model = TextEmbedding(REPOSITORY, threads=table.cores())
    return lambda texts: np.stack(list(model.embed(texts)))


def on_optimum() -> Embed:
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
    model = ORTModelForFeatureExtraction.from_pretrained(REPOSITORY, subfolder="onnx", file_name="model.onnx")
    return lambda texts: np.asarray(model(**tokenizer(texts, padding=True, return_tensors="np")).last_hidden_state)


def open_library(library: Callable[[], Embed], uses_pliant: bool) -> Run:
    import onnxruntime

    import pliant

    if uses_pliant:
        onnxruntime.InferenceSession = pliant.InferenceSession
    embed = library()
    return lambda feed: [embed(feed["texts"].tolist())]


def main() -> None:
    names = [table.OURS, "ONNX Runtime"]
    words = ["the", "cat", "sat", "on", "a", "mat", "while", "rain", "fell", "over", "distant", "green", "hills"]
    print(table.header(names), flush=True)
    for name, library in (("fastembed", on_fastembed), ("Optimum", on_optimum)):
        with ExitStack() as stack:
            runners = [stack.enter_context(Runner(partial(open_library, library, ours))) for ours in (True, False)]
            for count, length in ((1, 10), (8, 40), (32, 100)):
                random = np.random.default_rng(0)
                feed = {"texts": np.array([" ".join(random.choice(words, length - i % 5)) for i in range(count)])}
                if not (error := relative_error(*(runner.outputs(feed) for runner in runners))) <= 1e-4:
                    raise EngineError(f"{name} gives other embeddings, with relative error {error:.1e}")
                turns = zip(*([runner.turn() for runner in runners] for _ in range(5)), strict=True)
                row = table.Row(name, (count, length), table.cores(), dict(zip(names, map(list, turns), strict=True)))
                print(table.line(row, names, names[1:]), f"error {error:.0e}", flush=True)
    print(f"\n{table.machine()}.")


if __name__ == "__main__":
    try:
        main()
    except EngineError as failure:
        sys.exit(f"error: {failure}")
