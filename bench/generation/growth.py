"""How a step's time grows with its context, and memory with the number of sequences that have come and gone."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

import pliant
from bench.generation.lab import Lab, bandwidth, print_header, print_row

CONTEXTS, STEPS = (512, 2000, 4000, 8000), 12
LEAST_SHARE = 0.7
"""The time that a step gains must go to reading the added cache at this share of the memory's bandwidth."""
SEQUENCES, MOST_GROWTH = 10_000, 8e6


def _generator(lab: Lab, keep: int = 0) -> pliant.Generator:
    options = lab.options_at(lab.precisions[-1])
    return pliant.Generator(lab.folder("smollm2"), max(lab.threads), guess=False, keep=keep, **options)


def with_context(lab: Lab) -> Iterator[str]:
    """The contexts take turns, and the best of each counts. They share a kept cache, so the text is read once."""
    generator, text = _generator(lab, keep=len(CONTEXTS)), lab.prose("smollm2", max(CONTEXTS))

    def step_seconds(length: int) -> float:
        times = [time.perf_counter() for _ in generator.stream(text[:length], max_new_tokens=1 + STEPS, stop=[])]
        return float(median(np.diff(times)))

    held = []
    for length in CONTEXTS:
        generator.generate([text[:length]], max_new_tokens=1)
        held.append(generator.model.state_bytes)
    seconds = np.min([[step_seconds(length) for length in CONTEXTS] for _ in range(lab.turns)], axis=0)
    rates, limit = (np.array(held[1:]) - held[0]) / (seconds[1:] - seconds[0]), bandwidth(max(lab.threads))
    print_header(f"Context, {lab.precisions[-1]}", "Step (ms)", "Cache (MB)", "Added cache over added time")
    growth = ["", *(f"{rate / 1e9:.1f} GB/s, {rate / limit:.0%} of the bandwidth" for rate in rates)]
    for length, each, size, added in zip(CONTEXTS, seconds, held, growth, strict=True):
        print_row(length, f"{each * 1e3:.4g}", f"{size / 1e6:.0f}", added)
    if rates[-1] < LEAST_SHARE * limit:
        yield f"the added cache is read at under {LEAST_SHARE:.0%} of the bandwidth"


def _resident() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def with_sequences(lab: Lab) -> Iterator[str]:
    """One in ten is a stream that is abandoned."""
    generator, random = _generator(lab), np.random.default_rng(0)

    def serve(count: int) -> int:
        for _ in range(count // 100):
            streams = [generator.stream([token]) for token in random.integers(100, 10_000, 10)]
            next(streams[0])
            del streams
            generator.generate(random.integers(100, 10_000, (90, 1)), max_new_tokens=1)
        return _resident()

    before, after = serve(500), serve(SEQUENCES)
    print_header("Sequences", "Resident before (MB)", "Resident after (MB)", "In caches after (bytes)")
    print_row(SEQUENCES, f"{before / 1e6:.1f}", f"{after / 1e6:.1f}", generator.model.state_bytes)
    if after - before > MOST_GROWTH or generator.model.state_bytes:
        yield "memory is not where it began"
