"""Proposes the next few tokens, so that one step can check them all. Guesses change only the speed."""

import time
from collections.abc import Iterable
from itertools import accumulate

from pliant._errors import Error
from pliant._generation.decoder import Decoder, Part, Sequence

MOST_GUESSES = 15
# The chance, until a sequence shows otherwise, that a repeat of 1, 2, ... tokens goes on for one more.
_CHANCES = (0.15, 0.3, 0.45, 0.55, 0.65, 0.7, 0.75, 0.85)
_DRAFT_CHANCE = 0.7
_LEARNING_RATE = 0.12


class StepCost:
    """Fits a line to the times of recent steps against their numbers of rows."""

    _DECAY = 0.97
    _ASSUMED_SHARE = 0.15

    def __init__(self) -> None:
        self.rows = self.seconds = self._variance = self._covariance = 0.0

    def record(self, rows: int, seconds: float) -> None:
        if not self.rows:
            self.rows, self.seconds = rows, seconds
        # A step that the system has interrupted says little.
        seconds = min(seconds, 2 * self.seconds * max(1, rows / self.rows))
        wider, longer, rate = rows - self.rows, seconds - self.seconds, 1 - self._DECAY
        self.rows += rate * wider
        self.seconds += rate * longer
        self._variance = self._DECAY * (self._variance + rate * wider * wider)
        self._covariance = self._DECAY * (self._covariance + rate * wider * longer)

    def break_even(self, sequences: int) -> float:
        """The chance of being right at which a guess saves as much time as its row costs."""
        if not self.seconds:
            return 1
        # While all steps are alike they show no slope, and the assumed one takes over.
        assumed = self._ASSUMED_SHARE * self.seconds / (1 + self._ASSUMED_SHARE * (self.rows - 1))
        slope = max((self._covariance + 0.1 * assumed) / (self._variance + 0.1), assumed / 4)
        fixed = max(self.seconds - slope * self.rows, 0)
        return slope * sequences / (fixed + slope * sequences)


class Repeats:
    """Guesses that the text goes on as it did after the latest, longest earlier occurrence of its end.

    It learns how often that is right from every token, whether or not a guess was made.
    """

    def __init__(self, tokens: list[int]) -> None:
        self._tokens = list(tokens)
        self._text = "".join(map(_letter, tokens))
        self._chances = list(_CHANCES)
        # The last `_matched` tokens also stand just before the index `_next`.
        self._next = self._matched = 0
        self._search()

    def add(self, token: int) -> None:
        is_right = self._matched > 0 and self._tokens[self._next] == token
        if self._matched:
            self._chances[self._matched - 1] += _LEARNING_RATE * (is_right - self._chances[self._matched - 1])
        self._tokens.append(token)
        self._text += _letter(token)
        if is_right:
            self._next, self._matched = self._next + 1, min(self._matched + 1, len(_CHANCES))
        else:
            self._search()

    def propose(self, most: int, least_chance: float) -> list[int]:
        guesses: list[int] = []
        chance, period = 1.0, len(self._tokens) - self._next
        while self._matched and len(guesses) < most:
            chance *= self._chances[min(self._matched + len(guesses), len(_CHANCES)) - 1]
            if chance <= least_chance:
                break
            guesses.append(self._tokens[self._next + len(guesses) % period])
        return guesses

    def _search(self) -> None:
        self._next = self._matched = 0
        for length in range(1, len(_CHANCES) + 1):
            if (found := self._text.rfind(self._text[-length:], 0, -1)) < 0 or length > len(self._text):
                break
            self._next, self._matched = found + length, length


def _letter(token: int) -> str:
    """Tokens are searched as text, which is fast and needs no index."""
    return chr(token % 0x110000)


class Shadow:
    """A sequence as the smaller model sees it."""

    def __init__(self, sequence: Sequence) -> None:
        self.sequence = sequence
        self.chance = _DRAFT_CHANCE
        self.guesses: list[int] = []

    def best_count(self, most: int, cost: float) -> int:
        """The number of guesses that gives the most tokens for the time, if each costs this share of a step."""
        tokens = list(accumulate(self.chance**count for count in range(most + 1)))
        return max(range(most + 1), key=lambda count: tokens[count] / (1 + count * cost), default=0)

    def score(self, accepted: int) -> None:
        for index in range(min(accepted + 1, len(self.guesses))):
            self.chance += _LEARNING_RATE * ((index < accepted) - self.chance)
        if not self.guesses:
            # So that it is tried again now and then.
            self.chance += 0.005 * (_DRAFT_CHANCE - self.chance)
        self.guesses = []


class Draft:
    """Guesses by greedy decoding with a smaller model."""

    def __init__(self, decoder: Decoder, vocabulary: int, piece: int) -> None:
        self.decoder, self._vocabulary, self._piece = decoder, vocabulary, piece
        self._seconds = 0.0

    def propose(self, wishes: Iterable[tuple[Shadow, int]], least_chance: float, step_seconds: float) -> None:
        """Leaves in each shadow at most so many guesses."""
        least_chance += self._seconds / step_seconds if step_seconds else 0
        # A slow run is forgotten in time, even if it has stopped all guessing.
        self._seconds *= 0.998
        counts = {shadow: shadow.best_count(most, least_chance) for shadow, most in wishes}
        shadows = [shadow for shadow, count in counts.items() if count]
        try:
            self._extend(shadows, counts)
        except Error:
            # The main model may know more tokens or positions than this one, and needs no guesses to go on.
            for shadow in shadows:
                shadow.chance, shadow.sequence.state = 0, None

    def _extend(self, shadows: list[Shadow], counts: dict[Shadow, int]) -> None:
        for shadow in shadows:
            shadow.guesses, shadow.sequence.logits = [], None
            shadow.sequence.rewind(len(shadow.sequence.tokens) - 1)
        self._run([self.decoder.piece(shadow.sequence, self._piece, 0) for shadow in shadows])
        # Guesses go to forks, so nothing has to be taken back.
        ahead = {shadow: shadow.sequence.fork([]) for shadow in shadows}
        logits = {shadow: shadow.sequence.logits for shadow in shadows}
        while logits:
            for shadow, rows in logits.items():
                if rows is not None:
                    shadow.guesses.append(int(rows[0, : self._vocabulary].argmax()))
            going = [shadow for shadow in logits if 0 < len(shadow.guesses) < counts[shadow]]
            self._run([Part(ahead[shadow], shadow.guesses[-1:], 1) for shadow in going])
            logits = {shadow: ahead[shadow].logits for shadow in going}

    def _run(self, parts: list[Part]) -> None:
        start, is_short = (
            time.perf_counter(),
            all(len(part.tokens) <= MOST_GUESSES and part.sequence.state for part in parts),
        )
        self.decoder.run(parts)
        if parts and is_short:
            seconds = time.perf_counter() - start
            self._seconds += 0.2 * (seconds - self._seconds) if self._seconds else seconds
