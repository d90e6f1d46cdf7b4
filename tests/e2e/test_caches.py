"""Each usual kind of cache grows in place, in pages that are shared and counted."""

import itertools

import numpy as np
import pytest

import pliant
from bench.deployed import build_export, run_export
from onnx_text import assert_same, model, reference_session, weights
from small_decoders import DECODERS, SHARED, SIZE, compiled, run, tokens

PAGE = 16 * 2 * SHARED * SIZE * 4


def in_pieces(kind, state, ids, sizes):
    rest, counts, pieces = iter(ids), itertools.cycle(sizes), []
    while piece := list(itertools.islice(rest, next(counts))):
        pieces.append(run(kind, state, piece))
    return np.concatenate(pieces, 1)


@pytest.mark.parametrize("kind", DECODERS)
def test_logits_are_the_same_wherever_runs_end(kind):
    decoder, ids = DECODERS[kind], tokens(300)
    assert {(each["in_place"], each["window"]) for each in compiled(kind).inspect()["state"]} == {
        (True, decoder.window)
    }
    whole = run(kind, compiled(kind).new_state(), ids)
    # One rounding the other way moves a key of float16 by a thousandth.
    np.testing.assert_allclose(whole, decoder.logits(ids), atol=5e-3 if kind == "float16" else 5e-5)
    for sizes in ([1], [17, 1, 2, 40, 5, 1, 16, 3]):
        np.testing.assert_array_equal(in_pieces(kind, compiled(kind).new_state(), ids, sizes), whole)
    state = compiled(kind).new_state()
    for start, end, last in ((0, 20, 1), (20, 50, 3), (50, 51, 4)):
        np.testing.assert_array_equal(run(kind, state, ids[start:end], last), whole[:, start:end][:, -last:])


@pytest.mark.parametrize(
    ("kind", "options"),
    [("window", {"target": "opencl"}), ("concat", {"offload": "onnxruntime"})],
)
def test_other_targets(kind, options):
    ids, other = tokens(90), compiled(kind, **options)
    state = other.new_state()
    head = in_pieces(kind, state, ids[:60], [30, 1, 9])
    fork, feed = state.fork(), DECODERS[kind].feed(ids[60:], 60)
    for outputs in other.step([(state, feed), (fork, feed)]):
        assert_same(np.concatenate([head, outputs["logits"]], 1), DECODERS[kind].logits(ids))


def test_group_query_attention_turns_keys_by_their_place_in_the_state():
    body = """
        y, present_k, present_v = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 1, do_rotary = 1, local_window_size = 20>
            (x, "", "", past_k, past_v, ends, total, cos, sin, "", "", sinks)"""
    inputs = "float[1, n, 64] x, int32[1] ends, int32 total, float[1, 1, p, 16] past_k, float[1, 1, p, 16] past_v"
    proto = model(inputs, body, cos=np.cos(weights(50, 8)), sin=np.sin(weights(50, 8)), sinks=[0.5, -1.0])
    state, session = pliant.compile(proto, state="auto").new_state(), reference_session(proto)
    keys = values = np.zeros((1, 1, 0, 16), np.float32)
    for count in (19, 1, 17, 1):
        total = np.array(state.length + count, np.int32)
        feed = {"x": weights(1, count, 64), "ends": total.reshape(1) - 1, "total": total}
        y, keys, values = session.run(None, feed | {"past_k": keys, "past_v": values})
        assert_same(state.run(feed)["y"], y)


def test_without_a_state_a_cache_lies_in_one_piece(tmp_path):
    """So it does for the tools, and for an export."""
    decoder, ids, folder = DECODERS["concat"], tokens(41), tmp_path / "decoder"
    plain = pliant.compile(decoder.proto, state="auto", export=folder)

    def feed(start, end, **caches):
        sizes = {"past.length": np.zeros((start, 0), np.int64), "state.last": np.zeros((1, 0), np.int64)}
        return decoder.feed(ids[start:end], start) | caches | sizes

    room = np.full((1, SHARED, 3, SIZE), np.nan, np.float32)
    first = plain.run(feed(0, 40, past_k=room, past_v=room))
    second = feed(40, 41, **{"past_" + x: np.concatenate([first["present_" + x], room], 2) for x in "kv"})
    assert [port["name"] for port in plain.inspect()["inputs"]] == list(second)
    expected = run("concat", plain.new_state(), ids, 1)
    np.testing.assert_array_equal(plain.run(second)["logits"], expected)
    exported = run_export([build_export(folder)], folder, plain.inspect(), second)
    np.testing.assert_array_equal(exported.outputs[-1], expected)


def test_memory_follows_the_positions_and_forks_share_it():
    shared, ids = compiled("concat"), tokens(100)
    before, state = shared.state_bytes, shared.new_state()
    assert state.nbytes == 0
    run("concat", state, ids[:70])
    forks = [state.fork() for _ in range(3)]
    assert (state.nbytes, forks[0].nbytes, shared.state_bytes - before) == (5 * PAGE,) * 3
    forks[1].truncate(32)
    for fork in forks[:2]:
        start = fork.length
        assert_same(run("concat", fork, [1, 2]), DECODERS["concat"].logits([*ids[:start], 1, 2])[:, start:])
    assert shared.state_bytes - before == 7 * PAGE
    assert_same(run("concat", state, ids[70:]), DECODERS["concat"].logits(ids)[:, 70:])
    del state, fork, forks
    assert shared.state_bytes == before


def test_a_window_frees_what_it_has_passed():
    state, ids = compiled("window").new_state(), tokens(400)
    in_pieces("window", state, ids, [5])
    assert (state.length, state.nbytes <= 4 * PAGE) == (400, True)
    with pytest.raises(pliant.UsageError, match="to 300: its window has moved past that"):
        state.truncate(300)
    state.truncate(395)
    assert_same(run("window", state, [3]), DECODERS["window"].logits([*ids[:395], 3])[:, -1:])


def test_states_count_towards_the_memory_limit(tmp_path):
    compiled("group_query").save(tmp_path / "m.pliant")
    limited = pliant.load(tmp_path / "m.pliant", 1, memory_limit=40 * PAGE)
    states = [limited.new_state()]
    with pytest.raises(pliant.LimitError, match=f"memory limit is {40 * PAGE}"):  # noqa: PT012
        while True:
            run("group_query", states[-1], [1])
            states.append(limited.new_state())
    assert (states[-1].length, 30 < len(states) <= 41) == (0, True)
    del states[:10]
    assert_same(run("group_query", states[-1], [1]), DECODERS["group_query"].logits([1]))


@pytest.mark.parametrize(
    ("kind", "wrong", "message"),
    [
        ("merged", {"use_cache_branch": np.array([False]), "mask": np.ones((1, 1, 1, 1), bool)}, "needs an empty one"),
        ("group_query", {"ends": np.array([2], np.int32)}, "last position is 2, but must be from 5 to 5"),
        ("group_query", {"ends": np.array([6], np.int32), "total": np.array(7, np.int32)}, "must have 6, and not 5"),
    ],
)
def test_inputs_that_contradict_the_cache(kind, wrong, message):
    state = compiled(kind).new_state()
    run(kind, state, tokens(5))
    with pytest.raises(pliant.InputError, match=message):
        state.run(DECODERS[kind].feed([1], 5) | wrong)
    assert state.length == 5


@pytest.fixture(scope="module")
def translator():
    """Its first run makes a cache from `source`, for which later runs give a stand-in, as Optimum's files do."""
    body = """
        y, present_own, present_cross = If(later) <
            then_branch = again () => (float[b, n] a, float[b, t] c, float[0, 1] d) {
                c = Concat<axis = 1>(past_own, x)
                d = Constant<value = float[0, 1] {}>()
                e = ReduceSum(past_cross)
                f = ReduceSum(past_own)
                g = Add(e, f)
                a = Add(x, g)},
            else_branch = first () => (float[b, n] a, float[b, n] c, float[b, m] d) {
                c = Identity(x)
                d = Neg(source)
                a = Identity(x)}>"""
    inputs = "float[b, n] x, float[b, m] source, bool[1] later, float[b, past] past_own, float[b, m] past_cross"
    return pliant.compile(model(inputs, body), state="auto")


def translate(state, *x, last=None):
    return state.run({"x": np.array([x], np.float32), "later": np.array([state.length > 0])}, last=last)["y"].tolist()


def test_a_cache_that_is_written_once(translator):
    assert [(each["in_place"], each["once"]) for each in translator.inspect()["state"]] == [
        (True, False),
        (False, True),
    ]
    state, source = translator.new_state(4), np.full((1, 10), 10, np.float32)
    state.hold({"source": source})
    source[:] = 0
    assert translate(state, 1, 2, last=1) == [[2]]
    assert (translate(state, 3, 4), state.length) == ([[-94, -93]], 4)
    fork = state.fork()
    fork.truncate(1)
    assert translate(fork, 5) == [[-94]]
    state.reset()
    with pytest.raises(pliant.InputError, match="'source' is missing"):
        translate(state, 1)


def test_holding_first_values(translator):
    state, ones = translator.new_state(5), np.ones((1, 3), np.float32)
    faults = [
        ({"sauce": ones}, pliant.InputError, "no input 'sauce'"),
        ({"source": ones.astype(int)}, pliant.InputError, "has type int64"),
        ({"source": ones[0]}, pliant.InputError, r"has shape \[3\]"),
        ({"past.length": np.ones((1, 0), int)}, pliant.InputError, "is the state's to give"),
        ({"source": ones, "past_own": weights(1, 6)}, pliant.LimitError, "would hold 6 positions"),
    ]
    for inputs, kind, message in faults:
        with pytest.raises(kind, match=message):
            state.hold(inputs)
    assert state.nbytes == 0
    state.hold({"source": ones, "past_cross": 10 * ones, "past_own": ones[:, :2]})
    assert (state.length, translate(state, 0)) == (2, [[32]])
    with pytest.raises(pliant.UsageError, match="'past_own' is not empty"):
        state.hold({"past_own": ones})
    with pytest.raises(pliant.InputError, match="'source' is the state's to give"):
        state.run({"source": ones})
    with pytest.raises(pliant.InputError, match="'past_v' has the length of 'past_k'"):
        compiled("concat").new_state().hold({"past_k": weights(1, SHARED, 3, SIZE)})
