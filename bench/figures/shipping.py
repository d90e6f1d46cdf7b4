"""The forms in which a model is shipped, and the CPUs that it is shipped to."""

from collections.abc import Iterator

import numpy as np

import pliant
from bench import deployed, engines
from bench.figures.lab import Figure, Lab, pliant_bench
from bench.turns import median_ratio
from bench.workloads import WORKLOADS, Array

COMPILERS = ("gcc", "clang-22")
TURN_MILLISECONDS = 200


def same_on_every_host_target(lab: Lab) -> Iterator[Figure]:
    """How many outputs differ in any bit between the three host targets."""
    for name in lab.models:
        models = [pliant.compile(lab.source(name), host_target=host) for host in ("executor", "llvm", "emitc")]
        for shape in WORKLOADS[name].shapes:
            feed = WORKLOADS[name].feed(*shape)
            editions = zip(*(model.run(feed).values() for model in models), strict=True)
            yield Figure(
                f"{name} {shape}",
                sum(len({each.tobytes() for each in outputs}) > 1 for outputs in editions),
                "",
                most=0,
            )


def export_against_artifact(lab: Lab) -> Iterator[Figure]:
    """An export's size without its weights, and its example program's time over that of `pliant bench`."""
    for name, shape, feed in lab.cases():
        folder, artifact = lab.scratch / name, lab.compiled(name).path
        model = pliant.compile(lab.source(name), export=folder, **lab.options)
        expected = [output.tobytes() for output in model.run(feed).values()]
        size = sum(file.stat().st_size for file in folder.iterdir() if file.suffix != ".weights")
        yield Figure(f"{name}, the folder", size / 1000, " KB", most=100 if name == "mlp" else None)
        for port, array in feed.items():
            np.save(lab.scratch / f"{port}.npy", array)
        inputs = [f"--input={port}={lab.scratch / port}.npy" for port in feed]
        for compiler in COMPILERS:
            program = deployed.build_export(folder, [compiler])
            yield Figure(f"{name}, the program from {compiler}", program.stat().st_size / 1000, " KB")
            for threads in lab.threads:
                runs = max(3, int(TURN_MILLISECONDS / pliant_bench(artifact, {}, *inputs, "--runs=3")["median_ms"]))
                ours, theirs = [], []
                for _ in range(lab.turns):
                    command = [str(program), "--threads", str(threads), "--runs", str(runs)]
                    answer = deployed.run_export(command, folder, model.inspect(), feed)
                    if [output.tobytes() for output in answer.outputs] != expected:
                        raise RuntimeError(f"the export of {name} does not give the artifact's answer")
                    ours.append(answer.milliseconds or 0)
                    theirs.append(
                        pliant_bench(artifact, {}, *inputs, f"--runs={runs}", f"--threads={threads}")["median_ms"]
                    )
                label = f"{name} {shape}, {compiler}, threads: {threads}"
                yield Figure(label, median_ratio(ours, theirs), "x", most=1.03, detail=f"{np.median(ours):.4g} ms")


def _error(outputs: list[Array], expected: list[Array]) -> float:
    return max(float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in zip(outputs, expected, strict=True))


def right_on_other_cpus(lab: Lab) -> Iterator[Figure]:
    """The relative error against ONNX Runtime of one artifact for every CPU: here, and under qemu."""
    machines: dict[str, deployed.Words] = {
        "this CPU": [deployed.RUN_RAW],
        "Haswell": [*deployed.WITHOUT_AVX512, deployed.RUN_RAW],
        "aarch64": deployed.aarch64_runner(),
    }
    for name, shape, feed in lab.cases():
        model = pliant.compile(lab.source(name), **{**lab.options, "target": ["cpu:x86-64-all", "cpu:aarch64"]})
        model.save(artifact := lab.scratch / "everywhere.pliant")
        yield Figure(
            f"{name}, size over one target's", artifact.stat().st_size / lab.compiled(name).path.stat().st_size, "x"
        )
        expected = engines.onnxruntime(lab.source(name), 1, optimize=False)(feed)
        for machine, command in machines.items():
            answer = deployed.run_artifact(command, artifact, model.inspect(), feed)
            yield Figure(
                f"{name} {shape}, {machine}",
                _error(answer.outputs, expected) * 1e6,
                "e-6",
                most=100,
                detail=answer.target,
            )
