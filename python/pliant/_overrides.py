"""Feeding an input that has an initializer.

Its value is compiled in, so that weights which an exporter lists as inputs are as fast as any others. The first run
that feeds some of them compiles the model again, with those as real inputs.
"""

import json
from collections.abc import Callable, Iterable
from threading import Lock
from typing import Any

from pliant import _native
from pliant._errors import InputError

Recompile = Callable[[list[str]], _native.Artifact]


def source_of(artifact: _native.Artifact) -> dict[str, Any]:
    source: dict[str, Any] = json.loads(artifact.description())["source"]
    return source


class Overrides:
    """The runners for each set of such inputs that a model has been fed."""

    def __init__(self, artifact: _native.Artifact, settings: tuple[Any, ...], recompile: Recompile | None) -> None:
        description = json.loads(artifact.description())
        self._source = description["source"]
        self._names = {port["name"] for port in self._source.get("overridable", ())}
        self._names -= {port["name"] for port in description["inputs"]}
        self._settings = settings
        self._recompile = recompile
        self._runners: dict[frozenset[str], _native.Runner] = {}
        self._lock = Lock()

    def runner_for(self, fed: Iterable[str]) -> _native.Runner | None:
        """None if they are all ordinary inputs."""
        if not (names := frozenset(self._names.intersection(fed))):
            return None
        with self._lock:
            if names not in self._runners:
                self._runners[names] = _native.Runner(self._compile(sorted(names)), *self._settings)
            return self._runners[names]

    def release_memory(self) -> None:
        for runner in list(self._runners.values()):
            runner.release_memory()

    def _compile(self, names: list[str]) -> _native.Artifact:
        problem = f"input '{names[0]}' has an initializer, which is compiled in"
        if not self._recompile:
            raise InputError(f"{problem}; to feed it, compile the model with overrides={names}")
        artifact = self._recompile(names)
        if source_of(artifact)["sha256"] != self._source["sha256"]:
            raise InputError(f"{problem}, and the model's file has changed since then")
        return artifact
