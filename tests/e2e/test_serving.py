"""Runs that must be stopped, and memory that must be given back. The model works afterwards."""

import mmap
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import pliant
from interrupts import assert_ctrl_c_stops
from onnx_text import model


@pytest.fixture(scope="module")
def counter():
    """Counts to `end`, and so for ever if that is negative."""
    body = """
        count = Loop("", yes, zero) <body = b (int64 i, bool go, int64 before) => (on, after) {
            after = Add(before, one)
            done = Equal(after, end)
            on = Not(done)
        }>
    """
    compiled = pliant.compile(model("int64 end", body, yes=True, zero=0, one=1))
    yield compiled
    assert compiled.run({"end": np.int64(5)})["count"] == 5


ENDLESS = {"end": np.int64(-1)}


def test_a_timeout_ends_a_loop(counter):
    with pytest.raises(pliant.LimitError, match="timeout"):
        counter.run(ENDLESS, timeout=0.02)


def test_another_thread_cancels_a_loop(counter):
    cancellation = pliant.Cancellation()
    threading.Timer(0.02, cancellation.cancel).start()
    with pytest.raises(pliant.LimitError, match="cancelled"):
        counter.run(ENDLESS, cancellation=cancellation)
    assert cancellation.cancelled


def test_a_signal_handler_ends_a_loop(counter):
    assert_ctrl_c_stops(lambda: counter.run(ENDLESS), after=0.1)


@pytest.mark.parametrize("grows", ["Concat<axis = 0>(state, state)", "Neg(state)"])
def test_the_memory_limit_ends_a_loop(grows, tmp_path):
    body = f"""
        last, rows = Loop(trips, yes, x) <body = b (int64 i, bool go, float[?] state) => (on, next, row) {{
            on = Identity(go)
            next = {grows}
            row = Neg(x)
        }}>
    """
    pliant.compile(model("float[64] x, int64 trips", body, yes=True)).save(tmp_path / "m.pliant")
    loaded, x = pliant.load(tmp_path / "m.pliant", memory_limit=1 << 20), np.ones(64, np.float32)
    with pytest.raises(pliant.LimitError, match="memory limit"):
        loaded.run({"x": x, "trips": np.int64(2**40)})
    np.testing.assert_array_equal(loaded.run({"x": x, "trips": np.int64(2)})["rows"], [-x, -x])


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


@pytest.fixture(scope="module")
def filler():
    """Needs 4 bytes for each element of `size`, and then counts to `end`."""
    body = """
        _ones = ConstantOfShape<value = float[1] {1}>(size)
        _sums = CumSum(_ones, zero)
        y = ReduceMax(_sums)
        count = Loop("", yes, zero) <body = b (int64 i, bool go, int64 before) => (on, after) {
            after = Add(before, one)
            done = Equal(after, end)
            on = Not(done)
        }>
    """
    return pliant.compile(model("int64[2] size, int64 end", body, yes=True, zero=0, one=1))


LARGE = {"size": np.int64([2, 25_000_000]), "end": np.int64(1)}
SMALL = {"size": np.int64([3, 2]), "end": np.int64(1)}


@pytest.mark.parametrize("is_asked", [True, False])
def test_memory_is_given_back_after_a_large_run(filler, is_asked):
    filler.run(LARGE)
    before = resident_bytes()
    if is_asked:
        filler.release_memory()
    for _ in range(1 if is_asked else 9):
        assert filler.run(SMALL)["y"] == 3
    assert before - resident_bytes() > 150e6


@contextmanager
def under_way(compiled, feed):
    """A run that lasts as long as the block does."""

    def run():
        with pytest.raises(pliant.LimitError, match="cancelled"):
            compiled.run(feed | ENDLESS, cancellation=cancellation)

    cancellation = pliant.Cancellation()
    (thread := threading.Thread(target=run)).start()
    try:
        time.sleep(0.05)
        yield
    finally:
        cancellation.cancel()
        thread.join()


@pytest.mark.parametrize(("first", "second"), [(LARGE, SMALL), (SMALL, LARGE)], ids=["large first", "small first"])
def test_memory_is_given_back_when_runs_overlap(filler, first, second):
    before = resident_bytes()
    with under_way(filler, first):
        filler.run(second)
        while resident_bytes() - before < 150e6:
            time.sleep(0.01)
    for _ in range(9):
        filler.run(SMALL)
    assert resident_bytes() - before < 50e6


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_a_large_output_is_given_back_even_if_it_is_freed_late(target):
    compiled = pliant.compile(model("float[n] x", "y = Neg(x)"), target=target)
    small, large = {"x": np.ones(2, np.float32)}, {"x": np.ones(25_000_000, np.float32)}
    compiled.run(small)
    before = resident_bytes()
    outputs = compiled.run(large)
    for _ in range(9):
        compiled.run(small)
    del outputs
    assert resident_bytes() - before < 50e6


def test_a_state_costs_what_it_holds():
    ports = ", ".join(f"float[n, 4, p, 64] past{i}" for i in range(20))
    body = "\n".join(f"present{i} = Concat<axis = 2>(past{i}, x)" for i in range(20))
    compiled = pliant.compile(model(f"float[n, 4, s, 64] x, {ports}", body), state="auto")
    position = 20 * 4 * 64 * 4

    def grow(state, positions):
        state.run({"x": np.ones((1, 4, positions, 64), np.float32)})
        compiled.release_memory()

    grow(compiled.new_state(), 1)
    before, state = resident_bytes(), compiled.new_state(2**40)
    grow(state, 1)
    forks = [state.fork() for _ in range(8)]
    assert resident_bytes() - before < 4e6
    for _ in range(20):
        grow(state, 100)
    forks.append(state.fork())
    assert 0.9 * 2000 * position < resident_bytes() - before < 1.3 * 2000 * position
    state.truncate(10)
    forks[-1].reset()
    assert resident_bytes() - before < 10e6
