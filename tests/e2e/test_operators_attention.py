"""Attention as one operator, and the fused operators of ONNX Runtime's optimisers."""

import numpy as np
import pytest

import pliant
from onnx_text import assert_matches_reference, assert_same, model, random_feed, sizes, weights

SHAPES = sizes("b n past", (1, 1, 5), (2, 7, 0), (3, 19, 20))
ANGLES = {"cos": np.cos(weights(64, 8)), "sin": np.sin(weights(64, 8))}


def with_total(runs):
    return [run | {"total": run["n"] + run["past"]} for run in runs]


def test_attention():
    inputs = """float[b, n, 32] q, float[b, n, 16] k, float[b, n, 16] v, float[b, 2, past, 8] pk,
                float[b, 2, past, 8] pv, float[n, total] bias"""
    heads = "q_num_heads = 4, kv_num_heads = 2"
    body = f"""
        plain = Attention<{heads}, is_causal = 1>(q, k, v)
        cached, keys, values = Attention<{heads}, is_causal = 1, scale = 0.2>(q, k, v, "", pk, pv)
        capped, k2, v2, weights = Attention<{heads}, softcap = 2.0, qk_matmul_output_mode = 3>(q, k, v, bias, pk, pv)
    """
    assert_matches_reference(model(inputs, body, opset=23), with_total(SHAPES))


def test_masked_attention_stores_no_scores_and_hides_no_nan():
    body = "y = Attention<is_causal = 1>(q, q, q, mask)"
    compiled = pliant.compile(model("float[1, 2, n, 8] q, bool[1, 1, 1, n] mask", body, opset=23))
    assert "n*n" not in compiled.inspect()["workspace_bytes"]
    q = weights(1, 2, 3, 8)
    q[0, 1, 2, 0] = np.nan
    y = compiled.run({"q": q, "mask": np.array([[[[False, True, True]]]])})["y"]
    assert not y[0, :, 0].any()
    assert_same(y[0, 0, 1], q[0, 0, 1])
    assert np.isnan(y[0, 1, 2]).all()


def test_rotary_embeddings():
    body = """
        ids = Abs(raw)
        halves = RotaryEmbedding<num_heads = 2>(x, cos, sin, ids)
        pairs = RotaryEmbedding<interleaved = 1, rotary_embedding_dim = 16>(heads, cos, sin, ids)
        ms = com.microsoft.RotaryEmbedding<interleaved = 1>(x, ids, cos, sin)
        partial = com.microsoft.RotaryEmbedding<num_heads = 3, rotary_embedding_dim = 16>(heads, start, cos, sin)
    """
    inputs = "float[b, n, 32] x, float[b, 3, n, 24] heads, int64[b, n] raw"
    assert_matches_reference(model(inputs, body, opset=23, start=[5], **ANGLES), SHAPES)


def test_fused_attention():
    inputs = "float[b, n, 16] x, int32[b, total] raw, float[2, b, 2, past, 8] cache, float[1, 2, n, total] bias"
    body = """
        _positive = Greater(raw, least)
        _mask = Cast<to = 6>(_positive)
        _lengths = ReduceSum<keepdims = 0>(_mask, one)
        plain = com.microsoft.Attention<num_heads = 2, qkv_hidden_sizes = [8, 8, 32]>(x, w, c)
        causal = com.microsoft.Attention<num_heads = 2, unidirectional = 1, scale = 0.1>(x, w, c)
        masked, present = com.microsoft.Attention<num_heads = 2>(x, w, c, _mask, cache)
        cut, again = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(x, w, c, _lengths, cache)
        _pk = Gather(cache, zero)
        _negated = Neg(x)
        multi, keys, values = com.microsoft.MultiHeadAttention<num_heads = 2>(x, _negated, x, c, _mask, bias, _pk, _pk)
        ahead, k2, v2 = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(
            x, x, x, "", "", "", _pk, _pk)
    """
    constants = {"w": weights(16, 48) / 4, "c": weights(48), "least": np.int32(-8), "one": [1], "zero": 0}
    assert_matches_reference(model(inputs, body, **constants), with_total(SHAPES))


@pytest.mark.parametrize(
    "settings",
    [
        "",
        ", do_rotary = 1",
        ", do_rotary = 1, rotary_interleaved = 1, softcap = 3.0",
        ", local_window_size = 3, smooth_softmax = -1, qk_output = 0",
    ],
)
def test_group_query_attention(settings):
    inputs = """float[b, n, 64] q, float[b, n, 32] k, float[b, n, 32] v, float[b, 2, past, 16] pk,
                float[b, 2, past, 16] pv, int32[b] last, int32 total"""
    node = f"com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2{settings}>"
    body = f"""
        y, keys, values = {node}(q, k, v, pk, pv, last, total, cos, sin)
        _all = Concat<axis = 2>(q, k, v)
        packed, k2, v2 = {node}(_all, "", "", pk, pv, last, total, cos, sin)
    """
    runs = sizes(
        "b n past last total", (2, 6, 0, [5, 5], 6), (2, 1, 9, [9, 4], 10), (1, 4, 7, [10], 11), (1, 1, 20, [6], 7)
    )
    assert_matches_reference(model(inputs, body, **ANGLES), runs)


def test_a_first_prompt_counts_up_from_its_first_position_id():
    inputs = """float[b, n, 32] q, float[b, n, 16] k, float[b, 1, past, 16] pk, int32[b] last, int32 total,
                int64[b, n] ids"""
    body = """y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1, do_rotary = 1>(
                  q, k, k, pk, pk, last, total, cos, sin, ids)"""
    runs = sizes(
        "b n past last total ids",
        (2, 3, 0, [2, 2], 3, [[7, 1, 30], [2, 2, 9]]),
        (2, 1, 0, [0, 0], 1, [[5], [11]]),
        (2, 1, 4, [4, 4], 5, [[5], [11]]),
        (1, 3, 4, [6], 7, [[7, 1, 30]]),
    )
    assert_matches_reference(model(inputs, body, **ANGLES), runs)


def test_fused_layers():
    body = """
        normed, "", "", sum = com.microsoft.SkipLayerNormalization<epsilon = 1e-5>(x, skip, scale, shift, shift)
        rms, "", "", sum2 = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 1e-5>(x, skip, scale)
        simple = SimplifiedLayerNormalization<epsilon = 1e-5>(x, scale)
        gelu = com.microsoft.Gelu(x)
        biased = com.microsoft.BiasGelu(x, shift)
        fast = com.microsoft.FastGelu(x, shift)
        quick = com.microsoft.QuickGelu(x)
        product = com.microsoft.FusedMatMul<transB = 1, alpha = 0.5>(x, skip)
        rolled = com.microsoft.FusedMatMul<transA = 1, transBatchA = 1, transBatchB = 1>(x, skip)
        _ids = Abs(raw)
        _mask = Sign(_ids)
        embedded, lengths, total = com.microsoft.EmbedLayerNormalization<epsilon = 1e-5>(
            _ids, _mask, table, table, table, scale, shift, _mask)
    """
    inputs = "float[b, n, 24] x, float[b, n, 24] skip, int32[b, n] raw"
    assert_matches_reference(
        model(inputs, body, scale=weights(24), shift=weights(24)[::-1], table=weights(32, 24)), SHAPES
    )


def test_grouped_matmul_names_a_bad_group():
    proto = model("float[n, 5] x, int64[n, 2] groups", "y = GroupedMatMul(x, w, groups)", opset=29, w=weights(3, 5, 4))
    compiled = pliant.compile(proto)
    feed = random_feed(proto, {"n": 3, "groups": [[2, 0], [0, 0], [2, 2]]})
    assert_same(compiled.run(feed)["y"], np.einsum("mk,mskn->msn", feed["x"], weights(3, 5, 4)[feed["groups"]]))
    with pytest.raises(pliant.InputError, match="a group is -2, but must be from 0 to 2"):
        compiled.run(feed | {"groups": -feed["groups"]})
