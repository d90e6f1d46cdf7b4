"""Operators that read or write at the positions that a tensor holds. A position that is out of range raises."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from pliant._torch.graph import Graph, floor_divide
from pliant._torch.onnx_graph import UnsupportedError, Value, op, where
from pliant._torch.ops.elementwise import times
from pliant._torch.ops.layout import along, define_offset
from pliant._torch.ops.table import computed_in, decomposition, rule, rules
from pliant._torch.sizes import inverse, is_known

_REDUCTIONS = {
    "sum": "add",
    "add": "add",
    "mean": "add",
    "prod": "mul",
    "multiply": "mul",
    "amax": "max",
    "amin": "min",
}


def _from_start(index: Value, size: Any) -> Value:
    return where(index < 0, index.to(torch.int64) + size, index.to(torch.int64))


def _checked(index: Value, size: Any, kind: type[Exception] = IndexError, from_end: bool = False) -> Value:
    """With `from_end`, a negative index counts back from `size`."""
    wanted = _from_start(index, size) if from_end else index.to(torch.int64)
    index.graph.require((wanted >= 0) & (wanted < size), kind, f"index out of range in '{index.graph.label}'")
    return op("Min", op("Max", wanted, 0), size - 1)


def _shape(x: Value) -> Value:
    return x.graph.node("Shape", [x], [torch.int64])[0]


def _size(x: Value, axis: int) -> Any:
    """A scalar is indexed like a vector of one element."""
    return x.shape[axis] if x.rank else 1


def _vector(x: Value) -> Value:
    return x if x.rank else x.unsqueeze(0)


def _nonzero(x: Value) -> Value:
    """A row for each axis."""
    return x.graph.node("NonZero", [x], [torch.int64])[0]


@dataclass
class _Indexed:
    """NumPy's advanced indexing, as one index into one axis."""

    order: list[int]
    """Of the tensor's axes, with those that are indexed side by side."""
    axis: int
    """Where the first of those is."""
    merged: Value
    """The tensor in that order, with those axes as one."""
    index: Value
    before: list[Any]
    after: list[Any]


def _coordinates(x: Value, indices: list[Value | None], is_trusted: bool) -> dict[int, Value]:
    """By the axis that each is for."""
    found: dict[int, Value] = {}
    axis = 0
    for index in indices:
        if index is None:
            axis += 1
        elif index.dtype in (torch.bool, torch.uint8):
            found |= {axis + row: _nonzero(index).take(row, 0) for row in range(index.rank)}
            axis += index.rank
        else:
            found[axis] = (
                _from_start(index, x.shape[axis]) if is_trusted else _checked(index, x.shape[axis], from_end=True)
            )
            axis += 1
    if not found:
        raise UnsupportedError("with a scalar mask")
    return found


def _indexed(x: Value, coordinates: dict[int, Value]) -> _Indexed:
    axes = list(coordinates)
    first = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    others = [axis for axis in range(x.rank) if axis not in axes]
    before, after = ([x.shape[axis] for axis in side] for side in (others[:first], others[first:]))
    index = coordinates[axes[0]]
    for axis in axes[1:]:
        index = index * x.shape[axis] + coordinates[axis]
    order = [*others[:first], *axes, *others[first:]]
    merged = x.permute(order).reshape([*before, math.prod(x.shape[axis] for axis in axes), *after])
    return _Indexed(order, first, merged if len(axes) > 1 else x, index, before, after)


def _is_grid(indices: list[Value | None]) -> bool:
    """Whether the last axes are indexed, and each along an axis of its own, as in an interpolation."""
    given = [index for index in indices if index is not None]
    return indices[-len(given) :] == given and all(
        index.dtype == torch.int64
        and index.rank == len(given) - number
        and all(is_known(size == 1) for size in index.shape[1:])
        for number, index in enumerate(given)
    )


def _index(is_trusted: bool, g: Graph, out: torch.Tensor, x: Value, indices: list[Value | None]) -> Value:
    coordinates = _coordinates(x, indices, is_trusted)
    if not _is_grid(indices):
        indexed = _indexed(x, coordinates)
        return indexed.merged.take(indexed.index, indexed.axis)
    for number, (axis, index) in enumerate(reversed(coordinates.items())):
        x = x.take(index.squeeze(*range(1, number + 1)), axis)
    return x


def _scattered(x: Value, axis: int, index: Value, updates: Value, reduction: str = "none") -> Value:
    dtype = x.dtype if reduction == "none" else computed_in(x.dtype)
    reduction = "max" if x.dtype == torch.bool and reduction == "add" else reduction
    return op("ScatterElements", x.to(dtype), index, updates.to(x.dtype).to(dtype), axis=axis, reduction=reduction)


@rule("index_put _unsafe_index_put")
def _index_put(
    g: Graph, out: torch.Tensor, x: Value, indices: list[Value | None], values: Value, accumulate: bool
) -> Value:
    *skipped, mask = indices
    if mask and mask.dtype == torch.bool and not any(skipped) and is_known(values.fake.numel() == 1) and not accumulate:
        trailing = range(mask.rank, x.rank - len(skipped))
        return where(mask.unsqueeze(*trailing), values.to(x.dtype).reshape([]), x)
    to = _indexed(x, _coordinates(x, indices, False))
    index = to.index.reshape([-1])
    shape = op("Concat", g.vector(to.before), _shape(to.index), g.vector(to.after), axis=0)
    flat = op("Concat", g.vector(to.before), _shape(index), g.vector(to.after), axis=0)
    places = along(index, to.axis, len(to.before) + 1 + len(to.after)).expand(flat)
    result = _scattered(to.merged, to.axis, places, values.expand(shape).reshape(flat), "add" if accumulate else "none")
    return result.reshape([x.shape[axis] for axis in to.order]).permute(inverse(to.order))


def _reduce_into(x: Value, axis: int, index: Value, updates: Value, how: str | None, include_self: bool) -> Value:
    """`x` has an axis at least, and `index` and `updates` one shape."""
    if how is None:
        return _scattered(x, axis, index, updates)
    g, reduction = x.graph, _REDUCTIONS[how]

    def everywhere(number: Any, dtype: torch.dtype = x.dtype, like: Value = index) -> Value:
        return g.number(number, dtype).expand(_shape(like))

    # Any of the updates is a start that does not change their greatest or least.
    starts = {"add": everywhere(0), "mul": everywhere(1)}.get(reduction, updates)
    total = _scattered(x if include_self else _scattered(x, axis, index, starts), axis, index, updates, reduction)
    if how != "mean":
        return total
    terms = _scattered(everywhere(int(include_self), torch.int64, x), axis, index, everywhere(1), "add")
    terms = op("Max", terms, 1).to(total.dtype)
    return total / terms if total.dtype.is_floating_point else floor_divide(total, terms)


@rule("scatter scatter_reduce")
def _scatter(
    g: Graph, out: torch.Tensor, x: Value, axis: int, index: Value, source: Any, how: Any = None, own: bool = True
) -> Value:
    if is_known(index.fake.numel() == 0):
        return x
    shape = index.shape or [1]
    if isinstance(source, Value):
        updates = op("Slice", _vector(source), [0] * len(shape), shape)
    else:
        updates = g.full(shape, source, x.dtype)
    places = _checked(_vector(index), _size(x, axis), RuntimeError)
    return _reduce_into(_vector(x), axis, places, updates, how, own).reshape(x.shape)


@rule("index_copy index_reduce")
def _index_reduce(
    g: Graph, out: torch.Tensor, x: Value, axis: int, index: Value, source: Value, how: Any = None, own: bool = True
) -> Value:
    places = along(_checked(_vector(index), _size(x, axis)), axis, max(x.rank, 1)).expand(source.shape)
    return _reduce_into(_vector(x), axis, places, _vector(source), how, own).reshape(x.shape)


@rule("index_add")
def _index_add(g: Graph, out: torch.Tensor, x: Value, axis: int, index: Value, source: Value, alpha: Any) -> Value:
    scaled = g.describe(times(source.to(computed_in(x.dtype)), alpha), source.fake)
    return _index_reduce(g, out, x, axis, index, scaled, "sum")


@rule("gather")
def _gather(g: Graph, out: torch.Tensor, x: Value, axis: int, index: Value, sparse: bool) -> Value:
    if is_known(out.numel() == 0):
        return g.full(out.shape, 0, out.dtype)
    places = _checked(_vector(index), _size(x, axis), RuntimeError)
    return op("GatherElements", _vector(x), places, axis=axis).reshape(list(out.shape))


@rule("select.int")
def _select(g: Graph, out: torch.Tensor, x: Value, axis: int, index: Any) -> Value:
    define_offset(g, out, x, axis, index)
    # Dynamo guards an index that does not depend on data.
    if has_free_unbacked_symbols([index, x.shape[axis]]):
        index = _checked(g.number(index, torch.int64), x.shape[axis], from_end=True)
    return x.take(index, axis)


@rule("index_select")
def _index_select(g: Graph, out: torch.Tensor, x: Value, axis: int, index: Value) -> Value:
    return _vector(x).take(_checked(_vector(index), _size(x, axis)), axis).reshape(list(out.shape))


@rule("masked_scatter")
def _masked_scatter(g: Graph, out: torch.Tensor, x: Value, mask: Value, source: Value) -> Value:
    taken = op("CumSum", mask.expand(list(out.shape)).reshape([out.numel()]).to(torch.int64), 0)
    g.require(taken <= source.fake.numel(), RuntimeError, "masked_scatter has more places than its source has elements")
    # Place 0 stands for none, so that an empty source will do.
    padded = op("Pad", source.reshape([source.fake.numel()]), [1, 0])
    return where(mask, padded.take(op("Min", taken, source.fake.numel()), 0).reshape(list(out.shape)), x)


@rule("masked_select")
def _masked_select(g: Graph, out: torch.Tensor, x: Value, mask: Value) -> Value:
    return op("Compress", x.expand(mask.shape), mask.expand(x.shape).reshape([-1]))


@rule("repeat_interleave.Tensor")
def _repeat_interleave(g: Graph, out: torch.Tensor, counts: Value, total: Any) -> Value:
    """Each element is the number of runs that have ended before it."""
    g.require(counts >= 0, RuntimeError, "repeats can not be negative")
    given = op("Max", counts.to(torch.int64), 0)
    length = given.reduce("Sum", [0])
    if total is not None:
        g.require(length.equals(total), RuntimeError, "output_size is not the sum of the repeats")
        length = g.number(total, torch.int64)
    ends = op("Min", op("CumSum", given, 0), length)
    ended = _scattered(g.full([length + 1], 0, torch.int64), 0, ends, g.full(counts.shape, 1, torch.int64), "add")
    return op("Min", op("Slice", op("CumSum", ended, 0), [0], [length]), counts.shape[0] - 1)


@rule("bincount")
def _bincount(g: Graph, out: torch.Tensor, x: Value, weights: Value | None, least: Any) -> Value:
    g.require(x >= 0, RuntimeError, "bincount only supports non-negative inputs")
    places = op("Max", x.to(torch.int64), 0)
    bins = g.full([op("Max", places.reduce("Max", [0]) + 1, least)], 0, out.dtype)
    return _scattered(bins, 0, places, weights or g.full(x.shape, 1, out.dtype), "add")


@decomposition("nll_loss_forward nll_loss2d_forward")
def _likelihood(x: torch.Tensor, target: torch.Tensor, weight: Any, reduction: int, ignored: Any) -> Any:
    """PyTorch's decomposition would raise the error of `gather`, which is not an `IndexError`."""
    classes = x.new_ones(x.shape[min(1, x.dim() - 1)])
    classes.index_select(0, target.where(target != ignored, 0).flatten())
    return torch._decomp.decompositions._nll_loss_forward(x, target, weight, reduction, ignored)


@decomposition("_embedding_bag _embedding_bag_forward_only")
def _bags(table: torch.Tensor, indices: torch.Tensor, offsets: torch.Tensor, *settings: Any) -> list[torch.Tensor]:
    _, mode, _, weights, has_end, padding = settings
    count = offsets.shape[0] - has_end
    is_valid = (offsets[:1] == 0).all() & (offsets <= indices.shape[0]).all() & (offsets >= offsets.roll(1))[1:].all()
    torch._assert_async(is_valid, "the offsets of embedding_bag must rise from 0 to at most the number of indices")
    bags = torch.searchsorted(offsets.long(), torch.arange(indices.shape[0], device=table.device), right=True) - 1
    rows = torch.nn.functional.embedding(indices, table)
    rows = rows if weights is None else rows * weights[:, None]
    # One bag more takes the padding.
    places = bags.where(indices != padding, count)[:, None].expand_as(rows)
    how = ("sum", "mean", "amax")[mode]
    return [table.new_zeros(count + 1, table.shape[1]).scatter_reduce(0, places, rows, how, include_self=False)[:count]]


@decomposition("put")
def _put(x: torch.Tensor, index: torch.Tensor, source: torch.Tensor, accumulate: bool) -> torch.Tensor:
    return x.flatten().index_put([index.flatten()], source.flatten(), accumulate).view(x.shape)


@decomposition("nonzero_static")
def _first_nonzero(x: torch.Tensor, size: Any, fill: int) -> torch.Tensor:
    found = x.nonzero()
    return torch.cat([found, found.new_full((size, x.dim()), fill)])[torch.arange(size, device=x.device)]


@decomposition("max_unpool2d max_unpool3d")
def _max_unpool(x: torch.Tensor, indices: torch.Tensor, size: list[Any], *_: Any) -> torch.Tensor:
    outer = x.shape[: -len(size)]
    places, values = indices.flatten(len(outer)), x.flatten(len(outer))
    return x.new_zeros(*outer, math.prod(size)).scatter(-1, places, values).view(*outer, *size)


rules(
    {
        "index.Tensor": partial(_index, False),
        "_unsafe_index.Tensor": partial(_index, True),
        "embedding": lambda g, out, table, index, *_: table.take(_checked(index, table.shape[0]), 0),
        "scatter_add": lambda g, out, *arguments: _scatter(g, out, *arguments, "sum"),  # type: ignore[call-arg]
        "nonzero": lambda g, out, x: _nonzero(x).permute([1, 0]),
    }
)
