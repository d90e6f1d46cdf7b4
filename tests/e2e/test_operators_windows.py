"""Convolutions, pools and Resize."""

import numpy as np
import pytest

import pliant
from onnx_text import assert_matches_reference, model, sizes, weights

IMAGES = sizes("n h w", (1, 5, 5), (2, 8, 13), (1, 7, 6))


def test_convolutions():
    body = """
        plain = Conv(x, full, bias)
        padded = Conv<pads = [1, 0, 2, 1], strides = [2, 1]>(x, full)
        dilated = Conv<dilations = [2, 1], kernel_shape = [3, 2]>(x, full)
        upper = Conv<auto_pad = "SAME_UPPER", strides = [2, 3]>(x, full)
        lower = Conv<auto_pad = "SAME_LOWER">(x, full)
        grouped = Conv<group = 2>(x, half, bias)
        depthwise = Conv<group = 4, pads = [1, 1, 1, 1]>(x, single)
    """
    filters = {
        "full": weights(6, 4, 3, 2),
        "half": weights(6, 2, 1, 3),
        "single": weights(4, 1, 3, 3),
        "bias": weights(6),
    }
    compiled = assert_matches_reference(
        model("float[n, 4, h, w] x", body, **filters), [*IMAGES, {"n": 0, "h": 5, "w": 5}]
    )
    with pytest.raises(pliant.InputError, match=r"Conv \(node 'plain'\): a window of 3 does not fit in axis 2"):
        compiled.run({"x": weights(1, 4, 2, 5)})


def test_convolutions_of_other_ranks_and_dynamic_channels():
    body = """
        line = Conv<pads = [2, 0]>(x, short)
        volume = Conv<strides = [1, 2, 1], pads = [1, 1, 1, 1, 1, 1]>(y, cube)
    """
    proto = model("float[n, c, h] x, float[n, c, h, w, 2] y", body, short=weights(5, 3, 3), cube=weights(2, 3, 2, 3, 3))
    compiled = assert_matches_reference(proto, sizes("n c h w", (2, 3, 9, 4), (1, 3, 1, 1)))
    with pytest.raises(pliant.InputError, match=r"has shape \[1, 2, 4\], but must have shape \[1, 3, 4\]"):
        compiled.run({"x": weights(1, 2, 4), "y": weights(1, 2, 4, 4, 2)})


def test_transposed_convolutions():
    body = """
        plain = ConvTranspose(x, filter)
        strided = ConvTranspose<strides = [2, 3], pads = [1, 0, 0, 1], output_padding = [1, 0]>(x, filter)
        cropped = ConvTranspose<strides = [2, 2], pads = [3, 3, 0, 0]>(x, filter)
        grouped = ConvTranspose<group = 2, dilations = [2, 1]>(x, filter, bias)
        same = ConvTranspose<strides = [2, 2], auto_pad = "SAME_UPPER">(x, filter)
    """
    assert_matches_reference(model("float[n, 4, h, w] x", body, filter=weights(4, 3, 3, 2), bias=weights(6)), IMAGES)


@pytest.mark.parametrize("pool", ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad = 1, ", "LpPool<"])
def test_pools(pool):
    forms = [
        "kernel_shape = [2, 2]",
        "kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 1]",
        "kernel_shape = [2, 3], strides = [2, 3], pads = [1, 1, 1, 1], ceil_mode = 1",
        "kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1",
        "kernel_shape = [2, 2], dilations = [2, 3]",
        'kernel_shape = [3, 2], strides = [2, 2], auto_pad = "SAME_LOWER"',
    ]
    body = "\n".join(f"y{i} = {pool}{form}>(x)" for i, form in enumerate(forms))
    assert_matches_reference(model("float[n, 2, h, w] x", body, opset=22), IMAGES)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(mode):
    transforms = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
    start = f'Resize<mode = "{mode}", coordinate_transformation_mode = '
    body = "\n".join(f'{name} = {start}"{name}">(x, , exact)' for name in transforms)
    body += f"""
        rounded = Resize<mode = "{mode}", nearest_mode = "floor">(x, , inexact)
        sized = Resize<mode = "{mode}", nearest_mode = "round_prefer_ceil", axes = [2, 3]>(x, , , size)
    """
    if mode != "nearest":
        body += f'smooth = Resize<mode = "{mode}", antialias = 1, exclude_outside = 1>(x, , exact)'
    proto = model("float[n, 2, h, w] x", body, exact=[1, 1, 1.75, 0.5], inexact=[1, 1, 0.7, 2.1], size=[3, 9])
    assert_matches_reference(proto, IMAGES)


def test_resize_by_scales_from_data():
    proto = model("float[n, 1, h, w] x, float[4] scales", 'y = Resize<mode = "linear">(x, , scales)')
    compiled = assert_matches_reference(proto, [{**image, "scales": [1, 1, 0.6, 2]} for image in IMAGES])
    for scale in (-1, np.nan, 1e30):
        with pytest.raises(pliant.InputError, match=r"Resize \(node 'y'\)"):
            compiled.run({"x": weights(1, 1, 2, 2), "scales": np.float32([1, 1, 1, scale])})


@pytest.mark.parametrize(("opset", "operator", "scale"), [(9, "Upsample", 2.5), (10, "Resize", 0.6)])
def test_resize_before_it_had_coordinate_modes(opset, operator, scale):
    body = f"""
        blocky = {operator}(x, scales)
        smooth = {operator}<mode = "linear">(x, scales)
    """
    assert_matches_reference(model("float[n, 2, h, w] x", body, opset=opset, scales=[1, 1, 2, scale]), IMAGES)
