"""Writes a graph of ATen operators as ONNX.

An operator with no rule in `ops` is decomposed, by running its decomposition on PyTorch's fake tensors and lowering
each operator that it calls. All of it happens while Dynamo compiles, so whatever is assumed of a size becomes a guard.
"""

import inspect
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import is_fake
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from pliant._errors import CompileError
from pliant._torch.graph import Graph
from pliant._torch.onnx_graph import UnsupportedError, Value
from pliant._torch.ops import look_up
from pliant._torch.results import Results
from pliant._torch.sizes import SYMBOLIC, Call, symbols_of

# What these arguments ask for shows in the fake result.
_DESCRIPTIVE = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "requires_grad"}


@dataclass
class Lowered:
    graph: Graph
    results: Results
    device: torch.device


def lower(module: torch.fx.GraphModule) -> Lowered:
    """Raises a `CompileError` that names the first operator that Pliant lacks."""
    graph, device = Graph(), _device_of(module)
    lowering = _Lowering(graph)
    with torch._guards.TracingContext.get().fake_mode, enable_python_dispatcher(), torch.no_grad():
        try:
            for position, node in enumerate(module.graph.find_nodes(op="placeholder")):
                lowering.add_argument(position, node)
            results = lowering.run(module)
            graph.label = "result"
            return Lowered(graph, Results(graph, tree_map_only(torch.Tensor, lowering.value_of, results)), device)
        except UnsupportedError as error:
            raise CompileError(f"Pliant does not support a graph {error}") from None


def _device_of(module: torch.fx.GraphModule) -> torch.device:
    tensors = [x for x in tree_leaves([node.meta.get("val") for node in module.graph.nodes]) if torch.is_tensor(x)]
    devices = {x.device for x in tensors if x.dim() > 0 or not x.is_cpu} or {torch.device("cpu")}
    if len(devices) != 1 or (device := devices.pop()).type not in ("cpu", "cuda"):
        raise CompileError("Pliant takes a graph whose tensors are all on the CPU, or all on one CUDA device")
    if any(x.layout != torch.strided for x in tensors):
        raise CompileError("Pliant does not support sparse tensors")
    return device


def _argument(position: int, call: Call) -> Any:
    return call.arguments[position]


class _Lowering(TorchDispatchMode):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph
        self._values: dict[int, tuple[torch.Tensor, Value | None]] = {}
        """By the id of a fake tensor, which is kept alive. None for a result that its rule does not compute."""
        self._open: list[Any] = []
        """The operators that are being decomposed."""

    def add_argument(self, position: int, node: torch.fx.Node) -> None:
        graph, fake, get = self.graph, node.meta.get("val"), partial(_argument, position)
        graph.label = node.name
        if not torch.is_tensor(fake):
            graph.define_source(fake, get)
            return
        for axis in range(fake.dim()):
            graph.define_source(fake.size(axis), partial(lambda axis, call: get(call).size(axis), axis))
            graph.define_source(fake.stride(axis), partial(lambda axis, call: get(call).stride(axis), axis))
        graph.define_source(fake.storage_offset(), lambda call: get(call).storage_offset())
        try:
            self._record(fake, graph.feed(fake, get, position))
            self.value_of(fake).position = position
        except UnsupportedError as error:
            if node.users:
                raise CompileError(f"Pliant does not support {next(iter(node.users)).target} {error}") from None

    def run(self, module: torch.fx.GraphModule) -> Any:
        """Returns the fake results."""

        def fake_of(node: torch.fx.Node) -> Any:
            if node.op != "get_attr":
                return node.meta.get("val")
            held = operator.attrgetter(node.target)(module)
            return partial(self._call, held) if isinstance(held, torch.fx.GraphModule) else held

        for node in module.graph.nodes:
            if node.op != "call_function":
                continue
            arguments, named = torch.fx.map_arg((node.args, node.kwargs), fake_of)
            # FX's lists are frozen, and some decompositions change theirs.
            arguments = [list(each) if isinstance(each, list) else each for each in arguments]
            fake, self.graph.label = node.meta.get("val"), node.name
            try:
                if node.target is operator.getitem:
                    if torch.is_tensor(fake):
                        self._values[id(fake)] = fake, self.value_of(arguments[0][arguments[1]])
                elif not isinstance(fake, SYMBOLIC) or look_up(node.target)[0]:
                    self._lower(node.target, arguments, named, fake)
            except (UnsupportedError, GuardOnDataDependentSymNode) as error:
                name = (node.args[0] if node.target is operator.getitem else node).target
                why = error if isinstance(error, UnsupportedError) else "at sizes that depend on data"
                raise CompileError(f"Pliant does not support {name} {why}".rstrip()) from None
        return torch.fx.map_arg(module.graph.output_node().args[0], fake_of)

    def value_of(self, tensor: torch.Tensor) -> Value:
        if id(tensor) not in self._values:
            constant = tensor.constant if is_fake(tensor) else tensor
            if constant is None:
                raise UnsupportedError("with a tensor from outside the graph")
            self.graph.constants[held := self.graph.new_value(tensor.dtype.to_real())] = constant
            self._record(tensor, held)
        if (value := self._values[id(tensor)][1]) is None:
            raise UnsupportedError("for the results that only training needs")
        return value

    def _call(self, module: torch.fx.GraphModule, operands: Sequence[Any]) -> Any:
        """Lowers a graph inside another, and gives a `Value` for each result."""
        outer, self._values = self._values, dict(self._values)
        with self.graph.scope():
            for node, operand in zip(module.graph.find_nodes(op="placeholder"), operands, strict=True):
                if isinstance(operand, Value):
                    self._record(node.meta.get("val"), operand)
            results = [
                self.value_of(x) if torch.is_tensor(x) else self.graph.number(x, torch.int64)
                for x in tree_leaves(self.run(module))
            ]
        self._values = outer
        return results

    def _record(self, fakes: Any, values: Any, arguments: Any = ()) -> None:
        """The results may be views of the `arguments`."""
        if isinstance(fakes, list | tuple):
            for number, fake in enumerate(fakes):
                self._record(fake, values[number] if number < len(values) else None, arguments)
        elif torch.is_tensor(fakes):
            operands = [self.value_of(each) for each in arguments if torch.is_tensor(each)]
            self._values[id(fakes)] = fakes, values and self.graph.describe(values, fakes, operands)
        elif isinstance(values, Value):
            # The symbol behind a boolean is an integer.
            scalar = values.reshape([]).to(torch.float64 if values.dtype.is_floating_point else torch.int64)
            for symbol in symbols_of(fakes):
                self.graph.define(symbol, lambda: scalar)

    def __torch_dispatch__(self, target: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        named = named or {}
        if target.namespace == "prim":  # A question about a tensor, such as its device.
            return target(*arguments, **named)
        is_complex = _has_complex(arguments) or target is torch.ops.aten.view_as_complex.default
        if not look_up(target, is_complex)[0]:
            return self._decompose(target, arguments, named, is_complex)
        fake = target(*arguments, **named)
        self._lower(target, arguments, named, fake)
        return fake

    def _lower(self, target: Any, arguments: Sequence[Any], named: dict[str, Any], fake: Any) -> None:
        is_complex = _has_complex([arguments, fake])
        if rule := look_up(target, is_complex)[0]:
            given = tree_map_only(torch.Tensor, self.value_of, _in_order(target, arguments, named))
            self._record(fake, _apply(target, rule, self.graph, fake, *given), arguments)
        else:
            results = self._decompose(target, arguments, named, is_complex)
            self._record(fake, tree_map_only(torch.Tensor, self.value_of, results), arguments)

    def _decompose(self, target: Any, arguments: Sequence[Any], named: dict[str, Any], is_complex: bool) -> Any:
        if own := look_up(target, is_complex)[1]:
            decompose = partial(_apply, target, own, *_in_order(target, arguments, named))
        elif is_complex and not _is_composite(target):
            raise UnsupportedError("on complex numbers")
        # A primitive decomposes to the ATen operator that decomposes to it.
        elif (theirs := _pytorchs_decomposition(target)) and not (target.namespace == "prims" and target in self._open):
            decompose = partial(theirs, *arguments, **named)
        else:
            raise UnsupportedError(f"by way of {target}" if self._open else "")
        self._open.append(target)
        try:
            with self:
                results = decompose()
        except NotImplementedError:
            results = NotImplemented
        finally:
            self._open.pop()
        if results is NotImplemented:
            raise UnsupportedError("with these arguments")
        return results


def _has_complex(tree: Any) -> bool:
    return any(torch.is_tensor(leaf) and leaf.is_complex() for leaf in tree_leaves(tree))


def _is_composite(target: Any) -> bool:
    """Whether eager PyTorch, too, runs it as other operators."""
    return isinstance(target, torch._ops.OpOverload) and not target._schema.is_mutable and target._can_decompose()


def _pytorchs_decomposition(target: Any) -> Any:
    if _is_composite(target):
        return target.decompose
    if not isinstance(target, torch._ops.OpOverload) or target._schema.is_mutable:
        return None
    if target.namespace == "prims":
        return getattr(target, "impl_aten", None)
    # Those of random operators draw other numbers than the operators do.
    return None if torch.Tag.nondeterministic_seeded in target.tags else decomposition_table.get(target)


def _apply(target: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """An overload may have an argument that the function does not know of."""
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        raise UnsupportedError(f"with the arguments of {target}") from None
    return function(*arguments)


def _in_order(target: Any, arguments: Sequence[Any], named: dict[str, Any]) -> list[Any]:
    """All the arguments of the operator's schema but the descriptive ones, with their defaults."""
    if not isinstance(target, torch._ops.OpOverload):
        return [*arguments, *named.values()]
    return [
        arguments[number] if number < len(arguments) else named.get(each.name, each.default_value)
        for number, each in enumerate(target._schema.arguments)
        if each.name not in _DESCRIPTIVE
    ]
