"""Ranks sentences against a query with all-MiniLM-L6-v2, compiled once, and compares Pliant with ONNX Runtime."""

import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import CompiledTokenizer, Tokenizer

import pliant

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TOLERANCE = 1e-4
QUERY = "How do I make my program run faster?"
SENTENCES = [
    "Cats purr.",
    "Profile before you optimise.",
    "The bakery on the corner sells out of rye bread by nine.",
    "Keeping data in the processor's cache often speeds up code more than a cleverer algorithm does.",
    "She trained all winter, and in the spring she ran the marathon eleven minutes faster than the year before.",
    "A compiler that sees a whole neural network can fuse its layers, plan its memory ahead of time and pack its "
    "weights, so that the software does far less work for each request than it would one operator at a time.",
]

Feed = dict[str, np.ndarray]


def encode(tokenizer: CompiledTokenizer, sentences: list[str]) -> Feed:
    """Pads a batch to its longest sentence, so that each batch has a shape of its own."""
    rows = [tokenizer.encode(sentence, padding=None).ids for sentence in sentences]
    ids = np.zeros((len(rows), max(map(len, rows))), np.int64)
    mask = np.zeros_like(ids)
    for i, row in enumerate(rows):
        ids[i, : len(row)] = row
        mask[i, : len(row)] = 1
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def embed(model: pliant.Model, feed: Feed) -> np.ndarray:
    """The mean of each sentence's tokens, scaled to length 1."""
    sums = (model.run(feed)["last_hidden_state"] * feed["attention_mask"][..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def median_milliseconds(run: Callable[[Feed], object], feed: Feed) -> float:
    time.sleep(0.2)  # Lets the other engine's threads stop spinning.
    times = []
    for _ in range(30):
        start = time.perf_counter()
        run(feed)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def compare(model: pliant.Model, source: str, feeds: list[Feed]) -> float:
    """Prints both engines' times, and returns the largest difference between their outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = model.threads
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    print(f"\n{'batch x tokens':>14} {'Pliant':>11} {'ONNX Runtime':>14} {'difference':>11}   {model.threads} threads")
    differences = []
    for feed in feeds:
        differences.append(np.abs(model.run(feed)["last_hidden_state"] - session.run(None, feed)[0]).max())
        ours = median_milliseconds(model.run, feed)
        theirs = median_milliseconds(lambda feed: session.run(None, feed), feed)
        shape = " x ".join(map(str, feed["input_ids"].shape))
        print(f"{shape:>14} {ours:8.2f} ms {theirs:11.2f} ms {differences[-1]:11.1e}")
    return float(np.max(differences))


def main() -> None:
    source = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()

    start = time.perf_counter()
    model = pliant.compile(source)
    print(f"Compiled {REPOSITORY} in {time.perf_counter() - start:.1f} s, for any batch size and sentence length.")

    singles = [encode(tokenizer, [sentence]) for sentence in SENTENCES]
    query = embed(model, encode(tokenizer, [QUERY]))[0]
    scores = [float(embed(model, feed)[0] @ query) for feed in singles]
    print(f"\n{QUERY}")
    for score, sentence in sorted(zip(scores, SENTENCES, strict=True), reverse=True):
        print(f"  {score:5.2f}  {sentence if len(sentence) <= 100 else sentence[:97] + '...'}")

    difference = compare(model, source, [*singles, encode(tokenizer, SENTENCES)])
    if not difference <= TOLERANCE:
        sys.exit(f"error: Pliant differs from ONNX Runtime by {difference:.1e}, which is more than {TOLERANCE:.0e}")
    print(f"\nPliant agrees with ONNX Runtime to {TOLERANCE:.0e} at every shape.")


if __name__ == "__main__":
    main()
