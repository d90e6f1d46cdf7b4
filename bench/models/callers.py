"""Calls each kind of model as its users do. A caller opens a folder, and returns the call that is timed.

Every library gets its sessions from `onnxruntime.InferenceSession`, so that name alone decides which engine runs.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench import table
from bench.models import inputs
from bench.models.files import MODEL, VOICE
from bench.workloads import Array, image, noise

Call = Callable[[], Any]
"""Its result is a list of arrays, or of the dictionaries that a classifier gives."""

NEW_TOKENS = 16
providers = ["CPUExecutionProvider"]
"""What every library is told to use. Optimum takes only the first."""


def _options() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = table.cores()
    options.log_severity_level = 4
    return options


def _session(folder: Path) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(str(folder / MODEL), _options(), providers=providers)


def _in_optimum(kind: str, folder: Path, **settings: object) -> Any:
    import optimum.onnxruntime
    import transformers

    transformers.logging.set_verbosity_error()
    model_class = getattr(optimum.onnxruntime, f"ORTModelFor{kind}")
    return model_class.from_pretrained(folder, session_options=_options(), provider=providers[0], **settings)


def _tokens(folder: Path, text: str) -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")


def translate(folder: Path, merged: bool, beams: int) -> Call:
    model = _in_optimum("Seq2SeqLM", folder, use_merged=merged)
    prompt = _tokens(folder, f"translate English to German: {inputs.SENTENCE}")
    return lambda: [model.generate(**prompt, num_beams=beams, max_new_tokens=NEW_TOKENS).numpy()]


def transcribe(folder: Path, merged: bool, beams: int) -> Call:
    from transformers import AutoFeatureExtractor

    model = _in_optimum("SpeechSeq2Seq", folder, use_merged=merged)
    sound = np.load(folder.parent / "speech/speech.npy")
    features = AutoFeatureExtractor.from_pretrained(folder)(sound, sampling_rate=16000, return_tensors="pt")
    return lambda: [model.generate(**features, language="en", num_beams=beams, max_new_tokens=NEW_TOKENS).numpy()]


def complete(folder: Path, gives: str = "sequences") -> Call:
    """Gives the tokens, or the "logits" of the first."""
    model, prompt = _in_optimum("CausalLM", folder), _tokens(folder, inputs.SENTENCE)
    settings = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS, "output_logits": gives == "logits"}
    return lambda: [model.generate(**prompt, **settings, return_dict_in_generate=True)[gives][0].numpy()]


def complete_as_genai(folder: Path) -> Call:
    """Greedy decoding by what genai_config.json says of the file. Gives the logits of the first token."""
    from tokenizers import Tokenizer

    session, decoder = _session(folder), json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    prompt = np.array([Tokenizer.from_file(str(folder / "tokenizer.json")).encode(inputs.SENTENCE).ids])
    parts = [(part, layer) for layer in range(decoder["num_hidden_layers"]) for part in ("key", "value")]
    pasts = [decoder["inputs"][f"past_{part}_names"] % layer for part, layer in parts]
    presents = [decoder["outputs"][f"present_{part}_names"] % layer for part, layer in parts]
    empty = np.zeros((1, decoder["num_key_value_heads"], 0, decoder["head_size"]), np.float32)

    def call() -> list[Array]:
        ids, cache, scores = prompt, [empty] * len(parts), []
        for step in range(NEW_TOKENS):
            feed = {"input_ids": ids, "attention_mask": np.ones((1, prompt.size + step), np.int64)}
            logits, *cache = session.run(["logits", *presents], feed | dict(zip(pasts, cache, strict=True)))
            scores.append(logits[:, -1])
            ids = scores[-1].argmax(-1, keepdims=True)
        return scores[:1]

    return call


def embed(folder: Path, count: int) -> Call:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name, texts = f"{folder.name}/{count}", inputs.sentences(count)
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), 384, MODEL)
    model = TextEmbedding(name, threads=table.cores(), providers=providers, specific_model_path=str(folder))
    return lambda: [np.stack(list(model.embed(texts)))]


def classify_image(folder: Path) -> Call:
    model, pixels = _in_optimum("ImageClassification", folder), image(1)
    return lambda: [model(**pixels).logits]


def piper_voice(folder: Path) -> Any:
    from piper import PiperConfig, PiperVoice

    return PiperVoice(
        _session(folder), PiperConfig.from_dict(json.loads((folder / f"{Path(VOICE).name}.json").read_text()))
    )


def speak_as_piper(folder: Path) -> Call:
    """The noise is drawn but scaled by 0, so that two engines can agree."""
    from piper import SynthesisConfig

    voice, settings = piper_voice(folder), SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: [chunk.audio_float_array for chunk in voice.synthesize(inputs.SENTENCE, settings)]


def speak_as_kokoro(folder: Path) -> Call:
    """As its model card does, in a voice of seeded numbers."""
    session, vocabulary = _session(folder), json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    ids = [0, *(vocabulary[phoneme] for phoneme in inputs.PHONEMES), 0]
    feed = {"input_ids": [ids], "style": noise(1, 256) / 5, "speed": np.ones(1, np.float32)}
    return lambda: session.run(None, feed)


def run_recurrent(folder: Path, batch: int) -> Call:
    session, feed = _session(folder), {"x": inputs.series(100, batch)}
    return lambda: session.run(None, feed)


def classify_texts(folder: Path, count: int) -> Call:
    session, feed = _session(folder), {"X": np.array(inputs.paragraphs(count))}
    return lambda: session.run(None, feed)


def classify_rows(folder: Path, rows: int) -> Call:
    session, feed = _session(folder), {"X": inputs.digits()[0][:rows]}
    return lambda: session.run(None, feed)
