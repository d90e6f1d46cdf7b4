"""A search of your own for `pliant.tune`: every register tile of each matmul and convolution, the fullest first.

    python examples/custom_search.py model.onnx batch=1,seq=32 [more shapes] -o tuning.json

Pliant still compiles, checks, times and confirms each candidate, and writes the tuning file.
"""

import argparse
from collections.abc import Iterator

import pliant

# A tile needs a register for each sum, one for each vector of columns, and one for a broadcast.
REGISTERS = {"cpu:x86-64-v4": 32, "cpu:x86-64-v3": 16}


def every_tile(site: pliant.TuningSite) -> Iterator[pliant.CompilationInfo]:
    best = site.best
    if best.translation_info.generator != "contraction":
        return
    rows, _, _ = site.extents
    tiles = [(height, vectors) for height in range(1, min(rows, 12) + 1) for vectors in range(1, 9)]
    for height, vectors in sorted(tiles, key=lambda tile: tile[0] * tile[1], reverse=True):
        if (height + 1) * vectors + 1 <= REGISTERS[site.target]:
            config = best.lowering_config.replace(register_tile=(height, vectors))
            yield pliant.CompilationInfo(config, best.translation_info)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("shapes", nargs="*", metavar="NAME=SIZE,...")
    parser.add_argument("--budget", type=float, default=60, metavar="SECONDS")
    parser.add_argument("-o", "--output", required=True)
    arguments = parser.parse_args()
    print(pliant.tune(arguments.model, arguments.shapes, arguments.budget, arguments.output, search=every_tile))


if __name__ == "__main__":
    main()
