"""Timing rivals fairly on a machine whose speed drifts.

Each engine has a process of its own, frozen while another is timed, so that no spinning thread disturbs a rival. They
take short turns, and a ratio is the median of the turn-by-turn ratios.
"""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from statistics import median
from typing import Any, Self

from bench.engines import Run
from bench.workloads import Array, Feed

TURN_SECONDS = 0.1
SETTLE_SECONDS = 0.05
Opener = Callable[[], Run]


class EngineError(Exception):
    """An engine could not open or run a model. The message is one line."""


def seconds_of(run: Callable[[Feed], object], feed: Feed) -> float:
    start = time.perf_counter()
    run(feed)
    return time.perf_counter() - start


def median_seconds(run: Callable[[Feed], object], feed: Feed) -> float:
    """The median over one turn, which has at least three runs unless fewer fill half a second."""
    end = time.perf_counter() + TURN_SECONDS
    times: list[float] = []
    while (len(times) < 3 and sum(times) < 0.5) or time.perf_counter() < end:
        times.append(seconds_of(run, feed))
    return median(times)


def settle() -> None:
    """Waits, for a few seconds at most, until this process uses no CPU while it is left alone.

    An engine may finish loading in the background, as Pliant does with a large artifact. Frozen between turns, that
    work would be spread over the first of them, and be taken for the speed of a run.
    """
    for _ in range(100):
        before = time.process_time()
        time.sleep(SETTLE_SECONDS)
        if time.process_time() - before < SETTLE_SECONDS / 10:
            return


def median_ratio(numerators: list[float], denominators: list[float]) -> float:
    return median(a / b for a, b in zip(numerators, denominators, strict=True))


def _serve(pipe: Connection, open_engine: Opener | None) -> None:
    """Answers a feed with its outputs, and None with the time of a turn on the latest feed. An opener starts anew."""
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # An engine's chatter must stay out of the table.
    run: Run | None = None
    feed: Feed = {}
    while True:
        request = pipe.recv()
        try:
            if callable(request):
                open_engine, run = request, None
                pipe.send(None)
                continue
            assert open_engine is not None
            if run is None:
                run = open_engine()
                settle()
            feed = feed if request is None else request
            pipe.send(median_seconds(run, feed) if request is None else run(feed))
        except Exception as error:
            pipe.send(EngineError(f"{type(error).__name__}: {error}".splitlines()[0]))


class Runner:
    """An engine in a process that runs only while it is being asked something."""

    def __init__(self, open_engine: Opener | None = None) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, open_engine))
        self._process.start()
        theirs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def switch_to(self, open_engine: Opener) -> None:
        self._ask(open_engine)

    def outputs(self, feed: Feed) -> list[Array]:
        return list(self._ask(feed))

    def turn(self) -> float:
        """The median seconds of a run on the feed last given to `outputs`."""
        return float(self._ask(None))

    def _ask(self, request: Feed | Opener | None) -> Any:
        assert self._process.pid is not None
        try:
            os.kill(self._process.pid, signal.SIGCONT)
            self._pipe.send(request)
            answer = self._pipe.recv()
            os.kill(self._process.pid, signal.SIGSTOP)
        except (EOFError, OSError) as error:
            raise EngineError("its process died") from error
        if isinstance(answer, EngineError):
            raise answer
        return answer
