"""Whether greedy decoding and beam search in f32 give the tokens of `transformers`."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pliant
from bench.generation.lab import Lab, print_header, print_row
from bench.models import inputs
from bench.models.files import GPT2, SMOLLM2, T5, WHISPER, make

COUNT = 32
SEARCHES: dict[str, dict[str, Any]] = {
    "Greedy": {},
    "4 beams": {"num_beams": 4},
    "Greedy, with a penalty": {"repetition_penalty": 1.3},
    "3 beams, with penalties": {"num_beams": 3, "repetition_penalty": 1.2, "length_penalty": 0.5},
}
MODELS = {
    "smollm2": (SMOLLM2, "AutoModelForCausalLM"),
    "gpt2": (GPT2, "AutoModelForCausalLM"),
    "t5_small": (T5, "AutoModelForSeq2SeqLM"),
    "whisper_tiny": (WHISPER, "AutoModelForSpeechSeq2Seq"),
}
TEXTS = {
    "smollm2": ["<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n", inputs.SENTENCE],
    "gpt2": ["A compiler is a program that", inputs.SENTENCE],
    "t5_small": [f"translate English to German: {inputs.SENTENCE}", "translate English to French: Good morning."],
}


def prompts_for(lab: Lab, name: str) -> list[Any]:
    return [lab.encode(name, text) for text in TEXTS[name]] if name in TEXTS else [lab.speech()]


def record(lab: Lab, name: str, folder: Path) -> None:
    """Leaves the new tokens that `transformers` gives, for each search and prompt."""
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    repository, kind = MODELS[name]
    model = getattr(transformers, kind).from_pretrained(repository).float()

    def generate(prompt: Any, settings: dict[str, Any]) -> list[int]:
        # Whisper's own loop around the search would strip the stop token.
        whole = {"force_unique_generate_call": True} if name == "whisper_tiny" else {}
        tokens = model.generate(torch.tensor(np.array([prompt])), max_new_tokens=COUNT, **settings, **whole)[0]
        # Whisper starts with a mark, the language, the task and "no timestamps".
        return list(tokens[{"t5_small": 1, "whisper_tiny": 4}.get(name, len(prompt)) :].tolist())

    prompts = prompts_for(lab, name)
    tokens = {title: [generate(prompt, settings) for prompt in prompts] for title, settings in SEARCHES.items()}
    (folder / "tokens.json").write_text(json.dumps(tokens))


def compare(lab: Lab) -> Iterator[str]:
    print_header("The tokens of `transformers`", *SEARCHES)
    for name in MODELS:
        expected = json.loads(
            (make(lab.root, f"{name}_tokens", partial(record, lab, name)) / "tokens.json").read_text()
        )
        folder, prompts = lab.folder(name), prompts_for(lab, name)
        for file in sorted({*folder.glob("*.onnx")} - {folder / "encoder_model.onnx", folder / "decoder_model.onnx"}):
            generator, verdicts = pliant.Generator(file, max(lab.threads)), []
            for title, settings in SEARCHES.items():
                tokens = generator.generate(prompts, max_new_tokens=COUNT, **settings)
                verdicts.append("equal" if tokens == expected[title] else "DIFFERENT")
                if tokens != expected[title]:
                    yield f"{name}/{file.name}, {title}: {tokens} in place of {expected[title]}"
            print_row(f"{name}/{file.name}", *verdicts)
