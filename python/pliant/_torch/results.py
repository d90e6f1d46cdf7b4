"""Gives a graph's results the strides and the shared memory that they have in eager PyTorch."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from pliant._torch.arrays import as_real, on_memory
from pliant._torch.graph import Graph
from pliant._torch.onnx_graph import NO_FAULT, Value
from pliant._torch.sizes import Call, Formula, dense_order, formula, is_known, symbols_of


class Results:
    def __init__(self, graph: Graph, results: Sequence[Any]) -> None:
        self.outputs: list[str] = []
        """What the model must compute."""
        self._graph = graph
        self._symbols: dict[str, str] = {}
        """The output that holds each symbol which depends on data."""
        self._fault = self._output(graph.fault) if graph.errors else None
        self._computed: dict[Value, Formula] = {}
        self._sharing: dict[Value, set[Value]] = defaultdict(set)
        for result in results:
            if isinstance(result, Value):
                self._sharing[result.base].add(result)
        plans = {id(x): self._tensor(x) if isinstance(x, Value) else self._formula(x) for x in results}
        self._plans, self._order = plans, [id(result) for result in results]

    def __call__(self, call: Call) -> list[Any]:
        """`call.tensors` has the model's outputs."""
        if self._fault and (fault := call.tensors[self._fault].item()) != NO_FAULT:
            kind, message = self._graph.errors[fault]
            raise kind(message)
        for symbol, output in self._symbols.items():
            call[symbol] = call.tensors[output].item()
        made = {key: plan(call) for key, plan in self._plans.items()}
        return [made[key] for key in self._order]

    def _output(self, value: Value) -> str:
        self.outputs.append(self._graph.output(value))
        return self.outputs[-1]

    def _formula(self, value: Any) -> Formula:
        numbers = torch.utils._pytree.tree_leaves(value)
        for symbol in sorted(symbols_of(*numbers), key=str):
            if symbol.name not in self._graph.sources and symbol.name not in self._symbols:
                self._symbols[symbol.name] = self._output(self._graph.symbol(symbol))
        return formula(value)

    def _tensor(self, value: Value) -> Formula:
        real = self._real(value)
        return (lambda call: torch.view_as_complex(as_real(real(call)))) if value.is_complex else real

    def _real(self, value: Value) -> Formula:
        fake, base = value.fake, value.base
        if base.position is not None and not fake.is_neg():
            return view_of_argument(base.position, base.fake, fake, self._formula)
        # For a lone view, Pliant computes only the elements that it shows.
        is_alone = len(self._sharing[base]) == 1 and not any(is_known(stride == 0) for stride in fake.stride())
        if is_alone or fake.is_neg():
            return self._laid_out(value)
        if base not in self._computed:
            self._computed[base] = self._laid_out(base)
        whole, layout = self._computed[base], self._formula(_layout(fake))

        def view(call: Call) -> torch.Tensor:
            if base not in call.tensors:
                call.tensors[base] = whole(call)
            return on_memory(call.tensors[base].untyped_storage(), value.dtype, *layout(call))

        return view

    def _laid_out(self, value: Value) -> Formula:
        fake, device = value.fake, value.fake.device
        order = dense_order(fake) if is_known(fake.storage_offset() == 0) else None
        output, layout = self._output(value.permute(order or [])), self._formula(_layout(fake))

        def dense(call: Call) -> torch.Tensor:
            return call.tensors[output].to(device).as_strided_(*layout(call)[1:])

        def spread(call: Call) -> torch.Tensor:
            (offset, sizes, strides), elements = layout(call), call.tensors[output]
            length = offset + 1 + sum(max(size - 1, 0) * stride for size, stride in zip(sizes, strides, strict=True))
            result = elements.new_empty(length, device=device).as_strided_(sizes, strides, offset)
            distinct = tuple(slice(None if stride else 1) for stride in strides)
            result[distinct].copy_(elements[distinct])
            return result

        return spread if order is None else dense


def _layout(fake: torch.Tensor) -> list[Any]:
    return [fake.storage_offset(), list(fake.shape), list(fake.stride())]


def view_of_argument(position: int, argument: torch.Tensor, view: torch.Tensor, evaluate: Any = formula) -> Formula:
    """Dynamo has no guard on where in its storage an argument starts, so the view counts from there."""
    if view is argument:
        return lambda call: call.arguments[position]
    dtype, (offset, *layout) = view.dtype, _layout(view)
    numbers = evaluate([offset * dtype.itemsize - argument.storage_offset() * argument.itemsize, *layout])

    def get(call: Call) -> torch.Tensor:
        (distance, sizes, strides), base = numbers(call), call.arguments[position]
        start = (base.storage_offset() * base.itemsize + distance) // dtype.itemsize
        return on_memory(base.untyped_storage(), dtype, start, sizes, strides)

    return get
