"""Outputs that feed inputs from run to run."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import pliant
from onnx_text import assert_same, model, random_feed, reference_session, weights
from small_models import cli
from tunings import infos_of


def decoder():
    """One layer of attention with two heads, over a cache."""
    body = """
        _shape = Constant<value_ints = [0, 0, 2, 8]>()
        _projected = MatMul(x, w)
        _split = Reshape(_projected, _shape)
        _new = Transpose<perm = [0, 2, 1, 3]>(_split)
        _value = Relu(_new)
        present_k = Concat<axis = 2>(past_k, _new)
        present_v = Concat<axis = 2>(past_v, _value)
        _keys = Transpose<perm = [0, 1, 3, 2]>(present_k)
        _scores = MatMul(_new, _keys)
        _weights = Softmax(_scores)
        _mixed = MatMul(_weights, present_v)
        _back = Transpose<perm = [0, 2, 1, 3]>(_mixed)
        _joined = Reshape(_back, flat)
        logits = MatMul(_joined, head)"""
    inputs = "float[batch, seq, 16] x, float[batch, 2, past, 8] past_k, float[batch, 2, past, 8] past_v"
    return model(inputs, body, w=weights(16, 16) / 4, head=weights(16, 40), flat=[0, 0, 16])


def tokens(count, batch=1):
    return {"x": weights(batch, count, 16)}


def logits_after(*counts, batch=1):
    """Those of the last of some runs, with the cache passed by hand."""
    session, keys = reference_session(decoder()), np.zeros((batch, 2, 0, 8), np.float32)
    values = keys
    for count in counts:
        keys, values, logits = session.run(None, tokens(count, batch) | {"past_k": keys, "past_v": values})
    return logits


@pytest.fixture(scope="module")
def compiled():
    return pliant.compile(decoder(), state="auto")


@pytest.mark.parametrize(
    "options", [{}, {"host_target": "llvm"}, {"host_target": "emitc"}, {"target": "opencl"}, {"dims": {"batch": 3}}]
)
def test_steps_match_a_cache_that_is_passed_by_hand(options):
    state, counts = pliant.compile(decoder(), state="auto", **options).new_state(50), (20, 1, 1, 27, 1)
    for done in range(1, len(counts) + 1):
        outputs = state.run(tokens(counts[done - 1], 3))
        assert list(outputs) == ["logits"]
        assert_same(outputs["logits"], logits_after(*counts[:done], batch=3))
        assert state.length == sum(counts[:done])


@pytest.mark.parametrize(("heads", "sharing", "size"), [(2, 1, 64), (1, 8, 20), (3, 3, 136)])
@pytest.mark.parametrize("target", ["cpu", "cpu:x86-64-v3"])
def test_one_query_reads_the_cache_where_it_lies(heads, sharing, size, target):
    inputs = f"float[b, {heads * sharing}, n, {size}] q, bool[b, 1, n, total] mask, " + ", ".join(
        f"float[b, {heads}, {length}, {size}] {name}"
        for name, length in zip("kvKV", ["n", "n", "past", "past"], strict=True)
    )
    proto = model(inputs, "y, keys, values = Attention(q, k, v, mask, K, V)", opset=23)
    compiled = pliant.compile(proto, target=target)
    (kernel,) = (each for each in compiled.inspect()["kernels"] if each["name"].startswith("attention"))
    assert [info.lowering_config.packing for info in infos_of(kernel)] == ["none", "scratch"]
    for past, hidden in ((0, 0), (15, 0), (16, 3), (300, 70)):
        mask = np.broadcast_to(np.arange(past + 1) >= hidden, (2, 1, 1, past + 1))
        feed = random_feed(proto, {"b": 2, "n": 1, "past": past, "mask": mask})
        assert_same(compiled.run(feed)["y"], reference_session(proto).run(None, feed)[0])


def test_no_kernel_writes_the_whole_cache(compiled):
    description = compiled.inspect()
    assert [each["in_place"] for each in description["state"]] == [True, True]
    assert "past" not in description["workspace_bytes"] + str([port["shape"] for port in description["outputs"]])


@pytest.mark.parametrize("last", [1, 3, 9])
def test_only_the_last_logits(compiled, last):
    state = compiled.new_state()
    assert_same(state.run(tokens(7, 2), last=last)["logits"], logits_after(7, batch=2)[:, -last:])
    assert_same(state.run(tokens(2, 2))["logits"], logits_after(7, 2, batch=2))


def test_the_other_logits_are_not_computed(compiled):
    assert "state.last" in compiled.inspect()["kernels"][-1]["flops"]


def test_fork_truncate_and_reset(compiled):
    state = compiled.new_state(12)
    for count in (5, 4):
        state.run(tokens(count))
    fork = state.fork()
    state.truncate(5)
    assert_same(state.run(tokens(2))["logits"], logits_after(5, 2))
    assert_same(fork.run(tokens(3))["logits"], logits_after(5, 4, 3))
    assert (state.length, fork.length, fork.max_length) == (7, 12, 12)
    state.reset()
    assert_same(state.fork().run(tokens(2, 4))["logits"], logits_after(2, batch=4))
    assert_same(state.run(tokens(3, 2))["logits"], logits_after(3, batch=2))


def test_a_failed_run_changes_nothing(compiled):
    state = compiled.new_state(8)
    state.run(tokens(5))
    faults = [
        (lambda: state.run(tokens(4)), pliant.LimitError, "would hold 9 positions, but its maximum length is 8"),
        (lambda: state.run(tokens(1, 2)), pliant.InputError, "its dimension 'batch' is 2"),
        (lambda: state.run({}), pliant.InputError, "input 'x' is missing"),
        (lambda: state.run(tokens(1) | {"past_k": weights(1, 2, 5, 8)}), pliant.InputError, "'past_k' is the state's"),
        (lambda: state.run(tokens(1), timeout=0), pliant.LimitError, "timeout"),
        (lambda: state.run(tokens(1), last=0), pliant.UsageError, "last is 0"),
        (lambda: state.truncate(6), pliant.UsageError, "of length 5 to 6"),
    ]
    for act, kind, message in faults:
        with pytest.raises(kind, match=message):
            act()
    assert_same(state.run(tokens(3))["logits"], logits_after(5, 3))


def test_states_run_at_once_and_outlive_their_model(compiled, tmp_path):
    compiled.save(tmp_path / "m.pliant")
    loaded = pliant.load(tmp_path / "m.pliant")
    states = {count: loaded.new_state() for count in range(1, 5)}
    del loaded
    gc.collect()
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda count: [states[count].run(tokens(count)) for _ in range(20)][-1], states)
    for count, answer in zip(states, answers, strict=True):
        assert_same(answer["logits"], logits_after(*[count] * 20))


def test_a_recurrent_state_starts_as_zeros_and_is_replaced():
    proto = model("float[batch, 4] x, float[batch, 4] h", "total = Add(h, x) \n y = Neg(total)")
    state, x = pliant.compile(proto, state={"total": "h"}).new_state(), weights(3, 4)
    for count in (1, 2, 3):
        assert_same(state.fork().run({"x": x})["y"], -count * x)
        assert_same(state.run({"x": x})["y"], -count * x)
    with pytest.raises(pliant.UsageError, match="none can be cut"):
        state.run({"x": x}, last=1)
    state.reset()
    assert_same(state.run({"x": x[:1]})["y"], -x[:1])


def test_a_history_that_is_rewritten_has_a_length_too():
    proto = model("float[n] x, float[m] old", "_all = Concat<axis = 0>(old, x) \n new = Neg(_all) \n y = Neg(new)")
    state = pliant.compile(proto, state={"new": "old"}).new_state(300)
    state.run({"x": np.ones(100, np.float32)})
    assert state.run({"x": np.full(200, 2, np.float32)})["y"].tolist() == [-1] * 100 + [2] * 200
    with pytest.raises(pliant.LimitError, match="would hold 301"):
        state.run({"x": np.ones(1, np.float32)})
    with pytest.raises(pliant.UsageError, match="cannot truncate 'old'"):
        state.truncate(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": {"present": "past_k"}}, "no output 'present'"),
        ({"state": {"present_k": "pst_k"}}, "no input 'pst_k'"),
        ({"state": ["auto", "present_k=past_v"]}, "twice"),
        ({"state": "yes"}, "expected auto or OUTPUT=INPUT"),
        ({"state": {"logits": "past_k"}}, "cannot feed"),
        ({"state": "auto", "dims": {"past": (1, 9)}}, "must let 'past' be 0"),
    ],
)
def test_faulty_declarations(options, message):
    with pytest.raises(pliant.CompileError, match=message):
        pliant.compile(decoder(), **options)


def test_a_model_without_one():
    with pytest.raises(pliant.UsageError, match="compile it with --state"):
        pliant.compile(decoder()).new_state()
    with pytest.raises(pliant.CompileError, match="finds no output"):
        pliant.compile(model("float[n] x", "y = Neg(x)"), state="auto")


def test_the_tools_take_it(tmp_path):
    onnx.save(decoder(), source := tmp_path / "m.onnx")
    cli("compile", source, "--state", "auto", "-o", artifact := tmp_path / "m.pliant")
    assert "mismatch" not in cli("verify", artifact, "--against", source).stdout
    assert "[1, 2, 30, 8]" in cli("bench", artifact, "--dim", "past=30", "--profile").stdout
    assert pliant.tune(source, [{"past": 30, "seq": 4}], 5, tmp_path / "t.json", state="auto").report["candidates"] > 0
