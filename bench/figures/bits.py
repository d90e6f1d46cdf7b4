from collections.abc import Iterator

from bench import engines
from bench.figures.lab import Figure, Lab
from bench.workloads import WORKLOADS


def same_at_any_thread_count(lab: Lab) -> Iterator[Figure]:
    """How many outputs differ in any bit between 1, 2 and 3 threads."""
    for name in lab.models:
        runs = [engines.artifact(lab.compiled(name).path, threads) for threads in (1, 2, 3)]
        for shape in WORKLOADS[name].shapes:
            feed = WORKLOADS[name].feed(*shape)
            editions = zip(*(run(feed) for run in runs), strict=True)
            differing = sum(len({output.tobytes() for output in outputs}) > 1 for outputs in editions)
            yield Figure(f"{name} {shape}", differing, "", most=0)
