import importlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from bench import engines
from bench.figures.lab import Figure, Lab, in_fresh_process
from bench.turns import median_ratio
from bench.workloads import WORKLOADS, Feed

MODEL = "bert_base"


def _seconds_to_answer(package: str, open_engine: Callable[[], engines.Run], feed: Feed) -> float:
    importlib.import_module(package)
    start = time.perf_counter()
    run = open_engine()  # Named, so that unloading comes after the clock is read.
    run(feed)
    return time.perf_counter() - start


def load_to_first_answer(lab: Lab) -> Iterator[Figure]:
    """From load to first answer, over ONNX Runtime's time: in fresh processes, after imports, with cached files."""
    threads, workload = max(lab.threads), WORKLOADS[MODEL]
    shape = workload.shapes[0]
    rivals = {
        "pliant": partial(engines.artifact, lab.compiled(MODEL).path, threads),
        "onnxruntime": partial(engines.onnxruntime, lab.source(MODEL), threads),
    }
    trials = [partial(_seconds_to_answer, *rival, workload.feed(*shape)) for rival in rivals.items()]
    # The first round only fills the page cache.
    rounds = [[in_fresh_process(trial) for trial in trials] for _ in range(1 + lab.turns)][1:]
    ours, theirs = map(list, zip(*rounds, strict=True))
    detail = f"{median(ours) * 1e3:.0f} ms against {median(theirs) * 1e3:.0f} ms"
    yield Figure(f"{MODEL} {shape}, {threads}t", median_ratio(ours, theirs), "x", most=0.25, detail=detail)
