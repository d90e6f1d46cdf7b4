"""Whole models, made here with seeded weights: their answers, the race, and what the tuner gains."""

import fcntl
import os
import re
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

import pytest

import pliant
from accelerators import CUDA_TARGETS, TARGETS
from bench import engines, gpu, table
from bench.placements import errors_of, placements
from bench.race import race
from bench.workloads import SETS, WORKLOADS, decoding, model_file, named_shapes, text
from half_models import tolerance_of

FOLDER = Path(os.environ["PLIANT_KIT_MODELS"])
# OpenCL is how the kit is tried on a CPU, which has time for one model of each kind, at its smallest shapes.
ZOO = list(SETS["zoo"]) if CUDA_TARGETS else ["mlp", "resnet18", "minilm"]
PADDED = list(SETS["padded"]) if CUDA_TARGETS else ["minilm_pooled"]
# Why the tuner drops a candidate that is legal. On CUDA a bad address is an error of the driver's, and no crash.
FAULTY = re.compile(
    "it is wrong|it crashed|it hung|it ended its process|compiling it failed|the model failed after it"
    "|illegal[ _](address|memory|instruction)|misaligned|launch[ _]fail",
    re.IGNORECASE,
)

pytestmark = pytest.mark.parametrize("target", TARGETS)
needs_a_gpu = pytest.mark.skipif(not CUDA_TARGETS, reason="the decoder is too large for OpenCL on a CPU")


def exported(name):
    """One worker exports it, and the others that need it wait."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return model_file(FOLDER, name)


def shortened(workload):
    return workload if CUDA_TARGETS else replace(workload, shapes=workload.shapes[:1])


def milliseconds(row):
    return {engine: median(times) * 1e3 for engine, times in row.times.items()}


@needs_a_gpu
def test_answers_of_steps(target, measured):
    """With random weights the decoder repeats its last token whatever its cache holds, so only logits show a fault."""
    model, prompt, steps = exported("llama_135m"), 20, 8
    compiled = pliant.compile(model, target=target, precision="f16", state="auto")
    reference = engines.onnxruntime(model, 2, optimize=False)
    texts = text(3, prompt + steps)["input_ids"][:, None]
    logits = [reference({**decoding(1, 0), "input_ids": each})[0] for each in texts]
    states, errors = [compiled.new_state() for _ in texts], []
    for start, end in pairwise([0, *range(prompt, prompt + steps + 1)]):
        feeds = [{"input_ids": each[:, start:end]} for each in texts]
        got = [outputs["output"] for outputs in compiled.step(list(zip(states, feeds, strict=True)))]
        errors.append(engines.relative_error(got, [each[:, start:end] for each in logits]))
    measured(model=model.stem, precision="f16", placement="steps", relative_errors=[f"{each:.1e}" for each in errors])
    allowed = tolerance_of(compiled, "f16")
    assert all(error <= allowed for error in errors), (errors, allowed)


@pytest.mark.parametrize("name", ZOO)
@pytest.mark.parametrize(
    ("precision", "placement"), [("f16", "whole"), ("f32", "whole"), ("bf16", "whole"), ("f32", "split")]
)
def test_answers(target, name, precision, placement, measured):
    model = exported(name)
    compiled = pliant.compile(model, precision=precision, **placements(model, target)[placement])
    errors = errors_of(compiled, model)
    measured(model=name, precision=precision, placement=placement, relative_errors=[f"{error:.1e}" for error in errors])
    allowed = (
        WORKLOADS[name].tolerance
        if precision == "f32"
        else tolerance_of(compiled, precision) * gpu.MAGNIFICATION.get(name, 1)
    )
    assert all(error <= allowed for error in errors), (errors, allowed)


# The decoder's two tests come first, since they take longest.
@needs_a_gpu
def test_race_of_generators(target, measured, alone):
    entrants, notes = gpu.generators(target), []
    rivals = entrants.keys() - {table.OURS}
    for row in race(exported("llama_135m"), entrants, 2, 3, notes, rivals, gpu.PROMPTS, alone, gpu.by_likelihood):
        rates = {engine: row.shape[0] * gpu.NEW_TOKENS / median(times) for engine, times in row.times.items()}
        measured(sequences=row.shape[0], tokens_per_second=rates, left_out=notes)


@pytest.mark.parametrize("name", sorted(ZOO + PADDED, key=lambda name: name != "llama_135m"))
def test_race(target, name, measured, alone, tmp_path):
    workload, notes = shortened(gpu.RACED[name]), []
    measured(model=name, planned=workload.shapes)
    compiled = pliant.compile(model := exported(name), target=target, precision="f16")
    compiled.save(artifact := tmp_path / "model.pliant")
    entrants, kernels = gpu.entrants(target, artifact), compiled.inspect()["kernels"]
    rivals = entrants.keys() - {table.OURS}
    for row in race(model, entrants, 2, 5, notes, rivals, workload, alone):
        compiled.run(feed := workload.feed(*row.shape))
        microseconds = Counter()
        with alone():
            for kernel, seconds in zip(kernels, compiled.profile(feed, runs=3), strict=True):
                microseconds[kernel["name"]] += seconds * 1e6
        measured(
            model=name,
            shape=row.shape,
            milliseconds=milliseconds(row),
            speedup={engine: row.speedup([engine]) for engine in row.times if engine in rivals},
            left_out=notes,
            kernel_microseconds={kernel: round(total, 1) for kernel, total in microseconds.most_common()},
        )
    # Pliant with TensorRT may be missing, as any rival may, but not wrong.
    assert not [note for note in notes if note.startswith(table.OURS) and "wrong" in note]
    assert not [note for note in notes if note.startswith(gpu.WITHOUT_GRAPHS)]


def test_tuning(target, measured, tmp_path):
    name, shape, budget = ("bert_base", (1, 128), 40) if CUDA_TARGETS else ("mlp", (256,), 10)
    model, options = exported(name), {"target": target, "precision": "f16"}
    found = pliant.tune(model, named_shapes(model, [shape]), budget, tmp_path / "tuning.json", **options)
    entrants = {}
    for engine, tuning in ((table.OURS, found), ("untuned", None)):
        pliant.compile(model, tuning=tuning, **options).save(artifact := tmp_path / f"{engine}.pliant")
        entrants[engine] = partial(gpu.saved, artifact=artifact)
    workload = replace(gpu.RACED[name], shapes=[shape])
    for row in race(model, entrants, 2, 9, [], workload=workload):
        speedup = row.speedup(["untuned"])
        measured(model=name, shape=shape, milliseconds=milliseconds(row), speedup=speedup, tuner=found.report)
    assert not [each for each in found.report["dropped"] if FAULTY.search(each["reason"])]
    assert found.report["candidates"] > 0
