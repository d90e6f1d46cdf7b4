"""Matmuls and convolutions large enough to need several passes, row blocks and threads, on each vector width."""

import numpy as np
import pytest

import pliant
from onnx_text import model, random_feed, reference_session, sizes, weights

ROW_COUNTS = sizes("m", *((m,) for m in (0, 1, 2, 5, 6, 7, 13, 14, 15, 29, 601)))
IMAGES = sizes("n h w", (1, 1, 1), (1, 7, 7), (2, 9, 20), (1, 33, 30))


def convolution(attributes, channels, *filter_shape):
    body = f"_c = Conv<{attributes}>(x, filter, bias) \n y = Relu(_c)"
    constants = {"filter": weights(*filter_shape), "bias": weights(filter_shape[0])}
    return model(f"float[n, {channels}, h, w] x", body, **constants), IMAGES


def gated(depth, columns):
    body = "_g = Gemm(x, gate, bias) \n _u = MatMul(x, up) \n _t = Tanh(_g) \n y = Mul(_u, _t)"
    constants = {"gate": weights(depth, columns) / depth, "up": -weights(columns, depth).T, "bias": weights(columns)}
    return model(f"float[m, {depth}] x", body, **constants), ROW_COUNTS


CASES = {
    "gated": gated(40, 150),
    "deep gated": gated(2500, 70),
    "deep": (model("float[m, 2500] x", "y = MatMul(x, w)", w=weights(2500, 200)), ROW_COUNTS),
    "narrow": (model("float[m, 33] x", "y = MatMul(x, w)", w=weights(33, 1)), ROW_COUNTS),
    "transposed": (model("float[50, m] x", "y = Gemm<transA = 1, transB = 1>(x, w)", w=weights(90, 50)), ROW_COUNTS),
    "activations": (
        model("float[2, m, k] a, float[2, k, n] b", "y = MatMul(a, b)"),
        sizes("m k n", (1, 1, 1), (7, 0, 3), (9, 2100, 70), (300, 17, 129), (600, 1100, 530)),
    ),
    "transposed activations": (
        model("float[2, m, k] a, float[2, n, k] b", "_t = Transpose<perm = [0, 2, 1]>(b) \n y = MatMul(a, _t)"),
        sizes("m k n", (1, 1, 1), (7, 0, 3), (9, 2100, 70), (300, 17, 129), (600, 1100, 530)),
    ),
    "3x3": convolution("pads = [1, 1, 1, 1]", 160, 72, 160, 3, 3),
    "stem": convolution("pads = [3, 3, 3, 3], strides = [2, 2]", 3, 20, 3, 7, 7),
    "pointwise": convolution("strides = [2, 2]", 40, 24, 40, 1, 1),
    "grouped": convolution("pads = [2, 0, 2, 2], dilations = [2, 1], group = 3", 30, 51, 10, 3, 3),
    "depthwise": convolution("pads = [1, 1, 1, 1], group = 40", 40, 40, 1, 3, 3),
    "strided depthwise": convolution("pads = [2, 2, 2, 2], strides = [2, 2], group = 19", 19, 19, 1, 5, 5),
}


@pytest.mark.parametrize("target", ["cpu", "cpu:x86-64-v3"])
@pytest.mark.parametrize("case", CASES)
def test_right_and_the_same_bits_at_any_thread_count(case, target, tmp_path):
    proto, runs = CASES[case]
    pliant.compile(proto, target=target).save(tmp_path / "model.pliant")
    alone, shared = (pliant.load(tmp_path / "model.pliant", threads=threads) for threads in (1, 3))
    reference = reference_session(proto)
    for given in runs:
        feed = random_feed(proto, given)
        got, expected = alone.run(feed)["y"], reference.run(None, feed)[0]
        assert got.shape == expected.shape
        np.testing.assert_allclose(got, expected, atol=2e-5 * np.abs(expected).max(initial=1), err_msg=str(given))
        np.testing.assert_array_equal(shared.run(feed)["y"], got)


def test_a_nan_stays_in_its_own_row():
    x = weights(9, 40)
    x[4, 7] = np.nan
    y = pliant.compile(model("float[m, 40] x", "y = MatMul(x, w)", w=weights(40, 70))).run({"x": x})["y"]
    np.testing.assert_array_equal(np.isnan(y).any(axis=1), np.arange(9) == 4)


def test_weights_of_float16_are_paired_too():
    constants = {name: (weights(64, size)[:, :48] / 8).astype(np.float16) for name, size in (("gate", 48), ("up", 49))}
    proto = model("float16[n, 64] x", "_g = MatMul(x, gate) \n _u = MatMul(x, up) \n y = Mul(_g, _u)", **constants)
    compiled, x = pliant.compile(proto), weights(5, 64).astype(np.float16)
    assert sum(each["name"].startswith("matmul") for each in compiled.inspect()["kernels"]) == 1
    expected = (x.astype(float) @ constants["gate"]) * (x.astype(float) @ constants["up"])
    np.testing.assert_allclose(compiled.run({"x": x})["y"], expected, rtol=2e-3, atol=1e-5)


def test_pixels_that_are_left_over_get_the_same_bits(tmp_path):
    """They go through code that the kernels share, and in a longer input the same pixels lie in whole tiles."""
    body = "y = Conv<pads = [4, 0]>(x, short) \n z = Conv<pads = [12, 0], dilations = [2]>(x, long)"
    proto = model("float[1, 256, n] x", body, short=weights(64, 256, 5), long=weights(64, 256, 7))
    compiled, x = pliant.compile(proto, dump_ir=tmp_path), weights(1, 256, 120)
    code = (tmp_path / "4-kernel.mlir").read_text()
    assert 0 < code.count("func.func private @short_tiles") < code.count("call @short_tiles")
    whole = compiled.run({"x": x})
    for length in range(97, 105):
        for name, got in compiled.run({"x": x[..., :length].copy()}).items():
            np.testing.assert_array_equal(got, whole[name][..., :length])
