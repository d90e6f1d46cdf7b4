"""A race's results, as Markdown for the docs."""

import os
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

from bench.turns import median_ratio
from bench.workloads import Shape

OURS = "Pliant"


@dataclass(frozen=True)
class Row:
    model: str
    shape: Shape
    threads: int
    times: dict[str, list[float]]
    """Each engine's seconds, turn by turn. An engine that was left out has no entry."""

    def speedup(self, rivals: list[str]) -> float:
        """Over the fastest of those that ran. NaN if none did."""
        ratios = [median_ratio(self.times[name], self.times[OURS]) for name in rivals if name in self.times]
        return min(ratios, default=float("nan"))


def machine() -> str:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    cpu = {key.strip(): value.strip() for key, _, value in lines}
    # A virtual machine's name for its CPU often leaves out the generation.
    return f"{cpu['model name']} (family {cpu['cpu family']}, model {cpu['model']}), {cores()} cores"


def cores() -> int:
    return len(os.sched_getaffinity(0))


def cells(texts: list[str]) -> str:
    return f"| {' | '.join(texts)} |"


def header(engines: list[str]) -> str:
    titles = ["Model", "Shape", "Threads", *(f"{name} (ms)" for name in engines), "Speed-up"]
    return f"{cells(titles)}\n{cells(['---'] * 2 + ['---:'] * (len(titles) - 2))}"


def line(row: Row, engines: list[str], peers: list[str]) -> str:
    times = [f"{median(row.times[name]) * 1e3:.4g}" if name in row.times else "-" for name in engines]
    return cells([row.model, ", ".join(map(str, row.shape)), str(row.threads), *times, f"{row.speedup(peers):.2f}x"])


def summary(rows: list[Row], rivals: list[str]) -> str:
    mean = geometric_mean(row.speedup(rivals) for row in rows)
    worst = min(rows, key=lambda row: row.speedup(rivals))
    whom = rivals[0] if len(rivals) == 1 else f"each row's fastest of {', '.join(rivals)}"
    return (
        f"Over {whom}: geometric mean {mean:.2f}x, worst row {worst.speedup(rivals):.2f}x "
        f"({worst.model} at {worst.shape}, threads: {worst.threads})."
    )
