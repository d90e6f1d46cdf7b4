"""Tasks, providers and extensions, with the example plugin as the outsider."""

import subprocess

import numpy as np
import onnx
import pytest

import pliant
from small_models import PLIANT, cli, layers, negate

PLUGIN = PLIANT.resolve().parents[1] / "lib" / "example_plugin.so"
X = {"x": np.float32([-9, 0.5, 9])}


@pytest.fixture
def source(tmp_path):
    onnx.save(layers(), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def opt(*arguments, status=0):
    result = subprocess.run([PLIANT.with_name("pliant-opt"), *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr


def test_a_task_may_be_named(source, tmp_path):
    cli("compile", source, "--task", "onnx-to-executable", "--stop-after", "import", "-o", tmp_path / "graph.txt")
    pliant.compile(tmp_path / "graph.txt", task="graph-to-executable").save(tmp_path / "a")
    pliant.compile(source).save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    with pytest.raises(pliant.CompileError, match="the task 'graph-to-executable' does not take --dim"):
        pliant.compile(tmp_path / "graph.txt", task="graph-to-executable", dims={"rows": 1})


@pytest.mark.parametrize(
    ("words", "status", "nearest"),
    [
        (["--task", "onnx-to-exe"], 1, "onnx-to-executable"),
        (["--host-traget=llvm"], 2, "--host-target"),
        (["--host-target", "emit-c"], 2, "emitc"),
        (["--stop-after", "optimise"], 1, "optimize"),
        (["--plugin", PLUGIN, "--clip-output", "1"], 2, "--clip-outputs"),
        (["--plugin", PLUGIN, "--task", "onnx-to-dott"], 1, "onnx-to-dot"),
    ],
)
def test_a_misspelling_gets_the_nearest_name(words, status, nearest, source, tmp_path):
    assert f"the nearest is '{nearest}'" in cli("compile", source, "-o", tmp_path / "m", *words, status=status).stderr


def test_misspellings_elsewhere(source, tmp_path):
    assert "the nearest is 'compile'" in cli("complie", source, status=2).stderr
    (tmp_path / "empty.mlir").touch()
    assert "the nearest is 'target'" in opt(tmp_path / "empty.mlir", "--pliant-fuse=taget=cpu", status=1)
    with pytest.raises(pliant.CompileError, match="the nearest is '--clip-outputs'"):
        pliant.compile(source, plugins=PLUGIN, clip_output=1)


def test_every_option_reaches_every_front_end():
    listed = {word for word in cli("tasks", "--plugin", PLUGIN).stdout.split() if word.startswith("--")}
    assert listed >= {"--dim", "--target", "--host-target", "--dump-ir", "--cache-dir", "--clip-outputs"}
    for text in (cli("compile", "--plugin", PLUGIN, "--help").stdout, opt(f"--plugin={PLUGIN}", "--help")):
        assert [flag for flag in listed if flag not in text] == []
    assert "--clip-outputs" not in cli("compile", "--help").stdout


def test_an_extension_adds_an_option_and_a_step(tmp_path):
    clipped = pliant.compile(negate(), plugins=[PLUGIN], clip_outputs=2.5, cache_dir=tmp_path)
    assert clipped.run(X)["y"].tolist() == [2.5, -0.5, -2.5]
    assert (clipped.inspect()["options"], len(clipped.inspect()["kernels"])) == (["--clip-outputs=2.5"], 1)
    assert pliant.compile(negate(), plugins=PLUGIN, cache_dir=tmp_path).run(X)["y"].tolist() == [9, -0.5, -9]
    with pytest.raises(pliant.CompileError, match="must be at least 0"):
        pliant.compile(negate(), plugins=PLUGIN, clip_outputs=-1)


def test_pliant_opt_runs_a_task_with_its_extensions(source, tmp_path):
    cli("compile", source, "--stop-after", "import", "-o", tmp_path / "m.mlir")
    text = opt(tmp_path / "m.mlir", f"--plugin={PLUGIN}", "--pliant-task-onnx-to-dot=clip-outputs=3")
    assert 'pliant.stage = "plan"' in text
    assert "graph.map min" in text


def test_a_plugin_adds_a_task(source, tmp_path):
    flags = ["--plugin", PLUGIN, "--task", "onnx-to-dot", "-o", tmp_path / "m.dot"]
    cli("compile", source, *flags)
    assert "k0 -> k1;" in (tmp_path / "m.dot").read_text()
    assert "second" in (tmp_path / "m.dot").read_text()
    cli("compile", source, *flags, "--show-nodes", "false")
    assert "second" not in (tmp_path / "m.dot").read_text()
    assert "does not take --target" in cli("compile", source, *flags, "--target", "cpu", status=1).stderr
    assert "makes no artifact" in cli("run", source, *flags, status=1).stderr


def test_a_bad_plugin_is_named(source, tmp_path):
    for path, cause in ((tmp_path / "gone.so", "gone.so"), (PLUGIN.with_name("libpliant.so"), "lacks the function")):
        with pytest.raises(pliant.CompileError, match=cause):
            pliant.compile(source, plugins=path)
