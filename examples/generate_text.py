"""Continues a prompt with a decoder whose cache stays in the runtime, and then a second time from a fork of that."""

import argparse
import time
from collections.abc import Iterator

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import pliant


def advance(state: pliant.State, tokens: list[int], names: set[str]) -> np.ndarray:
    """Gives the model more tokens, and returns the logits of the next."""
    end = state.length + len(tokens)
    feed = {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, end), np.int64),
        "position_ids": np.arange(state.length, end)[None],
    }
    outputs = state.run({name: value for name, value in feed.items() if name in names}, last=1)
    return next(iter(outputs.values()))[0, 0]


def continuation(state: pliant.State, first: int, count: int, names: set[str]) -> Iterator[int]:
    token = first
    for _ in range(count):
        yield token
        token = int(advance(state, [token], names).argmax())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an ONNX decoder with past_key_values.* inputs and present.* outputs")
    parser.add_argument("repository", help="where its tokenizer.json is on the Hugging Face Hub")
    parser.add_argument("--prompt", default="A compiler is a program that")
    parser.add_argument("--tokens", type=int, default=40, help="how many to generate")
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(arguments.repository, "tokenizer.json")).compile()
    prompt = tokenizer.encode(arguments.prompt, padding=None).ids

    model = pliant.compile(arguments.model, state="auto")
    names = {port["name"] for port in model.inspect()["inputs"]}
    state = model.new_state(max_length=len(prompt) + arguments.tokens)
    logits = advance(state, prompt, names)
    # The prompt is read once, for the two likeliest first tokens.
    for first in np.argsort(-logits)[:2]:
        start = time.perf_counter()
        tokens = list(continuation(state.fork(), int(first), arguments.tokens, names))
        speed = len(tokens) / (time.perf_counter() - start)
        print(f"{arguments.prompt}{tokenizer.decode(tokens)}\n[{speed:.0f} tokens/s]\n")


if __name__ == "__main__":
    main()
