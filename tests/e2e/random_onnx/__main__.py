"""Tries a range of seeds, and prints each failure in its smallest form."""

import argparse
import faulthandler
import multiprocessing.connection
import os
import sys
from collections import Counter

import onnx

os.environ["PLIANT_GUARD_PAGES"] = "1"  # The runtime reads it when it is loaded.

from random_onnx.trial import Trial

PASSES = ["right", "disputed", "past a documented limit"]
VERDICTS = [*PASSES, "wrong", "refused", "crashed"]


def try_seed(seed, arguments):
    faulthandler.enable()
    trial = Trial.of(seed, arguments.accelerator, arguments.offload)
    verdict, _ = trial.judge()
    if verdict not in PASSES:
        small = trial.shrunk(lambda candidate: candidate.judge()[0] == verdict)
        print(
            f"seed {seed}, {verdict}: {small.judge()[1]}\n{onnx.printer.to_text(small.model()[0])[:4000]}", flush=True
        )
    os._exit(VERDICTS.index(verdict) + 10)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--accelerator", help="a target such as opencl; some graphs then have nodes pinned to the CPU")
    parser.add_argument("--offload", help="an engine, likewise")
    arguments = parser.parse_args()
    seeds = list(reversed(range(arguments.first, arguments.first + arguments.count)))
    counts, running = Counter(), {}
    # Each seed has a process of its own, so that touching a guard page ends only that one.
    while seeds or running:
        while seeds and len(running) < arguments.jobs:
            child = multiprocessing.get_context("fork").Process(target=try_seed, args=(seeds[-1], arguments))
            child.start()
            running[child.sentinel] = child, seeds.pop()
        for sentinel in multiprocessing.connection.wait(running):
            child, seed = running.pop(sentinel)
            child.join()
            counts[VERDICTS[child.exitcode - 10] if child.exitcode >= 10 else "crashed"] += 1
            if child.exitcode < 10:
                print(f"seed {seed} ended its process with status {child.exitcode}", flush=True)
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS))
    sys.exit(sum(counts[verdict] for verdict in PASSES) != arguments.count)


main()
