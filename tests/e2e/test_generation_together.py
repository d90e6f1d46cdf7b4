"""`pliant.Generator`: sequences that share steps, caches and limits each get their own tokens."""

import ctypes
import gc
import itertools
import mmap
import random
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import language_models as lm
import pliant
from language_models import VOCABULARY, watch
from pliant._generation.guessing import Draft, StepCost

TEXT = np.random.default_rng(0).integers(0, VOCABULARY, 200).tolist()


@pytest.fixture(scope="module")
def compiled():
    return pliant.compile(lm.decoder(), state="auto")


@pytest.fixture(scope="module")
def alone(compiled):
    generator = pliant.Generator(compiled, threads=1, guess=False)
    return lambda prompt, **settings: generator.generate([prompt], **settings)[0]


@pytest.fixture(autouse=True)
def cheap_guesses(monkeypatch):
    """What is guessed then does not depend on timings."""
    monkeypatch.setattr(StepCost, "break_even", lambda *_: 0.1)
    propose = Draft.propose
    monkeypatch.setattr(Draft, "propose", lambda self, wishes, least, _: propose(self, wishes, least, 0))


@pytest.mark.parametrize("seed", range(8))
def test_random_arrivals_cancellations_and_forks(compiled, alone, seed):
    rng = random.Random(seed)
    options = {"piece": rng.choice([1, 5, 64]), "max_sequences": rng.choice([2, 5, 32]), "keep": rng.choice([0, 2])}
    draft, limit = compiled if seed % 2 else None, 150_000 if seed % 4 > 1 else None
    generator = pliant.Generator(compiled, threads=1, draft=draft, memory_limit=limit, **options)
    live, checked = [], 0

    def ask(prompt):
        ways = [{}, {}, {"temperature": 3, "seed": rng.randrange(9)}, {"num_beams": 3}, {"repetition_penalty": 1.2}]
        settings = rng.choice(ways) | {"max_new_tokens": rng.randrange(25), "stop": [rng.randrange(VOCABULARY)]}
        return settings, alone(prompt, **settings)

    for _ in range(250):
        action = rng.choices(["arrive", "read", "fork", "turn", "close", "drop", "fail"], [3, 12, 1, 1, 1, 1, 1])[0]
        if action == "arrive" or not live:
            prompt = TEXT[: rng.choice([0, 20, 70])] + rng.choices(range(VOCABULARY), k=rng.randint(1, 30))
            settings, expected = ask(prompt)
            live.append((generator.stream(prompt, **settings), prompt, expected, settings))
            continue
        stream, text, expected, settings = entry = live.pop(rng.randrange(len(live)))
        if action == "read":
            count = rng.randint(1, 4)
            assert list(itertools.islice(stream, count)) == expected[:count]
            checked += len(expected[:count])
            if count < len(expected):
                live.append((stream, text + expected[:count], expected[count:], settings))
        elif action == "fork" and "num_beams" not in settings:
            live += [entry, (stream.fork(), text, expected, settings)]
        elif action == "turn":
            changed, tokens = ask(text)
            fork = stream.fork(**dict.fromkeys(settings) | changed)
            live += [entry, (fork, text, tokens, changed)]
        elif action == "close":
            stream.close()
            assert list(stream) == []
        elif action == "fail":
            live.append(entry)
            with pytest.raises(pliant.InputError, match="out of range"):
                generator.generate([[*text, VOCABULARY]])
    live = stream = entry = fork = None
    generator.release_memory()
    assert (checked > 150, generator.model.state_bytes) == (True, 0)


def test_threads_share_steps(compiled, alone):
    generator = pliant.Generator(compiled, guess=False)
    prompts, steps = [TEXT[n : 3 * n] for n in range(1, 25)], watch(generator)

    def tokens_of(prompt):
        if len(prompt) % 4:
            return list(generator.stream(prompt, max_new_tokens=60))
        return generator.generate([prompt], max_new_tokens=60)[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(tokens_of, prompts)) == [alone(prompt, max_new_tokens=60) for prompt in prompts]
    assert max(map(len, steps)) > 1


def test_a_long_prompt_stalls_nobody(compiled):
    generator = pliant.Generator(compiled, guess=False, piece=10)
    next(going := generator.stream([1]))
    steps, long, short = watch(generator), generator.stream(TEXT), generator.stream([5, 6, 7])
    next(short)
    assert steps == [[1, 3, 7]]
    next(long)
    assert steps[1:] == [[1, 1, 10]] * 19 + [[1, 1, 3]]
    going.close()


def test_a_common_prefix_is_read_once_and_held_once(compiled, alone):
    generator = pliant.Generator(compiled, guess=False)
    prompts, steps = [[*TEXT[:160], token] for token in range(8)], watch(generator)
    streams = [generator.stream(prompt, max_new_tokens=9) for prompt in prompts]
    next(streams[0])
    one = generator.model.state_bytes
    next(streams[-1])
    assert (steps, generator.model.state_bytes < 2 * one) == ([[161], [1] * 8], True)
    assert list(streams[3]) == alone(prompts[3], max_new_tokens=9)


def test_the_next_turn_of_a_chat_reads_only_what_is_new(compiled, alone):
    generator = pliant.Generator(compiled, guess=False, keep=1)
    prompt = TEXT[:50] + generator.generate([TEXT[:50]], max_new_tokens=5)[0] + [1, 2]
    steps = watch(generator)
    assert generator.generate([prompt], max_new_tokens=2) == [alone(prompt, max_new_tokens=2)]
    assert steps == [[3], [1]]


@pytest.mark.parametrize(("draft", "most_steps"), [(None, 130), (0, 60), (1, 130)])
def test_guesses_save_steps_and_change_no_token(compiled, alone, draft, most_steps):
    """The drafts are the model itself, and one that has nothing to do with it."""
    drafts = {None: None, 0: compiled}
    generator = pliant.Generator(compiled, draft=drafts[draft] if draft in drafts else lm.decoder(draft))
    steps = watch(generator)
    assert generator.generate([TEXT[:9]], max_new_tokens=150) == [alone(TEXT[:9], max_new_tokens=150)]
    assert len(steps) < most_steps


@pytest.mark.parametrize("has_draft", [False, True])
def test_guessing_stops_where_it_does_not_pay(compiled, has_draft):
    generator = pliant.Generator(compiled, draft=compiled if has_draft else None)
    steps = watch(generator)
    generator.generate([[1]], max_new_tokens=250, temperature=1e3, seed=0)
    assert sum(map(sum, steps[-150:])) < 1.5 * 150


def test_a_sequence_that_fails_or_passes_its_limit_gets_its_own_error(compiled, alone):
    generator = pliant.Generator(compiled, max_length=30)
    prompts = [[1], TEXT[:25], [VOCABULARY], "text", TEXT, [2, 3]]
    first, full, unknown, malformed, long, last = generator.generate(prompts, max_new_tokens=9, return_errors=True)
    assert [first, last] == [alone([1], max_new_tokens=9), alone([2, 3], max_new_tokens=9)]
    assert [type(error) for error in (full, long, unknown, malformed)] == [pliant.LimitError] * 2 + [
        pliant.InputError
    ] * 2
    assert str(long) == "the sequence would have 201 tokens, but max_length is 30"
    stream = generator.stream(TEXT[:25], max_new_tokens=9)
    assert list(itertools.islice(stream, 5)) == alone(TEXT[:25], max_new_tokens=5)
    with pytest.raises(pliant.LimitError, match="max_length is 30"):
        next(stream)
    assert generator.model.state_bytes == 0


def test_sequences_take_turns_at_too_little_memory(compiled, alone):
    """A position takes 256 bytes, so one of the short texts fits, and neither all of them nor the long one."""
    generator = pliant.Generator(compiled, threads=1, memory_limit=40_000)
    prompts = [TEXT[n : n + 20] for n in range(8)]
    long, *tokens = generator.generate([TEXT, *prompts], max_new_tokens=30, return_errors=True)
    assert tokens == [alone(prompt, max_new_tokens=30) for prompt in prompts]
    assert (type(long), "memory" in str(long)) == (pliant.LimitError, True)


def test_a_finished_sequence_gives_its_memory_to_the_next(compiled, alone):
    generator = pliant.Generator(compiled, threads=1, guess=False, memory_limit=24000)
    prompts = [TEXT[:10], TEXT[20:67], TEXT[70:104]]
    assert generator.generate(prompts, max_new_tokens=8) == [alone(each, max_new_tokens=8) for each in prompts]


def test_closed_streams_leave_room_for_as_many_as_before(compiled):
    generator = pliant.Generator(compiled, threads=1, guess=False, memory_limit=40000)
    streams = [generator.stream(TEXT[start : start + 40], max_new_tokens=40) for start in range(6)]
    list(itertools.islice(streams[0], 35))
    for stream in streams:
        stream.close()
    steps = lm.watch(generator)
    generator.generate([[1], [2], [3], [4]], max_new_tokens=5)
    assert len(steps) == 5


def test_a_guess_past_the_models_positions_ends_nothing(compiled):
    def tokens_before_the_error(guess):
        tokens = []
        with pytest.raises(pliant.InputError):
            tokens.extend(pliant.Generator(compiled, threads=1, guess=guess).stream(TEXT[:9]))
        return tokens

    assert tokens_before_the_error(True) == tokens_before_the_error(False)


@pytest.mark.parametrize("length", range(10, 20))
def test_guesses_never_take_a_sequence_past_the_greatest_length(compiled, length):
    (error,) = pliant.Generator(compiled, threads=1, max_length=length).generate(
        [[1, 2]], max_new_tokens=length - 1, return_errors=True
    )
    assert str(error) == f"the sequence would have {length + 1} tokens, but max_length is {length}"


def test_a_fork_at_the_greatest_length_has_ended_too(compiled):
    stream = pliant.Generator(compiled, threads=1, max_length=30).stream(TEXT[:25])
    assert (len(list(stream)), list(stream.fork())) == (5, [])


def test_a_signal_handlers_exception_is_for_the_thread_that_steps(compiled, alone, monkeypatch):
    def ring(*_):
        monkeypatch.undo()
        raise TimeoutError

    generator = pliant.Generator(compiled, threads=1)
    other = generator.stream([3], max_new_tokens=9)
    monkeypatch.setattr(generator._decoder, "run", ring)
    with pytest.raises(TimeoutError):
        generator.generate([[1]], max_new_tokens=9)
    assert list(other) == alone([3], max_new_tokens=9)


def test_interrupts_of_one_caller_harm_no_other(compiled, alone):
    generator, rng = pliant.Generator(compiled), random.Random(0)
    ways = [{"max_new_tokens": 100}, {"max_new_tokens": 20, "num_beams": 2}]
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with ThreadPoolExecutor(2) as pool:
        others = [pool.submit(lambda way: list(generator.stream(TEXT[:9], **way)), way) for way in ways * 15]
        while not others[-1].done():
            with suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-4, 3e-3))
                generator.generate([[1], [2]], max_new_tokens=30)
                time.sleep(1)
    signal.signal(signal.SIGALRM, before)
    assert [each.result() for each in others] == [alone(TEXT[:9], **way) for way in ways] * 15


def memory():
    """Python's blocks, malloc's bytes in use, and the resident bytes."""

    class Counts(ctypes.Structure):
        _fields_ = (("values", ctypes.c_size_t * 10),)

    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Counts
    _, _, _, _, mapped, _, _, in_use, _, _ = mallinfo().values
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    return np.array([sys.getallocatedblocks(), mapped + in_use, resident])


def test_ten_thousand_sequences_leave_memory_where_it_began(compiled):
    generator = pliant.Generator(compiled, threads=1)

    def serve(count):
        for _ in range(count // 50):
            abandoned = [generator.stream(TEXT[n : n + 20]) for n in range(10)]
            next(abandoned[0])
            assert generator.model.state_bytes > 0
            del abandoned
            assert generator.model.state_bytes == 0
            generator.generate([[token] for token in range(40)], max_new_tokens=2)
        gc.collect()
        return memory()

    before, after = serve(500), serve(10_000)
    # Resident memory also holds what the allocators have freed. A page lost by each sequence would be 40 MB.
    np.testing.assert_array_less(after - before, [1000, 100_000, 8_000_000])
