"""Runs that must be stopped, and memory that must be given back. The model works afterwards."""

import mmap
import signal
import threading
from pathlib import Path

import numpy as np
import pytest

import pliant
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
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            counter.run(ENDLESS)
    finally:
        signal.signal(signal.SIGALRM, before)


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


@pytest.mark.parametrize("is_asked", [True, False])
def test_memory_is_given_back_after_a_large_run(is_asked):
    body = "_ones = ConstantOfShape<value = float[1] {1}>(size)\n_sums = CumSum(_ones, zero)\ny = ReduceMax(_sums)"
    compiled = pliant.compile(model("int64[2] size", body, zero=0))
    compiled.run({"size": np.int64([2, 25_000_000])})
    before = resident_bytes()
    if is_asked:
        compiled.release_memory()
    for _ in range(1 if is_asked else 9):
        assert compiled.run({"size": np.int64([3, 2])})["y"] == 3
    assert before - resident_bytes() > 150e6
