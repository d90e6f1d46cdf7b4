"""Norms and variances of rows that are constant, or whose offset dwarfs their spread."""

import numpy as np
import pytest

import pliant
from accelerators import TARGETS
from onnx_text import assert_matches_reference, model, weights

# Each output normalises the last axis of x, with an epsilon of 1e-12.
NORMS = """
    layer = LayerNormalization<epsilon = 1e-12>(x, one)
    instance = InstanceNormalization<epsilon = 1e-12>(x, one, zero)
    group = GroupNormalization<num_groups = 1, epsilon = 1e-12>(x, one, zero)
    _channels = Transpose<perm = [1, 0, 2]>(x)
    _batch, _m, _v = BatchNormalization<training_mode = 1, epsilon = 1e-12>(_channels, ones, zeros, zeros, ones)
    batch = Transpose<perm = [1, 0, 2]>(_batch)

    _mean = ReduceMean(x, last)
    _centred = Sub(x, _mean)
    _squares = Pow(_centred, two)
    _variance = ReduceMean(_squares, last)
    _padded = Add(_variance, epsilon)
    _deviation = Sqrt(_padded)
    spelled = Div(_centred, _deviation)

    _raw = Mul(x, x)
    _moment = ReduceMean(_raw, last)
    _square = Pow(_mean, two)
    _difference = Sub(_moment, _square)
    _padded2 = Add(_difference, epsilon)
    _deviation2 = Sqrt(_padded2)
    moments = Div(_centred, _deviation2)
"""
LEVELS = np.float32([0, 0.1, 0.7, -1 / 3, 255, 12345.678, 1e-20, -3e17, 1e30, 3e38])
ROWS = len(LEVELS)


def normalised(x, axis=-1, epsilon=1e-12):
    x = x.astype(float)
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + epsilon)


def hard_rows(width):
    """Pairs of rows and their norms: constant ones, ones with an offset, and ones that start with an outlier."""
    shape = (ROWS, 1, width)
    yield np.broadcast_to(LEVELS[:, None, None], shape), np.zeros(shape)
    shifted = np.geomspace(1, 3e4, ROWS, dtype=np.float32)[:, None, None] + weights(*shape) / 50
    yield shifted, normalised(shifted)
    spiked = weights(*shape)
    spiked[..., 0] = 1e6
    yield spiked, normalised(spiked)


def assert_normalises(compiled, widths):
    for width in widths:
        for x, expected in hard_rows(width):
            for name, y in compiled.run({"x": np.ascontiguousarray(x)}).items():
                slack = 1e-4 if expected.any() else 0
                np.testing.assert_allclose(y, expected, rtol=slack, atol=slack, err_msg=f"{name} of {width}")


def norms(width):
    constants = {"one": [1.0], "zero": [0.0], "ones": np.ones(ROWS, np.float32), "zeros": np.zeros(ROWS, np.float32)}
    return model(f"float[{ROWS}, 1, {width}] x", NORMS, last=[-1], two=2, epsilon=1e-12, **constants)


@pytest.mark.parametrize("target", ["cpu", *TARGETS])
def test_every_norm_at_any_width(target):
    compiled = pliant.compile(norms("width"), target=target)
    assert_normalises(compiled, [1, 37, 768, 50_001])
    assert compiled.run({"x": np.ones((ROWS, 1, 0), np.float32)})["layer"].shape == (ROWS, 1, 0)


def test_fused_layers_and_a_sum_times_a_reciprocal():
    body = """
        _nothing = Mul(x, zero)
        skip = com.microsoft.SkipLayerNormalization(x, _nothing, ones)
        _table = Squeeze(x, middle)
        _blank = Mul(_table, zero)
        embedded, _lengths = com.microsoft.EmbedLayerNormalization(ids, "", _table, _blank, "", ones, zeros)
        _sum = ReduceSum(x, last)
        _mean = Mul(share, _sum)
        _centred = Sub(x, _mean)
        scaled = LayerNormalization<epsilon = 1e-12>(_centred, ones)
    """
    constants = {"ones": np.ones(100, np.float32), "zeros": np.zeros(100, np.float32), "zero": 0.0, "share": 0.01}
    proto = model("float[n, 1, 100] x", body, ids=np.int32(range(ROWS))[:, None], middle=[1], last=[-1], **constants)
    assert_normalises(pliant.compile(proto), [100])


def test_a_flat_image_after_a_convolution():
    body = """
        image = Conv(x, filter)
        group = GroupNormalization<num_groups = 2, epsilon = 1e-12>(image, ones, zeros)
        instance = InstanceNormalization<epsilon = 1e-12>(image, ones, zeros)
        whole = MeanVarianceNormalization(image)
    """
    constants = {"ones": np.ones(32, np.float32), "zeros": np.zeros(32, np.float32)}
    taps = np.repeat(weights(2, 1, 1, 1), 16, 0)
    compiled = pliant.compile(model("float[1, 1, h, w] x", body, filter=taps, **constants))
    for level in LEVELS[:-1]:
        _, *norms = compiled.run({"x": np.full((1, 1, 21, 35), level)}).values()
        assert not np.any(norms), level
    image, group, instance, whole = compiled.run({"x": 1000 + weights(1, 1, 21, 35) / 50}).values()
    for y in (group, instance, whole):
        np.testing.assert_allclose(y, normalised(image, (2, 3)), atol=1e-4)


def test_jax_norms():
    import jax  # The GPU kit runs this file's other tests without it.

    def norms(x):
        centred = x - x.mean(-1, keepdims=True)
        return centred * jax.lax.rsqrt(jax.numpy.var(x, -1, keepdims=True) + 1e-12), jax.nn.standardize(
            x, epsilon=1e-12
        )

    assert_normalises(pliant.from_jax(norms, weights(ROWS, 1, 5), shapes=f"{ROWS}, 1, width"), [37, 768])


def test_a_mean_that_is_also_read_stays_right_for_infinities():
    body = "mean = ReduceMean(x, last) \n centred = Sub(x, mean)"
    x = np.float32([[np.inf, 1, np.inf, 2], [5, -np.inf, 5, 5], [np.nan, 1, 1, 1], [0.1] * 4, [1001, 1002, 1003, 1006]])
    mean, centred = pliant.compile(model("float[n, m] x", body, last=[-1])).run({"x": x}).values()
    np.testing.assert_array_equal(mean, x.mean(-1, keepdims=True))
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(centred, x - mean)


def test_stored_statistics_with_a_large_mean():
    constants = {"one": [1.0], "shift": [0.3], "mean": [1000.1], "variance": [0.0]}
    proto = model("float[n, 1] x", "y = BatchNormalization(x, one, shift, mean, variance)", **constants)
    assert pliant.compile(proto).run({"x": np.float32([[1000.1]])})["y"] == np.float32(0.3)


def test_only_the_rows_that_are_read_are_normalised():
    body = "_h = MatMul(x, w) \n _all = LayerNormalization(_h, gain) \n y = Gather<axis = 1>(_all, first)"
    proto = model("float[b, n, 24] x", body, w=weights(24, 32), gain=weights(32), first=0)
    kernels = assert_matches_reference(proto, [{"b": 2, "n": 5}]).inspect()["kernels"]
    assert not any("n" in str(kernel["shape"]) for kernel in kernels)


def test_a_pivot_costs_no_kernel_and_keeps_the_signature_that_tuning_files_hold():
    body = "_rows = Gather(table, ids) \n y = LayerNormalization(_rows, gain)"
    proto = model("int64[n] ids", body, table=weights(9, 768), gain=weights(768))
    assert [kernel["signature"] for kernel in pliant.compile(proto).inspect()["kernels"]] == [
        "loops float32 ?x768x768 1b41c773ca5d"
    ]
