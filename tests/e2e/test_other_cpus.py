"""Several targets in one artifact, and code for CPUs that qemu stands in for."""

import numpy as np
import pytest

import pliant
from bench import deployed
from host_programs import assert_same_bits, program
from onnx_text import assert_same, model, random_feed, reference_session, sizes, weights
from random_onnx.graph import agree
from random_onnx.trial import TOLERANCE, Trial
from small_models import layers, negate

EVERYWHERE = {"target": ["cpu:aarch64", "cpu:x86-64-all"], "c_compiler": "clang-22 --target={triple}"}


@pytest.fixture(scope="module")
def aarch64():
    return deployed.aarch64_runner()


def assert_right(answer, proto, feed):
    for got, expected in zip(answer.outputs, reference_session(proto).run(None, feed), strict=True):
        assert_same(got, expected)


@pytest.mark.parametrize("host_target", ["executor", "llvm", "emitc"])
@pytest.mark.parametrize("name", ["network", "loops", "data"])
def test_one_artifact_runs_on_every_cpu(name, host_target, aarch64, tmp_path):
    proto, feeds = program(name)
    compiled = pliant.compile(proto, host_target=host_target, **EVERYWHERE)
    compiled.save(artifact := tmp_path / "m.pliant")
    machines = [
        ([deployed.RUN_RAW], pliant.compile(negate()).target),
        ([*deployed.WITHOUT_AVX512, deployed.RUN_RAW], "cpu:x86-64-v3"),
        (aarch64, "cpu:aarch64"),
    ]
    for command, target in machines:
        for feed in feeds:
            answer = deployed.run_artifact(command, artifact, compiled.inspect(), feed)
            assert answer.target == target
            assert_right(answer, proto, feed)


@pytest.mark.parametrize("element", ["float", "double", "int64"])
@pytest.mark.parametrize("columns", ["2", "7", "m"])
def test_products_on_aarch64(element, columns, aarch64, tmp_path):
    """Two lanes of 64 bits are an eighth of a packed panel."""
    constant = (weights(40, 27) * 4).astype({"float": np.float32, "double": np.float64, "int64": np.int64}[element])
    proto = model(f"{element}[n, 40] x, {element}[40, {columns}] y", "a = MatMul(x, y) b = MatMul(x, w)", w=constant)
    compiled = pliant.compile(proto, target="cpu:aarch64")
    compiled.save(tmp_path / "m.pliant")
    for given in sizes("n m", (1, 19), (13, 1), (530, 300)):
        feed = random_feed(proto, given)
        assert_right(deployed.run_artifact(aarch64, tmp_path / "m.pliant", compiled.inspect(), feed), proto, feed)


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs_on_aarch64(seed, aarch64, tmp_path):
    proto, inputs = Trial.of(seed).model()
    compiled = pliant.compile(proto, target="cpu:aarch64")
    compiled.save(tmp_path / "m.pliant")
    feed = {value.name: value.arrays[0] for value in inputs}
    answer = deployed.run_artifact(aarch64, tmp_path / "m.pliant", compiled.inspect(), feed)
    for got, expected in zip(answer.outputs, reference_session(proto).run(None, feed), strict=True):
        assert agree(got, expected, TOLERANCE)


@pytest.mark.parametrize("host_target", ["llvm", "emitc"])
def test_an_export_for_aarch64(host_target, tmp_path):
    proto, feeds = program("network")
    options = {**EVERYWHERE, "target": "cpu:aarch64"}
    compiled = pliant.compile(proto, host_target=host_target, export=tmp_path / "arm", **options)
    command = [*deployed.ON_AARCH64, deployed.build_export(tmp_path / "arm", deployed.AARCH64_CC), "--threads", "2"]
    for feed in feeds:
        assert_right(deployed.run_export(command, tmp_path / "arm", compiled.inspect(), feed), proto, feed)


def test_an_export_chooses_its_level(tmp_path):
    proto, (_, feed) = program("network")
    compiled = pliant.compile(proto, target="cpu:x86-64-all", export=tmp_path / "all")
    example = deployed.build_export(tmp_path / "all")
    for command, target in (([example], compiled.target), ([*deployed.WITHOUT_AVX512, example], "cpu:x86-64-v3")):
        answer = deployed.run_export(command, tmp_path / "all", compiled.inspect(), feed)
        assert answer.target == target
        assert_right(answer, proto, feed)


def test_an_export_names_the_level_that_the_cpu_lacks(tmp_path):
    pliant.compile(negate(), target="cpu:x86-64-v4", export=tmp_path / "v4")
    with pytest.raises(deployed.CommandError, match="lacks a feature of cpu:x86-64-v4"):
        deployed.call(*deployed.WITHOUT_AVX512, deployed.build_export(tmp_path / "v4"))


@pytest.mark.parametrize("host_target", ["executor", "llvm"])
def test_a_cap_chooses_the_code_of_that_level(host_target, tmp_path):
    proto, feeds = program("network")
    pliant.compile(proto, target="cpu:x86-64-all", host_target=host_target).save(tmp_path / "all.pliant")
    capped = pliant.load(tmp_path / "all.pliant", max_cpu="cpu:x86-64-v3")
    assert capped.target == "cpu:x86-64-v3"
    assert [target["name"] for target in capped.inspect()["targets"]] == ["cpu:x86-64-v4", "cpu:x86-64-v3"]
    assert len(capped.profile(feeds[0])) == len(capped.inspect()["kernels"])
    alone = pliant.compile(proto, target="cpu:x86-64-v3")
    assert_same_bits(capped.run(feeds[1]).values(), alone.run(feeds[1]).values())
    with pytest.raises(pliant.ArtifactError, match="rules out"):
        pliant.load(tmp_path / "all.pliant", max_cpu="cpu:x86-64-v2")


def test_targets_share_the_weights(tmp_path):
    pliant.compile(layers(), target="cpu:x86-64-v4").save(tmp_path / "one")
    pliant.compile(layers(), **EVERYWHERE).save(tmp_path / "three")
    assert (tmp_path / "three").stat().st_size - (tmp_path / "one").stat().st_size < 256 * 256 * 4 / 2


def test_code_for_another_architecture_is_refused_by_name(aarch64, tmp_path):
    with pytest.raises(pliant.ArtifactError, match="needs neon, which this CPU lacks"):
        pliant.compile(negate(), target="cpu:aarch64").run({"x": np.ones(1, np.float32)})
    pliant.compile(negate(), target="cpu:x86-64-all").save(tmp_path / "x86.pliant")
    with pytest.raises(deployed.CommandError, match=r"avx2.*which this CPU lacks"):
        deployed.call(*aarch64, tmp_path / "x86.pliant", tmp_path)
