"""One prompt's way to its new tokens: token by token, or by beams."""

import math
import secrets
import time
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from pliant._binding import Array
from pliant._errors import LimitError
from pliant._generation import choosing
from pliant._generation.decoder import Decoder, Sequence
from pliant._generation.folder import Conventions
from pliant._generation.guessing import MOST_GUESSES, Repeats, Shadow
from pliant._generation.settings import Settings


class Search(ABC):
    """Only the thread that runs the steps advances it. Any thread may read its tokens, or end it."""

    def __init__(self, prompt: Sequence, settings: Settings, conventions: Conventions, decoder: Decoder) -> None:
        if settings.samples and settings.seed is None:
            settings = replace(settings, seed=secrets.randbits(64))
        self.settings, self.conventions, self.source = settings, conventions, prompt.source
        self.tokens = prompt.tokens
        """The prompt, and then the tokens that are settled."""
        self.prompt_length = len(prompt.tokens)
        self.first_run = len(prompt.tokens)
        """How many tokens are read at once by a model whose logits depend on that. A fork inherits it."""
        self.sequences = [prompt]
        self.languages = conventions.languages
        self.stop = frozenset(conventions.stop if settings.stop is None else settings.stop)
        self.done = settings.max_new_tokens == 0
        self.error: Exception | None = None
        self._max_length = decoder.max_length
        self._deadline = math.inf if settings.timeout is None else time.monotonic() + settings.timeout
        self._banned, self._banned_first = (
            np.array([token for token in tokens if token < decoder.vocabulary], np.int64)
            for tokens in (conventions.banned, conventions.banned + conventions.banned_first)
        )

    def has(self, count: float) -> bool:
        """Whether there is no need to wait for so many new tokens."""
        if not self.done and time.monotonic() >= self._deadline:
            self.end(LimitError(f"the sequence has met its timeout of {self.settings.timeout} s"))
        return self.done or (not self.languages and len(self.tokens) - self.prompt_length >= count)

    def end(self, error: Exception | None = None) -> None:
        if not self.done:
            # A traceback would keep the states of a whole step alive.
            self.error = error and error.with_traceback(None)
            self.done = True
        self.release()

    def release(self) -> None:
        self.sequences = []

    def pause(self) -> None:
        """Frees its memory. Its tokens will be read again."""
        self.sequences = [Sequence(each.tokens, each.source) for each in self.sequences]

    def check_length(self) -> None:
        if (length := max((len(each.tokens) for each in self.sequences), default=0)) >= self._max_length:
            raise LimitError(f"the sequence would have {length + 1} tokens, but max_length is {self._max_length}")

    def advance(self) -> None:
        """Goes on, if all its sequences have their logits."""
        sequences = self.sequences
        logits = [each.logits for each in sequences if each.logits is not None]
        if not sequences or len(logits) < len(sequences):
            return
        for each in sequences:
            each.logits = None
        if self.languages:
            language = self.languages[choosing.likeliest(logits[0][0, list(self.languages)])]
            # In this order, no reader takes these for new tokens.
            self.prompt_length = len(self.conventions.start) + 1
            self.tokens[1:] = [language, *self.conventions.start[1:]]
            self.languages = ()
        else:
            self._advance(sequences, logits)

    @abstractmethod
    def _advance(self, sequences: list[Sequence], logits: list[Array]) -> None: ...

    def _room(self, length: int) -> int:
        """How many more tokens a text of this length may get."""
        if self.settings.max_new_tokens is None:
            return self._max_length - length
        return self.prompt_length + self.settings.max_new_tokens - length

    def _adjust(self, scores: Array, text: list[int]) -> None:
        banned = self._banned_first if len(text) == self.prompt_length else self._banned
        choosing.adjust(scores, banned, self.settings.repetition_penalty, text)


class Single(Search):
    """Takes the likeliest token, or draws one. A guess stands if it is the token that is taken anyway."""

    guesses: list[int] = []  # noqa: RUF012 - it is replaced, never changed
    repeats: Repeats | None = None
    shadow: Shadow | None = None

    def release(self) -> None:
        super().release()
        self.repeats = self.shadow = None

    def pause(self) -> None:
        super().pause()
        self.shadow = None

    def guess_room(self) -> int:
        return min(MOST_GUESSES, self._room(len(self.tokens)) - 1, self._max_length - len(self.tokens) - 1)

    def _advance(self, sequences: list[Sequence], logits: list[Array]) -> None:
        tokens, settings, repeats, shadow = self.tokens, self.settings, self.repeats, self.shadow
        before = len(tokens)
        for row, guess in enumerate([*self.guesses, None]):
            scores = logits[0][row]
            self._adjust(scores, tokens)
            token = choosing.sample(scores, settings, len(tokens)) if settings.samples else choosing.likeliest(scores)
            is_last = token in self.stop or self._room(len(tokens)) <= 1
            # Python takes an interrupt at a call, so none stands between the last token and the end.
            tokens += [token]
            if is_last:
                self.done = True
                break
            if repeats:
                repeats.add(token)
            if token != guess:
                break
        if shadow:
            shadow.score(len(tokens) - before - 1)
        sequences[0].rewind(len(tokens) - 1)


class Beams(Search):
    """Keeps the likeliest few texts. It ranks and ends them by the rules that `transformers` has by default."""

    _scores: tuple[np.float32, ...] = (np.float32(0),)
    _ended: tuple[tuple[float, list[int]], ...] = ()

    def _advance(self, sequences: list[Sequence], logits: list[Array]) -> None:
        width, length = self.settings.num_beams, len(sequences[0].tokens) + 1
        scale = (length - self.prompt_length) ** self.settings.length_penalty
        ended, going = list(self._ended), list[tuple[np.float32, Sequence]]()
        for rank, (score, parent, token) in enumerate(self._candidates(sequences, logits)):
            if token in self.stop or self._room(length) <= 0:
                if rank < width:
                    ended.append((float(score / scale), [*parent.tokens, token]))
            elif len(going) < width:
                going.append((score, parent.fork([*parent.tokens, token])))
        ended = sorted(ended, key=lambda each: -each[0])[:width]
        if going and (len(ended) < width or going[0][0] / scale > ended[-1][0]):
            scores, children = zip(*going, strict=True)
            self._scores, self._ended, self.sequences = scores, tuple(ended), list(children)
        else:
            self.tokens, self.done = ended[0][1], True

    def _candidates(self, sequences: list[Sequence], logits: list[Array]) -> list[tuple[np.float32, Sequence, int]]:
        """From the best down, and enough to fill the beams even if each stop token follows each of them."""
        width, candidates = self.settings.num_beams, []
        for score, sequence, rows in zip(self._scores, sequences, logits, strict=True):
            chances = choosing.log_chances(rows[0])
            self._adjust(chances, sequence.tokens)
            tokens = choosing.highest(chances, width + len(self.stop))
            candidates += [(score + chances[token], sequence, token) for token in tokens.tolist()]
        return sorted(candidates, key=lambda each: -each[0])
