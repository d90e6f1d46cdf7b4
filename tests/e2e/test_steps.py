"""Several states in one step."""

import random

import numpy as np
import pytest

import pliant
from onnx_text import model, weights
from small_decoders import DECODERS, WORDS, compiled, run, tokens


@pytest.mark.parametrize("kind", ["concat", "group_query", "merged", "float16"])
def test_each_sequence_gets_its_own_bits(kind):
    """Under random arrivals, departures, forks and truncations."""
    chance, shared, live = random.Random(0), compiled(kind), []
    before = shared.state_bytes
    for number in range(60):
        if len(live) < 2 or chance.random() < 0.3:
            live.append((shared.new_state(), []))
        state, text = chance.choice(live)
        if (event := chance.random()) < 0.2:
            live.append((state.fork(), text.copy()))
        elif event < 0.4:
            state.truncate(length := chance.randint(0, len(text)))
            del text[length:]
        elif event < 0.7:
            live.remove((state, text))
        news = [tokens(chance.choice([1, 1, 1, 2, 5, 40]), number + each) for each in range(len(live))]
        lasts = [chance.choice([1, 1, 3, None]) for _ in live]
        parts = [(state, DECODERS[kind].feed(new, len(text))) for (state, text), new in zip(live, news, strict=True)]
        for (state, text), new, last, outputs in zip(live, news, lasts, shared.step(parts, last=lasts), strict=True):
            text.extend(new)
            assert state.length == len(text)
            alone = run(kind, shared.new_state(), text, min(last or len(new), len(new)))
            np.testing.assert_array_equal(outputs["logits"], alone)
    del live, parts, state
    assert shared.state_bytes == before


@pytest.mark.parametrize("kind", DECODERS)
def test_the_weights_are_read_once(kind):
    description = compiled(kind).inspect()
    joint = {node for kernel in description["kernels"] if kernel["joint"] for node in kernel["nodes"]}
    assert (joint >= {"q", "k", "v", "logits"}, description["rows_depend_on_batch"]) == (True, [])


def test_more_rows_than_were_promised_for_one_run():
    promised, ids = pliant.compile(DECODERS["concat"].proto, state="auto", dims={"b": 1, "n": (1, 8)}), tokens(8)
    counts = [8, 3, 3, 3, 1, 7, 8]
    parts = [(promised.new_state(), DECODERS["concat"].feed(ids[:count], 0)) for count in counts]
    whole = run("concat", promised.new_state(), ids)
    for count, outputs in zip(counts, promised.step(parts), strict=True):
        np.testing.assert_array_equal(outputs["logits"], whole[:, :count])


def test_products_that_must_not_be_shared():
    """Each but the first has an operand that is not simply the row's own."""
    body = """
        present = Neg(x)
        plain = MatMul(x, p)
        _first = Slice(x, zero, one)
        _a = MatMul(x, w)
        plus_first = Add(_a, _first)
        _backwards = Slice(x, minus, least, zero, minus)
        reversed = MatMul(_backwards, w)
        _n = Shape<end = 1>(x)
        _places = Slice(places, zero, _n)
        _b = MatMul(x, v)
        placed = Add(_b, _places)
        _u = Add(w, _first)
        own_weights = MatMul(x, _u)"""
    bounds = {"zero": [0], "one": [1], "minus": [-1], "least": [-(2**63)]}
    constants = {"w": weights(32, 32), "v": -weights(32, 32), "p": weights(32, 8), "places": weights(9, 32)}
    shared = pliant.compile(model("float[n, 32] x, float[m, 32] past", body, **bounds, **constants), state="auto")
    assert [kernel["nodes"] for kernel in shared.inspect()["kernels"] if kernel["joint"]] == [["plain"]]
    feeds = [{"x": weights(count, 32)} for count in (2, 3, 1)]
    for feed, outputs in zip(feeds, shared.step([(shared.new_state(), feed) for feed in feeds]), strict=True):
        np.testing.assert_equal(outputs, shared.new_state().run(feed))


def test_parts_that_loop_for_different_counts():
    body = """
        present = Concat<axis = 0>(past, x)
        y = Loop(trips, "", x) <body = again (int64 i, bool go, float[n, 32] a) => (bool on, float[n, 32] d) {
            on = Identity(go)
            b = Softmax(a)
            c = MatMul(b, w)
            d = Softmax(c)}>"""
    proto = model("float[n, 32] x, int64 trips, float[m, 32] past", body, w=weights(32, 32))
    shared = pliant.compile(proto, state="auto")
    feeds = [{"x": weights(count, 32), "trips": np.array(trips)} for count, trips in ((2, 3), (1, 0), (5, 1), (1, 4))]
    for feed, outputs in zip(feeds, shared.step([(shared.new_state(), feed) for feed in feeds]), strict=True):
        np.testing.assert_equal(outputs, shared.new_state().run(feed))


def test_a_step_that_fails_changes_no_state():
    shared, feed = compiled("concat"), DECODERS["concat"].feed
    first, second = shared.new_state(), shared.new_state(20)
    shared.step([(first, feed(tokens(15), 0)), (second, feed(tokens(15), 0))])
    good, before = (first, feed([1, 2], 15)), shared.state_bytes
    faults = [
        ([good, (second, feed([WORDS], 15))], {}, pliant.InputError, f"index {WORDS} is out of range"),
        ([good, (second, feed([1] * 6, 15))], {}, pliant.LimitError, "would hold 21 positions"),
        ([good, (second, {})], {}, pliant.InputError, "are missing"),
        ([good, (second, feed([1], 15))], {"timeout": 0}, pliant.LimitError, "timeout"),
        ([good, good], {}, pliant.UsageError, "one state twice"),
        ([good, (compiled("merged").new_state(), {})], {}, pliant.UsageError, "of another model"),
        ([good, second], {}, pliant.UsageError, "must be a pair"),
        ([good], {"last": [1, 1]}, pliant.UsageError, "last has 2 entries"),
    ]
    for parts, options, kind, message in faults:
        with pytest.raises(kind, match=message):
            shared.step(parts, **options)
    assert (first.length, second.length, shared.state_bytes, shared.step([])) == (15, 15, before, [])
    expected = run("concat", shared.new_state(), [*tokens(15), 1, 2], 2)
    np.testing.assert_array_equal(shared.step([good])[0]["logits"], expected)
