"""Loops that one kernel runs from start to end."""

import numpy as np
import pytest

import pliant
from onnx_text import assert_matches_reference, assert_same, model, random_feed, sizes, weights

STACKED = model(
    "float[t, b, 3] x, int32[b] lengths",
    """
    _y, h, c = LSTM<hidden_size = 20>(x, w, r, bias, lengths)
    _rows = Squeeze(_y, one)
    _all, last = GRU<hidden_size = 7, direction = "reverse", linear_before_reset = 1>(_rows, w2, r2)
    """,
    w=weights(1, 80, 3),
    r=weights(1, 80, 20) / 4,
    bias=weights(1, 160),
    w2=weights(1, 21, 20),
    r2=weights(1, 21, 7) / 2,
    one=[1],
)


def recurrences_in(compiled):
    return [kernel for kernel in compiled.inspect()["kernels"] if kernel["name"].startswith("recurrence")]


def run_of(steps, batch):
    return {"t": steps, "b": batch, "lengths": np.arange(batch) % steps + 1}


@pytest.mark.parametrize("options", [{}, {"target": "cpu:x86-64-v3", "host_target": "emitc"}])
def test_any_batch_divides_into_tasks(options):
    runs = [run_of(4 + batch % 2, batch) for batch in (*range(1, 9), 11, 13, 29)]
    assert len(recurrences_in(assert_matches_reference(STACKED, runs, **options))) == 2


def test_threads_give_the_same_bits_and_weights_may_be_halves(tmp_path):
    feed = random_feed(STACKED, run_of(50, 14))
    pliant.compile(STACKED, precision="bf16").save(tmp_path / "model.pliant")
    alone, shared = (pliant.load(tmp_path / "model.pliant", threads).run(feed) for threads in (1, 3))
    for name, exact in pliant.compile(STACKED).run(feed).items():
        np.testing.assert_array_equal(alone[name], shared[name])
        np.testing.assert_allclose(alone[name], exact, atol=0.05)


@pytest.mark.parametrize("host_target", ["executor", "emitc"])
def test_large_weights_and_few_rows_take_the_hosts_loop(host_target):
    body = "y, h = RNN<hidden_size = 400>(x, w, r)"
    wide = model("float[t, b, 2] x", body, w=weights(1, 400, 2), r=weights(1, 400, 400) / 20)
    compiled = assert_matches_reference(wide, sizes("t b", (3, 3), (2, 4), (3, 1)), host_target=host_target)
    position = compiled.inspect()["kernels"].index(*recurrences_in(compiled))
    assert [compiled.profile({"x": weights(2, rows, 2)}, 1)[position] > 0 for rows in (3, 4)] == [False, True]


def scan(step):
    body = f"""
        last, all = Scan(first, x) <num_scan_inputs = 1, body = b (float[4, 4] state, float[4, 4] now) => (next, row) {{
            product = MatMul(state, r)
            {step}
            next = Tanh(sum)
            row = Neg(next)
        }}>
    """
    return model("float[4, 4] first, float[t, 4, 4] x", body, r=weights(4, 4))


def test_a_scan_is_one_too_and_may_have_no_trips():
    compiled = assert_matches_reference(scan("sum = Add(product, now)"), sizes("t", (1,), (6,)))
    assert len(recurrences_in(compiled)) == 1
    outputs = compiled.run({"first": weights(4, 4), "x": weights(0, 4, 4)})
    assert_same(outputs["last"], weights(4, 4))
    assert outputs["all"].shape == (0, 4, 4)


def test_rows_that_read_each_other_stay_with_the_host():
    mixing = scan("turned = Transpose(product) sum = Add(turned, now)")
    assert not recurrences_in(assert_matches_reference(mixing, sizes("t", (6,))))
