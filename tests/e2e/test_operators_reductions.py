"""Reductions, norms and matrix products."""

import math
from fractions import Fraction

import numpy as np
import pytest

import pliant
from onnx_text import assert_matches_reference, assert_same, model, sizes, weights

SHAPES = sizes("a b", (2, 5), (1, 1), (3, 37))


def test_reductions():
    kinds = ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"]
    body = "\n".join(f"{kind}_rows = Reduce{kind}<keepdims = 0>(x, middle)" for kind in kinds)
    body += """
        all = ReduceSum(x)
        same = ReduceSum<noop_with_empty_axes = 1>(x)
        outer = ReduceMax(x, ends)
        log = ReduceLogSum(L1_rows, middle)
        _positive = Greater(x, all)
        any = ReduceMax(_positive, middle)
    """
    assert_matches_reference(model("float[a, b, 3] x", body, middle=[1], ends=[-1, 0]), SHAPES)


def test_reductions_over_nothing():
    kinds = {"Sum": 0, "Prod": 1, "Max": -np.inf, "Min": np.inf, "L2": 0, "LogSumExp": -np.inf}
    body = "\n".join(f"{kind}_ = Reduce{kind}<keepdims = 0>(x, axes)" for kind in kinds)
    outputs = pliant.compile(model("float[n, 2] x", body, axes=[0])).run({"x": np.ones((0, 2), np.float32)})
    for kind, identity in kinds.items():
        assert_same(outputs[f"{kind}_"], np.full(2, identity, np.float32), kind)


def test_positions_of_extremes_and_running_sums():
    body = """
        first = ArgMax<axis = 1>(x)
        last = ArgMin<axis = -1, select_last_index = 1, keepdims = 0>(x)
        mean = ReduceMean(x)
        running = CumSum(x, one)
        remaining = CumSum<exclusive = 1, reverse = 1>(x, one)
        _real = Cast<to = 1>(x)
        peak = Hardmax(_real)
    """
    assert_matches_reference(model("int32[a, b] x", body, one=1), SHAPES)


@pytest.mark.parametrize("kind", ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])
def test_the_mean_of_integers_is_exact_though_their_sum_would_wrap(kind):
    compiled = pliant.compile(model(f"{kind}[a, b] x", "y = ReduceMean<keepdims = 0>(x, last)", last=[-1]))
    least, most = np.iinfo(kind).min, np.iinfo(kind).max
    spans = [(least, most), (most - 3, most), (least, least + 3), (most, most), (least, least), (max(least, -3), 2)]
    for length in (1, 3, 256, 70_001):
        x = np.stack([np.random.default_rng(length).integers(*span, length, kind, endpoint=True) for span in spans])
        assert compiled.run({"x": x})["y"].tolist() == [int(Fraction(sum(row), length)) for row in x.tolist()]


def test_norms_of_integers_keep_their_low_bits():
    body = "l2 = ReduceL2<keepdims = 0>(x, last) \n smooth = ReduceLogSumExp<keepdims = 0>(x, last)"
    large = 2**55 + 1
    x = [[large, 0, 0], [-large] * 3, [2 * 30001**2, 2 * 30001, 0], [3, 4, 0], [0, 0, 0], [-5, -900, -900]]
    l2, smooth = pliant.compile(model("int64[a, b] x", body, last=[-1])).run({"x": np.int64(x)}).values()
    assert l2.tolist() == [math.isqrt(sum(each**2 for each in row)) for row in x]
    assert smooth.tolist() == [large, 2 - large, 2 * 30001**2, 4, 1, -5]


def test_softmax_and_norms():
    body = """
        shares = Softmax(x)
        across = Softmax<axis = 1>(x)
        logs = LogSoftmax<axis = 0>(x)
        layer, mean, inverse = LayerNormalization(x, gain, shift)
        plane = LayerNormalization<axis = 1, epsilon = 0.01>(x, gain)
        rms = RMSNormalization(x, gain)
        unit = LpNormalization(x)
    """
    proto = model("float[a, b, 24] x", body, opset=23, gain=weights(24), shift=weights(24) + 1)
    assert_matches_reference(proto, [*SHAPES, {"a": 0, "b": 3}])


def test_norms_over_channels():
    body = """
        batch = BatchNormalization(x, gain, shift, shift, variance)
        instance = InstanceNormalization<epsilon = 0.01>(x, gain, shift)
        group = GroupNormalization<num_groups = 2>(x, gain, shift)
        local = LRN<size = 3, alpha = 0.5>(x)
        average = GlobalAveragePool(x)
        peak = GlobalMaxPool(x)
    """
    proto = model("float[a, 6, b, 3] x", body, gain=weights(6), shift=weights(6) + 1, variance=weights(6) ** 2)
    assert_matches_reference(proto, SHAPES)


def test_matrix_products():
    body = """
        dense = MatMul(x, w)
        batched = MatMul(x, y)
        column = MatMul(x, v)
        row = MatMul(v, y)
        dot = MatMul(v, v)
        _rows = Flatten<axis = 2>(x)
        affine = Gemm(_rows, w, bias)
        scaled = Gemm<transA = 1, transB = 1, alpha = 0.5, beta = -2.0>(w, _rows, one)
    """
    proto = model("float[a, m, k] x, float[b, k, n] y, float[k] v", body, w=weights(7, 40), bias=weights(40), one=[1.0])
    runs = sizes("a b m k n", (2, 2, 5, 7, 3), (1, 3, 1, 7, 1), (3, 1, 19, 7, 20), (2, 2, 0, 7, 4))
    compiled = assert_matches_reference(proto, runs)
    with pytest.raises(pliant.InputError, match=r"MatMul \(node 'dense'\): cannot multiply \[1, 1, 6\] by \[7, 40\]"):
        compiled.run({"x": weights(1, 1, 6), "y": weights(1, 6, 1), "v": weights(6)})


def test_einsum():
    equations = {
        "bij,bjk->bik": "xy",
        "...ij, ...jk": "xy",
        "bij,bjk,bkl->lb": "xyy",
        "bjj->bj": "y",
        "...jj": "y",
        "bij->ji": "x",
        "bij,ckl->ck": "xy",
    }
    body = "\n".join(f'z{i} = Einsum<equation = "{e}">({", ".join(v)})' for i, (e, v) in enumerate(equations.items()))
    compiled = pliant.compile(model("float[b, i, j] x, float[b, j, j] y", body))
    for b, i, j in ((2, 3, 4), (1, 1, 1), (2, 3, 0)):
        feed = {"x": weights(b, i, j), "y": weights(b, j, j)}
        for got, (equation, names) in zip(compiled.run(feed).values(), equations.items(), strict=True):
            assert_same(got, np.einsum(equation, *(feed[name] for name in names)), equation)
