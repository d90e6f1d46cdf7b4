"""A run stops within a kernel. These kernels would take many minutes, so the tests need no clock."""

import threading

import numpy as np
import pytest

import pliant
from accelerators import TARGETS
from interrupts import assert_ctrl_c_stops
from onnx_text import model

ATTENTION = "_t = Transpose(x) \n _s = MatMul(x, _t) \n _p = Softmax(_s) \n y = MatMul(_p, x)"
DISTANCES = "_t = Transpose(x) \n _d = Sub(x, _t) \n _a = Abs(_d) \n "
ONE_TASK, A_TASK_FOR_EACH_ROW = DISTANCES + "y = ReduceSum(_a)", DISTANCES + "y = ReduceSum(_a, last)"
LONG, SHORT = {"x": np.zeros((1 << 23, 1), np.float32)}, {"x": np.float32([[1], [3]])}


def compiled(body, **options):
    return pliant.compile(model("float[n, 1] x", body, last=[1]), **options)


@pytest.mark.parametrize(
    ("body", "options"),
    [
        (ONE_TASK, {}),
        (A_TASK_FOR_EACH_ROW, {"host_target": "llvm"}),
        (ATTENTION, {}),
        *((A_TASK_FOR_EACH_ROW, {"target": target}) for target in TARGETS),
    ],
)
def test_a_timeout_stops_it_and_the_next_run_is_whole(body, options):
    network = compiled(body, **options)
    expected = network.run(SHORT)["y"]
    with pytest.raises(pliant.LimitError, match="timeout"):
        network.run(LONG, timeout=0.1)
    np.testing.assert_array_equal(network.run(SHORT)["y"], expected)


def test_another_thread_cancels_it():
    network, cancellation = compiled(A_TASK_FOR_EACH_ROW), pliant.Cancellation()
    threading.Timer(0.05, cancellation.cancel).start()
    with pytest.raises(pliant.LimitError, match="cancelled"):
        network.run(LONG, cancellation=cancellation)


def test_ctrl_c_stops_it():
    network = compiled(ONE_TASK)
    assert_ctrl_c_stops(lambda: network.run(LONG), after=0.05)


@pytest.mark.parametrize("target", ["cpu", *TARGETS])
def test_a_kernel_that_runs_in_parts_gives_the_whole_answer(target):
    x = np.arange(3001, dtype=np.float32)[:, None] % 7
    got = compiled(A_TASK_FOR_EACH_ROW, target=target).run({"x": x}, timeout=600)["y"]
    np.testing.assert_array_equal(got, abs(x - x.T).sum(1, keepdims=True))
