"""Convolutions, pools and resampling. The sizes of a window are constants, so Dynamo guards them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from pliant._torch.graph import Graph
from pliant._torch.onnx_graph import UnsupportedError, Value, op, where
from pliant._torch.ops.table import computed_in, decomposition, rule, rules
from pliant._torch.sizes import symbols_of


def _each(numbers: Any, rank: int) -> list[int]:
    """One number may stand for all the axes."""
    return [int(number) for number in numbers] * (rank // len(numbers))


def _window(rank: int, taps: Any, strides: Any, pads: Any) -> dict[str, list[int]]:
    return {"kernel_shape": _each(taps, rank), "strides": _each(strides or taps, rank), "pads": _each(pads, rank) * 2}


def _batched(rank: int, x: Value, function: Callable[[Value], list[Value]]) -> list[Value]:
    """PyTorch's pools also take a single image."""
    return function(x) if x.rank == rank + 2 else [y.squeeze(0) for y in function(x.unsqueeze(0))]


@rule("convolution")
def _convolution(g: Graph, out: torch.Tensor, x: Value, weight: Value, bias: Value | None, *settings: Any) -> Value:
    strides, pads, dilations, is_transposed, extra, groups = settings
    rank, shape = x.rank - 2, [int(size) for size in weight.shape]
    window = _window(rank, shape[2:], strides, pads) | {"dilations": _each(dilations, rank), "group": int(groups)}
    operands = x, weight.reshape(shape), bias and bias.to(x.dtype)
    if is_transposed:
        return op("ConvTranspose", *operands, output_padding=_each(extra, rank), **window)
    return op("Conv", *operands, **window)


def _max_pool(rank: int, g: Graph, outs: Any, x: Value, *settings: Any) -> list[Value]:
    taps, strides, pads, dilations, rounds_up = settings
    window = _window(rank, taps, strides, pads) | {"dilations": _each(dilations, rank), "ceil_mode": int(rounds_up)}
    maxima, places = _batched(rank, x, lambda x: g.node("MaxPool", [x], [x.dtype, torch.int64], **window))
    return [maxima, places % math.prod(x.shape[-rank:])]


def _average_pool(rank: int, g: Graph, out: torch.Tensor, x: Value, *settings: Any) -> Value:
    taps, strides, pads, rounds_up, counts_padding, divisor = settings
    window = _window(rank, taps, strides, pads)
    if not x.dtype.is_floating_point:
        raise UnsupportedError(f"on {x.dtype}")
    if divisor is None:
        rounding = {"ceil_mode": int(rounds_up), "count_include_pad": int(counts_padding)}
        return _batched(rank, x, lambda x: [op("AveragePool", x, **window, **rounding)])[0]
    # With more padding in place of the rounding, every window has the same count.
    window["pads"][rank:] = [pad + stride - 1 for pad, stride in zip(window["pads"], window["strides"], strict=False)]
    (means,) = _batched(rank, x, lambda x: [op("AveragePool", x, **window, count_include_pad=1)])
    sums = op("Slice", means, [0] * out.dim(), list(out.shape)) * math.prod(window["kernel_shape"])
    return op("Div", sums, divisor)


def _bins(g: Graph, size: Any, count: Any) -> tuple[Value, Value]:
    """The positions of an adaptive pool's windows, each as long as the longest can be, and where each one ends."""
    number = g.arange(count).unsqueeze(1)
    positions = number * size / count + g.arange(torch.sym_min(size // count + 2, size))
    return positions, ((number + 1) * size + (count - 1)) / count


@rule("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def _adaptive_average(g: Graph, out: torch.Tensor, x: Value, counts: list[Any]) -> Value:
    rank, sizes = len(counts), x.shape[-len(counts) :]
    if not symbols_of(*sizes, *counts) and all(n and size % n == 0 for size, n in zip(sizes, counts, strict=True)):
        taps = [size // count for size, count in zip(sizes, counts, strict=True)]
        return _average_pool(rank, g, out, x, taps, taps, [0], False, True, None)
    y = x.to(computed_in(x.dtype))
    for axis in range(x.rank - rank, x.rank):
        positions, ends = _bins(g, x.shape[axis], out.shape[axis])
        inside = (positions < ends).unsqueeze(*range(2, x.rank - axis + 1))
        total = where(inside, y.take(op("Min", positions, ends - 1), axis), 0).reduce("Sum", [axis + 1])
        y = total / inside.to(y.dtype).reduce("Sum", [1])
    return y


@rule("adaptive_max_pool2d adaptive_max_pool3d")
def _adaptive_maximum(g: Graph, outs: Any, x: Value, counts: list[Any]) -> list[Value]:
    image = x.shape[-len(counts) :]
    y, places = x, g.arange(math.prod(image)).reshape(image).expand(x.shape)
    # From the last axis, so that the first of equal elements wins.
    for axis in reversed(range(x.rank - len(counts), x.rank)):
        positions, ends = _bins(g, x.shape[axis], outs[0].shape[axis])
        y, places = (each.take(op("Min", positions, ends - 1), axis) for each in (y, places))
        (best,) = g.node("ArgMax", [y], [torch.int64], axis=axis + 1)
        places = op("GatherElements", places, best, axis=axis + 1).squeeze(axis + 1)
        y = y.reduce("Max", [axis + 1])
    return [y, places]


@rule("grid_sampler_2d grid_sampler_3d")
def _grid_sample(g: Graph, out: torch.Tensor, x: Value, grid: Value, mode: int, padding: int, aligns: bool) -> Value:
    how = {"mode": ("linear", "nearest", "cubic")[mode], "padding_mode": ("zeros", "border", "reflection")[padding]}
    return op("GridSample", x, grid, align_corners=int(aligns), **how)


def _cubic(distance: torch.Tensor) -> torch.Tensor:
    """Keys' kernel, with a slope of -0.5."""
    near, far = (1.5 * distance - 2.5) * distance * distance + 1, -0.5 * (distance - 1) * (distance - 2) ** 2
    return torch.where(distance < 1, near, far)


def _antialiased(kernel: Any, radius: int, x: torch.Tensor, counts: Any, aligns: bool, *factors: Any) -> torch.Tensor:
    if not x.is_floating_point():
        raise UnsupportedError(f"on {x.dtype}")
    y = x.to(computed_in(x.dtype))
    for axis in (-1, -2):
        size, count, factor = x.shape[axis], counts[axis], factors[axis]
        step = 1 / factor if factor else size / count
        if aligns:
            step = (size - 1) / (count - 1) if count > 1 else 0.0
        width = torch.sym_max(step, 1.0)
        centres = (torch.arange(count, dtype=y.dtype, device=y.device)[:, None] + 0.5) * step
        taps = torch.arange(2 * math.ceil(radius * width) + 1, device=y.device)
        positions = (centres - radius * width + 0.5).long().clamp(min=0) + taps
        is_used = positions < (centres + radius * width + 0.5).long().clamp(max=size)
        weights = kernel((positions - centres + 0.5).abs() / width).where(is_used, 0)
        rows = torch.ops.aten._unsafe_index(y.transpose(axis, -1), [None] * 3 + [positions.clamp(max=size - 1)])
        totals = weights.sum(1, True)
        y = (rows.where(is_used, 0) * (weights / totals.where(totals != 0, 1))).sum(-1).transpose(axis, -1)
    return y


decomposition("_upsample_bilinear2d_aa.default")(partial(_antialiased, lambda distance: (1 - distance).relu(), 1))
decomposition("_upsample_bicubic2d_aa.default")(partial(_antialiased, _cubic, 2))


@rule("im2col")
def _columns(g: Graph, out: torch.Tensor, x: Value, taps: Any, dilations: Any, pads: Any, strides: Any) -> Value:
    y = op("Pad", x, [*pads, *pads], None, [-2, -1])
    for axis in (1, 0):
        count = (x.shape[axis - 2] + 2 * pads[axis] - dilations[axis] * (taps[axis] - 1) - 1) // strides[axis] + 1
        positions = g.arange(taps[axis]).unsqueeze(1) * dilations[axis] + g.arange(count) * strides[axis]
        y = y.take(positions, x.rank - 2 + axis)
    first = x.rank - 2
    return y.permute([*range(first), first, first + 2, first + 1, first + 3]).reshape(list(out.shape))


@rule("col2im")
def _image(
    g: Graph, out: torch.Tensor, x: Value, size: Any, taps: Any, dilations: Any, pads: Any, strides: Any
) -> Value:
    window = {"dilations": _each(dilations, 2), "pads": _each(pads, 2) * 2, "strides": _each(strides, 2)}
    return _batched(1, x, lambda x: [op("Col2Im", x, size, taps, **window)])[0]


@rule("torchvision.nms")
def _suppress(g: Graph, out: torch.Tensor, boxes: Value, scores: Value, threshold: Any) -> Value:
    operands = [boxes.unsqueeze(0), scores.unsqueeze(0, 1), [boxes.shape[0]], g.number(threshold, torch.float32)]
    return g.node("NonMaxSuppression", operands, [torch.int64])[0].take(2, 1)


@rule("torchvision.roi_align")
def _align_regions(g: Graph, out: torch.Tensor, x: Value, regions: Value, *settings: Any) -> Value:
    scale, height, width, samples, is_aligned = settings
    how = {
        "coordinate_transformation_mode": "half_pixel" if is_aligned else "output_half_pixel",
        "sampling_ratio": max(int(samples), 0),
        "spatial_scale": float(scale),
    }
    corners, images = regions.take([1, 2, 3, 4], 1), regions.take(0, 1).to(torch.int64)
    return op("RoiAlign", x, corners, images, output_height=int(height), output_width=int(width), **how)


rules(
    {
        "max_pool2d_with_indices": partial(_max_pool, 2),
        "max_pool3d_with_indices": partial(_max_pool, 3),
        "avg_pool2d": partial(_average_pool, 2),
        "avg_pool3d": partial(_average_pool, 3),
    }
)
