"""Scatters, sorting, and reading images at coordinates that are data."""

import numpy as np
import pytest

import pliant
from onnx_text import assert_matches_reference, assert_same, model, sizes, weights


def test_scatters():
    body = """
        added = ScatterElements<reduction = "add">(x, at, updates)
        peaks = ScatterElements<reduction = "max">(x, at, updates)
        _rows = Gather<axis = 1>(at, zero)
        multiplied = ScatterND<reduction = "mul">(x, _rows, updates)
    """
    proto = model("float[10, m] x, int64[n, m] at, float[n, m] updates", body, zero=[0])
    compiled = assert_matches_reference(proto, sizes("n m", (1, 1), (7, 19), (40, 3)))
    with pytest.raises(pliant.InputError, match="index 10 is out of range"):
        compiled.run({"x": weights(10, 1), "at": np.int64([[10]]), "updates": weights(1, 1)})


def test_the_mean_of_scattered_integers_is_exact():
    body = 'y = ScatterElements<reduction = "mean">(x, at, updates)'
    compiled = pliant.compile(model("int64[2] x, int64[n] at, int64[n] updates", body, opset=29))
    feed = {"x": np.int64([2**63 - 1, -1]), "at": np.int64([0, 0, 1]), "updates": np.int64([2**63 - 2, 2**63 - 3, -2])}
    assert_same(compiled.run(feed)["y"], np.int64([2**63 - 2, -2]))


def test_top_k_and_unique():
    body = """
        best, places = TopK<axis = 0>(x, k)
        least, where = TopK<axis = 0, largest = 0>(whole, k)
        values, firsts, inverse, counts = Unique(whole)
        _signs = Sign(whole)
        rows, firsts2, inverse2, counts2 = Unique<axis = 0, sorted = 0>(_signs)
    """
    runs = sizes("n m k", (1, 1, [1]), (5, 2, [0]), (300, 3, [17]), (64, 1, [64]))
    compiled = assert_matches_reference(model("float[n, m] x, int64[n, m] whole, int64[1] k", body), runs)
    with pytest.raises(pliant.InputError, match="cannot take 3 elements"):
        compiled.run({"x": weights(2, 1), "whole": np.int64([[1], [2]]), "k": np.int64([3])})


def test_non_max_suppression():
    body = """
        kept = NonMaxSuppression(boxes, scores, most, overlap, floor)
        _sizes = Abs(boxes)
        centred = NonMaxSuppression<center_point_box = 1>(_sizes, scores, most, overlap)
    """
    inputs = "float[b, n, 4] boxes, float[b, c, n] scores, int64[1] most, float[1] floor"
    runs = sizes(
        "b c n most floor",
        (1, 1, 1, [5], [-9]),
        (2, 3, 200, [12], [0]),
        (1, 2, 50, [2**62], [0.5]),
        (1, 2, 9, [4], [99]),
        (1, 1, 0, [4], [0]),
    )
    assert_matches_reference(model(inputs, body, overlap=[0.2]), runs)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample(padding):
    body = "\n".join(
        f'{mode}{aligned} = GridSample<mode = "{mode}", padding_mode = "{padding}", align_corners = {aligned}>(x, grid)'
        for mode in ("linear", "nearest", "cubic")
        for aligned in (0, 1)
    )
    assert_matches_reference(
        model("float[b, c, h, w] x, float[b, n, 5, 2] grid", body),
        sizes("b c h w n", (1, 1, 2, 3, 4), (2, 18, 7, 9, 6)),
    )


def test_regions():
    body = """
        _near = Abs(corner)
        _far = Abs(extent)
        _end = Add(_near, _far)
        _unit = Concat<axis = 1>(_near, _end)
        _regions = Mul(_unit, four)
        fixed = RoiAlign<output_height = 2, output_width = 3, sampling_ratio = 2>(x, _regions, items)
        adaptive = RoiAlign<output_height = 3, output_width = 2, spatial_scale = 0.5>(x, _regions, items)
        old = RoiAlign<mode = "max", coordinate_transformation_mode = "output_half_pixel">(x, _regions, items)
        _float = Cast<to = 1>(items)
        _column = Unsqueeze(_float, one)
        _listed = Concat<axis = 1>(_column, _regions)
        pooled = MaxRoiPool<pooled_shape = [2, 2]>(x, _listed)
    """
    inputs = "float[2, c, h, w] x, float[n, 2] corner, float[n, 2] extent, int64[n] items"
    runs = sizes("c h w n items", (3, 9, 12, 4, [0, 1, 1, 0]), (17, 4, 3, 1, [1]), (2, 5, 5, 0, []))
    assert_matches_reference(model(inputs, body, four=4.0, one=[1]), runs)


def test_deformable_convolution():
    body = "y = DeformConv<pads = [1, 0, 1, 1], group = 2, offset_group = 3>(x, filter, offsets, bias, mask)"
    inputs = "float[b, 6, h, w] x, float[b, 36, h, w] offsets, float[b, 18, h, w] mask"
    assert_matches_reference(
        model(inputs, body, filter=weights(4, 3, 3, 2), bias=weights(4)), sizes("b h w", (1, 1, 1), (2, 6, 9))
    )


def test_pooling_and_back():
    body = """
        peaks, at = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        spread = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(peaks, at)
        padded, column_major = MaxPool<kernel_shape = [3, 2], pads = [1, 1, 1, 0], storage_order = 1>(x)
    """
    assert_matches_reference(model("float[b, 3, h, w] x", body), sizes("b h w", (1, 2, 2), (2, 6, 10)))
