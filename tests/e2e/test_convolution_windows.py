"""Each output of a convolution depends on its own window alone, whichever algorithm computes it."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import pliant
from accelerators import TARGETS
from onnx_text import model, weights

CHANNELS = 24
FILTER = weights(33, CHANNELS, 3, 3)


def convolution(filter=FILTER, reader="y = Identity(_c)", **options):
    """The table leaves room in the artifact for every form of the filter."""
    body = f"_c = Conv<pads = [1, 1, 1, 1]>(x, filter) \n {reader} \n other = MatMul(z, table)"
    constants = {"filter": filter.astype(np.float32), "table": weights(256, 256), "zero": 0.0, "small": 1e-5}
    return pliant.compile(model(f"float[1, {CHANNELS}, h, w] x, float[1, 256] z", body, **constants), **options)


def uses_winograd(compiled):
    return "winograd" in str(compiled.inspect()["kernels"])


def run(compiled, x):
    return compiled.run({"x": x[None], "z": weights(1, 256)})["y"][0]


def plainly(x, filter=FILTER):
    windows = sliding_window_view(np.pad(x.astype(float), [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
    return np.einsum("chwyx,ocyx->ohw", windows, filter)


@pytest.fixture(scope="module", params=["cpu", "cpu:x86-64-v3"])
def winograd(request):
    compiled = convolution(target=request.param)
    assert uses_winograd(compiled)
    return compiled


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf, -1e30, 1e9])
@pytest.mark.parametrize("size", [(6, 6), (30, 41)])
def test_an_odd_pixel_stays_in_its_windows(winograd, odd, size):
    generator = np.random.default_rng(0)
    for _ in range(8):
        x = weights(CHANNELS, *size)
        x[tuple(generator.integers(x.shape))] = odd
        np.testing.assert_allclose(run(winograd, x), plainly(x), rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize("size", [(6, 6), (30, 41)])
def test_a_window_of_zeros_gives_zero(winograd, size):
    x = weights(CHANNELS, *size) * (np.random.default_rng(1).random(size) < 0.08)
    got, expected = run(winograd, x), plainly(x)
    np.testing.assert_array_equal(got == 0, expected == 0)
    np.testing.assert_allclose(got, expected, atol=2e-4)


@pytest.mark.parametrize(
    "filter",
    [
        np.ones(FILTER.shape) / 9,
        FILTER * [[1, 1, 1], [1, 0, 0], [0, 0, 0]],
        np.round(FILTER * 20),
        FILTER * np.eye(33, CHANNELS)[..., None, None],
    ],
    ids=["box", "masked", "integers", "one input each"],
)
def test_a_designed_filter_gives_exact_zeros(filter):
    compiled = convolution(filter)
    x = (np.random.default_rng(2).random((CHANNELS, 30, 41)) < 0.01).astype(np.float32)
    assert not uses_winograd(compiled)
    np.testing.assert_array_equal(run(compiled, x) == 0, plainly(x, filter) == 0)


@pytest.mark.parametrize(
    ("reader", "is_plain"),
    [
        ("y = Greater(_c, zero)", True),
        ("_r = Relu(_c) \n _m = ReduceMax(_r) \n y = Sqrt(_m)", True),
        ("y = Sign(_c)", True),
        ("y = Reciprocal(_c)", True),
        ("y = LeakyRelu(_c)", False),
        ("y = Elu(_c)", False),
        ("y = Mish(_c)", False),
        ("y = MeanVarianceNormalization(_c)", True),
        ("_s = Mul(_c, _c) \n _e = Add(_s, small) \n _r = Sqrt(_e) \n y = Div(_c, _r)", False),
    ],
)
def test_a_pruned_filter_keeps_winograd_unless_its_zeros_are_tested(reader, is_plain):
    assert uses_winograd(convolution(FILTER * (abs(FILTER) > 0.3), reader)) != is_plain


@pytest.mark.parametrize("target", ["cpu", *TARGETS])
@pytest.mark.parametrize(("taps", "strides"), [((3, 3), (2, 2)), ((1, 5), (2, 3)), ((4, 3), (2, 1))])
def test_a_transposed_convolution_spreads_a_pixel_over_its_taps_alone(taps, strides, target):
    filter, x = weights(4, 3, *taps), weights(1, 4, 5, 6)
    x[0, 1, 2, 3], x[0, 0, 4, 0] = np.nan, np.inf
    proto = model("float[1, 4, h, w] x", f"y = ConvTranspose<strides = {list(strides)}>(x, filter)", filter=filter)
    expected = np.zeros((3, 4 * strides[0] + taps[0], 5 * strides[1] + taps[1]))
    for row, column in np.ndindex(5, 6):
        top, left = row * strides[0], column * strides[1]
        expected[:, top : top + taps[0], left : left + taps[1]] += np.einsum(
            "c,coyx->oyx", x[0, :, row, column], filter
        )
    np.testing.assert_allclose(pliant.compile(proto, target=target).run({"x": x})["y"][0], expected, atol=1e-5)
