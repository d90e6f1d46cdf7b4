"""Whole models, made here with seeded weights: their answers, and the race."""

import fcntl
from contextlib import contextmanager
from statistics import median

import pytest

import pliant
from accelerators import CUDA_TARGETS, TARGETS
from bench import gpu, table
from bench.placements import errors_of, placements
from bench.race import race
from bench.workloads import ROOT, SETS, WORKLOADS, model_file

FOLDER = ROOT / "build/zoo"
# OpenCL is how the kit is tried on a CPU, which has time for one model of each kind, at its usual shapes.
MODELS = list(SETS["zoo"]) if CUDA_TARGETS else ["mlp", "resnet18", "minilm"]

pytestmark = [pytest.mark.parametrize("name", MODELS), pytest.mark.parametrize("target", TARGETS)]


def test_answers(target, name, measured):
    model, errors = model_file(FOLDER, name), []
    for placement in ("whole", "split"):
        errors += (own := errors_of(pliant.compile(model, **placements(model, target)[placement]), model))
        measured(model=name, placement=placement, relative_errors=[f"{error:.1e}" for error in own])
    assert all(error <= WORKLOADS[name].tolerance for error in errors), errors


@pytest.fixture
def alone():
    """The workers export and compile side by side, but one times only while all the others wait."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "machine.lock").open("w") as machine, (FOLDER / "queue.lock").open("w") as queue:

        def share():
            # Those who wait to time go first. Otherwise they would wait out each other's compiles, one by one.
            fcntl.flock(queue, fcntl.LOCK_EX)
            fcntl.flock(queue, fcntl.LOCK_UN)
            fcntl.flock(machine, fcntl.LOCK_SH)

        @contextmanager
        def exclusively():
            fcntl.flock(machine, fcntl.LOCK_UN)
            fcntl.flock(queue, fcntl.LOCK_SH)
            fcntl.flock(machine, fcntl.LOCK_EX)
            yield
            fcntl.flock(machine, fcntl.LOCK_UN)
            fcntl.flock(queue, fcntl.LOCK_UN)
            share()

        share()
        yield exclusively


def test_race(target, name, measured, alone):
    model, notes, workload = model_file(FOLDER, name), [], WORKLOADS[name]
    shapes = gpu.SHAPES[name] if CUDA_TARGETS else workload.shapes[:2]
    entrants, compiled = gpu.entrants(target), pliant.compile(model, target=target)
    rivals, kernels = entrants.keys() - {table.OURS}, compiled.inspect()["kernels"]
    for row in race(model, entrants, threads=2, turns=5, notes=notes, optional=rivals, shapes=shapes, timing=alone):
        with alone():
            seconds = compiled.profile(workload.feed(*row.shape), runs=3)
        measured(
            model=name,
            shape=row.shape,
            milliseconds={engine: median(times) * 1e3 for engine, times in row.times.items()},
            speedup={engine: row.speedup([engine]) for engine in row.times if engine in rivals},
            left_out=notes,
            kernel_microseconds={k["name"]: round(s * 1e6, 1) for k, s in zip(kernels, seconds, strict=True)},
        )
    # Pliant with TensorRT may be missing, as any rival may, but not wrong.
    assert not [note for note in notes if note.startswith(table.OURS) and "wrong" in note]
