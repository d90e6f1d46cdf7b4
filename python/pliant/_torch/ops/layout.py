"""Operators that make tensors, or arrange the same elements in another way."""

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch

from pliant._torch.graph import Graph
from pliant._torch.onnx_graph import UnsupportedError, Value, op, where
from pliant._torch.ops.elementwise import convert, times
from pliant._torch.ops.table import rule, rules
from pliant._torch.results import view_of_argument
from pliant._torch.sizes import dense_order, formula, inverse, is_known, symbols_of

_END = 2**63 - 1


def along(vector: Value, axis: int, rank: int) -> Value:
    """Shaped to broadcast along this axis of a tensor."""
    return vector.unsqueeze(*(other for other in range(rank) if other != axis % rank))


def part(x: Value, axis: int, start: Any, end: Any, step: Any = 1) -> Value:
    return op("Slice", x, [start], [end], [axis], [step])


def broadcast(x: Value, shape: Any) -> Value:
    """Names only the sizes that change, so that Pliant has nothing to prove about the others."""
    given = [1] * (len(shape) - x.rank) + x.shape
    return x.expand([1 if is_known(old == new) else new for old, new in zip(given, shape, strict=True)])


def _reshape(g: Graph, out: torch.Tensor, x: Value, *_: Any) -> Value:
    return x.reshape(list(out.shape))


def _transpose(g: Graph, out: torch.Tensor, x: Value, a: int = 0, b: int = -1) -> Value:
    order = list(range(x.rank))
    if order:
        order[a], order[b] = order[b], order[a]
    return x.permute(order)


def define_offset(g: Graph, view: torch.Tensor, x: Value, axis: int, start: Any) -> None:
    """PyTorch makes up a symbol for where a view starts in memory, if it cannot tell the sign of `start`."""

    def offset() -> Value:
        given, size = g.number(start, torch.int64), x.shape[axis]
        first = op("Min", op("Max", where(given < 0, given + size, given), 0), size)
        return op("Add", first * x.fake.stride(axis), x.fake.storage_offset())

    for symbol in symbols_of(view.storage_offset()) - symbols_of(x.fake.storage_offset(), *x.fake.stride(), *x.shape):
        if symbol == view.storage_offset().node.expr and symbol not in symbols_of(start):
            g.define(symbol, offset)


def _slice(g: Graph, out: torch.Tensor, x: Value, axis: int, start: Any, end: Any, step: Any) -> Value:
    start, size, length = 0 if start is None else start, x.shape[axis], out.shape[axis]
    define_offset(g, out, x, axis, start)
    if is_known(length == size) and is_known(step == 1):
        return x
    first = start + size if is_known(start < 0) else start
    if is_known(step == 1) and is_known(first >= 0) and is_known(first <= size) and g.is_known_at_call(length):
        # ONNX's Slice would clamp its bounds again, and Pliant could not see that equal sizes are equal.
        return g.node("Split", [x, [first, length, size - first - length]], [x.dtype] * 3, axis=axis)[1]
    return part(x, axis, start, _END if end is None else end, step)


def _split(g: Graph, outs: list[torch.Tensor], x: Value, sizes: Any, axis: int) -> list[Value]:
    lengths = [out.shape[axis] for out in outs]
    return g.node("Split", [x, lengths], [x.dtype] * len(outs), axis=axis) if outs else []


def _concatenate(g: Graph, out: torch.Tensor, parts: list[Value], axis: int) -> Value:
    # An empty vector may be joined to anything.
    kept = [x.to(out.dtype) for x in parts if not (x.rank == 1 and is_known(x.shape[0] == 0))]
    return op("Concat", *kept, axis=axis) if kept else g.full(out.shape, 0, out.dtype)


def _flip(g: Graph, out: torch.Tensor, x: Value, axes: list[int]) -> Value:
    count = len(axes)
    return op("Slice", x, [-1] * count, [-_END] * count, axes, [-1] * count) if count and x.rank else x


def _arange(g: Graph, out: torch.Tensor, start: Any, step: Any) -> Value:
    is_whole = all(isinstance(number, int | torch.SymInt) for number in (start, step))
    exact = torch.int64 if is_whole or not out.is_floating_point() else torch.float64
    offsets = times(g.arange(out.shape[0]).to(exact), step)
    return offsets if isinstance(start, int) and start == 0 else offsets + start


def _triangle(upper: int) -> Any:
    return lambda g, out, x, diagonal: op("Trilu", x, g.number(diagonal, torch.int64), upper=upper)


def _pad(mode: str) -> Any:
    def pad(g: Graph, out: torch.Tensor, x: Value, amounts: list[Any], fill: Any = None) -> Value:
        """`amounts` are in pairs, from the last axis."""
        axes = [-1 - number for number in range(len(amounts) // 2)]
        if not axes:
            return x
        if mode == "constant":
            return op("Pad", x, [*amounts[::2], *amounts[1::2]], fill, axes)
        # ONNX cuts first where an amount is negative, and PyTorch last.
        for sign in (torch.sym_max, torch.sym_min):
            x = op("Pad", x, [sign(each, 0) for each in (*amounts[::2], *amounts[1::2])], None, axes, mode=mode)
        return x

    return pad


def _filled(number: Any) -> Any:
    return lambda g, out, *_: g.full(out.shape, number, out.dtype)


def _fill(g: Graph, out: torch.Tensor, *arguments: Any) -> Value:
    return g.full(out.shape, arguments[-1], out.dtype)


rules(
    {
        "alias clone detach lift_fresh lift_fresh_copy lift prims.view_of prims.clone": lambda g, out, x: x,
        "view.default _unsafe_view _reshape_alias squeeze unsqueeze": _reshape,
        "prims.squeeze prims.collapse_view prims.split_dim prims.reshape": _reshape,
        "permute": lambda g, out, x, order: x.permute([axis % x.rank for axis in order]),
        "t transpose.int": _transpose,
        "expand": lambda g, out, x, *_: broadcast(x, out.shape),
        "copy": lambda g, out, x, source: broadcast(convert(source, out.dtype), out.shape),
        "prims.broadcast_in_dim": lambda g, out, x, shape, axes: x.unsqueeze(
            *(axis for axis in range(out.dim()) if axis not in axes)
        ).expand(list(shape)),
        "repeat": lambda g, out, x, counts: (
            op("Tile", x.unsqueeze(*range(out.dim() - x.rank)), counts) if counts else x
        ),
        "slice.Tensor": _slice,
        "unbind.int": lambda g, outs, x, axis: [x.take(index, axis) for index in range(len(outs))],
        "split.Tensor split_with_sizes unsafe_split unsafe_split_with_sizes": _split,
        "cat": _concatenate,
        "flip": _flip,
        "tril": _triangle(0),
        "triu": _triangle(1),
        "constant_pad_nd": _pad("constant"),
        "reflection_pad1d reflection_pad2d reflection_pad3d": _pad("reflect"),
        "replication_pad1d replication_pad2d replication_pad3d": _pad("edge"),
        "empty empty_like empty_strided empty_permuted new_empty new_empty_strided": _filled(0),
        "zeros zeros_like new_zeros zero _efficientzerotensor": _filled(0),
        "ones ones_like new_ones": _filled(1),
        "full.default full_like new_full fill scalar_tensor": _fill,
        "arange.default": lambda g, out, end: _arange(g, out, 0, 1),
        "arange.start": lambda g, out, start, end: _arange(g, out, start, 1),
        "arange.start_step": lambda g, out, start, end, step: _arange(g, out, start, step),
        "prims.iota": lambda g, out, length, start, step: _arange(g, out, start, step),
    }
)


def _cosine_window(coefficients: Sequence[float], g: Graph, length: Any, is_periodic: bool = True) -> Value:
    angles = g.arange(length).to(torch.float64) * math.tau / (length if is_periodic else length - 1)
    terms = [op("Cos", angles * number) * factor for number, factor in enumerate(coefficients)]
    return where(g.number(length == 1, torch.bool), 1, reduce(operator.add, terms))


@rule("hamming_window")
def _hamming(g: Graph, out: Any, length: Any, is_periodic: bool = True, a: float = 0.54, b: float = 0.46) -> Value:
    return _cosine_window((a, -b), g, length, is_periodic)


@rule("blackman_window")
def _blackman(g: Graph, out: Any, length: Any, is_periodic: bool = True) -> Value:
    return _cosine_window((0.42, -0.5, 0.08), g, length, is_periodic)


@rule("unfold")
def _unfold(g: Graph, out: torch.Tensor, x: Value, axis: int, size: Any, step: Any) -> Value:
    if x.rank == 0:
        return x.expand(list(out.shape))
    axis %= x.rank
    windows = x.take(g.arange(out.shape[axis]).unsqueeze(1) * step + g.arange(size), axis)
    return windows.permute([*range(axis + 1), *range(axis + 2, out.dim()), axis + 1])


def _diagonal_places(g: Graph, x: Value, length: Any, offset: Any, a: int, b: int) -> tuple[list[int], Value, Value]:
    """An order with `a` and `b` last, `x` in that order with those two as one, and the diagonal's places in it."""
    order = [axis for axis in range(x.rank) if axis not in (a % x.rank, b % x.rank)] + [a % x.rank, b % x.rank]
    flat = x.permute(order).reshape([*(x.shape[axis] for axis in order[:-2]), x.shape[a] * x.shape[b]])
    first = torch.sym_max(offset, 0) - torch.sym_min(offset, 0) * x.shape[b]
    return order, flat, g.arange(length) * (x.shape[b] + 1) + first


@rule("diagonal")
def _diagonal(g: Graph, out: torch.Tensor, x: Value, offset: Any, a: int, b: int) -> Value:
    _, flat, places = _diagonal_places(g, x, out.shape[-1], offset, a, b)
    return flat.take(places, -1)


@rule("diagonal_scatter")
def _diagonal_scatter(g: Graph, out: torch.Tensor, x: Value, source: Value, offset: Any, a: int, b: int) -> Value:
    order, flat, places = _diagonal_places(g, x, source.shape[-1], offset, a, b)
    flat = op("ScatterElements", flat, places.expand(source.shape), source.to(x.dtype), axis=-1)
    return flat.reshape([x.shape[axis] for axis in order]).permute(inverse(order))


@rule("slice_scatter")
def _slice_scatter(
    g: Graph, out: torch.Tensor, x: Value, source: Value, axis: int, start: Any, end: Any, step: Any
) -> Value:
    start, source = 0 if start is None else start, source.to(x.dtype)
    if is_known(step == 1) and is_known(start >= 0):
        before, after = part(x, axis, 0, start), part(x, axis, start + source.shape[axis], _END)
        return op("Concat", before, source, after, axis=axis).reshape(x.shape)
    places = along(part(g.arange(x.shape[axis]), 0, start, _END if end is None else end, step), axis, x.rank)
    return op("ScatterElements", x, places.expand(source.shape), source, axis=axis)


@rule("select_scatter")
def _select_scatter(g: Graph, out: torch.Tensor, x: Value, source: Value, axis: int, index: Any) -> Value:
    chosen = g.arange(x.shape[axis]).equals(g.number(index % x.shape[axis], torch.int64))
    return where(along(chosen, axis, x.rank), source.to(x.dtype).unsqueeze(axis), x)


def _memory(x: Value) -> tuple[list[int], Value]:
    """The order of its axes in PyTorch's memory, and its elements in that order."""
    if (order := dense_order(x.fake)) is None:
        raise UnsupportedError("on a tensor that has gaps in memory")
    return order, x.permute(order).reshape([math.prod(x.shape)])


def _places(g: Graph, x: Value, sizes: list[Any], strides: list[Any], start: Any) -> Value:
    places = g.number(start, torch.int64)
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        places = places + along(g.arange(size) * stride, axis, len(sizes))
    g.require((places >= 0) & (places < math.prod(x.shape)), RuntimeError, "as_strided reaches outside its tensor")
    return op("Max", op("Min", places, math.prod(x.shape) - 1), 0)


@rule("as_strided")
def _as_strided(g: Graph, out: torch.Tensor, x: Value, sizes: list[Any], strides: list[Any], offset: Any) -> Value:
    """This reads PyTorch's memory, which may hold more than `x` does."""
    owner = x.base
    if (position := owner.position) is not None and g.is_known_at_call(*sizes, *strides, offset):
        view, start = view_of_argument(position, owner.fake, out), formula(offset)
        if offset is None:
            return g.feed(out, view)
        layout = formula([sizes, strides])
        return g.feed(out, lambda call: call.arguments[position].as_strided(*layout(call), start(call)))
    if owner.dtype != x.dtype:
        raise UnsupportedError("on a view of another type")
    start, elements = out.storage_offset() - owner.fake.storage_offset(), _memory(owner)[1]
    if (order := dense_order(out)) is not None and is_known(start == 0) and is_known(out.numel() == owner.fake.numel()):
        return elements.reshape([sizes[axis] for axis in order]).permute(inverse(order))
    return elements.take(_places(g, owner, sizes, strides, start), 0)


@rule("as_strided_scatter")
def _as_strided_scatter(
    g: Graph, out: torch.Tensor, x: Value, source: Value, sizes: list[Any], strides: list[Any], offset: Any
) -> Value:
    order, elements = _memory(x)
    places = _places(g, x, sizes, strides, 0 if offset is None else offset - x.fake.storage_offset())
    count = [math.prod(sizes)]
    elements = op("ScatterElements", elements, places.reshape(count), source.to(x.dtype).reshape(count))
    return elements.reshape([x.shape[axis] for axis in order]).permute(inverse(order))
