"""Runs one stage in worker processes, replaces those that end early, and stops them when the time is up."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

from gpu_kit.stages import ROOT, Stage

# Where the device's memory is not known.
MOST_WORKERS = 8
KEPT_AT_EACH_END = 2000
OUT_OF_TIME = "the stage's time ran out"
UNWATCHED = "the tool gave no verdict on it"


@dataclass
class Outcome:
    """Tests are known by pytest's names for them. A failure that is no test's has the empty name."""

    collected: list[str] = field(default_factory=list)
    passed: set[str] = field(default_factory=set)
    failed: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    measurements: list[dict[str, Any]] = field(default_factory=list)

    def unreached(self) -> list[str]:
        judged = {*self.passed, *self.failed, *self.skipped}
        return [test for test in self.collected if test not in judged]

    def fail(self, test: str, reason: str) -> None:
        self.passed.discard(test)
        # The cause is at the start of a crash's trace, and at the end of an exception's.
        if len(reason) > 2 * KEPT_AT_EACH_END:
            reason = f"{reason[:KEPT_AT_EACH_END]}\n[...]\n{reason[-KEPT_AT_EACH_END:]}"
        self.failed.setdefault(test, reason)


class Worker:
    """A process with the plug-in `gpu_kit.worker`."""

    def __init__(self, stage: Stage, only: str | None, stem: Path, environment: dict[str, str]) -> None:
        self.journal, self.output = stem.with_suffix(".journal"), stem.with_suffix(".output")
        self.receipt = stage.receipt
        self.journal.touch()
        pytest = [sys.executable, "-m", "pytest", "-p", "gpu_kit.worker", "-p", "no:cacheprovider", "-q", "--tb=short"]
        options = [f"--journal={self.journal}", f"--basetemp={stem}", f"--rootdir={ROOT}", "--capture=no"]
        options += [f"--only={only}"] * bool(only) + ["--one-test"] * bool(stage.wrapper)
        options += [f"--patience={stage.patience}"] * bool(stage.patience)
        with self.output.open("w") as output:
            self.process = subprocess.Popen(
                [*stage.wrapper, *pytest, *options, *stage.tests],
                cwd=ROOT,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        self.group = stem.with_name(f"{self.process.pid}.group")
        self.group.touch()

    def send(self, number: signal.Signals) -> None:
        """To it, and to whatever it has started."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def stop(self) -> None:
        self.group.unlink(missing_ok=True)
        self.send(signal.SIGKILL)
        self.process.wait()

    def finish(self, outcome: Outcome, log: TextIO) -> bool:
        """Stops it, and adds what it found to `outcome`. Returns whether it took any test."""
        status = self.process.poll()
        self.stop()
        latest, has_failure = "", False
        # A line without its end was cut short.
        for entry in map(json.loads, self.journal.read_text().split("\n")[:-1]):
            match entry.pop("event"):
                case "collected":
                    outcome.collected = entry["tests"]
                case "started":
                    latest = entry["test"]
                case "passed":
                    outcome.passed.add(entry["test"])
                case "skipped":
                    outcome.skipped[entry["test"]] = entry["reason"]
                case "failed":
                    has_failure = True
                    outcome.fail(entry["test"], entry["reason"])
                case "measured":
                    outcome.measurements.append(entry)
        log.write(said := self.output.read_text(errors="replace"))
        log.flush()
        # pytest leaves with 1 after a failure, and so does a worker that has lost patience.
        was_cut_short = latest in outcome.unreached()
        if status is not None and (was_cut_short or status not in (0, int(has_failure))):
            ending = f"by a signal: {signal.strsignal(-status)}" if status < 0 else f"with status {status}"
            outcome.fail(latest, f"{said}\nThe process ended {ending}".strip())
        # A tool that has not attached leaves with 0, and one that is stopped has had no say.
        if self.receipt and latest in outcome.passed and (status is None or self.receipt not in said):
            outcome.passed.remove(latest)
            outcome.skipped[latest] = OUT_OF_TIME if status is None else UNWATCHED
        return bool(latest)


def workers_for(stage: Stage, device_gib: float | None) -> int:
    fitting = int(device_gib / stage.gib_for_each_worker) if device_gib else MOST_WORKERS
    return max(1, min(fitting, len(os.sched_getaffinity(0)) // stage.cores_for_each_worker))


def run_stage(
    stage: Stage, target: str, deadline: float, log: TextIO, only: str | None = None, count: int = 1
) -> Outcome:
    """`deadline` is a time of `time.monotonic`, and `count` the number of workers."""
    outcome, started = Outcome(), 0
    workers: list[Worker] = []
    # Other plug-ins that happen to be installed must not change what is tested.
    environment = {**os.environ, "PLIANT_TEST_TARGET": target, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    with TemporaryDirectory() as folder:
        try:
            while (count or workers) and time.monotonic() < deadline:
                for _ in range(count):
                    workers.append(Worker(stage, only, Path(folder) / f"worker{started}", environment))
                    started += 1
                count = 0
                time.sleep(0.05)
                for worker in [each for each in workers if each.process.poll() is not None]:
                    workers.remove(worker)
                    count += worker.finish(outcome, log) and bool(outcome.unreached())
                    # It may have crashed while it had stopped the others.
                    for other in workers if worker.process.returncode != 0 else []:
                        other.send(signal.SIGCONT)
            ran_out = bool(count or workers)
            while workers:
                workers.pop().finish(outcome, log)
        finally:
            for worker in workers:
                worker.stop()
    if ran_out:
        outcome.skipped |= dict.fromkeys(outcome.unreached() if outcome.collected else [""], OUT_OF_TIME)
    elif not outcome.collected and not outcome.failed:
        outcome.fail("", f"the stage has no test named {only}" if only else "the stage has no tests")
    return outcome
