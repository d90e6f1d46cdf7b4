"""Opens the other runtimes, each as a function from prompts to their new tokens."""

import json
from pathlib import Path

import numpy as np

from bench.generation.lab import Generate
from bench.generation.llama import Llama
from bench.workloads import Array

COMPUTE_TYPES = {"f32": "float32", "int8": "int8"}


def llama_cpp(folder: Path, threads: int, sequences: int, flash: bool) -> Generate:
    llama = Llama(folder, threads, sequences, flash)
    return lambda prompts, count: llama.generate(prompts.tolist(), count)


def t5_on_ctranslate2(folder: Path, threads: int, precision: str, beams: int) -> Generate:
    import ctranslate2

    translator = ctranslate2.Translator(str(folder), compute_type=COMPUTE_TYPES[precision], intra_threads=threads)
    words = json.loads((folder / "shared_vocabulary.json").read_text())
    numbers = {word: number for number, word in enumerate(words)}

    def generate(prompts: Array, count: int) -> list[list[int]]:
        sources = [[words[token] for token in prompt] for prompt in prompts]
        results = translator.translate_batch(sources, beam_size=beams, max_decoding_length=count, return_end_token=True)
        return [[numbers[word] for word in result.hypotheses[0]] for result in results]

    return generate


def whisper_on_ctranslate2(folder: Path, threads: int, precision: str, beams: int, start: list[int]) -> Generate:
    import ctranslate2

    whisper = ctranslate2.models.Whisper(str(folder), compute_type=COMPUTE_TYPES[precision], intra_threads=threads)

    def generate(prompts: Array, count: int) -> list[list[int]]:
        features = ctranslate2.StorageView.from_array(np.ascontiguousarray(prompts))
        # It makes at most half as many tokens as this length.
        results = whisper.generate(features, [start] * len(prompts), beam_size=beams, max_length=2 * count)
        return [result.sequences_ids[0] for result in results]

    return generate


def genai(folder: Path, threads: int) -> Generate:
    import onnxruntime_genai as og

    config = og.Config(str(folder))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = og.Model(config)

    def generate(prompts: Array, count: int) -> list[list[int]]:
        settings, length = og.GeneratorParams(model), prompts.shape[1]
        settings.set_search_options(batch_size=len(prompts), min_length=length + count, max_length=length + count)
        generator = og.Generator(model, settings)
        generator.append_tokens(prompts.astype(np.int32))
        while not generator.is_done():
            generator.generate_next_token()
        return [generator.get_sequence(row)[length:].tolist() for row in range(len(prompts))]

    return generate
