"""Compiled models."""

import json
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pliant import _native
from pliant._errors import InputError, UsageError
from pliant._labels import Labels
from pliant._overrides import Overrides, Recompile

# By their headers, which hold a checksum. A process that is sent one model many times holds it once.
_unpickled: WeakValueDictionary[bytes, _native.Artifact] = WeakValueDictionary()
_HEADER_BYTES = 64


class State:
    """What a model carries from run to run, such as a decoder's cache. One thread at a time may use it."""

    def __init__(self, runner: _native.Runner, held: _native.State, labels: Labels) -> None:
        self._labels = labels
        self._runner = runner
        self._held = held

    def run(
        self,
        inputs: Mapping[str, ArrayLike],
        timeout: float | None = None,
        *,
        last: int | None = None,
        cancellation: _native.Cancellation | None = None,
    ) -> dict[str, NDArray[Any]]:
        """As `Model.run`, without the inputs and outputs that the state holds. A run that fails changes nothing.

        With `last`, outputs such as logits are computed for only so many of the last positions.
        """
        (outputs,) = self._runner.step([(self._held, inputs, _last_positions(last))], timeout, cancellation)
        return self._labels.decode(outputs)

    def hold(self, inputs: Mapping[str, ArrayLike]) -> None:
        """Keeps a copy of these inputs, until a reset, so that runs leave them out. A call that fails changes nothing.

        That suits inputs which stay the same, such as an encoder's output. One that an output feeds starts with this
        value. Caches that share a length must be given together, and be empty.
        """
        self._held.hold(inputs)

    def reset(self) -> None:
        """Makes it as it was new."""
        self._held.truncate(0)

    def truncate(self, length: int) -> None:
        """Forgets the positions from `length` on."""
        self._held.truncate(0 if length == 0 else _positive("length", length))

    def fork(self) -> "State":
        """Returns a copy, which goes its own way from here. The two share the memory of what they have in common."""
        return State(self._runner, self._held.fork(), self._labels)

    @property
    def length(self) -> int:
        """The positions that it holds."""
        return self._held.length

    @property
    def max_length(self) -> int:
        return self._held.max_length

    @property
    def nbytes(self) -> int:
        """The memory that it uses, including what it shares with its forks."""
        return self._held.nbytes


class Model:
    """A compiled model, from `compile` or `load`. Any number of threads may use it at once.

    It pickles as its artifact and the options that it was loaded with.
    """

    def __init__(
        self,
        artifact: _native.Artifact,
        threads: int = 0,
        memory_limit: int = 0,
        max_cpu: str | None = None,
        *,
        sources: Sequence[str] = (),
        recompile: Recompile | None = None,
    ) -> None:
        self._recompile = recompile
        self._sources = sources
        self._artifact = artifact
        self._settings = (threads, memory_limit, max_cpu)
        self._runner: _native.Runner | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._artifact.data(), *self._settings)

    def _with(self, threads: int | None) -> "Model":
        """Another one on the same artifact, with its code loaded."""
        count = 0 if threads is None else _positive("threads", threads)
        model = Model(self._artifact, count, *self._settings[1:], sources=self._sources, recompile=self._recompile)
        model._start()
        return model

    def run(
        self,
        inputs: Mapping[str, ArrayLike],
        timeout: float | None = None,
        *,
        cancellation: _native.Cancellation | None = None,
    ) -> dict[str, Any]:
        """Returns new arrays, in the order of the graph's outputs. That of a ZipMap is a list of dictionaries instead.

        Each input must have exactly the model's dtype. It is copied only if it is not contiguous, aligned and in this
        machine's byte order. The run stops with a `LimitError` after `timeout` seconds, or once `cancellation` is
        cancelled, even within a kernel.
        """
        return self._labels.decode(self._run(inputs, timeout, cancellation, False))

    def run_on_device(
        self,
        inputs: Mapping[str, Any],
        timeout: float | None = None,
        *,
        cancellation: _native.Cancellation | None = None,
    ) -> dict[str, Any]:
        """As `run`, but outputs that are computed on a CUDA device stay there, for any library's `from_dlpack`.

        The others are NumPy arrays. Both methods take inputs that are on that device, if they offer DLPack.
        Class labels and a ZipMap's scores stay the numbers that the model computes.
        """
        return self._run(inputs, timeout, cancellation, True)

    def _run(
        self, inputs: Mapping[str, Any], timeout: float | None, cancellation: _native.Cancellation | None, stays: bool
    ) -> dict[str, Any]:
        try:
            return (self._runner or self._start()).run(inputs, timeout, cancellation, stays)
        except InputError:
            if not isinstance(inputs, Mapping) or not (runner := self._overrides.runner_for(inputs)):
                raise
        return runner.run(inputs, timeout, cancellation, stays)

    @cached_property
    def _labels(self) -> Labels:
        return Labels(self._artifact)

    @cached_property
    def _overrides(self) -> Overrides:
        return Overrides(self._artifact, self._settings, self._recompile)

    def new_state(self, max_length: int | None = None) -> State:
        """Returns an empty state, for a model that was compiled with the option `state`.

        A run that would take it past `max_length` positions, by default 4096, raises a `LimitError`.
        """
        runner = self._runner or self._start()
        held = runner.new_state(0 if max_length is None else _positive("max_length", max_length))
        return State(runner, held, self._labels)

    def step(
        self,
        parts: Iterable[tuple[State, Mapping[str, ArrayLike]]],
        timeout: float | None = None,
        *,
        last: int | Sequence[int | None] | None = None,
        cancellation: _native.Cancellation | None = None,
    ) -> list[dict[str, NDArray[Any]]]:
        """Runs several of its states together, each on its own inputs, so that they share the reading of the weights.

        Each gets what `State.run` would give it, on the CPU to the last bit. `last` is for them all, or a list with an
        entry for each. A step that fails changes no state.
        """
        pairs = list(parts)
        counts = last if isinstance(last, Sequence) else [last] * len(pairs)
        if len(counts) != len(pairs):
            raise UsageError(f"last has {len(counts)} entries, but the step has {len(pairs)} parts")
        if not all(isinstance(pair, Sequence) and len(pair) == 2 and isinstance(pair[0], State) for pair in pairs):
            raise UsageError("each part of a step must be a pair of a state and its inputs")
        held = [(state._held, feed, _last_positions(count)) for (state, feed), count in zip(pairs, counts, strict=True)]
        results = (self._runner or self._start()).step(held, timeout, cancellation)
        return [self._labels.decode(outputs) for outputs in results]

    @property
    def state_bytes(self) -> int:
        """The memory that all its states hold. What they share counts once."""
        return self._runner.state_bytes if self._runner else 0

    def release_memory(self) -> None:
        """Frees the memory that is kept between runs."""
        if self._runner:
            self._runner.release_memory()
        if self._recompile:
            self._overrides.release_memory()

    def profile(self, inputs: Mapping[str, ArrayLike], runs: int = 10) -> list[float]:
        """Returns the median seconds, over `runs` warm runs, of each entry in `inspect()["kernels"]`."""
        runner = self._runner or self._start()
        samples = [runner.kernel_nanoseconds(inputs) for _ in range(1 + _positive("runs", runs))]
        return [float(nanoseconds) * 1e-9 for nanoseconds in np.median(samples[1:], axis=0)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the artifact. An existing file is replaced atomically, or left as it was.

        A file that the model was compiled from is refused.
        """
        for source in self._sources:
            if _leads_to(path, source):
                raise UsageError(f"writing {os.fsdecode(path)} would replace {source}, a source of this model")
        self._artifact.save(os.fsencode(path))

    def inspect(self) -> dict[str, Any]:
        """Returns what `pliant inspect --json` prints."""
        description: dict[str, Any] = json.loads(self._artifact.description())
        return description

    @property
    def threads(self) -> int:
        """How many threads one run may use, the caller included."""
        return (self._runner or self._start()).threads

    @property
    def target(self) -> str:
        """The target whose code was chosen for this CPU, such as "cpu:x86-64-v3"."""
        return (self._runner or self._start()).target

    def _start(self) -> _native.Runner:
        """A fresh compile may be for another machine, so its code is not loaded until it is needed."""
        self._runner = _native.Runner(self._artifact, *self._settings)
        return self._runner


def load(
    path: str | os.PathLike[str],
    threads: int | None = None,
    *,
    memory_limit: int | None = None,
    max_cpu: str | None = None,
    map_file: bool = False,
) -> Model:
    """Opens an artifact, which is code and must be trusted like a library.

    The file is read into memory, so nothing that happens to it afterwards matters.

    Args:
        path: The artifact.
        threads: For one run, the caller included. By default, as many as affinity and the cgroup's quota allow.
        memory_limit: The most bytes for one run's intermediates, scratch and outputs, and all that states hold.
        max_cpu: A target's name, such as "cpu:x86-64-v3". Code that needs more than it offers is not used.
        map_file: Maps the file instead, so that all the processes that do so share its memory. It may then be removed
            or replaced by a rename, but must not be changed in place.
    """
    limit = 0 if memory_limit is None else _positive("memory_limit", memory_limit)
    return Model(_native.Artifact(os.fsencode(path), bool(map_file)), 0, limit, max_cpu)._with(threads)


def is_artifact(source: object) -> bool:
    """Whether a path or bytes are meant as one, even a broken one."""
    if isinstance(source, str | os.PathLike):
        with suppress(OSError), open(source, "rb") as file:
            return os.fsdecode(source).endswith(".pliant") or file.read(len(_native.magic)) == _native.magic
        return os.fsdecode(source).endswith(".pliant")
    return isinstance(source, bytes | bytearray | memoryview) and source[: len(_native.magic)] == _native.magic


def from_bytes(data: bytes, threads: int | None) -> Model:
    return _unpickle(data)._with(threads)


def _unpickle(data: bytes, *settings: Any) -> Model:
    """Stored pickles name this function, so it keeps its name and its arguments."""
    if (artifact := _unpickled.get(header := bytes(data[:_HEADER_BYTES]))) is None:
        with open(os.memfd_create("pliant-artifact"), "wb") as file:
            file.write(data)
            file.flush()
            # Nothing else can change this file, so a mapping is safe, and spares a copy.
            artifact = _unpickled[header] = _native.Artifact(b"/proc/self/fd/%d" % file.fileno(), map_file=True)
    return Model(artifact, *settings)


def _leads_to(path: str | os.PathLike[str], file: str) -> bool:
    try:
        return os.path.samefile(os.path.realpath(path), file)
    except (OSError, ValueError):
        return False


def _last_positions(last: int | None) -> int:
    return 0 if last is None else _positive("last", last)


def _positive(name: str, value: int) -> int:
    if not hasattr(value, "__index__") or not 0 < value < 2**63:
        raise UsageError(f"{name} is {value!r}, but must be a positive integer")
    return operator.index(value)
