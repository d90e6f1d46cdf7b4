"""What the figures share: settings, artifacts that are compiled once, and the form of a result."""

import json
import multiprocessing
import resource
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pliant
from bench.workloads import ROOT, WORKLOADS, Feed, Shape, model_file

Result = TypeVar("Result")


@dataclass(frozen=True)
class Figure:
    label: str
    value: float
    unit: str
    least: float | None = None
    most: float | None = None
    detail: str = ""

    @property
    def met(self) -> bool:
        return (self.least is None or self.value >= self.least) and (self.most is None or self.value <= self.most)

    def __str__(self) -> str:
        bounds = (("at least", self.least), ("at most", self.most))
        target = ", ".join(f"{words} {bound:.4g}{self.unit}" for words, bound in bounds if bound is not None)
        verdict = "" if not target else "ok" if self.met else "MISSED"
        return f"{self.label:50} {self.value:8.2f}{self.unit:4} {target:18} {verdict:6} {self.detail}".rstrip()


@dataclass(frozen=True)
class Compiled:
    path: Path
    seconds: float
    peak_bytes: int


def in_fresh_process(work: Callable[[], Result]) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work).result()


def compile_file(source: Path, path: Path, options: dict[str, str]) -> Compiled:
    start = time.perf_counter()
    model = pliant.compile(source, **options)
    seconds = time.perf_counter() - start
    model.save(path)
    return Compiled(path, seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)


def pliant_bench(artifact: Path, sizes: dict[str, int], *flags: str) -> Any:
    """The report of `pliant bench --json`."""
    dims = [f"--dim={name}={size}" for name, size in sizes.items()]
    command = [str(ROOT / "build/bin/pliant"), "bench", str(artifact), "--json", *dims, *flags]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@dataclass
class Lab:
    folder: Path
    scratch: Path
    models: list[str]
    threads: list[int]
    turns: int
    all_shapes: bool
    options: dict[str, str]
    _compiled: dict[str, Compiled] = field(default_factory=dict)

    def source(self, name: str) -> Path:
        return model_file(self.folder, name)

    def compiled(self, name: str) -> Compiled:
        if name not in self._compiled:
            # A child's peak memory starts from its parent's, so the compiler needs a small parent.
            work = partial(compile_file, self.source(name), self.scratch / f"{name}.pliant", self.options)
            self._compiled[name] = in_fresh_process(work)
        return self._compiled[name]

    def sizes(self, name: str, feed: Feed) -> dict[str, int]:
        """The sizes of the model's dynamic dimensions in the feed."""
        return {
            axis: size
            for port in pliant.load(self.compiled(name).path, threads=1).inspect()["inputs"]
            for axis, size in zip(port["shape"], feed[port["name"]].shape, strict=True)
            if isinstance(axis, str)
        }

    def cases(self) -> Iterator[tuple[str, Shape, Feed]]:
        for name in self.models:
            workload = WORKLOADS[name]
            for shape in workload.shapes if self.all_shapes else workload.shapes[:1]:
                yield name, shape, workload.feed(*shape)
