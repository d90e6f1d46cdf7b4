"""A chat in the terminal, which prints each answer as it is generated. Ctrl-C cuts an answer short, and Ctrl-D ends."""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import CompiledTokenizer, Tokenizer

import pliant


class Chat:
    def __init__(self, generator: pliant.Generator, tokenizer: CompiledTokenizer, config: dict) -> None:
        self.generator, self.tokenizer = generator, tokenizer
        marks = {name: config.get(name) or "" for name in ("bos_token", "eos_token")}
        environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        self.template = environment.from_string(config["chat_template"], marks)
        self.turns: list[list[int]] = []
        """The tokens of the user's messages and of the answers, in turn."""

    def prompt(self, turns: list[list[int]]) -> list[int]:
        """The template sees only a placeholder for each message, so that no text is taken for one of its marks."""
        messages = [{"role": ("user", "assistant")[number % 2], "content": "\0"} for number in range(len(turns))]
        frames = self.template.render(messages=messages, add_generation_prompt=True).split("\0")
        tokens = []
        for frame, turn in zip(frames, [*turns, []], strict=True):
            tokens += self.tokenizer.encode(frame, add_special_tokens=False, padding=None).ids + turn
        return tokens

    def answer(self, text: str, **settings: object) -> Iterator[str]:
        message = self.tokenizer.encode(text, add_special_tokens=False, encode_special_tokens=True, padding=None).ids
        pieces, answer = self.tokenizer.decode_stream(skip_special_tokens=True), []
        with self.generator.stream(self.prompt([*self.turns, message]), **settings) as stream:
            self.turns += [message, answer]
            for token in stream:
                # The template puts the stop token there itself.
                if token not in self.generator.stop:
                    answer.append(token)
                    yield pieces.step(token) or ""


def typed_lines() -> Iterator[str]:
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            yield input("> ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an exported decoder's folder or file")
    parser.add_argument("repository", help="where its tokenizer and chat template are on the Hugging Face Hub")
    parser.add_argument("--prompt", help="answer this one message, and end")
    parser.add_argument("--tokens", type=int, default=256, help="the most in an answer")
    parser.add_argument("--temperature", type=float, default=0)
    parser.add_argument("--precision", help="such as int8 or int4")
    arguments = parser.parse_args()
    config = json.loads(Path(hf_hub_download(arguments.repository, "tokenizer_config.json")).read_bytes())
    # A model that was not trained to chat just continues the text.
    config.setdefault("chat_template", "{% for message in messages %}{{ message.content }}{% endfor %}")
    tokenizer = Tokenizer.from_file(hf_hub_download(arguments.repository, "tokenizer.json")).compile()
    options = {"precision": arguments.precision} if arguments.precision else {}
    # With the last answer's cache kept, each turn reads only the new message.
    chat = Chat(pliant.Generator(arguments.model, keep=1, **options), tokenizer, config)
    for text in [arguments.prompt] if arguments.prompt else filter(None, typed_lines()):
        start = time.perf_counter()
        try:
            for piece in chat.answer(text, max_new_tokens=arguments.tokens, temperature=arguments.temperature):
                print(piece, end="", flush=True)
            print(f"\n[{len(chat.turns[-1]) / (time.perf_counter() - start):.0f} tokens/s]")
        except KeyboardInterrupt:
            print()
        except pliant.LimitError as error:
            print(f"\n[{error}, so the chat starts anew]", file=sys.stderr)
            chat.turns.clear()


if __name__ == "__main__":
    main()
