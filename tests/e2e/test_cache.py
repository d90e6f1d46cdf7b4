"""The compile cache. An entry that is used keeps its inode, and one that is made anew does not."""

import os
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest

import pliant
from onnx_text import model, weights
from small_models import PLIANT, cli, layers, negate


@pytest.fixture
def cache(tmp_path, monkeypatch, own_cache):
    monkeypatch.setenv("PLIANT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entries(folder):
    return {path.name: path.stat().st_ino for path in folder.glob("*")}


def save_product(folder, matrix):
    (folder / "weights").unlink(missing_ok=True)
    proto = model("float[n, 40] x", "y = MatMul(x, w)", w=matrix)
    onnx.save(proto, folder / "m.onnx", save_as_external_data=True, location="weights")
    return folder / "m.onnx"


def run(source, *flags):
    np.save(source.parent / "x.npy", np.eye(40, dtype=np.float32))
    result = cli("run", source, "--input", f"x={source.parent / 'x.npy'}", "-o", source.parent / "y.npz", *flags)
    return np.load(source.parent / "y.npz")["y"], result.stderr


def test_the_key_is_contents_and_options(cache, tmp_path):
    matrix = weights(40, 30)
    source = save_product(tmp_path, matrix)
    run(source)
    first = entries(cache)
    assert len(first) == 1
    assert cache.stat().st_mode & 0o077 == 0

    (tmp_path / "elsewhere").mkdir()
    np.testing.assert_array_equal(run(save_product(tmp_path / "elsewhere", matrix))[0], matrix)
    cli("bench", source, "--runs", 1)
    assert entries(cache) == first

    before = source.read_bytes(), (tmp_path / "weights").stat()
    save_product(tmp_path, -matrix)
    os.utime(tmp_path / "weights", ns=(before[1].st_atime_ns, before[1].st_mtime_ns))
    assert source.read_bytes() == before[0]
    np.testing.assert_array_equal(run(source)[0], -matrix)
    for flags in (["--dim", "n=40"], ["--host-target", "llvm"], ["--target", "cpu:x86-64-v3"]):
        run(source, *flags)
    assert len(entries(cache)) == 5


def test_a_constant_and_a_subgraphs_data_are_in_the_key(tmp_path):
    body = """y = If(flag) <then_branch = a () => (p) <float[1] k = {0}> { p = Add(c, k) },
                            else_branch = b () => (q) { q = Neg(c) }>"""
    for constant, inner in ((1, 10), (2, 10), (2, 20)):
        proto = model("float[1] c, bool flag", body)
        tensor = proto.graph.node[0].attribute[0].g.initializer[0]
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.float32([inner]), "k"))
        (tmp_path / "data").unlink(missing_ok=True)
        onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="data", size_threshold=0)
        compiled = pliant.compile(
            tmp_path / "m.onnx", constants={"c": np.float32([constant])}, cache_dir=tmp_path / "c"
        )
        assert compiled.run({"flag": np.True_})["y"] == constant + inner
    assert len(entries(tmp_path / "c")) == 3


def test_compile_uses_only_a_cache_that_it_is_given(cache, tmp_path):
    onnx.save(negate(), tmp_path / "m.onnx")
    cli("compile", tmp_path / "m.onnx", "-o", tmp_path / "plain.pliant")
    pliant.compile(negate())
    assert not cache.exists()
    pliant.compile(negate(), cache_dir=tmp_path / "named")
    first = entries(tmp_path / "named")
    cli("compile", tmp_path / "m.onnx", "-o", tmp_path / "cached.pliant", "--cache-dir", tmp_path / "named")
    assert entries(tmp_path / "named") == first != {}
    assert (tmp_path / "cached.pliant").read_bytes() == (tmp_path / "plain.pliant").read_bytes()
    pliant.compile(negate(), cache_dir=tmp_path / "named", export=tmp_path / "out", dump_ir=tmp_path / "ir")
    assert (tmp_path / "out/main.c").exists()
    assert (tmp_path / "ir/0-import.mlir").exists()


def test_an_output_never_shares_its_file_with_an_entry(cache, tmp_path):
    source = save_product(tmp_path, weights(40, 30))
    for _ in range(2):
        cli("compile", source, "--cache-dir", cache, "-o", tmp_path / "m.pliant")
        pliant.compile(source, cache_dir=cache).save(tmp_path / "saved.pliant")
        assert [path.stat().st_nlink for path in cache.iterdir()] == [1]


def test_it_is_moved_and_turned_off(cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    source = save_product(tmp_path, weights(40, 30))
    run(source, "--cache-dir", "off")
    for value in ("off", ""):
        monkeypatch.setenv("PLIANT_CACHE_DIR", value)
        run(source)
    assert not list(tmp_path.rglob("*.pliant"))
    run(source, "--cache-dir", "moved")
    monkeypatch.delenv("PLIANT_CACHE_DIR")
    run(source)
    assert entries(tmp_path / "moved").keys() == entries(tmp_path / "xdg/pliant").keys() != set()


@pytest.mark.parametrize("folder", ["m.onnx/cache", "/proc/self"])
def test_a_cache_that_cannot_be_written_stops_nothing(folder, tmp_path):
    output, messages = run(save_product(tmp_path, weights(40, 30)), "--cache-dir", tmp_path / folder)
    np.testing.assert_array_equal(output, weights(40, 30))
    assert messages.startswith("note: the compile cache in")


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[:5000] + b"x" + data[5001:]])
def test_a_damaged_entry_is_made_anew(damage, cache, tmp_path):
    source = save_product(tmp_path, weights(40, 30))
    run(source)
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    np.testing.assert_array_equal(run(source)[0], weights(40, 30))
    entry.write_bytes(damage(entry.read_bytes()))
    cli("compile", source, "-o", tmp_path / "out.pliant", "--cache-dir", cache)
    assert entry.read_bytes() == (tmp_path / "out.pliant").read_bytes() == whole


def test_the_entries_used_longest_ago_go_first(cache, tmp_path, monkeypatch):
    def use(factor):
        run(save_product(tmp_path, weights(40, 30) * factor))
        return max(cache.glob("*.pliant"), key=lambda path: path.stat().st_mtime_ns)

    first, second = use(1), use(2)
    monkeypatch.setenv("PLIANT_CACHE_BYTES", str(first.stat().st_size * 5 // 2))
    assert use(1) == first
    others = [cache / name for name in ("mine", ".pliant-1.tmp", ".pliant-2.tmp")]
    for path in others:
        path.write_bytes(bytes(100_000))
    for path in others[:2]:
        os.utime(path, (0, 0))
    third = use(3)
    assert third != second
    assert set(cache.iterdir()) == {first, third, others[0], others[2]}

    monkeypatch.setenv("PLIANT_CACHE_BYTES", "1")
    np.testing.assert_array_equal(run(save_product(tmp_path, weights(40, 30) * 4))[0], weights(40, 30) * 4)
    assert not list(cache.glob("*.pliant"))
    monkeypatch.setenv("PLIANT_CACHE_BYTES", "much")
    assert "PLIANT_CACHE_BYTES is 'much'" in cli("inspect", tmp_path / "m.onnx", status=1).stderr


def test_writers_at_once_and_killed_ones_leave_whole_entries(cache, tmp_path):
    onnx.save(layers(), tmp_path / "m.onnx")

    def start():
        return subprocess.Popen([PLIANT, "inspect", tmp_path / "m.onnx"], stdout=subprocess.DEVNULL)

    victim = start()
    while not entries(cache) and victim.poll() is None:
        time.sleep(0.001)
    victim.send_signal(signal.SIGKILL)
    victim.wait()
    assert [writer.wait() for writer in [start() for _ in range(4)]] == [0] * 4
    (entry,) = cache.glob("*.pliant")
    pliant.compile(layers()).save(tmp_path / "expected")
    assert entry.read_bytes() == (tmp_path / "expected").read_bytes()
