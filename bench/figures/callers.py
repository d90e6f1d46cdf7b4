import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from bench import engines
from bench.figures.lab import Figure, Lab, pliant_bench
from bench.table import cores
from bench.turns import median_ratio
from bench.workloads import Feed

SECONDS = 0.2


def _throughput(run: engines.Run, feed: Feed, callers: int) -> float:
    """Runs a second. Both engines release the GIL while they compute."""

    def call(_: int) -> float:
        start, runs = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < SECONDS or runs < 3:
            run(feed)
            runs += 1
        return runs / elapsed

    with ThreadPoolExecutor(callers) as pool:
        return sum(pool.map(call, range(callers)))


def two_against_onnxruntime(lab: Lab) -> Iterator[Figure]:
    """Throughput over ONNX Runtime's, with two callers of one thread each on one model."""
    for name, shape, feed in lab.cases():
        # With one thread each, neither engine has workers to disturb the other.
        runs = [engines.artifact(lab.compiled(name).path, 1), engines.onnxruntime(lab.source(name), 1)]
        for run in runs:
            run(feed)
        rounds = [[_throughput(run, feed, 2) for run in runs] for _ in range(lab.turns)]
        ours, theirs = map(list, zip(*rounds, strict=True))
        detail = f"{median(ours):.1f} against {median(theirs):.1f} runs/s"
        yield Figure(f"{name} {shape}", median_ratio(ours, theirs), "x", least=1, detail=detail)


def more_than_cores(lab: Lab) -> Iterator[Figure]:
    """Throughput with four callers for each core over that with one for each, on a model that may use every core."""
    few, many = cores(), 4 * cores()
    for name, shape, feed in lab.cases():
        path, sizes = lab.compiled(name).path, lab.sizes(name, feed)
        rounds = [
            [pliant_bench(path, sizes, f"--concurrency={callers}", f"--seconds={SECONDS}") for callers in (few, many)]
            for _ in range(lab.turns)
        ]
        ratio = median(crowded["runs_per_second"] / calm["runs_per_second"] for calm, crowded in rounds)
        p50, p99 = (median(crowded[key] for _, crowded in rounds) for key in ("median_ms", "p99_ms"))
        detail = f"median {p50:.4g} ms, p99 {p99:.4g} ms"
        yield Figure(f"{name} {shape}, {many} callers", ratio, "x", least=0.9, detail=detail)
