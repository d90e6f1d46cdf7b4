"""How far each quantised SmolLM2 strays from f32 on real text, and what it weighs."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import pliant
from bench.generation.lab import Lab, print_header, print_row
from bench.generation.llama import GGUF, RIVALS, Llama
from bench.models.files import MODEL, make
from bench.workloads import Array

PASSAGES, POSITIONS = 4, 512
QUANTIZER = "ONNX Runtime's quantiser, 4 bits"
MOST_DIVERGENCE, MOST_SIZE = 0.7, 1.1
"""Of int4, over that quantiser's."""

Logits = Callable[[Array], Array]
"""Of every position of a passage."""
Score = tuple[float, float, int]
"""The mean divergence, the share of positions with the same likeliest token, and the bytes."""


def logits_of(session: Any) -> Logits:
    def logits(tokens: Array) -> Array:
        feed = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "position_ids": np.arange(len(tokens))}
        empty = np.zeros((3, 0, 64), np.float32)
        batch = {port.name: feed.get(port.name, empty)[None] for port in session.get_inputs()}
        return np.asarray(session.run(["logits"], batch)[0][0])

    return logits


def on_onnxruntime(folder: Path) -> Logits:
    import onnxruntime

    return logits_of(onnxruntime.InferenceSession(folder / MODEL))


def log_chances(logits: Array) -> Array:
    shifted = logits - logits.max(1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(1, keepdims=True)))


def score(passages: Array, exact: Array, logits: Logits, size: int) -> Score:
    divergences, agreements = [], []
    for tokens, expected in zip(passages, exact, strict=True):
        got = log_chances(logits(tokens))
        divergences.append((np.exp(expected) * (expected - got)).sum(1))
        agreements.append(got.argmax(1) == expected.argmax(1))
    return float(np.mean(divergences)), float(np.mean(agreements)), size


def peers(lab: Lab) -> Iterator[tuple[str, Logits, int]]:
    """Each with its bytes."""
    for kind in RIVALS.values():
        folder = lab.folder(f"smollm2_gguf_{kind.lower()}")
        yield f"llama.cpp, {kind}", Llama(folder, max(lab.threads)).logits, (folder / GGUF).stat().st_size
    for name, title in ("smollm2_q4", QUANTIZER), ("smollm2_genai_int4", "onnxruntime-genai, int4"):
        folder = lab.folder(name)
        yield title, on_onnxruntime(folder), sum(file.stat().st_size for file in folder.glob(f"{MODEL}*"))


def score_peers(lab: Lab, folder: Path) -> None:
    """Leaves all that does not depend on Pliant, so that its own rows are quick to measure again."""
    passages = np.reshape(lab.prose("smollm2", PASSAGES * POSITIONS), (PASSAGES, POSITIONS))
    exact = np.array([log_chances(logits) for logits in map(on_onnxruntime(lab.folder("smollm2")), passages)])
    np.save(folder / "passages.npy", passages)
    np.save(folder / "exact.npy", exact)
    scores = {name: score(passages, exact, logits, size) for name, logits, size in peers(lab)}
    (folder / "scores.json").write_text(json.dumps(scores))


def on_pliant(lab: Lab, precision: str) -> tuple[Logits, int]:
    session = pliant.InferenceSession(lab.folder("smollm2") / MODEL, **lab.options_at(precision))
    with TemporaryDirectory() as scratch:
        session.model.save(artifact := Path(scratch, "model.pliant"))
        return logits_of(session), artifact.stat().st_size


def measure(lab: Lab) -> Iterator[str]:
    folder = make(lab.root, "smollm2_divergence", partial(score_peers, lab))
    passages, exact = np.load(folder / "passages.npy"), np.load(folder / "exact.npy", mmap_mode="r")
    scores: dict[str, Score] = json.loads((folder / "scores.json").read_text())
    for precision in lab.among(*RIVALS):
        divergence, _, size = scores[f"Pliant, {precision}"] = score(passages, exact, *on_pliant(lab, precision))
        if not divergence <= scores[f"llama.cpp, {RIVALS[precision]}"][0]:
            yield f"{precision} diverges more than {RIVALS[precision]}"
        if precision == "int4" and not divergence <= MOST_DIVERGENCE * scores[QUANTIZER][0]:
            yield f"int4 diverges more than {MOST_DIVERGENCE}x as much as {QUANTIZER}"
        if precision == "int4" and size > MOST_SIZE * scores[QUANTIZER][2]:
            yield f"int4 is more than {MOST_SIZE}x as large as the file of {QUANTIZER}"
    print_header("SmolLM2", "Mean KL divergence from f32", "Same likeliest token", "Size (MB)")
    for name, (divergence, agreement, size) in sorted(scores.items(), key=lambda item: item[1][0]):
        print_row(name, f"{divergence:.5f}", f"{agreement:.1%}", f"{size / 1e6:.1f}")
