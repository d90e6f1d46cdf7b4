"""Measures how close `--precision int8` stays to f32 on real weights and inputs, beside ONNX Runtime's quantisers.

It prints a Markdown table. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime import quantization
from scipy.stats import spearmanr

import pliant
from bench import table
from bench.models import inputs
from bench.models.files import MODEL, make, quantize_dynamically
from bench.workloads import ROOT, Array, Feed

PARAGRAPHS, QUERIES, SAMPLES, IMAGES = 64, 8, 28, 210
LEAST_MEAN, LEAST_WORST = 0.999, 0.997

Session = Any
Scores = tuple[float, float]


def outputs_of(session: Session, feeds: list[Feed]) -> list[Array]:
    return [session.run(None, feed)[0][0] for feed in feeds]


def encoded(folder: Path, *texts: list[str]) -> list[Feed]:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    return [
        dict(tokenizer(*each, truncation=True, max_length=256, return_tensors="np"))
        for each in zip(*texts, strict=True)
    ]


def cosines(got: list[Array], expected: list[Array]) -> Scores:
    ours, theirs = (np.array([hidden.mean(0) for hidden in side], np.float64) for side in (got, expected))
    each = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    return each.mean(), each.min()


def rank_correlations(got: list[Array], expected: list[Array]) -> Scores:
    ours, theirs = (np.reshape(side, (QUERIES, -1)) for side in (got, expected))
    each = np.array([spearmanr(*pair).statistic for pair in zip(ours, theirs, strict=True)])
    return each.mean(), each.min()


def text_rows(folder: Path, feeds: list[Feed], measure: str, score: Callable[..., Scores]) -> Iterator[str]:
    expected = outputs_of(onnxruntime.InferenceSession(folder / MODEL), feeds)
    with TemporaryDirectory() as scratch:
        quantize_dynamically(folder / MODEL, file := Path(scratch, MODEL))
        theirs = score(outputs_of(onnxruntime.InferenceSession(file), feeds), expected)
    ours = score(outputs_of(pliant.InferenceSession(folder / MODEL, precision="int8"), feeds), expected)
    for number, part in enumerate(("mean", "worst")):
        print(
            table.cells([folder.name, f"{measure}, {part}", f"{ours[number]:.4f}", f"{theirs[number]:.4f}"]), flush=True
        )
    if not (ours[0] >= LEAST_MEAN and ours[1] >= LEAST_WORST):
        yield f"{folder.name} is under {LEAST_MEAN} on average, or under {LEAST_WORST} at worst"


def embeddings(folder: Path) -> Iterator[str]:
    return text_rows(folder, encoded(folder, inputs.paragraphs(PARAGRAPHS)), "Cosine of the embedding", cosines)


def rankings(folder: Path) -> Iterator[str]:
    """Each query is the start of one of the paragraphs, and ranks them all."""
    texts = inputs.paragraphs(PARAGRAPHS)
    queries = [" ".join(text.split()[:8]) for text in texts[:QUERIES] for _ in texts]
    return text_rows(folder, encoded(folder, queries, texts * QUERIES), "Rank correlation", rank_correlations)


class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: list[Feed]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def classes(folder: Path) -> Iterator[str]:
    samples, feeds = (
        [{"pixel_values": image} for image in inputs.photographs(count, seed)]
        for seed, count in enumerate((SAMPLES, IMAGES))
    )
    expected = np.argmax(outputs_of(onnxruntime.InferenceSession(folder / MODEL), feeds), 1)

    def agreement(session: Session) -> float:
        return float(np.mean(np.argmax(outputs_of(session, feeds), 1) == expected))

    # Without this, its sums saturate on CPUs that lack VNNI.
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    with TemporaryDirectory() as scratch:
        file, unsigned = Path(scratch, MODEL), quantization.QuantType.QUInt8
        quantization.quantize_static(folder / MODEL, file, Reader(samples), per_channel=True, activation_type=unsigned)
        theirs = agreement(onnxruntime.InferenceSession(file, options))
    calibrated = agreement(pliant.InferenceSession(folder / MODEL, precision="int8", calibrate=samples))
    print(table.cells([folder.name, "Same top class, calibrated", f"{calibrated:.1%}", f"{theirs:.1%}"]))
    plain = agreement(pliant.InferenceSession(folder / MODEL, precision="int8"))
    print(table.cells([folder.name, "Same top class, with no samples", f"{plain:.1%}", ""]), flush=True)
    if calibrated < theirs:
        yield f"{folder.name} agrees with f32 less often than under ONNX Runtime's static quantiser"


MEASURES = {"minilm": embeddings, "bert": embeddings, "reranker": rankings, "resnet50": classes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "build/models", help="where the models are, or are made")
    parser.add_argument("--models", nargs="+", choices=MEASURES, default=list(MEASURES))
    arguments = parser.parse_args()
    folders = [make(arguments.folder, name) for name in arguments.models]
    print(table.cells(["Model", "Against f32", "Pliant", "ONNX Runtime's quantiser"]))
    print(table.cells(["---", "---", "---:", "---:"]))
    if misses := [f"missed: {miss}" for folder in folders for miss in MEASURES[folder.name](folder)]:
        sys.exit("\n".join(misses))


if __name__ == "__main__":
    main()
