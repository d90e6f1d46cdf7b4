"""Operators that combine or order the elements along some axes."""

import math
from functools import partial
from typing import Any

import torch

from pliant._torch.graph import Graph
from pliant._torch.onnx_graph import Value, op, where
from pliant._torch.ops.control import loop
from pliant._torch.ops.elementwise import is_nan
from pliant._torch.ops.table import computed_in, decomposition, rule, rules


def _axes(x: Value, given: Any) -> list[int]:
    """No axes mean all of them. A scalar has none, though it may be given 0 or -1."""
    if isinstance(given, int):
        given = [given]
    return sorted(axis % x.rank for axis in given) if given and x.rank else list(range(x.rank))


def _reduce(kind: str, g: Graph, out: torch.Tensor, x: Value, axes: Any = None, keep: bool = False) -> Value:
    if out.dtype == torch.bool:
        kind = {"Sum": "Max", "Prod": "Min"}.get(kind, kind)
    return x.to(out.dtype).to(computed_in(out.dtype)).reduce(kind, _axes(x, axes), keep)


def _truth(kind: str, g: Graph, out: torch.Tensor, x: Value, axes: Any = None, keep: bool = False) -> Value:
    return x.to(torch.bool).reduce(kind, [] if axes in ([], ()) else _axes(x, axes), keep)


def _position(kind: str, g: Graph, out: Any, x: Value, axis: int | None, keep: bool) -> Value:
    numbers = x.to(computed_in(x.dtype))
    if axis is None or x.rank == 0:
        numbers, axis = numbers.reshape([x.fake.numel()]), 0
    return g.node(f"Arg{kind}", [numbers], [torch.int64], axis=axis)[0].reshape(list(out.shape))


def _extreme(kind: str, g: Graph, outs: Any, x: Value, axis: int, keep: bool) -> list[Value]:
    return [_reduce(kind, g, outs[0], x, axis, keep), _position(kind, g, outs[1], x, axis, keep)]


def _running(kind: str, g: Graph, out: torch.Tensor, x: Value, axis: int) -> Value:
    numbers = x.to(out.dtype).to(computed_in(out.dtype))
    return op(kind, numbers, g.number(axis, torch.int64)) if x.rank else numbers


def _along_axis(kind: str, g: Graph, out: torch.Tensor, x: Value, axis: int, widens: bool = False) -> Value:
    numbers = x.to(out.dtype)
    return op(kind, numbers, axis=axis) if x.rank else op(kind, numbers.unsqueeze(0), axis=0).squeeze(0)


@rule("var_mean.correction")
def variance_and_mean(g: Graph, outs: Any, x: Value, axes: Any, correction: Any, keep: bool) -> list[Value]:
    axes, numbers = _axes(x, axes), x.to(computed_in(x.dtype))
    count = g.number(math.prod(x.shape[axis] for axis in axes), numbers.dtype)
    # The second mean corrects the rounding of the first, so that equal elements have no variance at all.
    rough = numbers.reduce("Mean", axes, True)
    residue = (numbers - rough).reduce("Mean", axes, True)
    deviation = numbers - rough - residue
    freedom = op("Max", count - (1 if correction is None else correction), 0)
    mean = where(is_nan(residue), rough, rough + residue)
    return [(deviation * deviation).reduce("Sum", axes, keep) / freedom, mean if keep else mean.squeeze(*axes)]


def _deviation_and_mean(*arguments: Any) -> list[Value]:
    variance, mean = variance_and_mean(*arguments)
    return [op("Sqrt", variance), mean]


@rule("topk")
def _top(g: Graph, outs: Any, x: Value, count: Any, axis: int, largest: bool, is_sorted: bool = True) -> list[Value]:
    if x.rank == 0:
        return [x, g.number(0, torch.int64)]
    numbers = x.to(computed_in(x.dtype))
    return g.node("TopK", [numbers, [count]], [numbers.dtype, torch.int64], axis=axis, largest=int(largest))


def _sort(g: Graph, outs: Any, x: Value, axis: int, descending: bool) -> list[Value]:
    return _top(g, outs, x, x.shape[axis] if x.rank else 1, axis, descending)


def _ranked(x: torch.Tensor, rank: torch.Tensor, axis: int, keep: bool) -> tuple[torch.Tensor, ...]:
    """The values and positions of the elements that come at `rank` in ascending order."""
    found = [each.gather(axis, rank) for each in x.sort(stable=True, dim=axis)]
    return tuple(each if keep else each.squeeze(axis) for each in found)


@decomposition("kthvalue")
def _kth(x: torch.Tensor, k: Any, axis: int, keep: bool) -> tuple[torch.Tensor, ...]:
    return _ranked(x, torch.full_like(x.sum(axis, True), k - 1, dtype=torch.int64), axis, keep)


def _median(skips_nans: bool, x: torch.Tensor, axis: int | None = None, keep: bool = False) -> Any:
    if axis is None:
        return _median(skips_nans, x.flatten(), 0)[0] if x.numel() else x.new_full((), math.nan)
    numbers, nans = (~x.isnan()).sum(axis, True), x.isnan().any(axis, True)
    middle = (numbers - 1).clamp(min=0) // 2
    return _ranked(x, middle if skips_nans else torch.where(nans, numbers, middle), axis, keep)


@decomposition("unique_consecutive")
def _runs(x: torch.Tensor, wants_inverse: bool, wants_counts: bool, axis: int | None) -> Any:
    rows = x.flatten()[:, None] if axis is None else x.movedim(axis, 0)[..., None].flatten(1)
    positions = torch.arange(rows.shape[0], device=x.device)
    is_first = (rows != rows.roll(1, 0)).any(1) | (positions == 0)
    starts = is_first.nonzero()[:, 0]
    inverse = is_first.cumsum(0) - 1
    counts = torch.zeros_like(starts).index_add(0, inverse, torch.ones_like(inverse))
    values = x.flatten()[starts] if axis is None else x.index_select(axis, starts)
    nothing = positions.new_empty(0)
    inverse = inverse.view(x.shape) if axis is None else inverse
    return (
        values,
        inverse if wants_inverse or axis is not None else nothing,
        counts if wants_counts or axis is not None else nothing,
    )


@decomposition("_unique _unique2")
def _unique(x: torch.Tensor, is_sorted: bool, wants_inverse: bool, wants_counts: bool = False) -> Any:
    ordered, order = x.flatten().sort()
    values, inverse, counts = _runs(ordered, True, wants_counts, None)
    return values, inverse.scatter(0, order, inverse).view(x.shape) if wants_inverse else inverse.new_empty(0), counts


@rule("unique_dim")
def _unique_rows(g: Graph, outs: Any, x: Value, axis: int, *flags: bool) -> list[Value]:
    values, _, inverse, counts = g.node("Unique", [x], [x.dtype, *[torch.int64] * 3], axis=axis)
    return [values, inverse, counts]


@decomposition("histc")
def _histogram(x: torch.Tensor, bins: Any, least: Any, most: Any) -> torch.Tensor:
    x = x.flatten()
    low, high = (x.min(), x.max()) if least == most and x.numel() else (x.new_full((), least), x.new_full((), most))
    torch._assert_async(low.isfinite() & high.isfinite(), "the range of histc is not finite")
    low, high = low - (low == high).to(x.dtype), high + (low == high).to(x.dtype)
    places = ((x - low) * bins / (high - low)).long().clamp(0, bins - 1)
    return x.new_zeros(bins).index_add(0, places, ((x >= low) & (x <= high)).to(x.dtype))


@rule("searchsorted")
def _search(g: Graph, out: Any, edges: Value, x: Any, narrow: bool, right: bool, side: Any, order: Any) -> Value:
    """A binary search for all the values at once."""
    dtype = computed_in(torch.result_type(edges.fake, x.fake if isinstance(x, Value) else x))
    length, shape = edges.shape[-1], [*edges.shape[:-1], out.shape[-1] if edges.rank > 1 else out.numel()]
    if order is not None:
        g.require((order >= 0) & (order < length), RuntimeError, "torch.searchsorted(): sorter index out of range")
        edges = op("GatherElements", edges, op("Max", op("Min", order, length - 1), 0), axis=-1)
    # A search that is over reads one edge more.
    padded, wanted = op("Pad", edges.to(dtype), [0, 1], None, [-1]), g.number(x, dtype).to(dtype).reshape(shape)

    def halve(number: Value, bounds: list[Value]) -> list[Value]:
        low, high = bounds
        middle = (low + high) / 2
        edge = op("GatherElements", padded, middle, axis=-1)
        is_after = (low < high) & ~(edge > wanted if right or side == "right" else edge >= wanted)
        low, high = where(is_after, middle + 1, low), where(is_after, high, middle)
        return [~(low >= high).all(), low, high]

    bounds = [g.full(shape, bound, torch.int64) for bound in (0, length)]
    return loop(g, [None, None], None, g.number(True, torch.bool), bounds, halve)[0].reshape(list(out.shape))


rules(
    {
        "sum.default sum.dim_IntList": partial(_reduce, "Sum"),
        "mean.default mean.dim": partial(_reduce, "Mean"),
        "prod.default prod.dim_int": partial(_reduce, "Prod"),
        "amax max.default": partial(_reduce, "Max"),
        "amin min.default": partial(_reduce, "Min"),
        "logsumexp.default": partial(_reduce, "LogSumExp"),
        "any.default any.dim any.dims _is_any_true": partial(_truth, "Max"),
        "all.default all.dim all.dims _is_all_true": partial(_truth, "Min"),
        "argmax": partial(_position, "Max"),
        "argmin": partial(_position, "Min"),
        "max.dim": partial(_extreme, "Max"),
        "min.dim": partial(_extreme, "Min"),
        "cumsum.default": partial(_running, "CumSum"),
        "cumprod.default": partial(_running, "CumProd"),
        "logcumsumexp.default": partial(_along_axis, "LogCumSumExp"),
        "_softmax": partial(_along_axis, "Softmax"),
        "_log_softmax": partial(_along_axis, "LogSoftmax"),
        "var.correction": lambda *arguments: variance_and_mean(*arguments)[0],
        "std.correction": lambda *arguments: _deviation_and_mean(*arguments)[0],
        "std_mean.correction": _deviation_and_mean,
        "sort.default": _sort,
        "sort.stable": lambda g, outs, x, stable, axis, descending: _sort(g, outs, x, axis, descending),
        "bucketize": lambda g, out, x, edges, narrow, right: _search(g, out, edges, x, narrow, right, None, None),
    }
)
decomposition("median.default median.dim")(partial(_median, False))
decomposition("nanmedian.default nanmedian.dim")(partial(_median, True))
