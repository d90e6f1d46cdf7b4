"""Decides which of a graph's weights are compiled in, and keeps a model for each set of them that is in use.

Dynamo gives one graph to all modules of a class, and passes their weights as arguments.
"""

import threading
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from pliant._torch.weights import Contents, contents_of

_MOST_CHANGES = 2
"""A weight becomes an input when it has changed, or been replaced, so often."""
_MOST_DROPPED = 8
"""All of them do when so many models have gone stale, as when the layers are edited one by one."""
_MOST_MODELS = 128
"""Modules past this many share one model, whose weights are inputs."""
_FIRST_REVIEW = 256
"""After so many calls, and each time that they double, a weight that has stopped changing is compiled in again."""

_Key = tuple[tuple[int, int, int], ...]
"""For each weight that is compiled in: its position, the id of its contents, and where in them it starts."""
Model = TypeVar("Model")


class Bindings(Generic[Model]):
    def __init__(self, positions: Sequence[int]) -> None:
        """`positions` are those of the weights among the graph's arguments."""
        self._positions = self._steady = positions
        self._models: dict[_Key, Model] = {}
        self._watchers: dict[tuple[int, int], weakref.ref[Contents]] = {}
        self._changes: Counter[int] = Counter()
        self._dropped = 0
        self._calls, self._next_review = 0, _FIRST_REVIEW
        self._reviewed: dict[int, bytes] = {}
        self._compiling = threading.Lock()

    def find(self, arguments: Sequence[Any], compile: Callable[[Collection[int]], Model]) -> Model:
        """`compile` is given the positions of the weights to compile in."""
        if self._steady is not self._positions:
            self._calls += 1
            if self._calls >= self._next_review:
                self._review(arguments)
        found = _watched(self._steady, arguments)
        if (model := self._models.get(_key(found, arguments))) is not None:
            return model
        with self._compiling:
            self._choose_steady()
            found = {position: found[position] for position in self._steady if position in found}
            if len(self._models) >= _MOST_MODELS and _key(found, arguments) not in self._models:
                found = {}
            if (model := self._models.get(key := _key(found, arguments))) is None:
                model = self._models[key] = compile(found.keys())
            for position, contents in found.items():
                forget = partial(Bindings._forget, weakref.proxy(self), position, id(contents))
                self._watchers[position, id(contents)] = weakref.ref(contents, forget)
            return model

    def _choose_steady(self) -> None:
        if self._dropped >= _MOST_DROPPED:
            self._changes, self._dropped = Counter(dict.fromkeys(self._positions, _MOST_CHANGES)), 0
        steady = [position for position in self._positions if self._changes[position] < _MOST_CHANGES]
        self._steady = self._positions if len(steady) == len(self._positions) else steady

    def _forget(self, position: int, identity: int, _: object) -> None:
        """Drops the models of a weight as soon as it is gone, before its id can come round again."""
        del self._watchers[position, identity]
        self._changes[position] += 1
        stale = [key for key in list(self._models) if any(part[:2] == (position, identity) for part in key)]
        for key in stale:
            self._models.pop(key, None)
        self._dropped += bool(stale)

    def _review(self, arguments: Sequence[Any]) -> None:
        self._next_review *= 2
        restless = [position for position in self._positions if position not in self._steady]
        digests = {position: contents.digest for position, contents in _watched(restless, arguments).items()}
        for position, _ in digests.items() & self._reviewed.items():
            self._changes[position] = _MOST_CHANGES - 1
        self._reviewed = digests
        self._choose_steady()


def _watched(positions: Sequence[int], arguments: Sequence[Any]) -> dict[int, Contents]:
    found = contents_of([arguments[position] for position in positions])
    return {position: contents for position, contents in zip(positions, found, strict=True) if contents}


def _key(found: dict[int, Contents], arguments: Sequence[Any]) -> _Key:
    return tuple([(position, id(each), arguments[position].storage_offset()) for position, each in found.items()])
