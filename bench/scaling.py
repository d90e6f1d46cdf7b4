"""The throughput of `pliant.ray.predict` on two one-thread workers, over that on one, on a cluster of this machine."""

import os
import time
from statistics import median
from typing import Any

import numpy as np
import ray

import pliant
import pliant.ray
from bench import table
from bench.arguments import common_parser
from bench.workloads import Feed, model_file, text

ROWS, LENGTH, BATCHES = 8, 128, 100


def rows_per_second(model: pliant.Model, workers: int) -> tuple[float, float]:
    """From the first batch's arrival on, and over the whole job with its start-up."""

    def tokens(batch: Feed) -> Feed:
        return text(len(batch["id"]), LENGTH)

    data: Any = ray.data.range(ROWS * BATCHES, override_num_blocks=BATCHES).map_batches(tokens).materialize()
    start = time.perf_counter()
    scored = pliant.ray.predict(data, model, batch_size=ROWS, workers=workers, keep=False)
    arrivals = np.array([time.perf_counter() for _ in scored.iter_batches(batch_size=ROWS)])
    return ROWS * (BATCHES - 1) / (arrivals[-1] - arrivals[0]), ROWS * BATCHES / (arrivals[-1] - start)


def main() -> None:
    parser = common_parser(__doc__)
    parser.set_defaults(turns=3)
    arguments = parser.parse_args()
    model = pliant.compile(model_file(arguments.folder, "minilm"))
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray.init("local", include_dashboard=False, logging_level="error")
    rates = np.array([[rows_per_second(model, workers) for workers in (1, 2)] for _ in range(arguments.turns)])
    print(f"A batch takes {ROWS / median(rates[:, 0, 0]) * 1e3:.0f} ms on one worker.")
    for column, what in enumerate(("once the first batch has arrived", "with the workers' start-up")):
        print(f"Two workers give {median(rates[:, 1, column] / rates[:, 0, column]):.2f}x, {what}.")
    print(f"{table.machine()}.")


if __name__ == "__main__":
    main()
