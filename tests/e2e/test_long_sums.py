"""A long sum keeps its precision, whichever operator makes it."""

import numpy as np
import pytest

import pliant
from accelerators import TARGETS
from onnx_text import model

# One f32 that takes a million tenths in turn ends 1% too high.
TERMS, TERM = 1 << 20, np.float32(0.1)

SUMS = """
    along = ReduceSum(x, last)
    _columns = Reshape(x, columns)
    across = ReduceSum(_columns, first)
    _pairs = Reshape(x, pairs)
    both = ReduceSum(_pairs)
    _running = CumSum(x, one)
    running = Gather<axis = 1>(_running, minus_one)
    _flat = Transpose(ones)
    dot = MatMul(x, _flat)
    _rows = Transpose(_columns)
    _all = Reshape(ones, columns)
    product = MatMul(_rows, _all)
"""


@pytest.mark.parametrize("target", ["cpu", *TARGETS])
def test_reductions_scans_and_products(target):
    constants = {"first": [0], "last": [1], "one": 1, "minus_one": -1, "columns": [-1, 8], "pairs": [-1, 2]}
    compiled = pliant.compile(model("float[1, n] x, float[1, n] ones", SUMS, **constants), target=target)
    for count in (8, 8 * 4097, 8 * TERMS):
        outputs = compiled.run({"x": np.full((1, count), TERM), "ones": np.ones((1, count), np.float32)})
        for name, got in outputs.items():
            terms = count // 8 if name in ("across", "product") else count
            np.testing.assert_allclose(got, terms * float(TERM), rtol=2e-4, err_msg=f"{name} of {count}")


@pytest.mark.parametrize("target", ["cpu", *TARGETS])
def test_pools_and_convolutions(target):
    body = "pooled = AveragePool<kernel_shape = [1024, 1024]>(x) \n convolved = Conv(x, filter)"
    proto = model("float[1, 1, h, w] x, float[1, 1, 1024, 1024] filter", body)
    shape = (1, 1, 1024, 1024)
    outputs = pliant.compile(proto, target=target).run({"x": np.full(shape, TERM), "filter": np.ones(shape, "f")})
    np.testing.assert_allclose(outputs["pooled"], TERM, rtol=2e-4)
    np.testing.assert_allclose(outputs["convolved"], TERMS * float(TERM), rtol=2e-4)


@pytest.mark.parametrize("target", ["cpu", *TARGETS])
def test_attention_over_many_keys(target):
    body = "_k = Transpose(k) \n _scores = MatMul(q, _k) \n _weights = Softmax(_scores) \n y = MatMul(_weights, v)"
    compiled = pliant.compile(model("float[m, 4] q, float[n, 4] k, float[n, 4] v", body), target=target)
    keys = np.zeros((TERMS, 4), np.float32)
    keys[0] = 0.5  # The other weights are then fractions too.
    for queries in (1, 3):
        got = compiled.run({"q": np.ones((queries, 4), np.float32), "k": keys, "v": np.full((TERMS, 4), TERM)})["y"]
        np.testing.assert_allclose(got, TERM, rtol=5e-4)


def test_a_product_by_coded_weights():
    body = f"y = com.microsoft.MatMulNBits<K = {TERMS}, N = 1, bits = 4, block_size = 32>(x, codes, scales)"
    nines, scales = np.full((1, TERMS // 32, 16), 0x99, np.uint8), np.ones(TERMS // 32, np.float32)
    compiled = pliant.compile(model(f"float[1, {TERMS}] x", body, codes=nines, scales=scales))
    np.testing.assert_allclose(compiled.run({"x": np.full((1, TERMS), TERM)})["y"], TERMS * float(TERM), rtol=2e-4)
