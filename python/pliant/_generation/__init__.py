"""Generating tokens for many callers at once."""

import math
import os
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal, Self, overload

from pliant._compile import compile
from pliant._compiler import Source
from pliant._errors import Error, InputError, UsageError
from pliant._generation import folder
from pliant._generation.decoder import Decoder, Sequence
from pliant._generation.guessing import Draft
from pliant._generation.scheduler import Scheduler
from pliant._generation.searches import Beams, Search, Single
from pliant._generation.settings import Settings
from pliant._model import Model, _positive, from_bytes, is_artifact, load
from pliant._session_options import default_cache


class Generator:
    """Continues prompts with a decoder. Any number of threads may use it at once, and their sequences share steps.

    Args:
        model: A folder as exporters write it, a decoder's file or artifact, or a `Model` that has a state.
        threads: For one step, the caller included. By default, as many as affinity and the cgroup's quota allow.
        guess: Whether a step may also check guesses at the tokens after the next. The tokens are the same either way.
        draft: A smaller model with the same tokens, which guesses where the text does not repeat itself.
        max_length: The most tokens in a sequence. By default, what the folder's configuration says, or else 4096.
        max_sequences: How many prompts are worked on at once. Later ones wait.
        piece: The most tokens of prompts that go into a step while other sequences wait for it.
        keep: How many finished sequences keep their caches, for later prompts that start as they do.
        memory_limit: The most bytes for all the caches and a step, together.
        options: Those of `pliant.compile`. A source model is compiled through the cache.
    """

    def __init__(
        self,
        model: Source | Model,
        threads: int | None = None,
        *,
        guess: bool = True,
        draft: Source | Model | None = None,
        max_length: int | None = None,
        max_sequences: int = 32,
        piece: int = 64,
        keep: int = 0,
        memory_limit: int | None = None,
        **options: Any,
    ) -> None:
        limit = memory_limit if memory_limit is None else _positive("memory_limit", memory_limit)
        length = max_length if max_length is None else _positive("max_length", max_length)
        most, piece = _positive("max_sequences", max_sequences), _positive("piece", piece)
        keep = 0 if keep == 0 else _positive("keep", keep)

        def open_decoder(given: Any) -> tuple[Decoder, folder.Conventions]:
            path = folder.find_decoder(given) if isinstance(given, str | os.PathLike) else None
            conventions = folder.read_conventions(path)
            opener = _Opener(threads, limit, options)
            return Decoder(path or given, path, opener.open, length or conventions.max_length), conventions

        self._decoder, self._conventions = open_decoder(model)
        if self._conventions.depends_on_length:
            self._decoder.cuts_freely = self._decoder.rewinds = False
        drafter = None
        if guess and draft is not None:
            drafter = Draft(open_decoder(draft)[0], self._decoder.vocabulary, piece)
            if not drafter.decoder.cuts_freely or bool(drafter.decoder.encoder) != bool(self._decoder.encoder):
                raise UsageError("a draft must take the same prompts as the model, and several new tokens in one run")
        self._scheduler = Scheduler(self._decoder, bool(guess), drafter, most, piece, keep)

    @property
    def model(self) -> Model:
        """The decoder that runs the steps."""
        return self._decoder.model

    @property
    def max_length(self) -> int:
        return self._decoder.max_length

    @property
    def stop(self) -> tuple[int, ...]:
        """The tokens that end a sequence by default, as the exporter's folder names them."""
        return self._conventions.stop

    @overload
    def generate(
        self, prompts: Iterable[Any], *, return_errors: Literal[False] = False, **settings: Any
    ) -> list[list[int]]: ...
    @overload
    def generate(self, prompts: Iterable[Any], *, return_errors: bool, **settings: Any) -> list[list[int] | Error]: ...
    def generate(self, prompts: Iterable[Any], *, return_errors: bool = False, **settings: Any) -> list[Any]:
        """Returns the new tokens of each prompt, which end with the stop token if one came.

        A prompt is a list of tokens, or the encoder's input if there is an encoder. The error of the first prompt that
        fails is raised, or with `return_errors` each stands in the place of its tokens.

        The settings are `max_new_tokens`, `stop`, `start`, `temperature`, `top_k`, `top_p`, `repetition_penalty`,
        `seed`, `num_beams`, `length_penalty` and `timeout`. By default decoding is greedy.
        """
        chosen = Settings().changed(settings)
        if not isinstance(prompts, Iterable):
            raise InputError(f"prompts must be a list of prompts, not {prompts!r:.60}")
        entries: list[Search | Error] = []
        for number, prompt in enumerate(prompts):
            try:
                entries.append(self._search(prompt, chosen))
            except InputError as error:
                entries.append(_failed(error, number, return_errors))
        searches = [entry for entry in entries if isinstance(entry, Search)]
        try:
            self._scheduler.add(searches)
            return [self._result(entry, number, return_errors) for number, entry in enumerate(entries)]
        finally:
            for search in searches:
                self._scheduler.remove(search)

    def stream(self, prompt: Any, **settings: Any) -> "Stream":
        """Returns an iterator over one prompt's new tokens, with the settings of `generate`."""
        return Stream(self, self._search(prompt, Settings().changed(settings)))

    def release_memory(self) -> None:
        """Frees the caches of finished sequences, and the memory that is kept between steps."""
        self._scheduler.forget()
        self._decoder.release_memory()

    def _result(self, entry: Search | Error, number: int, return_errors: bool) -> list[int] | Exception:
        if isinstance(entry, Error):
            return entry
        self._scheduler.wait(entry, math.inf)
        return _failed(entry.error, number, return_errors) if entry.error else entry.tokens[entry.prompt_length :]

    def _search(self, prompt: Any, settings: Settings) -> Search:
        conventions = self._conventions
        if settings.start is not None:
            if not self._decoder.encoder:
                raise UsageError("'start' is for a model with an encoder; put those tokens in the prompt")
            conventions = replace(conventions, start=settings.start, languages=())
        start = conventions.start[:1] if conventions.languages else conventions.start
        return self._begin(self._decoder.sequence_for(prompt, start), settings, conventions)

    def _begin(self, prompt: Sequence, settings: Settings, conventions: folder.Conventions) -> Search:
        return (Beams if settings.num_beams > 1 else Single)(prompt, settings, conventions, self._decoder)


class Stream(Iterator[int]):
    """The new tokens of one prompt, as they come. Closing it or dropping it ends the sequence and frees its memory.

    It takes part in every step from when it is made, whoever waits for that step. One thread at a time may read it.
    """

    def __init__(self, generator: Generator, search: Search) -> None:
        self._generator, self._search, self._count = generator, search, 0
        self._close = weakref.finalize(self, generator._scheduler.remove, search)
        generator._scheduler.add([search])

    def __next__(self) -> int:
        search = self._search
        if not search.has(self._count + 1):
            self._generator._scheduler.wait(search, self._count + 1)
        if self._close.alive and search.prompt_length + self._count < len(search.tokens):
            self._count += 1
            return search.tokens[search.prompt_length + self._count - 1]
        error = search.error if self._close.alive else None
        self.close()
        raise error or StopIteration

    def close(self) -> None:
        """Any thread may call it."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def fork(self, **settings: Any) -> "Stream":
        """Returns a stream that goes on from the last token read, and shares this one's cache.

        It gives the same tokens as this one, unless some settings are changed, such as the seed.
        """
        search, count = self._search, self._count
        if "start" in settings:
            raise UsageError("a fork goes on from its stream's tokens, so it takes no 'start'")
        conventions, left = search.conventions, search.settings.max_new_tokens
        tokens = search.tokens[: 1 if conventions.languages and not count else search.prompt_length + count]
        if count:
            conventions = replace(conventions, languages=(), banned_first=())
            has_ended = tokens[-1] in search.stop or (left is None and len(tokens) >= self._generator.max_length)
            left = 0 if has_ended else left and left - count
        chosen = replace(search.settings, max_new_tokens=left).changed(settings)
        fork = self._generator._begin(Sequence(tokens, search.source), chosen, conventions)
        fork.first_run = search.first_run
        return Stream(self._generator, fork)


class _Opener:
    def __init__(self, threads: int | None, memory_limit: int | None, options: dict[str, Any]) -> None:
        self._threads, self._memory_limit, self._options = threads, memory_limit, options

    def open(self, source: Any, has_state: bool) -> Model:
        if isinstance(source, Model) or is_artifact(source):
            if self._options:
                raise UsageError(f"the model is compiled already, so it takes no {', '.join(self._options)}")
            if isinstance(source, str | os.PathLike):
                return load(source, self._threads, memory_limit=self._memory_limit)
            model = source if isinstance(source, Model) else from_bytes(source, None)
        else:
            state = self._options.get("state", "auto") if has_state else None
            model = compile(source, **{"cache_dir": default_cache(), **self._options, "state": state})
        threads, limit, max_cpu = model._settings
        limited = Model(model._artifact, 0, self._memory_limit or limit, max_cpu, sources=model._sources)
        return limited._with((threads or None) if self._threads is None else self._threads)


def _failed(error: Exception, number: int, is_returned: bool) -> Any:
    if is_returned and isinstance(error, Error):
        return error
    error.add_note(f"This is the error of prompt {number}.")
    raise error
