"""Decides what goes into each step, and which thread runs it."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from queue import Empty, SimpleQueue

from pliant._errors import Error, LimitError
from pliant._generation.decoder import Decoder, Part, Sequence
from pliant._generation.guessing import Draft, Repeats, Shadow, StepCost
from pliant._generation.searches import Search, Single

_LEAST_SHARED = 16
"""A shorter prefix fills no page of a cache, so sharing it saves no memory."""
_IDLE_PIECES = 8
"""So many pieces of prompts go into a step that no text is waiting for."""
_SURE_REPEAT = 0.5
"""The chance above which a repeat, which costs nothing to propose, goes before a draft's guesses."""
_PATIENCE = 0.1
"""The seconds after which a waiting caller checks that someone runs steps: an interrupt can spoil a handover."""
_FAULTS = Error, MemoryError
"""What a sequence can cause. Anything else, such as a signal handler's exception, is for the thread that steps."""

Bell = SimpleQueue[None]
Plan = dict[Search, list[Part]]


class Scheduler:
    """It has no thread of its own. One of the callers that wait runs the steps for all, until it has what it wants.

    Each step is planned afresh from the sequences' tokens and states, so one that is interrupted harms no other caller.
    """

    def __init__(self, decoder: Decoder, guess: bool, draft: Draft | None, most: int, piece: int, keep: int) -> None:
        self._decoder, self._guesses, self._draft = decoder, guess and decoder.rewinds, draft
        self._most = self._width = most
        self._piece = piece
        self._kept: deque[Sequence] = deque(maxlen=keep)
        self._cost = StepCost()
        # In order of arrival. A stream's finaliser may run anywhere, so this is changed by single operations, unlocked.
        self._searches: dict[Search, None] = {}
        # A Ctrl-C can leave a Condition locked for ever, since that is written in Python. These are not.
        self._stepping = threading.Lock()
        self._waiting: dict[Bell, Callable[[], bool]] = {}
        self._driver: Bell | None = None

    def add(self, searches: list[Search]) -> None:
        self._searches.update(dict.fromkeys(searches))

    def remove(self, search: Search) -> None:
        search.end()
        if self._searches.pop(search, False) is None:
            self._width = min(self._width + 1, self._most) if self._searches else self._most

    def forget(self) -> None:
        self._kept.clear()

    def wait(self, search: Search, count: float) -> None:
        """Until the search has so many new tokens, or has ended."""
        is_ready, bell = partial(search.has, count), Bell()
        try:
            self._waiting[bell] = is_ready
            while not is_ready():
                if self._driver not in self._waiting:
                    self._driver = bell
                if self._driver is bell:
                    with self._stepping:
                        self._step()
                    self._wake_the_ready()
                    continue
                try:
                    bell.get(timeout=_PATIENCE)
                except Empty:
                    if not self._stepping.locked():
                        self._driver = bell
        finally:
            self._waiting.pop(bell, None)
            if self._driver is bell:
                for other in list(self._waiting):
                    other.put(None)

    def _wake_the_ready(self) -> None:
        for bell, is_ready in self._waiting.copy().items():
            if bell is not self._driver and is_ready():
                self._waiting.pop(bell, None)
                bell.put(None)

    def _step(self) -> None:
        searches = list(self._searches)[: self._width]
        try:
            for search in searches:
                _guarded(search, search.check_length)
            self._run([search for search in searches if not search.has(math.inf)])
        finally:
            self._retire_the_done(searches)

    def _retire_the_done(self, searches: list[Search]) -> None:
        for search in searches:
            if search.done:
                if search.source is None:
                    self._kept.extend(search.sequences[:1])
                self.remove(search)

    def _run(self, searches: list[Search], cap: int | None = None) -> None:
        """A cap is the most tokens of prompts in a step that has been too large, and rules out guesses."""
        plan = self._plan(searches, cap)
        parts = [part for each in plan.values() for part in each]
        is_timed = (
            self._guesses and parts and all(part.sequence.state and len(part.tokens) == part.rows for part in parts)
        )
        start = time.perf_counter()
        try:
            self._decoder.run(parts)
        except _FAULTS as error:
            failure = error.with_traceback(None)
        else:
            if is_timed:
                self._cost.record(sum(part.rows for part in parts), time.perf_counter() - start)
            for search in searches:
                _guarded(search, search.advance)
            return
        longest = max((len(part.tokens) for part in parts), default=0)
        del parts, plan
        self._recover(searches, failure, min(cap or longest, longest))

    def _recover(self, searches: list[Search], error: Exception, longest: int) -> None:
        """Finds whose fault a step was. For want of memory, a search fails only if it does not fit by itself."""
        if len(searches) > 1:
            for search in searches:
                if search in list(self._searches)[: self._width]:
                    self._run([search])
                    # The next one may need its memory.
                    self._retire_the_done([search])
        elif not isinstance(error, LimitError):
            if isinstance(search := searches[0], Single) and search.guesses:
                self._run(searches, 1)
            else:
                search.end(error)
        elif self._kept:
            self.forget()
        elif longest > 1:
            self._run(searches, longest // 2)
        elif len(running := [each for each in list(self._searches)[: self._width] if not each.done]) > 1:
            self._retire_the_done(list(self._searches))
            self._width = len(running) - 1
            for waiting in list(self._searches)[self._width :]:
                waiting.pause()
        else:
            searches[0].end(error)

    def _plan(self, searches: list[Search], cap: int | None) -> Plan:
        plan: Plan = {}
        readers: list[tuple[Search, Sequence]] = []
        everyone = [(search, sequence) for search in searches for sequence in search.sequences]
        donors = [*self._kept.copy(), *(sequence for _, sequence in everyone if sequence.state)]
        for search, sequence in everyone:
            if isinstance(search, Single):
                search.guesses, sequence.logits = [], None
            if sequence.logits is not None:
                continue
            sequence.rewind(len(sequence.tokens) - 1)
            if not sequence.state:
                if not self._share_prefix(sequence, donors):
                    continue
                donors.append(sequence)
            if sequence.state and sequence.read == len(sequence.tokens) - 1:
                plan.setdefault(search, []).append(Part(sequence, sequence.tokens[-1:], 1))
            else:
                readers.append((search, sequence))
        if self._guesses and not cap and not readers:
            self._add_guesses(plan)
        if readers:
            self._add_prompts(plan, readers, cap or self._piece * (1 if plan else _IDLE_PIECES))
        return plan

    def _add_prompts(self, plan: Plan, readers: list[tuple[Search, Sequence]], budget: int) -> None:
        """They get equal shares, and what a short one leaves over goes to the longer ones."""
        if plan and self._decoder.encoder:
            # An encoder's run cannot be cut, so texts that are under way wait for only one in each step.
            later = [sequence for _, sequence in readers if not sequence.state][1:]
            readers = [reader for reader in readers if reader[1] not in later]
        readers.sort(key=lambda reader: len(reader[1].tokens) - reader[1].read)
        for done, (search, sequence) in enumerate(readers):
            part = self._decoder.piece(sequence, max(budget // (len(readers) - done), 1), search.first_run)
            plan.setdefault(search, []).append(part)
            budget -= len(part.tokens)

    def _share_prefix(self, sequence: Sequence, donors: list[Sequence]) -> bool:
        """Starts it from a fork of the sequence that is most like it. Returns False if that has yet to read so far."""
        if not self._decoder.rewinds:
            return True
        lengths = {each: _common(sequence.tokens, each.tokens) for each in donors if each.source is sequence.source}
        donor = max(lengths, key=lambda each: (lengths[each], each.read), default=None)
        if donor is None or lengths[donor] < (1 if self._decoder.encoder else _LEAST_SHARED):
            return True
        if donor.read < lengths[donor]:
            return donor in self._kept
        shared = donor.fork(sequence.tokens)
        shared.rewind(lengths[donor])
        sequence.count, sequence.state = shared.count, shared.state
        return True

    def _add_guesses(self, plan: Plan) -> None:
        least_chance = self._cost.break_even(sum(map(len, plan.values())))
        singles = [search for search in plan if isinstance(search, Single) and not search.languages]
        wishes = {}
        for search in singles:
            search.repeats = repeats = search.repeats or Repeats(self._quotable(search))
            search.guesses = repeats.propose(search.guess_room(), least_chance)
            if self._draft and not repeats.propose(1, _SURE_REPEAT):
                search.shadow = shadow = search.shadow or Shadow(Sequence(search.tokens, search.source))
                wishes[search] = shadow, search.guess_room()
        if self._draft:
            self._draft.propose(wishes.values(), least_chance, self._cost.seconds)
            for search, (shadow, _) in wishes.items():
                search.guesses = shadow.guesses or search.guesses
        for search in singles:
            if search.guesses:
                sequence, tokens, _ = plan[search][0]
                plan[search] = [Part(sequence, tokens + search.guesses, 1 + len(search.guesses))]

    def _quotable(self, search: Search) -> list[int]:
        encoder, vocabulary = self._decoder.encoder, self._decoder.vocabulary
        source = search.source[0].tolist() if encoder and encoder.takes_tokens and search.source is not None else []
        return [token for token in source if token < vocabulary] + search.tokens


def _guarded(search: Search, action: Callable[[], None]) -> None:
    """A fault is for that search's caller, and not for the thread that happens to run the step."""
    try:
        action()
    except _FAULTS as error:
        search.end(error)


def _common(a: list[int], b: list[int]) -> int:
    """The length of their common prefix, without the last token of either: a sequence needs the logits of that."""
    most = min(len(a), len(b)) - 1
    return next((index for index in range(most) if a[index] != b[index]), most)
