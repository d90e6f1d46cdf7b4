"""PyTorch's symbolic numbers: what is known of them, and their values at a call."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, optimization_hint, statically_known_true
from torch.utils._sympy.printers import PythonPrinter

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


class Call(dict[str, Any]):
    """One call of a graph. As a dict, it has the values of the symbols, each found when it is first asked for."""

    def __init__(self, arguments: Sequence[Any], sources: Mapping[str, "Formula"]) -> None:
        self.arguments, self._sources = arguments, sources
        self.tensors: dict[Any, torch.Tensor] = {}
        """What has been drawn or computed so far."""

    def __missing__(self, symbol: str) -> Any:
        return self.setdefault(symbol, self._sources[symbol](self))


Formula = Callable[[Call], Any]


def formula(value: Any) -> Formula:
    """Evaluates the symbolic numbers in a value, or in a list of them, as Dynamo's guards do."""
    if isinstance(value, list | tuple):
        parts = [formula(part) for part in value]
        return lambda call: [part(call) for part in parts]
    if not isinstance(value, SYMBOLIC):
        return lambda call: value
    code, kind = compile(PythonPrinter().doprint(value.node.expr), "<size>", "eval"), value.node.pytype
    names = dict(SYMPY_INTERP)
    return lambda call: kind(eval(code, names, call))


def symbols_of(*values: Any) -> set[sympy.Symbol]:
    return {symbol for value in values if isinstance(value, SYMBOLIC) for symbol in value.node.expr.free_symbols}


def is_known(condition: Any) -> bool:
    """Whether it holds at every size. Asking `if condition` instead adds a guard, and so may cost another compile."""
    return bool(statically_known_true(condition))


def dense_order(tensor: torch.Tensor) -> list[int] | None:
    """The order of the axes in memory, outermost first, if the elements are known to leave no gaps and not overlap."""
    axes = list(range(tensor.dim()))
    for order in (axes, sorted(axes, key=lambda axis: -optimization_hint(tensor.stride(axis), 1 << 20))):
        exact = padded = 1
        for size, stride in ((tensor.size(axis), tensor.stride(axis)) for axis in reversed(order)):
            if not (is_known(size == 1) or is_known(stride == exact) or is_known(stride == padded)):
                break
            exact, padded = exact * size, padded * torch.sym_max(size, 1)
        else:
            return order
    return None


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)
