"""A loaded model needs no file, and nothing is written over a file that is read."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import pliant
from onnx_text import model, weights
from small_models import PLIANT, cli

MATRIX = weights(40, 30)
FEED = {"x": np.eye(40, dtype=np.float32)}


def product(matrix):
    return model("float[n, 40] x", "y = MatMul(x, w)", w=matrix)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    onnx.save(product(MATRIX), folder / "m.onnx", save_as_external_data=True, location="m.data")
    pliant.compile(folder / "m.onnx").save(folder / "m.pliant")
    np.save(folder / "x.npy", FEED["x"])
    (folder / "t.json").write_text('{"format": "pliant-tuning", "version": 1, "kernels": []}')
    return folder


@pytest.fixture(autouse=True)
def _workplace(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_large_model_is_safe_while_it_is_being_copied():
    table = np.arange(10 << 20, dtype=np.int32).reshape(-1, 1024)
    compiled, rows = pliant.compile(model("int64[n] i", "y = Gather(table, i)", table=table)), [0, 5000, -1]
    for change in (os.utime, lambda path: os.truncate(path, 0), lambda path: shutil.copyfile("m.pliant", path)):
        compiled.save("large.pliant")
        loaded = pliant.load("large.pliant")
        change("large.pliant")
        os.truncate("large.pliant", 64)
        np.testing.assert_array_equal(loaded.run({"i": np.array(rows)})["y"], table[rows])
        assert os.path.abspath("large.pliant") not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("scale", [0, 0.5, 1, 2])
def test_a_loaded_model_does_not_depend_on_its_file(scale):
    whole = Path("m.pliant").read_bytes()
    loaded, session = pliant.load("m.pliant"), pliant.InferenceSession("m.pliant")
    Path("m.pliant").write_bytes(b"\xff" * int(scale * len(whole)))
    np.testing.assert_array_equal(loaded.run(FEED)["y"], MATRIX)
    np.testing.assert_array_equal(session.run(None, FEED)[0], MATRIX)
    loaded.save("m.pliant")
    assert Path("m.pliant").read_bytes() == whole


def test_a_file_is_mapped_or_open_only_on_request(tmp_path, monkeypatch):
    def is_held():
        return str(tmp_path) in Path("/proc/self/maps").read_text() or any(
            path.resolve().is_relative_to(tmp_path) for path in Path("/proc/self/fd").iterdir()
        )

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    models = [pliant.compile("m.onnx", cache_dir="cache"), pliant.load("m.pliant")]
    assert not is_held()
    models.append(pliant.load("m.pliant", map_file=True))
    assert is_held()
    pliant.compile(product(-MATRIX)).save("m.pliant")
    for each in models:
        np.testing.assert_array_equal(each.run(FEED)["y"], MATRIX)


@pytest.mark.parametrize(
    "command",
    [
        "compile m.onnx -o m.data",
        "compile m.onnx -o soft",
        "compile m.onnx -o hard",
        "compile m.onnx -o missing/../m.onnx",
        "compile m.onnx --stop-after import -o m.data",
        "compile m.onnx --constant x=x.npy -o x.npy",
        "compile m.onnx --tuning t.json -o t.json",
        "compile m.onnx --dump-ir linked -o new",
        "compile m.onnx --export linked",
        "run m.onnx --input x=x.npy -o m.onnx",
        "run m.onnx --input x=x.npy -o m.data",
        "run m.pliant --input x=x.npy -o ./m.pliant",
        "run m.pliant --input x=x.npy -o x.npy",
        "bench m.onnx --trace m.data",
        "explain m.pliant --input x=x.npy -o x.npy",
        "inspect m.onnx --dump-ir linked",
        "verify m.onnx --dump-ir linked",
        "tune m.onnx -o m.data",
    ],
)
def test_no_command_writes_over_what_it_reads(command):
    os.symlink("m.data", "soft")
    os.link("m.onnx", "hard")
    os.mkdir("linked")
    for name in ("2-plan.mlir", "pliant_files.txt"):
        os.symlink("../m.data", f"linked/{name}")
    before = contents()
    assert "would replace" in cli(*command.split(), status=2).stderr
    assert contents() == before


def test_nor_over_dumped_ir_the_weights_that_it_names_or_its_own_export():
    cli("compile", "m.onnx", "--export", "out", "--dump-ir", "ir")
    cli("inspect", "ir/1-optimize.mlir")  # From now on it comes from the cache.
    before = contents()
    for command in (
        "run ir/1-optimize.mlir --input x=x.npy -o m.data",
        "compile ir/1-optimize.mlir --dump-ir ir -o new",
        "compile m.onnx --export out -o out/main.c",
    ):
        assert "would replace" in cli(*command.split(), status=2).stderr
    optimizer = PLIANT.resolve().with_name("pliant-opt")
    assert subprocess.run([optimizer, "ir/0-import.mlir", "-o", "ir/0-import.mlir"], check=False).returncode == 1
    assert contents() == before


def test_the_tuner_may_update_the_file_that_it_starts_from():
    cli("tune", "m.onnx", "--tuning", "t.json", "-o", "./t.json", "--budget", 0.01)


def test_a_model_is_not_saved_over_its_sources(monkeypatch):
    compiled, before = pliant.compile("m.onnx", tuning="t.json"), contents()
    os.mkdir("elsewhere")
    with monkeypatch.context() as inside:
        inside.chdir("elsewhere")
        for name in ("../m.onnx", "../m.data", "missing/../../t.json"):
            with pytest.raises(pliant.UsageError, match="would replace"):
                compiled.save(name)
    assert contents() == before


def test_weights_that_change_during_a_compile_are_an_error():
    """The compile is stopped after the import, and taken onward to the writing of the weights."""
    cli("compile", "m.onnx", "--stop-after", "import", "-o", "m.mlir")
    Path("m.data").write_bytes((-MATRIX).tobytes())
    with pytest.raises(pliant.CompileError, match="has changed since"):
        pliant.compile("m.mlir")
