"""`pliant.Generator`: what one sequence gets, from each form of model and with each setting."""

import itertools
import json
import wave
from collections import Counter

import numpy as np
import pytest
from tokenizers import Tokenizer

import language_models as lm
import pliant
from examples import generate_text, transcribe
from language_models import VOCABULARY, Reference
from onnx_text import model, weights
from pliant._generation import choosing
from pliant._generation.folder import read_conventions
from pliant._generation.guessing import Repeats, StepCost
from pliant._generation.settings import Settings

PROMPTS = [np.random.default_rng(n).integers(0, VOCABULARY, n).tolist() for n in (3, 1, 37, 9)]
START = {"decoder_start_token_id": 2}


@pytest.fixture(scope="module")
def compiled():
    return pliant.compile(lm.decoder(), state="auto")


@pytest.fixture(scope="module")
def generator(compiled):
    return pliant.Generator(compiled, threads=1)


@pytest.fixture(scope="module")
def reference():
    return Reference(lm.decoder())


def log_chances(logits):
    return logits - np.logaddexp.reduce(logits.astype(np.float64))


FORMS = {
    "plain": lambda: {"model": lm.decoder()},
    "genai": lambda: {
        "other": lm.grouped_decoder(),
        "genai_config": {"model": {"decoder": {"filename": "other.onnx"}}},
    },
    "split": lambda: {"decoder_with_past_model": lm.decoder(), "decoder_model": lm.decoder(has_past=False)},
    "merged": lambda: {"decoder_model_merged": lm.merged(lm.decoder(has_past=False), lm.decoder())},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_decoder_gives_the_tokens_of_a_plain_loop(form, tmp_path, reference):
    generator = pliant.Generator(lm.write(tmp_path, **FORMS[form]()), threads=1, piece=2)
    assert generator._decoder.rewinds
    assert generator.generate(PROMPTS, max_new_tokens=20) == [reference.greedy(prompt, 20) for prompt in PROMPTS]


@pytest.mark.parametrize("form", ["merged", "split"])
def test_an_encoder_decoder_gives_the_tokens_of_a_plain_loop(form, tmp_path):
    first, later = lm.cross_decoder(False), lm.cross_decoder(True)
    files = {"decoder_model_q4": first, "decoder_with_past_model_q4": later}
    if form == "merged":
        files = {"decoder_model_merged_q4": lm.merged(first, later)}
    lm.write(lm.write(tmp_path, config=START) / "onnx", encoder_model_q4=lm.encoder(), **files)
    generator = pliant.Generator(tmp_path / "onnx" / f"{list(files)[-1]}.onnx", threads=1)
    references = [Reference(first, lm.constants(1)["table"][prompt]) for prompt in PROMPTS]
    assert generator.generate(PROMPTS, max_new_tokens=20) == [each.greedy([2], 20) for each in references]
    assert generator.generate(PROMPTS[:1], max_new_tokens=5, start=[7, 8]) == [references[0].greedy([7, 8], 5)]
    assert generator.generate(PROMPTS[:1], max_new_tokens=2, num_beams=VOCABULARY) == [
        best_of_all(references[0], [2], 2)
    ]
    stream = generator.stream(PROMPTS[2], max_new_tokens=20)
    head = list(itertools.islice(stream, 4))
    assert head + list(stream.fork()) == head + list(stream) == references[2].greedy([2], 20)
    bad, good = generator.generate([[VOCABULARY], PROMPTS[0]], max_new_tokens=3, return_errors=True)
    assert (type(bad), good) == (pliant.InputError, references[0].greedy([2], 3))
    assert generator.model.state_bytes == 0


def test_the_conventions_of_whisper(tmp_path):
    first, features, languages = lm.cross_decoder(False), weights(32, 6), [30, 31, 32]
    reference = Reference(first, features.T)
    start = [2, languages[reference.logits([2])[languages].argmax()], 33, 34]
    banned_first = reference.greedy(start, 1)
    banned = [token for token in reference.greedy(start, 9) if token not in banned_first][:1]

    def without_banned(logits, tokens):
        logits[banned + banned_first * (tokens == start)] = -np.inf
        return logits

    config = START | {
        "lang_to_id": dict(zip("abc", languages, strict=True)),
        "task_to_id": {"translate": 35, "transcribe": 33},
        "no_timestamps_token_id": 34,
        "suppress_tokens": banned,
        "begin_suppress_tokens": banned_first,
    }
    files = {"decoder_model": first, "decoder_with_past_model": lm.cross_decoder(True)}
    generator = pliant.Generator(lm.write(tmp_path, encoder_model=lm.encoder(False), generation_config=config, **files))
    expected, stream = reference.greedy(start, 12, without_banned), generator.stream(features, max_new_tokens=12)
    assert list(stream.fork()) == expected
    assert [next(stream), *stream.fork()] == expected
    with pytest.raises(pliant.InputError, match=r"an array of the shape \[32, 6\]"):
        generator.generate([[1, 2]])


WHISPER = START | {"lang_to_id": {"<|en|>": 5, "<|hi|>": 6}, "task_to_id": {"translate": 7, "transcribe": 8}}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (WHISPER | {"language": "hi", "task": "translate"}, {"start": (2, 6, 7), "languages": ()}),
        (WHISPER | {"language": "<|en|>"}, {"start": (2, 5, 8), "languages": ()}),
        (WHISPER | {"is_multilingual": False, "no_timestamps_token_id": 9}, {"start": (2, 9), "languages": ()}),
        (START | {"forced_decoder_ids": [[1, 5], [2, 9]], "no_timestamps_token_id": 9}, {"start": (2, 5, 9)}),
        ({"bad_words_ids": [[3], [4, 5], [1]], "eos_token_id": 1}, {"banned": (3,)}),
        ({"text_config": {"eos_token_id": 1, "max_position_embeddings": 99}}, {"stop": (1,), "max_length": 99}),
    ],
)
def test_what_a_configuration_says(config, expected, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config))
    conventions = read_conventions(tmp_path / "model.onnx")
    assert {name: getattr(conventions, name) for name in expected} == expected


def test_a_prompt_is_not_cut_where_positions_depend_on_its_length(tmp_path):
    choice = "_long = Greater(_end, edge) \n _table = Where(_long, far_places, places) \n _where = Gather(_table, _new)"
    body = lm.layer().replace("_where = Gather(places, _new)", choice) + " logits = MatMul(_y, head)"
    constants = lm.constants() | {"edge": 100, "far_places": lm.constants(5)["places"]}
    proto = lm.dotted(model(f"int64[batch, seq] input_ids, {lm.pasts('decoder')}", body, **constants))
    generator = pliant.Generator(lm.write(tmp_path, model=proto, config={"rope_scaling": {"type": "longrope"}}))
    prompt = np.random.default_rng(0).integers(0, VOCABULARY, 150).tolist()
    with generator.stream([1]) as other:
        next(other)
        assert generator.generate([prompt], max_new_tokens=10) == [Reference(proto).greedy(prompt, 10)]


def test_a_decoder_with_no_causal_mask_gets_its_prompt_whole_and_no_guesses():
    proto = lm.decoder(causal=False)
    generator, reference = pliant.Generator(proto, threads=1, piece=1), Reference(proto)
    assert not generator._decoder.cuts_freely
    steps, stream = lm.watch(generator), generator.stream(PROMPTS[0], max_new_tokens=3)
    assert [next(stream), *stream.fork()] == reference.greedy(PROMPTS[0], 3)
    assert steps == [[3], [1, 3], [1, 1], [1]]
    assert generator.generate(PROMPTS, max_new_tokens=20) == [reference.greedy(prompt, 20) for prompt in PROMPTS]


def test_a_recurrent_model_whose_state_has_no_length():
    body = "_x = Gather(table, ids) \n _sum = Add(_x, before) \n after = Tanh(_sum) \n y = MatMul(after, w)"
    table, w = lm.constants()["table"], lm.constants()["head"]
    proto = model("int64[batch, 1] ids, float[batch, 1, 32] before", body, table=table, w=w)
    generator = pliant.Generator(proto, state={"after": "before"})
    for prompt, tokens in zip(PROMPTS, generator.generate(PROMPTS, max_new_tokens=9), strict=True):
        hidden = itertools.accumulate(table[prompt + tokens], lambda before, x: np.tanh(before + x), initial=0)
        assert tokens == (np.array(list(hidden)[len(prompt) : -1]) @ w).argmax(1).tolist()


def test_stop_tokens_and_the_length_come_from_the_folder(compiled, reference, tmp_path):
    tokens = reference.greedy(PROMPTS[0], 9)
    config = {"eos_token_id": tokens[0], "n_positions": 12}
    compiled.save(lm.write(tmp_path, config=config, generation_config={"eos_token_id": [tokens[4]]}) / "model.pliant")
    generator = pliant.Generator(tmp_path)
    assert generator.generate(PROMPTS[:1]) == [tokens[: tokens.index(tokens[4]) + 1]]
    assert list(generator.stream(PROMPTS[0], stop={tokens[0]})) == tokens[:1]
    assert generator.generate(PROMPTS[:1], stop=[]) == [tokens]
    assert generator.generate(PROMPTS[:2], max_new_tokens=0) == [[], []]
    assert generator.generate([]) == []


def test_the_repetition_penalty(generator, reference):
    def penalised(logits, tokens):
        for token in set(tokens):
            logits[token] *= 1.5 if logits[token] < 0 else 1 / 1.5
        return logits

    expected = [reference.greedy(prompt, 30, penalised) for prompt in PROMPTS]
    assert generator.generate(PROMPTS, max_new_tokens=30, repetition_penalty=1.5) == expected
    assert generator.generate(PROMPTS, max_new_tokens=30) != expected


def best_of_all(reference, prompt, count, stop=(), length_penalty=1):
    def texts(tokens, score):
        if len(tokens) == count or set(tokens) & set(stop):
            yield score / len(tokens) ** length_penalty, tokens
        else:
            for token, chance in enumerate(log_chances(reference.logits(prompt + tokens))):
                yield from texts([*tokens, token], score + chance)

    return max(texts([], 0))[1]


@pytest.mark.parametrize("length_penalty", [0, 1, 3])
def test_enough_beams_find_the_best_of_all_texts(generator, reference, length_penalty):
    for prompt in PROMPTS:
        settings = {"stop": np.argsort(-reference.logits(prompt))[1:2].tolist(), "length_penalty": length_penalty}
        expected = best_of_all(reference, prompt, 2, **settings)
        assert list(generator.stream(prompt, max_new_tokens=2, num_beams=VOCABULARY, **settings)) == expected


def test_a_few_beams_keep_the_likeliest_texts(generator, reference):
    for prompt in PROMPTS:
        beams = [(0, prompt)]
        for _ in range(18):
            longer = [
                (score + chance, [*text, token])
                for score, text in beams
                for token, chance in enumerate(log_chances(reference.logits(text)))
            ]
            beams = sorted(longer, reverse=True)[:3]
        assert generator.generate([prompt], max_new_tokens=18, num_beams=3) == [beams[0][1][len(prompt) :]]


def test_a_seed_decides_the_sampled_tokens(generator):
    def sampled(**settings):
        return generator.generate(PROMPTS, max_new_tokens=30, **settings)

    assert sampled(temperature=4, seed=1) == sampled(temperature=4, seed=1) != sampled(temperature=4, seed=2)
    assert sampled(temperature=4) != sampled(temperature=4)
    assert sampled(temperature=0) == sampled(top_k=1) == sampled(top_p=1e-9) == sampled(temperature=1e-300) == sampled()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"temperature": 1}, [0.1, 0.4, 0.2, 0.3]),
        ({"temperature": 0.5}, np.array([1, 16, 4, 9]) / 30),
        ({"top_k": 2}, [0, 4 / 7, 0, 3 / 7]),
        ({"top_p": 0.75}, [0, 4 / 9, 2 / 9, 3 / 9]),
        ({"top_p": 0.75, "top_k": 3}, [0, 4 / 7, 0, 3 / 7]),
    ],
)
def test_tokens_are_drawn_by_their_chances(settings, expected):
    scores = np.full(1100, -np.inf, np.float32)
    scores[(places := [0, 512, 700, 1099])] = np.log([1, 4, 2, 3])
    counts = Counter(choosing.sample(scores, Settings(seed=3, **settings), position) for position in range(1000))
    assert set(counts) == {place for place, chance in zip(places, expected, strict=True) if chance}
    np.testing.assert_allclose([counts[place] / 1000 for place in places], expected, atol=0.05)


@pytest.mark.parametrize("size", [5, 512, 5000])
def test_the_highest_scores(size):
    scores = np.random.default_rng(size).integers(0, 900, size).astype(np.float32)
    for count in 1, 7, 512, 600:
        assert choosing.highest(scores, count).tolist() == np.argsort(-scores, kind="stable")[:count].tolist()


def test_repeats_are_guessed_for_as_long_as_that_works():
    repeats = Repeats([1, 2, 3, 4, 5, 9, 3, 7, 1, 2, 3])
    assert repeats.propose(3, 0.01) == [4, 5, 9]
    assert repeats.propose(3, 0.3) == [4]
    assert Repeats([7, 8, 7, 8, 7]).propose(5, 0) == [8, 7, 8, 7, 8]
    assert Repeats([7]).propose(5, 0) == []
    for token in range(100, 130):
        for each in 1, 2, 3, token:
            repeats.add(each)
    for each in 1, 2, 3:
        repeats.add(each)
    assert repeats.propose(3, 0.3) == []


@pytest.mark.parametrize(("fixed", "sequences", "expected"), [(9, 1, 0.1), (9, 9, 0.5), (0, 1, 1)])
def test_a_guess_must_be_likelier_where_a_row_costs_more(fixed, sequences, expected):
    cost = StepCost()
    for rows in [1, 5, 3] * 100:
        cost.record(rows, (fixed + rows) * 1e-3)
    assert cost.break_even(sequences) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(
    ("prompt", "settings", "kind", "message"),
    [
        ([], {}, pliant.InputError, "at least one token"),
        ("text", {}, pliant.InputError, "a list of token numbers, not 'text'"),
        (7, {}, pliant.InputError, "a list of token numbers, not 7"),
        ([1.5], {}, pliant.InputError, "a list of token numbers"),
        ([1, [2]], {}, pliant.InputError, "a list of token numbers"),
        ([-1], {}, pliant.InputError, "holds -1"),
        ([VOCABULARY], {}, pliant.InputError, "index 40 is out of range"),
        ([1], {"temprature": 1}, pliant.UsageError, "no setting 'temprature'"),
        ([1], {"temperature": float("nan")}, pliant.UsageError, "temperature is nan"),
        ([1], {"top_p": 0}, pliant.UsageError, "top_p is 0, but must be above 0"),
        ([1], {"max_new_tokens": 2.5}, pliant.UsageError, "must be an integer"),
        ([1], {"stop": 2}, pliant.UsageError, "stop must be a list"),
        ([1], {"num_beams": 2, "top_k": 5}, pliant.UsageError, "beams are not sampled"),
        ([1], {"start": [1]}, pliant.UsageError, "for a model with an encoder"),
        ([1], {"timeout": 0}, pliant.LimitError, "timeout of 0"),
    ],
)
def test_a_bad_request(generator, prompt, settings, kind, message):
    with pytest.raises(kind, match=message):
        generator.generate([prompt], **settings)
    with pytest.raises(kind, match=message):
        next(generator.stream(prompt, **settings))


def test_a_model_that_cannot_generate(compiled, tmp_path):
    body = "_x = Gather(table, input_ids) \n present = Concat<axis = 1>(past, _x) \n logits = Div(_x, scale)"
    inputs = "int64[batch, seq] input_ids, float[batch, length, 9] past, float[1] scale"
    scaled = pliant.compile(model(inputs, body, table=weights(9, 9)), state="auto")
    compiled.save(lm.write(tmp_path / "split") / "decoder_with_past_model.pliant")
    (lm.write(tmp_path / "broken") / "genai_config.json").write_text("{")
    compiled.save(lm.write(tmp_path / "odd", config={"eos_token_id": "2"}) / "model.pliant")
    faults = [
        (scaled, {}, r"cannot make the inputs \['scale'\]"),
        (tmp_path, {}, "holds no decoder"),
        (tmp_path / "split", {}, r"needs decoder_model\.pliant beside it"),
        (tmp_path / "broken", {}, r"cannot read .*genai_config\.json"),
        (tmp_path / "odd", {}, "eos_token_id is '2'"),
        (compiled, {"precision": "bf16"}, "compiled already"),
        (compiled, {"piece": 0}, "piece is 0"),
    ]
    for source, options, message in faults:
        with pytest.raises(pliant.UsageError, match=message):
            pliant.Generator(source, **options)
    undefined = pliant.Generator(
        model(inputs, body, table=np.zeros((9, 9), np.float32)), constants={"scale": np.float32([0])}
    )
    with pytest.raises(pliant.InputError, match="a logit of nan"):
        undefined.generate([[1]])


def test_the_chat_example(generator, reference):
    template = "{% for m in messages %}{{ 'w1' if m.role == 'user' else 'w2' }} {{ m.content }} {% endfor %}w2"
    tokenizer = Tokenizer.from_str(json.dumps(lm.TOKENIZER)).compile()
    chat, text = generate_text.Chat(generator, tokenizer, {"chat_template": template}), []
    for word in 7, 8:
        answer = reference.greedy(prompt := [*text, 1, word, 2], 4)
        assert "".join(chat.answer(f"w{word}", max_new_tokens=4)).split() == [f"w{token}" for token in answer]
        text = prompt + answer


def test_the_transcription_example_hears_a_tone_in_its_band(tmp_path):
    with wave.open(path := str(tmp_path / "tone.wav"), "wb") as file:
        file.setparams((2, 2, 44100, 0, "NONE", ""))
        file.writeframes(np.int16(2**14 * np.sin(2 * np.pi * 1000 * np.arange(44100) / 44100)).repeat(2))
    sound = transcribe.read_sound(path, 16000)
    np.testing.assert_allclose(sound, np.sin(2 * np.pi * 1000 * np.arange(16000) / 16000) / 2, atol=1e-3)
    config = {"n_fft": 400, "hop_length": 160, "n_samples": 32000, "feature_size": 80, "sampling_rate": 16000}
    levels = transcribe.spectrogram(sound, config)
    # 1 kHz is at 15 mels, and the bands' peaks lie 0.559 mels apart, starting from 0.559.
    assert (levels.shape, levels[:, 50].argmax()) == ((80, 200), 26)
    np.testing.assert_allclose(levels[:, 150], levels.max() - 2)
