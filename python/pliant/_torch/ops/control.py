"""Assertions, branches, loops, and numbers that are read out of tensors."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from pliant._torch.graph import Graph
from pliant._torch.onnx_graph import NO_FAULT, Value
from pliant._torch.ops.table import rule, rules
from pliant._torch.sizes import Call, formula

Subgraph = Callable[[Sequence[Any]], list[Value]]


class FailedAssertionError(AssertionError, RuntimeError):
    """Dynamo turns `assert`, which raises the first of these, into an operator that raises the second."""


@rule("_local_scalar_dense")
def _item(g: Graph, out: Any, x: Value) -> Value | None:
    """Dynamo also passes each Python float that may change as a tensor, and reads it with this."""
    if (position := x.position) is not None:
        g.define_source(out, lambda call: call.arguments[position].item())
    return None if g.is_known_at_call(out) else x


@rule("_assert_scalar")
def _assert(g: Graph, out: None, condition: Any, message: str) -> None:
    if g.is_nested or not g.is_known_at_call(condition):
        g.require(g.number(condition, torch.bool), FailedAssertionError, message)
        return
    holds = formula(condition)

    def check(call: Call) -> None:
        if not holds(call):
            raise FailedAssertionError(message)

    g.steps.append(check)


def _dtypes(outs: Any) -> list[torch.dtype]:
    """A result that is no tensor is an integer."""
    return [out.dtype.to_real() if torch.is_tensor(out) else torch.int64 for out in outs]


@rule("higher_order.cond")
def _branch(g: Graph, outs: Any, condition: Any, then: Subgraph, otherwise: Subgraph, operands: Any) -> list[Value]:
    def arm(function: Subgraph) -> list[Value]:
        g.fault = before
        return [*function(operands), g.fault]

    before, chosen = g.fault, g.number(condition, torch.bool).to(torch.bool).reshape([])
    arms = {"then_branch": g.subgraph(partial(arm, then)), "else_branch": g.subgraph(partial(arm, otherwise))}
    *results, g.fault = g.node("If", [chosen], [*_dtypes(outs), torch.int64], **arms)
    return results


def loop(g: Graph, outs: Any, count: Any, starts: Value, initial: list[Value], trip: Callable[..., Any]) -> list[Value]:
    """`trip` takes its number and the carried values. It gives whether to go on, those values, and rows to stack."""

    def body(number: Value, _: Value, fault: Value, *carried: Value) -> list[Value]:
        g.fault = fault
        goes_on, *results = trip(number, carried)
        return [goes_on & g.fault.equals(NO_FAULT), g.fault, *results]

    operands = [count, starts, g.fault, *initial]
    graph = g.subgraph(body, torch.int64, *(each.dtype for each in operands[1:]))
    g.fault, *results = g.node("Loop", operands, [torch.int64, *_dtypes(outs)], body=graph)
    return results


@rule("higher_order.while_loop")
def _while(g: Graph, outs: Any, condition: Subgraph, body: Subgraph, initial: Any, others: Any) -> list[Value]:
    def holds(carried: Sequence[Value]) -> Value:
        return condition([*carried, *others])[0].to(torch.bool).reshape([])

    def trip(number: Value, carried: Sequence[Value]) -> list[Value]:
        following = body([*carried, *others])
        return [holds(following), *following]

    initial = [g.number(each, torch.int64) for each in initial]
    return loop(g, outs, None, holds(initial), initial, trip)


@rule("higher_order.scan")
def _scan(g: Graph, outs: Any, combine: Subgraph, initial: Any, scanned: Any, others: Any) -> list[Value]:
    def trip(number: Value, carried: Sequence[Value]) -> list[Value]:
        return [always, *combine([*carried, *(each.take(number, 0) for each in scanned), *others])]

    always = g.number(True, torch.bool)
    return loop(g, outs, g.number(scanned[0].shape[0], torch.int64), always, list(initial), trip)


rules(
    {
        "higher_order.invoke_subgraph": lambda g, outs, function, name, *operands: function(operands),
        "_assert_async": lambda g, out, x, message="assertion failed": g.require(
            x.to(torch.bool), FailedAssertionError, message
        ),
        # The first is settled while tracing, and `_assert_scalar` repeats the others.
        "_assert_tensor_metadata sym_constrain_range sym_constrain_range_for_size": lambda g, out, *_: None,
    }
)
