"""States that stay on an accelerator. test_mock_cuda.py runs these once more, and there they count what is copied.

device_state_cases.py has more kinds of model.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import ml_dtypes
import numpy as np
import pytest

import language_models as lm
import pliant
from accelerators import IS_MOCKED, TARGETS, device_of
from device_states import PAGE, assert_goes_on, homes, play
from onnx_text import assert_same, model, weights
from small_decoders import DECODERS, SHARED, SIZE, WORDS, compiled, run, tokens

pytestmark = pytest.mark.parametrize("target", TARGETS)
counts_copies = pytest.mark.skipif(not IS_MOCKED, reason="only the mock counts its work")

PROMPTS = [tokens(count, count) for count in (3, 1, 37, 9)]


def test_steps_of_many_sequences(target):
    shared = compiled("concat", target=target)
    assert {homes(shared)[name] for name in ("ids", "mask", "past_k", "past_v")} == {device_of(target)}
    assert [each["value"] for each in shared.inspect()["transfers"]] == ["logits"]
    play("concat", shared, 16)
    assert shared.state_bytes == 0


def test_forks_share_pages_and_a_cache_outgrows_its_block(target):
    shared, ids = compiled("concat", target=target), tokens(300)
    state = shared.new_state()
    run("concat", state, ids[:70], 1)
    fork = state.fork()
    assert_goes_on("concat", run("concat", fork, [1, 2]), [*ids[:70], 1, 2], 2)
    assert (state.nbytes, fork.nbytes, shared.state_bytes) == (5 * PAGE, 5 * PAGE, 6 * PAGE)
    run("concat", state, ids[70:299], 1)
    shared.release_memory()
    assert_goes_on("concat", run("concat", state, ids[299:]), ids, 1)
    assert_goes_on("concat", run("concat", fork, [3]), [*ids[:70], 1, 2, 3], 1)


def test_a_step_that_fails_changes_no_state(target, tmp_path):
    compiled("concat", target=target).save(tmp_path / "m.pliant")
    shared, feed = pliant.load(tmp_path / "m.pliant", memory_limit=60 * PAGE), DECODERS["concat"].feed
    first, second = shared.new_state(), shared.new_state(20)
    shared.step([(first, feed(tokens(15), 0)), (second, feed(tokens(15), 0))])
    good = (first, feed([1, 2], 15))
    faults = [
        ([good, (second, feed([WORDS], 15))], {}, pliant.InputError, f"index {WORDS} is out of range"),
        ([good, (second, feed([1] * 6, 15))], {}, pliant.LimitError, "would hold 21 positions"),
        ([good, (second, {})], {}, pliant.InputError, "are missing"),
        ([good, (second, feed([1], 15))], {"timeout": 0}, pliant.LimitError, "timeout"),
        ([good, (shared.new_state(), feed([1] * 999, 0))], {}, pliant.LimitError, "memory limit"),
    ]
    for parts, options, kind, message in faults:
        with pytest.raises(kind, match=message):
            shared.step(parts, **options)
    assert (first.length, second.length, shared.state_bytes) == (15, 15, 2 * PAGE)
    assert_goes_on("concat", shared.step([good])[0]["logits"], [*tokens(15), 1, 2], 2)


def test_a_step_may_be_stopped_anywhere(target):
    """Wherever it stops, the next step must make the uploads that it had only listed."""
    shared, feed = compiled("concat", target=target), DECODERS["concat"].feed
    states, text = [shared.new_state(), shared.new_state()], []
    for number, timeout in enumerate(np.geomspace(1e-6, 1e-3, 12)):
        new = tokens(3, number)
        parts = [(state, feed(new, len(text))) for state in states]
        try:
            results = shared.step(parts, timeout=timeout)
        except pliant.LimitError:
            assert [state.length for state in states] == [len(text)] * 2
            results = shared.step(parts)
        text += new
        for outputs in results:
            assert_goes_on("concat", outputs["logits"], text, 3)


def test_forks_run_on_several_threads(target):
    state, ids = compiled("concat", target=target).new_state(), tokens(20)
    run("concat", state, ids, 1)

    def go_on(fork, seed):
        more = tokens(20, seed)
        assert_goes_on("concat", [run("concat", fork, [token]) for token in more][-1], ids + more, 1)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(go_on, [state.fork() for _ in range(3)], range(3)))


def run_without_a_state(shared, ids):
    """Returns the caches of all tokens but the last, and the logits of that."""
    decoder, count = DECODERS["concat"], len(ids) - 1

    def feed(start, end, **caches):
        sizes = {"past.length": np.zeros((start, 0), np.int64), "state.last": np.zeros((1, 0), np.int64)}
        return decoder.feed(ids[start:end], start) | caches | sizes

    room = np.full((1, SHARED, 3, SIZE), np.nan, np.float32)
    first = shared.run(feed(0, count, past_k=room, past_v=room))
    caches = {"past_" + x: first["present_" + x] for x in "kv"}
    roomy = {name: np.concatenate([values, room], 2) for name, values in caches.items()}
    return caches, shared.run(feed(count, count + 1, **roomy))["logits"]


def test_caches_that_the_caller_passes_or_gives(target):
    shared, ids = compiled("concat", target=target), tokens(41)
    caches, logits = run_without_a_state(shared, ids)
    assert_goes_on("concat", logits, ids, 1)
    state = shared.new_state()
    state.hold(caches)
    assert_goes_on("concat", run("concat", state, ids[40:]), ids, 1)


@pytest.mark.parametrize(
    "scores",
    [
        "_p = MatMul(x, _kt) \n _now = Unsqueeze(t, last) \n _sees = LessOrEqual(present_t, _now)"
        "\n _s = Where(_sees, _p, lowest)",
        "_turns = Cos(present_t) \n _k = Mul(_kt, _turns) \n _s = MatMul(x, _k)",
        "_ages = Sub(present_t, t) \n _decay = Exp(_ages) \n _k = Mul(_kt, _decay) \n _s = MatMul(x, _k)",
    ],
    ids=["mask", "angles", "ages"],
)
def test_a_cache_of_positions_keeps_all_its_bits(scores, target):
    body = f"""
        present_t = Concat<axis = 0>(past_t, t)
        present_k = Concat<axis = 0>(past_k, x)
        _kt = Transpose(present_k)
        {scores}
        _w = Softmax(_s)
        y = MatMul(_w, present_k)
    """
    inputs = "float[n, 16] x, float[n] t, float[m] past_t, float[m, 16] past_k"
    proto = model(inputs, body, last=[-1], lowest=-1e30)
    feed = {"x": weights(6, 16) / 2, "t": np.arange(1001, 1007, dtype=np.float32)}
    shared = pliant.compile(proto, state="auto", target=target, precision="bf16")
    stored = {port["name"]: port.get("stored_as") for port in shared.inspect()["inputs"]}
    assert (stored["past_t"], stored["past_k"]) == (None, "bfloat16")
    expected = pliant.compile(proto, state="auto").new_state().run(feed)["y"]
    np.testing.assert_allclose(shared.new_state().run(feed)["y"], expected, atol=0.03)


@pytest.mark.parametrize(("precision", "half"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_callers_give_and_get_f32_for_16_bits(precision, half, target):
    body = "present = Concat<axis = 0>(past, x) \n y = MatMul(present, w) \n seen = Mul(present, one)"
    proto = model("float[n, 4] x, float[m, 4] past", body, w=weights(4, 4), one=np.float32([1, 1, 1, -1]))
    shared = pliant.compile(proto, state="auto", target=target, precision=precision)
    exact = np.arange(2**16, dtype=np.uint16).view(half).astype(np.float32)[:, None]
    with np.errstate(over="ignore", invalid="ignore"):
        between = (exact + np.roll(exact, 1)) / 2
        x = np.hstack([exact, between, np.nextafter(between, np.float32(0)), between * np.float32(1.0001)])
        rounded = x.astype(half).astype(np.float32)
    sizes = {"m.length": np.zeros((len(x), 0), np.int64)}
    ports = {port["name"]: port for port in shared.inspect()["inputs"]}
    assert (ports["past"]["dtype"], ports["past"]["stored_as"]) == ("float32", np.dtype(half).name)
    outputs = shared.run({"x": x, "past": x} | sizes)
    np.testing.assert_array_equal(outputs["present"], rounded)
    np.testing.assert_array_equal(outputs["seen"][: len(x), :3], rounded[:, :3])
    state = shared.new_state()
    state.hold({"past": x[15000:15020]})
    np.testing.assert_array_equal(state.run({"x": x[:1]})["seen"][:20, :3], rounded[15000:15020, :3])
    assert state.nbytes == 2 * 16 * 4 * 2


def test_a_recurrent_state_and_an_input_that_is_held(target):
    body = "_sum = Add(h, x) \n total = Mul(_sum, scale) \n y = Neg(total)"
    proto = model("float[batch, 4] x, float[batch, 4] h, float[4] scale", body)
    shared, x = pliant.compile(proto, state={"total": "h"}, target=target), weights(3, 4)
    assert set(homes(shared).values()) == {device_of(target)}
    state = shared.new_state()
    state.hold({"scale": np.full(4, 2, np.float32)})
    for factor in (2, 6, 14):
        for outputs in shared.step([(state.fork(), {"x": x}), (state, {"x": x})]):
            assert_same(outputs["y"], -factor * x)


@cache
def generator_for(target):
    return pliant.Generator(lm.masked_decoder(), target=target, piece=8)


def test_a_generator_gives_the_tokens_of_the_cpu(target):
    generator, on_cpu = generator_for(target), pliant.Generator(lm.masked_decoder())
    steps = lm.watch(generator)
    for prompts, settings in (PROMPTS, {}), (PROMPTS[2:3] * 2, {}), (PROMPTS[:1], {"num_beams": 3}):
        expected = on_cpu.generate(prompts, max_new_tokens=20, **settings)
        assert generator.generate(prompts, max_new_tokens=20, **settings) == expected
    assert (generator._decoder.rewinds, max(map(len, steps))) == (True, len(PROMPTS))


def counted_step(shared, states):
    from mock_device import counted

    def feed(length):
        one = np.ones((1, 1), np.int64)
        return {
            "input_ids": one * (length % 7),
            "position_ids": one * length,
            "attention_mask": one.repeat(length + 1, 1),
        }

    with counted() as counts:
        shared.step([(state, feed(state.length)) for state in states], last=1)
    return counts


@counts_copies
def test_a_step_copies_only_tokens_and_logits(target):
    shared = generator_for(target).model
    state = shared.new_state()
    steps = [counted_step(shared, [state]) for _ in range(70)][2:]
    word, fault_status = 8, 40
    # The token, its position, and the last entries of the mask and of the table of pages.
    assert {each["uploaded"] for each in steps} == {4 * word}
    assert {each["downloaded"] for each in steps} == {4 * lm.VOCABULARY + fault_status}
    assert {each["copied"] for each in steps} == {2 * 4 * lm.WIDTH}
    assert sum(each["allocations"] for each in steps) < 5


@counts_copies
def test_sequences_share_their_launches(target):
    shared = generator_for(target).model
    kernels = shared.inspect()["kernels"]
    joint = [kernel for kernel in kernels if kernel["joint"]]
    assert {"logits", "normal"} <= {node for kernel in joint for node in kernel["nodes"]}
    one, three = (counted_step(shared, [shared.new_state() for _ in range(count)]) for count in (1, 3))
    assert three["launches"] <= 3 * one["launches"] - 2 * len(joint)


@counts_copies
def test_steps_come_to_be_replayed(target):
    shared = generator_for(target).model
    states = [shared.new_state() for _ in range(4)]
    counts = [counted_step(shared, states) for _ in range(14)][-1]
    assert (counts["captures"], counts["allocations"]) == (0, 0)
    assert counts["graph_launches"] > 0
