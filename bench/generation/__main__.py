"""Checks `pliant.Generator` on real models and races it, and prints Markdown tables. Exits 1 if a goal is missed."""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import table
from bench.arguments import option, positive
from bench.generation import divergence, growth, parity, races
from bench.generation.lab import Lab
from bench.workloads import ROOT

PARTS: dict[str, Callable[[Lab], Iterator[str]]] = {
    "parity": parity.compare,
    "divergence": divergence.measure,
    "llama": races.against_llama_cpp,
    "guessing": races.with_guesses,
    "ctranslate2": races.against_ctranslate2,
    "genai": races.against_genai,
    "context": growth.with_context,
    "memory": growth.with_sequences,
}
"""Each prints its table, and yields what was missed."""
PRECISIONS = ["f32", "int8", "int4"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=PARTS)
    parser.add_argument("--folder", type=Path, default=ROOT / "build/models", help="where the models are, or are made")
    parser.add_argument("--precisions", nargs="+", default=PRECISIONS, choices=PRECISIONS, help="of those a part has")
    parser.add_argument("--threads", nargs="+", type=positive, default=[table.cores()], metavar="N")
    parser.add_argument("--turns", type=positive, default=5, metavar="N", help="how often each engine is timed")
    parser.add_argument(
        "--option",
        type=option,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="for int8's and int4's compiles",
    )
    arguments = parser.parse_args()
    root, options = arguments.folder.absolute(), dict(arguments.option)
    lab = Lab(root, arguments.threads, arguments.turns, arguments.precisions, options)
    misses = [f"missed: {part}: {miss}" for part in arguments.parts for miss in PARTS[part](lab)]
    print(f"\n{table.machine()}.")
    if misses:
        sys.exit("\n".join(misses))


if __name__ == "__main__":
    main()
