"""The `pliant` command."""

import hashlib
import json
import os
import signal
import subprocess
import time

import numpy as np
import pytest

import pliant
from small_models import PLIANT, assert_lookup_right, cli, lookup, lookup_feed

FEED = lookup_feed()
INPUTS = ["--input", "ids=ids.npy", "--input", "mask=mask.npy"]


@pytest.fixture(scope="module")
def compiled():
    return pliant.compile(lookup())


@pytest.fixture(autouse=True)
def _workplace(compiled, tmp_path, monkeypatch):
    """Each test starts in a folder with the model, its artifact and its inputs, which is also the temporary folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (tmp_path / "lookup.onnx").write_bytes(lookup().SerializeToString())
    compiled.save("lookup.pliant")
    np.save("ids.npy", FEED["ids"].astype(">i8"))
    np.save("mask.npy", np.asfortranarray(FEED["mask"]))


def test_version_and_help():
    assert cli("--version").stdout == f"pliant {pliant.__version__}\n"
    assert "--value-bounds" in cli("compile", "--help").stdout


def test_compile_takes_any_file_name(tmp_path):
    (tmp_path / "lookup.onnx").rename("-a $(b) 'é'.onnx")
    assert cli("compile", "-o", "c; d.pliant", "--", "-a $(b) 'é'.onnx").stdout == ""
    assert (tmp_path / "c; d.pliant").read_bytes() == (tmp_path / "lookup.pliant").read_bytes()


def test_dumped_ir_compiles_onward():
    cli("compile", "lookup.onnx", "-o", "lookup.mlir", "--stop-after", "import")
    cli("compile", "lookup.mlir", "-o", "onward.pliant")
    assert_lookup_right(pliant.load("onward.pliant").run(FEED), FEED)


@pytest.mark.parametrize("model", ["lookup.pliant", "lookup.onnx"])
def test_run(model):
    before = set(os.listdir())
    cli("run", model, *INPUTS, "-o", "outputs.npz", "--threads", 2)
    with np.load("outputs.npz") as outputs:
        assert_lookup_right(dict(outputs), FEED)
    assert set(os.listdir()) - before == {"outputs.npz"}


def test_run_with_empty_arrays():
    feed = lookup_feed(0, 3)
    for name, value in feed.items():
        np.save(f"{name}.npy", value)
    cli("run", "lookup.pliant", *INPUTS, "-o", "outputs.npz")
    with np.load("outputs.npz") as outputs:
        assert_lookup_right(dict(outputs), feed)


def test_inspect(compiled):
    description = json.loads(cli("inspect", "lookup.pliant", "--json").stdout)
    assert description == compiled.inspect()
    assert description["inputs"][0] == {"name": "ids", "dtype": "int64", "shape": ["batch", "seq"]}
    assert description["source"]["sha256"] == hashlib.sha256(lookup().SerializeToString()).hexdigest()
    assert description["pliant_version"] == pliant.__version__

    summary = cli("inspect", "lookup.onnx").stdout
    assert "vectors: float32[batch, seq, 4]" in summary
    assert "embed" in summary


def test_bench(compiled):
    arguments = [
        "bench",
        "lookup.pliant",
        "--dim",
        "seq=5",
        "--runs",
        4,
        "--threads",
        1,
        "--concurrency",
        2,
        "--profile",
    ]
    report = json.loads(cli(*arguments, "--json").stdout)
    assert report["inputs"] == [{"name": "ids", "shape": [1, 5]}, {"name": "mask", "shape": [1, 5]}]
    assert (report["runs"], report["threads"], report["concurrency"]) == (8, 1, 2)
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p99_ms"]
    assert [kernel["nodes"] for kernel in report["kernels"]] == [k["nodes"] for k in compiled.inspect()["kernels"]]
    assert "embed" in cli(*arguments).stdout


@pytest.mark.parametrize(
    ("arguments", "shape"),
    [
        (["lookup.pliant", "--input", "ids=ids.npy"], [2, 3]),
        (["lookup.onnx", "--dim", "seq=1:6:9", "--dim", "batch=4"], [4, 6]),
    ],
)
def test_bench_chooses_sizes(arguments, shape):
    report = json.loads(cli("bench", *arguments, "--runs", 1, "--json").stdout)
    assert report["inputs"][1] == {"name": "mask", "shape": shape}


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("", 2, "expected a command"),
        ("frobnicate", 2, "frobnicate"),
        ("compile lookup.onnx", 2, "--output is required"),
        ("compile lookup.onnx -o kept --dim seq", 2, "--dim 'seq'"),
        ("compile lookup.onnx -o kept --precision f8", 2, "precision 'f8'"),
        ("compile lookup.onnx -o lookup.onnx", 2, "would replace the source"),
        ("run lookup.pliant -o kept --threads 0", 2, "--threads"),
        ("run lookup.pliant -o kept --input ids.npy", 2, "expected NAME=FILE.npy"),
        ("run lookup.pliant -o kept --dim seq=3", 2, "already compiled"),
        ("bench lookup.pliant --dim seq=1:3", 2, "takes one size"),
        ("compile gone.onnx -o kept", 1, "gone.onnx"),
        ("compile cut.onnx -o kept", 1, "cut.onnx"),
        ("compile lookup.pliant -o kept", 1, "is an artifact"),
        ("compile lookup.onnx -o gone/model.pliant", 1, "cannot write gone/model.pliant"),
        ("inspect cut.pliant", 1, "cut.pliant is cut short"),
        ("run lookup.pliant -o kept --input ids=ids.npy", 1, "input 'mask' is missing"),
        ("run lookup.pliant -o kept --input ids=cut.npy", 1, "cut.npy is cut short"),
        ("run lookup.pliant -o kept --input ids=mask.npy --input mask=mask.npy", 1, "has type float32"),
        ("run lookup.pliant -o kept --input ids=ids.npy --input mask=mask.npy --memory-limit 8", 1, "memory limit"),
        ("bench lookup.pliant --dim sequence=3", 1, "no dynamic dimension 'sequence'"),
    ],
)
def test_failure_names_its_cause_and_changes_no_file(tmp_path, command, status, message):
    for whole in (tmp_path / "lookup.onnx", tmp_path / "lookup.pliant", tmp_path / "ids.npy"):
        whole.with_stem("cut").write_bytes(whole.read_bytes()[:-30])
    (tmp_path / "kept").write_text("precious")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    result = cli(*command.split(), status=status)
    assert result.stderr.startswith("error: ")
    assert message in result.stderr
    assert result.stdout == ""
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_crash_is_reported_as_a_bug():
    command = [PLIANT, "bench", "lookup.pliant", "--threads", "2", "--seconds", "60"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        while child.poll() is None and len(os.listdir(f"/proc/{child.pid}/task")) < 2:
            time.sleep(0.01)
        child.send_signal(signal.SIGSEGV)
        assert "crashed with SIGSEGV" in child.communicate()[1]
    assert child.returncode == 70
