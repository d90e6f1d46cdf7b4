from collections.abc import Iterator
from functools import partial
from statistics import median

import pliant
from bench import engines
from bench.figures.lab import Figure, Lab
from bench.turns import Runner, median_ratio, median_seconds, seconds_of
from bench.workloads import WORKLOADS, Shape


def dynamic_against_fixed(lab: Lab) -> Iterator[Figure]:
    """The time of the dynamic artifact over that of one compiled for the shape."""
    fixed = lab.scratch / "fixed.pliant"
    for name, shape, feed in lab.cases():
        pliant.compile(lab.source(name), **{**lab.options, "dims": lab.sizes(name, feed)}).save(fixed)
        for threads in lab.threads:
            with (
                Runner(partial(engines.artifact, lab.compiled(name).path, threads)) as general,
                Runner(partial(engines.artifact, fixed, threads)) as special,
            ):
                error = engines.relative_error(general.outputs(feed), special.outputs(feed))
                ratio = median(general.turn() / special.turn() for _ in range(lab.turns))
            yield Figure(f"{name} {shape}, {threads}t", ratio, "x", most=1.05, detail=f"answers differ by {error:.0e}")


def first_run_against_later(lab: Lab) -> Iterator[Figure]:
    """The time of a loaded model's first run at a shape over that of its later ones."""
    threads = max(lab.threads)
    for name in lab.models:
        workload = WORKLOADS[name]
        feeds = {shape: workload.feed(*shape) for shape in workload.shapes}
        leading, *rest = workload.shapes[0]
        unmeasured = workload.feed(leading + 1, *rest)
        firsts: dict[Shape, list[float]] = {shape: [] for shape in feeds}
        laters: dict[Shape, list[float]] = {shape: [] for shape in feeds}
        for _ in range(lab.turns):
            model = pliant.load(lab.compiled(name).path, threads=threads)
            previous = unmeasured
            for shape, feed in feeds.items():
                # Paging in the weights, filling the caches and waking the workers are not the cost of a shape.
                for _ in range(2):
                    seconds_of(model.run, previous)
                previous = feed
                firsts[shape].append(seconds_of(model.run, feed))
                laters[shape].append(median_seconds(model.run, feed))
        for shape in feeds:
            detail = f"{median(firsts[shape]) * 1e3:.4g} ms, then {median(laters[shape]) * 1e3:.4g} ms"
            ratio = median_ratio(firsts[shape], laters[shape])
            yield Figure(f"{name} {shape}, {threads}t", ratio, "x", most=1.2, detail=detail)
