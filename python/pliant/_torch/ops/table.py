"""How each ATen operator is lowered: by a rule that writes ONNX, or by a decomposition into other operators.

A key is an operator's name, which stands for all its overloads, or one overload, such as "add.Tensor". A function gets
every argument of the schema by position, except those such as `dtype` that only describe the result. A rule gets the
graph and the fake result first, and a `Value` for each tensor. What it returns is cast to the result's type.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

Table = dict[str, Callable[..., Any]]
Function = TypeVar("Function", bound=Callable[..., Any])

RULES: Table = {}
DECOMPOSITIONS: Table = {}
# These take their place if an argument or a result is complex.
COMPLEX_RULES: Table = {}
COMPLEX_DECOMPOSITIONS: Table = {}


def look_up(target: Any, is_complex: bool = False) -> tuple[Callable[..., Any] | None, Callable[..., Any] | None]:
    """The operator's rule and its decomposition. It has one of them at most."""
    tables = (COMPLEX_RULES, COMPLEX_DECOMPOSITIONS) if is_complex else (RULES, DECOMPOSITIONS)
    name = ""
    if isinstance(target, torch._ops.HigherOrderOperator):
        name = f"higher_order.{target.name()}"
    elif isinstance(target, torch._ops.OpOverload) and not target._schema.is_mutable:
        overload = str(target).removeprefix("aten.")
        name = overload if any(overload in table for table in tables) else overload.rpartition(".")[0]
    return tables[0].get(name), tables[1].get(name)


def rule(names: str, table: Table = RULES) -> Callable[[Function], Function]:
    """`names` are separated by spaces."""

    def register(function: Function) -> Function:
        table.update(dict.fromkeys(names.split(), function))
        return function

    return register


def decomposition(names: str) -> Callable[[Function], Function]:
    return rule(names, DECOMPOSITIONS)


def rules(functions: Table, table: Table = RULES) -> None:
    for names, function in functions.items():
        rule(names, table)(function)


def computed_in(dtype: torch.dtype) -> torch.dtype:
    """The type in which PyTorch does arithmetic for this one. ONNX has none on booleans."""
    return {torch.bool: torch.uint8, torch.float16: torch.float32, torch.bfloat16: torch.float32}.get(dtype, dtype)
