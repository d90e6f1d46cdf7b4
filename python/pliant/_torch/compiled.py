"""Runs a lowered graph, compiling a model for each set of weights that it is called with."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import torch

from pliant._compile import compile
from pliant._model import Model
from pliant._scratch import scratch_folder
from pliant._session_options import cuda_target, default_cache
from pliant._torch.arrays import lend, take
from pliant._torch.bindings import Bindings
from pliant._torch.graph import Feed, least_and_most
from pliant._torch.lowering import Lowered
from pliant._torch.sizes import Call, symbols_of


@dataclass
class _Bound:
    """A model with some of the weights compiled in."""

    model: Model
    inputs: list[Feed]
    runners: dict[int, Model] = field(default_factory=dict)
    """By the number of threads."""


class Compiled:
    def __init__(self, lowered: Lowered, weights: Collection[int], options: dict[str, Any]) -> None:
        """`weights` are the positions of the arguments that may be compiled in."""
        self._lowered, self._options = lowered, options
        self._live = lowered.graph.reads(lowered.results.outputs)
        self._feeds = [feed for feed in lowered.graph.feeds if feed.value.name in self._live]
        fixed = {feed.position for feed in self._feeds if not symbols_of(*feed.shape)}
        self._bindings: Bindings[_Bound] = Bindings(sorted(position for position in weights if position in fixed))
        # Once Dynamo has finished, nothing more may be asked of a size.
        self._shapes = {feed.value: [_declared(size) for size in feed.shape] for feed in self._feeds}
        self._promises = {
            _declared(size): least_and_most(size) for feed in self._feeds for size in feed.shape if symbols_of(size)
        }

    def __call__(self, arguments: list[Any]) -> list[Any]:
        lowered = self._lowered
        call = Call(arguments, lowered.graph.sources)
        for step in lowered.graph.steps:
            step(call)
        if lowered.results.outputs:
            bound = self._bindings.find(arguments, lambda positions: self._compile(positions, call))
            if (model := bound.runners.get(threads := torch.get_num_threads())) is None:
                model = bound.runners[threads] = bound.model._with(threads)
            run = model.run_on_device if lowered.device.type == "cuda" else model.run
            for name, array in run({feed.value.name: lend(feed.get(call)) for feed in bound.inputs}).items():
                call.tensors[name] = take(array)
        return lowered.results(call)

    def _compile(self, positions: Collection[int], call: Call) -> _Bound:
        graph = self._lowered.graph
        inputs = [feed for feed in self._feeds if feed.position not in positions]
        weights = [(feed.value, feed.get(call)) for feed in self._feeds if feed.position in positions]
        weights += [(value, tensor) for value, tensor in graph.constants.items() if value.name in self._live]
        options = {
            "cache_dir": default_cache(),
            "target": cuda_target() if self._lowered.device.type == "cuda" else None,
            "dims": self._promises,
            "dim_names": "promise",
        }
        with scratch_folder() as folder:
            graph.write(
                source := folder / "model.onnx",
                {feed.value: self._shapes[feed.value] for feed in inputs},
                ((value, lend(tensor.cpu())) for value, tensor in weights),
                self._lowered.results.outputs,
            )
            return _Bound(compile(source, **options | self._options), inputs)


def _declared(size: Any) -> int | str:
    """A number, or a formula as a name that the option `dims` can take."""
    if not symbols_of(size):
        return int(size)
    return str(size.node.expr).replace(" ", "").replace(",", ";").replace("=", "~")
