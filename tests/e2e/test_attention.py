"""Attention, however it is spelled, becomes one kernel that gives what the source graph gives."""

import numpy as np
import pytest

import pliant
from onnx_text import assert_matches_reference, model, random_feed, reference_session, sizes, weights

HEADS = "float[b, 2, s, 24] q, float[b, 2, t, 24] k, float[b, 2, t, 40] v"
RUNS = sizes("b s t", (1, 1, 1), (2, 7, 16), (1, 25, 49), (1, 1, 300), (2, 130, 130), (0, 3, 3), (1, 0, 3))
PRODUCT = "_kt = Transpose<perm = [0, 1, 3, 2]>(k) \n _qk = MatMul(q, _kt) \n _scaled = Mul(_qk, scale) \n"
SOFTMAX = "\n _p = Softmax(_scores) \n y = MatMul(_p, v)"
WITHOUT_NANS = "\n _p = Softmax(_scores) \n _nan = IsNaN(_p) \n _safe = Where(_nan, zero, _p) \n y = MatMul(_safe, v)"
CAUSAL = """
    _queries = Shape<start = 2, end = 3>(q)
    _keys = Shape<start = 2, end = 3>(k)
    _square = Concat<axis = 0>(_queries, _keys)
    _hidden = ConstantOfShape<value = float[1] {-1e35}>(_square)
    _mask = Trilu(_hidden, one)
    _scores = Add(_scaled, _mask)
"""
CONSTANTS = {"scale": 0.2, "zero": 0.0, "one": 1, "last": [-1], "lowest": -np.inf}


def kinds(compiled: pliant.Model) -> list[str]:
    return [kernel["name"].split("_")[0] for kernel in compiled.inspect()["kernels"]]


@pytest.mark.parametrize(
    "body",
    [
        "_scores = Identity(_scaled)" + SOFTMAX,
        "_scores = Tanh(_scaled)" + WITHOUT_NANS,
        CAUSAL + SOFTMAX,
        """
        _largest = ReduceMax(_scaled, last)
        _shifted = Sub(_scaled, _largest)
        _powers = Exp(_shifted)
        _sum = ReduceSum(_powers, last)
        _p = Div(_powers, _sum)
        y = MatMul(_p, v)
        """,
    ],
    ids=["plain", "capped", "causal", "written out"],
)
def test_one_kernel_and_no_workspace(body):
    compiled = assert_matches_reference(model(HEADS, PRODUCT + body, **CONSTANTS), RUNS)
    assert kinds(compiled) == ["attention"]
    assert compiled.inspect()["workspace_bytes"] == "0"


def masks(count):
    """Padding at either end, a sliding window, holes, and rows with no key at all."""
    query, key = np.ogrid[:count, :count]
    visible = [key < 70, key >= 50, abs(query - key) < 20, key // 32 % 2 == 0, (key <= query) & (key >= 40), key < 0]
    return np.stack([np.broadcast_to(each, (count, count)) for each in visible])[:, None]


@pytest.mark.parametrize("target", ["cpu", "cpu:x86-64-v3"])
@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(np.float32).min, -1e4])
@pytest.mark.parametrize("ending", [SOFTMAX, WITHOUT_NANS], ids=["plain", "without NaNs"])
def test_masked_keys_and_fully_masked_rows(ending, hidden, target):
    proto = model(HEADS + ", float[b, 1, s, t] mask", PRODUCT + "_scores = Add(_scaled, mask)" + ending, **CONSTANTS)
    feed = random_feed(proto, {"b": 6, "s": 150, "t": 150, "mask": np.where(masks(150), 0, hidden)})
    got, expected = pliant.compile(proto, target=target).run(feed)["y"], reference_session(proto).run(None, feed)[0]
    # Adding 1e4 leaves a score few digits, and the product's last bits then decide how it rounds.
    np.testing.assert_allclose(got, expected, atol=1e-3 if hidden == -1e4 else 1e-5)


def test_grouped_queries_with_a_cache_and_merged_projections():
    body = """
        _q0 = MatMul(x, wq)
        _k0 = MatMul(x, wk)
        _v0 = MatMul(x, wv)
        _q1 = Reshape(_q0, heads)
        _k1 = Reshape(_k0, heads)
        _v1 = Reshape(_v0, heads)
        _q2 = Transpose<perm = [0, 2, 1, 3]>(_q1)
        _k2 = Transpose<perm = [0, 2, 1, 3]>(_k1)
        _v2 = Transpose<perm = [0, 2, 1, 3]>(_v1)
        _front, _back = Split<axis = 3, num_outputs = 2>(_q2)
        _negated = Neg(_back)
        _turned = Concat<axis = 3>(_negated, _front)
        _q = Add(_q2, _turned)
        keys = Concat<axis = 2>(past_keys, _k2)
        values = Concat<axis = 2>(past_values, _v2)
        _k3 = Unsqueeze(keys, two)
        _v3 = Unsqueeze(values, two)
        _k4 = Expand(_k3, thrice)
        _v4 = Expand(_v3, thrice)
        _k = Reshape(_k4, six)
        _v = Reshape(_v4, six)
        _kt = Transpose<perm = [0, 1, 3, 2]>(_k)
        _scores = MatMul(_q, _kt)
        _p = Softmax(_scores)
        y = MatMul(_p, _v)
    """
    projections = {"wq": weights(20, 192) / 9, "wk": weights(20, 64) / 9, "wv": weights(20, 64)}
    shapes = {"heads": [1, 0, -1, 32], "two": [2], "thrice": [1, 1, 3, 1, 1], "six": [1, 6, -1, 32]}
    inputs = "float[1, s, 20] x, float[1, 2, past, 32] past_keys, float[1, 2, past, 32] past_values"
    runs = sizes("s past", (1, 0), (1, 77), (30, 0), (9, 40))
    compiled = assert_matches_reference(model(inputs, body, **projections, **shapes), runs)
    assert kinds(compiled) == ["matmul", "map", "map", "attention"]


def test_weights_that_are_also_an_output_are_stored():
    body = PRODUCT + "p = Softmax(_scaled) \n y = MatMul(p, v)"
    assert "attention" not in kinds(assert_matches_reference(model(HEADS, body, **CONSTANTS), RUNS[:4]))


def test_scores_that_are_also_an_output_are_read_from_memory():
    body = PRODUCT + "scores = Neg(_scaled) \n _p = Softmax(scores) \n y = MatMul(_p, v)"
    assert kinds(assert_matches_reference(model(HEADS, body, **CONSTANTS), RUNS[:4])) == ["matmul", "attention"]


def test_a_softmax_over_the_queries_is_not_attention():
    body = PRODUCT + "_p = Softmax<axis = 2>(_scaled) \n y = MatMul(_p, v)"
    assert "attention" not in kinds(assert_matches_reference(model(HEADS, body, **CONSTANTS), RUNS[:4]))


def test_no_keys_give_zeros():
    proto = model(HEADS, PRODUCT + "_scores = Identity(_scaled)" + SOFTMAX, **CONSTANTS)
    y = pliant.compile(proto).run(random_feed(proto, {"b": 1, "s": 3, "t": 0}))["y"]
    np.testing.assert_array_equal(y, np.zeros((1, 2, 3, 40)))


def test_only_the_token_that_is_read_is_computed():
    body = """
        _q = MatMul(x, w)
        _xt = Transpose<perm = [0, 2, 1]>(x)
        _scores = MatMul(_q, _xt)
        _p = Softmax(_scores)
        _mixed = MatMul(_p, x)
        _sum = Add(_mixed, x)
        _normal = LayerNormalization(_sum, gain)
        _hidden = MatMul(_normal, w)
        y = Gather<axis = 1>(_hidden, one)
    """
    proto = model("float[b, s, 16] x", body, w=weights(16, 16) / 9, gain=weights(16), one=1)
    compiled = assert_matches_reference(proto, sizes("b s", (1, 2), (3, 40)))
    assert not any("s" in str(kernel["shape"]) for kernel in compiled.inspect()["kernels"])
    with pytest.raises(pliant.InputError, match="node 'y'"):
        compiled.run(random_feed(proto, {"b": 1, "s": 1}))
