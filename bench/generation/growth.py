"""How a step's time grows with its context, and memory with the number of sequences that have come and gone."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

import pliant
from bench.generation.lab import Lab, bandwidth, print_header, print_row

CONTEXTS, STEPS = (512, 2000, 4000, 8000), 24
LEAST_SHARE = 0.7
"""The time that a step gains must go to reading the added cache at this share of the memory's bandwidth."""
SEQUENCES, MOST_GROWTH = 10_000, 8e6


def _generator(lab: Lab, keep: int = 0) -> pliant.Generator:
    options = lab.options_at(lab.precisions[-1])
    return pliant.Generator(lab.folder("smollm2"), max(lab.threads), guess=False, keep=keep, **options)


def with_context(lab: Lab) -> Iterator[str]:
    # Each context goes on from the cache of the one before.
    generator, text = _generator(lab, keep=1), lab.prose("smollm2", max(CONTEXTS))
    steps, limit = [], bandwidth(max(lab.threads))
    print_header(f"Context, {lab.precisions[-1]}", "Step (ms)", "Cache (MB)", "Added cache over added time", "Share")
    for length in CONTEXTS:
        times = [time.perf_counter() for _ in generator.stream(text[:length], max_new_tokens=1 + STEPS, stop=[])]
        steps.append((median(np.diff(times)), generator.model.state_bytes))
        (first_seconds, first_bytes), (seconds, held) = steps[0], steps[-1]
        rate = (held - first_bytes) / (seconds - first_seconds) if len(steps) > 1 else 0
        growth = [f"{rate / 1e9:.1f} GB/s", f"{rate / limit:.0%} of {limit / 1e9:.1f} GB/s"] if rate else ["", ""]
        print_row(length, f"{seconds * 1e3:.4g}", f"{held / 1e6:.0f}", *growth)
    if rate < LEAST_SHARE * limit:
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
