"""Builds an ONNX model, from expressions over its values."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from pliant._torch.arrays import NUMPY_TYPES

NO_FAULT = 1 << 30
_OPSET = 29
_PREDICATES = {"Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "LessOrEqual"}


class UnsupportedError(Exception):
    """What Pliant lacks, as words that follow an operator's name. There are none if it lacks the whole operator."""


def onnx_type(dtype: torch.dtype) -> int:
    if dtype not in NUMPY_TYPES:
        raise UnsupportedError(f"on {dtype}")
    return int(helper.np_dtype_to_tensor_dtype(NUMPY_TYPES[dtype]))


def _binary(kind: str, reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    return lambda a, b: op(kind, b, a) if reflected else op(kind, a, b)


@dataclass(eq=False)
class Value:
    """A tensor of the model. Its operators are ONNX's, so `/` truncates integers; `%` is Python's."""

    graph: "OnnxGraph"
    name: str
    dtype: torch.dtype
    fake: Any = None
    """PyTorch's description of it. Only an ATen operator's arguments have one, and so a shape."""
    constant: Any = None
    """The Python number that it holds, if it was made from one."""
    is_complex: bool = False
    """Whether its last axis stands for the two parts of PyTorch's complex numbers."""
    viewed: "Value | None" = None
    """The tensor whose memory it shares in PyTorch, if it is a view."""
    position: int | None = None
    """Among the graph's arguments, if it is one."""

    __add__, __radd__ = _binary("Add"), _binary("Add", True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", True)
    __mod__, __matmul__, __and__, __or__, __xor__ = map(_binary, ("Mod", "MatMul", "And", "Or", "Xor"))
    __lt__, __le__, __gt__, __ge__ = map(_binary, ("Less", "LessOrEqual", "Greater", "GreaterOrEqual"))
    equals = _binary("Equal")

    def __neg__(self) -> "Value":
        return op("Neg", self) if self.dtype.is_floating_point else 0 - self

    def __abs__(self) -> "Value":
        return op("Abs", self)

    def __invert__(self) -> "Value":
        return op("Not", self)

    @property
    def shape(self) -> list[Any]:
        return list(self.fake.shape)

    @property
    def rank(self) -> int:
        return int(self.fake.dim())

    @property
    def base(self) -> "Value":
        return self.viewed or self

    def to(self, dtype: torch.dtype) -> "Value":
        if dtype == self.dtype:
            return self
        return Value(self.graph, op("Cast", self, to=onnx_type(dtype)).name, dtype, self.fake)

    def reshape(self, shape: Any) -> "Value":
        return op("Reshape", self, shape, allowzero=1)

    def expand(self, shape: Any) -> "Value":
        return op("Expand", self, shape)

    def permute(self, order: Sequence[int]) -> "Value":
        return self if list(order) == sorted(order) else op("Transpose", self, perm=list(order))

    def unsqueeze(self, *axes: int) -> "Value":
        return op("Unsqueeze", self, axes) if axes else self

    def squeeze(self, *axes: int) -> "Value":
        return op("Squeeze", self, axes) if axes else self

    def take(self, indices: Any, axis: int) -> "Value":
        return op("Gather", self, self.graph.number(indices, torch.int64), axis=axis)

    def reduce(self, kind: str, axes: Sequence[int], keep: bool = False) -> "Value":
        """Over no axes, nothing is reduced."""
        return op(f"Reduce{kind}", self, list(axes), keepdims=int(keep), noop_with_empty_axes=1)

    def all(self) -> "Value":
        return op("ReduceMin", self, keepdims=0)


def op(kind: str, *operands: Any, **attributes: Any) -> Value:
    """A node with one result, which has the type of the first `Value` among the operands. So do those that are numbers.

    A list is a vector of sizes, and None an operand that is left out.
    """
    first = next(each for each in operands if isinstance(each, Value))
    return first.graph.node(kind, operands, [torch.bool if kind in _PREDICATES else first.dtype], **attributes)[0]


def where(condition: Value, a: Any, b: Any) -> Value:
    dtype = (a if isinstance(a, Value) else b).dtype
    graph = condition.graph
    return graph.node("Where", [condition, graph.number(a, dtype), graph.number(b, dtype)], [dtype])[0]


class OnnxGraph:
    def __init__(self) -> None:
        self.label = "node"
        """Begins the names of new nodes, which Pliant's messages show."""
        self._nodes: list[onnx.NodeProto] = []
        self._made: ChainMap[Any, list[Value]] = ChainMap()
        self._literals: dict[Any, onnx.TensorProto] = {}
        self._numbers = count()
        self.errors: list[tuple[type[Exception], str]] = []
        self.fault = self.number(NO_FAULT, torch.int64)
        """The position in `errors` of the first one that a run meets."""

    def new_value(self, dtype: torch.dtype) -> Value:
        onnx_type(dtype)
        return Value(self, f"{self.label}.{next(self._numbers)}", dtype)

    def node(self, kind: str, operands: Sequence[Any], dtypes: Sequence[torch.dtype], **attributes: Any) -> list[Value]:
        """Has a result for each of `dtypes`. Equal nodes are made once."""
        dtype = next(each.dtype for each in operands if isinstance(each, Value))
        names = [
            "" if x is None else self.vector(x).name if isinstance(x, list | tuple) else self.number(x, dtype).name
            for x in operands
        ]
        key = (kind, *names, len(dtypes), *(helper.make_attribute(*x).SerializeToString() for x in attributes.items()))
        if key not in self._made:
            self._made[key] = results = [self.new_value(each) for each in dtypes]
            outputs = [result.name for result in results]
            self._nodes.append(helper.make_node(kind, names, outputs, outputs[0], **attributes))
        return self._made[key]

    def number(self, number: Any, dtype: torch.dtype) -> Value:
        if isinstance(number, Value):
            return number
        if isinstance(number, complex):
            raise UnsupportedError("on complex numbers")
        onnx_type(dtype)
        with np.errstate(all="ignore"):
            array = np.array(number).astype(NUMPY_TYPES[dtype])
        key = (dtype, array.shape, array.tobytes())
        if key not in self._literals:
            self._literals[key] = numpy_helper.from_array(array, self.new_value(dtype).name)
        return Value(self, self._literals[key].name, dtype, constant=number)

    def vector(self, sizes: Sequence[Any]) -> Value:
        if all(isinstance(size, int) for size in sizes):
            return self.number(list(sizes), torch.int64)
        return op("Concat", *(self.number(size, torch.int64).unsqueeze(0) for size in sizes), axis=0)

    def arange(self, count: Any) -> Value:
        return op("Range", 0, self.number(count, torch.int64), 1)

    def full(self, shape: Sequence[Any], number: Any, dtype: torch.dtype) -> Value:
        return self.number(number, dtype).to(dtype).expand(list(shape))

    def require(self, condition: Value, kind: type[Exception], message: str) -> None:
        """Has a call raise this unless all the elements are true. The run goes on, so what follows must be safe."""
        self.errors.append((kind, message))
        number = self.number(len(self.errors) - 1, torch.int64)
        self.fault = op("Min", self.fault, where(condition.all(), NO_FAULT, number))

    def subgraph(self, body: Callable[..., Sequence[Value]], *dtypes: torch.dtype) -> onnx.GraphProto:
        """Of the nodes that `body` makes. It is given an input of each type, and returns the outputs."""
        outer, inputs = (self._nodes, self._made), [self.new_value(dtype) for dtype in dtypes]
        self._nodes, self._made = [], self._made.new_child()
        graph, _ = self._graph([self.output(result) for result in body(*inputs)])
        graph.input.extend(helper.make_tensor_value_info(x.name, onnx_type(x.dtype), None) for x in inputs)
        self._nodes, self._made = outer
        return graph

    def output(self, value: Value) -> str:
        """A new name for it. Each output has memory of its own, even if two are equal."""
        name = self.new_value(value.dtype).name
        self._nodes.append(helper.make_node("Identity", [value.name], [name], name))
        return name

    def reads(self, outputs: Sequence[str]) -> set[str]:
        """The names of the values that these depend on."""
        return self._graph(outputs)[1]

    def _graph(self, outputs: Sequence[str]) -> tuple[onnx.GraphProto, set[str]]:
        live, kept = set(outputs), []
        for node in reversed(self._nodes):
            if live.intersection(node.output):
                live.update(_operands(node))
                kept.append(node)
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        return helper.make_graph(kept[::-1], self.label, [], results), live

    def write(
        self,
        path: Path,
        inputs: Mapping[Value, Sequence[int | str]],
        weights: Iterator[tuple[Value, np.ndarray[Any, Any]]],
        outputs: Sequence[str],
    ) -> None:
        """`inputs` have their shapes. The weights go one by one into a file beside the model."""
        graph, live = self._graph(outputs)
        graph.input.extend(helper.make_tensor_value_info(x.name, onnx_type(x.dtype), inputs[x]) for x in inputs)
        graph.initializer.extend(tensor for tensor in self._literals.values() if tensor.name in live)
        with open(data := path.with_suffix(".data"), "wb") as file:
            for value, array in weights:
                file.write(bytes(-file.tell() % 64))
                tensor = graph.initializer.add(name=value.name, data_type=onnx_type(value.dtype), dims=array.shape)
                tensor.data_location = onnx.TensorProto.EXTERNAL
                for key, text in (("location", data.name), ("offset", file.tell()), ("length", array.nbytes)):
                    tensor.external_data.add(key=key, value=str(text))
                array.tofile(file)
        path.write_bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)]).SerializeToString())


def _operands(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _operands(inner)
