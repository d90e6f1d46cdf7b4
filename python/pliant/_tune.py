"""Drives `pliant tune`, which reports and asks in lines of JSON."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from pliant._compiler import Source, running, source_file
from pliant._errors import UsageError
from pliant._native import CompilationInfo
from pliant._options import array_file, flags_for
from pliant._scratch import scratch_folder

# The tuner times this many against a site's best at once.
_RACERS = 3


@dataclass(frozen=True)
class TuningSite:
    """A kernel at one size, as a custom search sees it."""

    name: str
    signature: str
    target: str
    sizes: dict[str, int]
    """The shape that is being tuned."""
    extents: tuple[int, int, int]
    """The kernel's rows, columns and depth there."""
    share: float
    """Its part of the time of a run."""
    untuned: CompilationInfo
    best: CompilationInfo
    neighbours: list[CompilationInfo]
    """What the built-in search would try next, the most hopeful first."""
    tried: dict[CompilationInfo, float | None]
    """Speed-ups over `untuned`. None for one that is still being timed, or was dropped."""


@dataclass(frozen=True)
class Tuning:
    """What `tune` found. It stands for its file, as in `compile(model, tuning=found)`, and prints as tables."""

    path: Path
    report: dict[str, Any] = field(repr=False)
    """What `pliant tune --json` prints."""
    _tables: str = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return self._tables.rstrip()


Shape = Mapping[str, int] | str
Search = Callable[[TuningSite], Iterable[CompilationInfo]]


def tune(
    model: Source,
    at: Shape | Iterable[Shape] = (),
    budget: float = 60,
    output: str | os.PathLike[str] = "tuning.json",
    *,
    threads: int | None = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    search: Search | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Tuning:
    """Searches for faster kernels at the shapes `at`, for `budget` seconds, going on from `output` if it exists.

    `inputs` are used at every shape, and the others are made up. `search` takes the place of the built-in search: it is
    called again and again for each site, and gives what to try, the most hopeful first. `progress` draws a bar on
    standard error, by default if that is a terminal. The options are those of `compile`.
    """
    draws = sys.stderr.isatty() if progress is None else progress
    with scratch_folder() as folder:
        flags = [f"--budget={budget}", f"--output={os.fsdecode(output)}", "--events", *flags_for(options, folder)]
        flags += [word for shape in _shapes(at) for word in ("--at", shape)]
        flags += [
            f"--input={port}={array_file(f'input {port!r}', array, folder)}" for port, array in (inputs or {}).items()
        ]
        flags += [f"--threads={threads}"] * (threads is not None) + ["--ask"] * (search is not None)
        with running(["tune", *flags, "--", source_file(model, folder)], folder) as child:
            assert child.stdin
            assert child.stdout
            for event in map(json.loads, child.stdout):
                if "progress" in event and draws:
                    print(f"\r{event['progress']}\033[K", end="", file=sys.stderr, flush=True)
                elif "ask" in event and search:
                    child.stdin.write(_answer(search, event["ask"]))
                    child.stdin.flush()
                elif "report" in event:
                    report, tables = event["report"]
            if draws:
                print("\r\033[K", end="", file=sys.stderr)
    return Tuning(Path(output), report, tables)


def _shapes(at: Shape | Iterable[Shape]) -> list[str]:
    """A shape may also be the text that --at takes."""
    return [
        ",".join(f"{name}={size}" for name, size in shape.items()) if isinstance(shape, Mapping) else str(shape)
        for shape in ([at] if isinstance(at, Mapping | str) else at)
    ]


def _answer(search: Search, asked: dict[str, Any]) -> bytes:
    parse = CompilationInfo.parse
    site = TuningSite(
        **{key: asked[key] for key in ("name", "signature", "target", "sizes", "share")},
        extents=tuple(asked["extents"]),
        untuned=parse(asked["untuned"]),
        best=parse(asked["best"]),
        neighbours=[parse(text) for text in asked["neighbours"]],
        tried={parse(text): speedup for text, speedup in asked["tried"].items()},
    )
    fresh = list(islice((info for info in search(site) if info != site.best and info not in site.tried), _RACERS))
    for info in fresh:
        if not isinstance(info, CompilationInfo):
            raise UsageError(f"a search must give CompilationInfo objects, not a {type(info).__name__}")
    return "".join(f"{info}\n" for info in fresh).encode() + b"\n"
