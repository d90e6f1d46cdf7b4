"""What a loaded model promises its host process: threads, memory, files and the GIL."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pliant
from accelerators import run_python
from small_models import PLIANT, assert_layers_right, build, layers, layers_feed, negate


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    path = tmp_path_factory.mktemp("artifact") / "layers.pliant"
    pliant.compile(layers()).save(path)
    return path


@pytest.fixture
def model(artifact):
    return pliant.load(artifact, threads=2)


def thread_ids():
    return set(os.listdir("/proc/self/task"))


def eventually(condition):
    """The deadline only ends a test that would otherwise hang."""
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def test_same_bits_at_any_thread_count(artifact):
    feed = layers_feed(301)
    outputs = [pliant.load(artifact, threads=threads).run(feed) for threads in (1, 2, 5)]
    assert_layers_right(outputs[0], feed)
    assert len({output["y"].tobytes() for output in outputs}) == 1


def test_concurrent_callers(model):
    feeds = [layers_feed(rows) for rows in (1, 7, 64, 200, 0, 33)]
    expected = [model.run(feed)["y"] for feed in feeds]

    def call(first):
        order = [(first + i) % len(feeds) for i in range(100)]
        return all(np.array_equal(model.run(feeds[i])["y"], expected[i]) for i in order)

    with ThreadPoolExecutor(6) as callers:
        assert all(callers.map(call, range(6)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_child_forked_while_the_model_is_busy(model):
    feed = layers_feed(200)
    expected = model.run(feed)["y"]
    stop = threading.Event()

    def keep_busy():
        while not stop.is_set():
            model.run(feed)

    def in_child():
        assert np.array_equal(model.run(feed)["y"], expected)
        assert len(thread_ids()) == 2

    with ThreadPoolExecutor(1) as background:
        busy = background.submit(keep_busy)
        try:
            for _ in range(5):
                if (child := os.fork()) == 0:
                    exit_with(in_child)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            stop.set()
        busy.result()


def exit_with(check):
    """Ends a forked child, with status 0 only if `check` passes without hanging."""
    signal.alarm(60)
    try:
        check()
        os._exit(0)
    finally:
        os._exit(1)


def test_workers_sleep_when_idle_and_end_with_the_model(artifact):
    before = thread_ids()
    model = pliant.load(artifact, threads=3)
    model.run(layers_feed(200))
    workers = thread_ids() - before
    assert len(workers) == 2
    assert eventually(
        lambda: all("(pliant-worker) S" in Path(f"/proc/self/task/{w}/stat").read_text() for w in workers)
    )
    feed = layers_feed(100)
    assert_layers_right(model.run(feed), feed)
    del model
    assert eventually(lambda: not workers & thread_ids())


def test_default_thread_count_respects_affinity(artifact):
    allowed = os.sched_getaffinity(0)
    assert 1 <= pliant.load(artifact).threads <= len(allowed)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert pliant.load(artifact).threads == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_run_releases_the_gil(model):
    feed = layers_feed(512)
    go = threading.Event()
    ran = []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now the other thread runs only if this one lets go.
    try:
        other.start()
        go.set()
        assert any(model.run(feed) and ran for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_interpreter_exits_cleanly_during_a_run(artifact):
    program = """
import sys, threading, numpy, pliant
model, running = pliant.load(sys.argv[1]), threading.Event()
def serve():
    while model.run({"x": numpy.ones((8, 256), numpy.float32)}):
        running.set()
threading.Thread(target=serve, daemon=True).start()
running.wait()
assert "onnx" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", program, artifact], capture_output=True, timeout=60, check=False)
    assert (result.returncode, result.stderr) == (0, b"")


def test_only_awkward_inputs_are_copied(model):
    def numpy_bytes_allocated(x):
        tracemalloc.start()
        try:
            model.run({"x": x})
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    x = layers_feed(1024)["x"]
    x.flags.writeable = False
    assert numpy_bytes_allocated(x) < x.nbytes / 10
    assert numpy_bytes_allocated(x[::-1]) >= x.nbytes


def shifted(x, by):
    """A copy whose address is `by` bytes past an aligned one."""
    copy = np.empty(x.nbytes + by, np.uint8)[by:].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


@pytest.mark.parametrize(
    "rearrange",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(">f4"),
        lambda x: shifted(x, 1),
        lambda x: shifted(x, 4),
    ],
    ids=["fortran", "strided", "reversed", "big-endian", "unaligned", "element-aligned"],
)
def test_layout_does_not_change_the_answer(model, rearrange):
    x = layers_feed(9)["x"]
    np.testing.assert_array_equal(model.run({"x": rearrange(x)})["y"], model.run({"x": x})["y"], strict=True)


def test_numpy_scalars_are_inputs():
    model = pliant.compile(build("negate (float x) => (float y) { y = Neg(x) }"))
    for value in (np.float32(2), np.array(2, np.float32)):
        np.testing.assert_array_equal(model.run({"x": value})["y"], np.array(-2, np.float32), strict=True)


def test_outputs_belong_to_the_caller(artifact):
    model = pliant.load(artifact)
    feed = layers_feed(100)
    first = model.run(feed)
    second = model.run(feed)["y"]
    assert second.ctypes.data % 64 == 0
    second[...] = 0
    del model, second
    gc.collect()
    pliant.load(artifact).run(layers_feed(101))
    assert_layers_right(first, feed)


def test_an_output_never_shares_an_inputs_memory():
    model = pliant.compile(build("same (float[n] x) => (float[n] y) { y = Identity(x) }"))
    x = np.arange(3, dtype=np.float32)
    y = model.run({"x": x})["y"]
    assert y.tolist() == [0, 1, 2]
    assert not np.shares_memory(x, y)


def test_warm_runs_touch_no_new_memory(model, tmp_path):
    """The count is the whole process's, so it is taken in one that no other test has used."""
    model.save(tmp_path / "m.pliant")
    script = """if True:
        import resource, sys, pliant, small_models
        model = pliant.load(sys.argv[1], threads=2)
        feeds = [small_models.layers_feed(rows) for rows in (900, 3, 400)]
        for feed in feeds * 3:
            model.run(feed)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        for feed in feeds * 50:
            model.run(feed)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    """
    faults = int(run_python("-c", script, tmp_path / "m.pliant"))
    assert faults < 1000  # The outputs come to 16,000 pages.


def test_limits(artifact):
    model = pliant.load(artifact, threads=1, memory_limit=8 << 20)
    with pytest.raises(pliant.LimitError, match=f"memory limit is {8 << 20}"):
        model.run(layers_feed(10_000))
    feed = layers_feed(4)
    with pytest.raises(pliant.LimitError, match="timeout"):
        model.run(feed, timeout=0)
    assert_layers_right(model.run(feed, timeout=3600), feed)


def test_model_outlives_its_file(artifact, tmp_path):
    path = tmp_path / "model.pliant"
    path.write_bytes(artifact.read_bytes())
    model = pliant.load(path)
    feed = layers_feed(5)
    pliant.compile(negate()).save(path)
    assert pliant.load(path).run({"x": np.ones(1, np.float32)})["y"] == -1
    assert_layers_right(model.run(feed), feed)
    path.unlink()
    assert_layers_right(model.run(feed), feed)
    model.save(path)
    assert path.read_bytes() == artifact.read_bytes()


def test_same_model_gives_the_same_bytes_however_it_arrives(artifact, tmp_path):
    source = tmp_path / "elsewhere.onnx"
    source.write_bytes(layers().SerializeToString())
    for form in (source, str(source), source.read_bytes()):
        pliant.compile(form).save(tmp_path / "again.pliant")
        assert (tmp_path / "again.pliant").read_bytes() == artifact.read_bytes()


def test_profile_times_each_kernel(model):
    seconds = model.profile(layers_feed(64), runs=3)
    assert len(seconds) == len(model.inspect()["kernels"]) > 0
    assert min(seconds) > 0


def test_shared_library_is_small_and_stands_alone(tmp_path):
    library = PLIANT.resolve().parents[1] / "lib" / "libpliant.so"
    subprocess.run(["llvm-strip-22", library, "-o", tmp_path / "stripped.so"], check=True)
    assert (tmp_path / "stripped.so").stat().st_size <= 1_000_000
    needed = subprocess.check_output(["llvm-readelf-22", "--needed-libs", library], text=True)
    assert "libc.so" in needed
    assert not any(name in needed for name in ("LLVM", "MLIR", "protobuf"))
    symbols = subprocess.check_output(["llvm-nm-22", "--dynamic", "--defined-only", "-j", library], text=True).split()
    assert "pliant_model_run" in symbols
    assert all(symbol.startswith("pliant_") for symbol in symbols)
