"""The ONNX model of one PyTorch graph, and how each call is to find its symbols and feed its inputs."""

import operator
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import guard_or_true
from torch.utils._sympy import functions

from pliant._torch.arrays import as_real
from pliant._torch.onnx_graph import OnnxGraph, UnsupportedError, Value, op, where
from pliant._torch.sizes import SYMBOLIC, Formula, dense_order, formula, inverse, symbols_of

_LONGEST_AXIS = 1 << 40
_TYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}


def floor_divide(a: Value, b: Value) -> Value:
    """Of integers."""
    rest = op("Mod", a, b, fmod=1)
    return a / b - (~rest.equals(0) & ((rest < 0) ^ (b < 0))).to(a.dtype)


# Pliant does algebra on sizes that are made with these.
_ON_SIZES: dict[Any, Callable[..., Value]] = {
    sympy.Add: operator.add,
    sympy.Mul: operator.mul,
    functions.FloorDiv: lambda a, b: (a - a % b) / b,
    functions.CleanDiv: operator.truediv,
    **dict.fromkeys((functions.Mod, functions.PythonMod, sympy.Mod), operator.mod),
    **dict.fromkeys((functions.Max, sympy.Max), partial(op, "Max")),
    **dict.fromkeys((functions.Min, sympy.Min), partial(op, "Min")),
    **dict.fromkeys((functions.PowByNatural, functions.FloatPow, sympy.Pow), partial(op, "Pow")),
}
# These are left to Python, unless an operand depends on data.
_ON_DATA: dict[Any, Callable[..., Value]] = {
    **_ON_SIZES,
    sympy.Eq: Value.equals,
    sympy.Ne: lambda a, b: ~a.equals(b),
    sympy.Lt: operator.lt,
    sympy.Le: operator.le,
    sympy.Gt: operator.gt,
    sympy.Ge: operator.ge,
    sympy.And: operator.and_,
    sympy.Or: operator.or_,
    sympy.Not: operator.invert,
    sympy.Abs: abs,
    functions.ToFloat: lambda a: a.to(torch.float64),
    functions.TruncToInt: lambda a: a.to(torch.int64),
    functions.FloorToInt: lambda a: op("Floor", a).to(torch.int64),
    functions.CeilToInt: lambda a: op("Ceil", a).to(torch.int64),
    functions.RoundToInt: lambda a: op("Round", a).to(torch.int64),
    functions.FloatTrueDiv: operator.truediv,
    functions.IntTrueDiv: lambda a, b: a.to(torch.float64) / b.to(torch.float64),
    functions.OpaqueUnaryFn_sqrt: partial(op, "Sqrt"),
}


@dataclass
class Feed:
    """An input of the model."""

    value: Value
    shape: list[Any]
    get: Formula
    position: int | None = None
    """Among the graph's arguments, if it is one of them."""


class Graph(OnnxGraph):
    def __init__(self) -> None:
        super().__init__()
        self.feeds: list[Feed] = []
        self.constants: dict[Value, torch.Tensor] = {}
        self.sources: dict[str, Formula] = {}
        """How a call finds each symbol that it can know before the model runs."""
        self.steps: list[Formula] = []
        """What it does first, in this order, whether or not the model needs it."""
        self._scalars: ChainMap[sympy.Expr, Callable[[], Value]] = ChainMap()
        self._fed: dict[Any, Value] = {}

    @property
    def is_nested(self) -> bool:
        return len(self._scalars.maps) > 1

    def feed(self, fake: torch.Tensor, get: Formula, position: int | None = None) -> Value:
        """An input for the tensor that `get` gives. It is fed in the order of its memory, which spares a copy."""
        if fake.is_complex():
            return self.feed(as_real(fake), lambda call: as_real(get(call)), position)
        order = dense_order(fake) or list(range(fake.dim()))
        ordered = get if order == sorted(order) else lambda call: get(call).permute(order)
        self.feeds.append(Feed(self.new_value(fake.dtype), [fake.shape[axis] for axis in order], ordered, position))
        return self.feeds[-1].value.permute(inverse(order))

    def describe(self, value: Value, fake: torch.Tensor, operands: Sequence[Value] = ()) -> Value:
        """`value` as PyTorch's `fake`, which may be a view of an operand. Its sizes are read from it from now on."""
        is_complex, fake = fake.is_complex(), as_real(fake)
        viewed = next((each.base for each in operands if torch._C._is_alias_of(each.fake, fake)), None)
        value = Value(self, value.to(fake.dtype).name, fake.dtype, fake, is_complex=is_complex, viewed=viewed)
        for axis, size in enumerate(fake.shape):
            if symbols_of(size):
                self.define(size.node.expr, partial(self._size, value, axis))
        return value

    def define(self, expression: sympy.Expr, make: Callable[[], Value]) -> None:
        self._scalars.setdefault(expression, make)

    def symbol(self, symbol: sympy.Symbol) -> Value:
        """One that depends on data."""
        if symbol not in self._scalars:
            raise UnsupportedError(f"with the number {symbol}")
        return self._scalars[symbol]()

    def define_source(self, number: Any, get: Formula) -> None:
        if isinstance(number, SYMBOLIC):
            for symbol in (number.node.expr, number.node._expr):
                if symbol.is_Symbol:
                    self.sources.setdefault(symbol.name, get)

    def is_known_at_call(self, *numbers: Any) -> bool:
        return all(symbol.name in self.sources for symbol in symbols_of(*numbers))

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For a PyTorch graph inside another, whose symbols mean something else at each use of it."""
        self._scalars = self._scalars.new_child()
        yield
        self._scalars = self._scalars.parents

    def number(self, number: Any, dtype: torch.dtype) -> Value:
        if not isinstance(number, SYMBOLIC):
            return super().number(number, dtype)
        if not symbols_of(number):
            return super().number(number.node.pytype(number.node.expr), dtype)
        if self.is_known_at_call(number) and not self._is_size(number.node.expr):
            return self._fed_number(number, dtype)
        return self._translate(number.node.expr, number.node.shape_env).to(dtype)

    def _size(self, value: Value, axis: int) -> Value:
        return self.node("Shape", [value], [torch.int64])[0].take(axis, 0)

    def _is_size(self, expression: sympy.Expr) -> bool:
        if not expression.is_integer:
            return False
        if expression in self._scalars or not expression.args:
            return True
        return expression.func in _ON_SIZES and all(map(self._is_size, expression.args))

    def _translate(self, expression: sympy.Expr, shapes: Any) -> Value:
        if not expression.free_symbols:
            kind = bool if expression.is_Boolean else int if expression.is_Integer else float
            return self.number(kind(expression), _TYPES[kind])
        if expression in self._scalars:
            return self._scalars[expression]()
        if expression.is_Symbol and expression.name in self.sources:
            hint = shapes.backed_var_to_val.get(expression)
            hint = hint if hint is None else int(hint) if expression.is_integer else float(hint)
            wrap = shapes.create_symintnode if expression.is_integer else shapes.create_symfloatnode
            return self._fed_number(wrap(expression, hint=hint), _TYPES[int if expression.is_integer else float])
        if expression.func is sympy.Piecewise:
            (first, condition), *rest = expression.args
            return where(*(self._translate(x, shapes) for x in (condition, first, sympy.Piecewise(*rest))))
        if expression.func not in _ON_DATA:
            raise UnsupportedError(f"with the number {expression}")
        operands = [self._translate(each, shapes) for each in expression.args]
        operands = [each.to(reduce(torch.promote_types, (x.dtype for x in operands))) for each in operands]
        function = _ON_DATA[expression.func]
        if expression.func is functions.FloorDiv and all(shapes.bound_sympy(x).lower >= 0 for x in expression.args):
            function = operator.truediv
        return function(*operands) if len(operands) == 1 else reduce(function, operands)

    def _fed_number(self, number: Any, dtype: torch.dtype) -> Value:
        """A number that Python computes at each call. One that may be a size is fed as that of an empty tensor."""
        is_size = isinstance(number, torch.SymInt) and least_and_most(number)[0] >= 0
        is_size = is_size and guard_or_true(number < _LONGEST_AXIS)
        key, get = (number.node.expr, None if is_size else dtype), formula(number)
        if key not in self._fed:
            feed = (
                Feed(self.new_value(torch.int8), [number, 0], lambda call: _empty(get(call)))
                if is_size
                else Feed(self.new_value(dtype), [], lambda call: _scalar(get(call)).to(dtype))
            )
            self.feeds.append(feed)
            self._fed[key] = feed.value
        return self._size(self._fed[key], 0).to(dtype) if is_size else self._fed[key]


def _empty(size: int) -> torch.Tensor:
    return torch.empty(size, 0, dtype=torch.int8, device="cpu")


def _scalar(number: Any) -> torch.Tensor:
    return torch.scalar_tensor(number, dtype=_TYPES[type(number)], device="cpu")


def least_and_most(size: torch.SymInt) -> tuple[int, int]:
    """What Dynamo's guards and the graph's assertions promise."""
    bounds, limit = size.node.shape_env.bound_sympy(size.node.expr), 1 << 62
    return int(max(bounds.lower, -limit)), int(min(bounds.upper, limit))
