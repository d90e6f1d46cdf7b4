"""The attention, and the layers in its place, that ONNX Runtime has for decoders."""

import numpy as np
import onnx
import onnxruntime

import pliant
from onnx_text import assert_matches_reference, assert_same, model, random_feed, reference_session, sizes, weights
from quantized_models import scales

ANGLES = {"cos": np.cos(weights(80, 8)), "sin": np.sin(weights(80, 8))}
PROJECTIONS = "float[b, n, 64] q, float[b, n, 32] k, float[b, n, 32] v, int32[b] last, int32 total"
CACHES = "float[b, 2, past, 16] pk, float[b, 2, past, 16] pv"


def gqa(settings):
    return f"com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, {settings}>"


def with_float_outputs(proto, *names):
    """ONNX Runtime cannot infer the type of an output of scores."""
    for port in proto.graph.output:
        if port.name in names:
            port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return proto


def test_sinks_and_scores():
    given = "q, k, v, pk, pv, last, total"
    body = f"""
        sunk, k1, v1 = {gqa("local_window_size = 3, do_rotary = 1")}({given}, cos, sin, "", bias, sinks)
        smooth, k2, v2, before = {gqa("smooth_softmax = 1, softcap = 2.0, qk_output = 1")}({given})
        both_ways, k3, v3, after = {gqa("causal = 0, qk_output = 2")}({given}, "", "", "", "", sinks)
    """
    inputs = f"{PROJECTIONS}, {CACHES}, float[1, 4, n, keys] bias"
    runs = sizes(
        "b n past last total keys",
        (2, 6, 0, [5, 5], 6, 6),
        (2, 1, 70, [70, 4], 71, 71),
        (1, 4, 7, [10], 11, 11),
        (1, 1, 20, [6], 7, 7),
    )
    assert_matches_reference(model(inputs, body, sinks=[0.5, -1e9, 3.0, -2.0], **ANGLES), runs)


def test_a_sink_stores_no_scores():
    body = f'y, keys, values = {gqa("smooth_softmax = 1")}(q, k, v, "", "", last, total)'
    compiled = pliant.compile(model(PROJECTIONS, body))
    assert [kernel["name"].startswith("attention") for kernel in compiled.inspect()["kernels"]].count(True) == 1


def test_padded_prompts_and_borrowed_caches():
    body = f"y, keys, values = {gqa('do_rotary = 1')}(q, k, v, pk, pv, last, total, cos, sin)"
    inputs = f"{PROJECTIONS.replace('n, 32', 'added, 32')}, {CACHES}"
    runs = sizes(
        "b n added past last total",
        (2, 5, 5, 0, [4, 1], 5),
        (1, 5, 0, 5, [4], 5),
        (2, 1, 0, 6, [5, 5], 6),
        (2, 1, 1, 6, [6, 2], 7),
    )
    assert_matches_reference(model(inputs, body, **ANGLES), runs)


def test_a_sliding_cache_over_many_steps():
    """Each runtime gets its own caches back, as the rows after the newest are unspecified."""
    node = gqa("sliding_window_cache = 1, local_window_size = 4, do_rotary = 1")
    body = f'y, keys, values = {node}(q, k, v, pk, pv, last, total, cos, sin, "", bias, sinks)'
    inputs = f"{PROJECTIONS}, {CACHES}, float[1, 1, n, columns] bias"
    proto = model(inputs, body, sinks=weights(4), **ANGLES)
    compiled, reference = pliant.compile(proto), reference_session(proto)
    for capacity in (4, 7):
        ours = theirs = dict.fromkeys(("pk", "pv"), np.zeros((1, 2, capacity, 16), np.float32))
        total = 0
        for count in (9, 1, 1, 3, 1, 1, 12, 1):
            total += count
            given = {"b": 1, "n": count, "last": [total - 1], "total": total, "columns": total, "past": 0}
            feed = {name: np.roll(x, total, -1) if x.ndim > 1 else x for name, x in random_feed(proto, given).items()}
            got, expected = compiled.run(feed | ours), reference.run(None, feed | theirs)
            ours, theirs = {"pk": got["keys"], "pv": got["values"]}, {"pk": expected[1], "pv": expected[2]}
            assert_same(got["y"], expected[0], f"after {total}")
            assert_same(got["keys"][:, :, :4], expected[1][:, :, :4], f"after {total}")


def test_chunks_with_padding():
    unused = '"", ' * 7
    body = f"y, keys, values = {gqa('do_rotary = 1')}(q, k, v, pk, pv, last, total, cos, sin, {unused}counts)"
    proto = model(f"{PROJECTIONS}, {CACHES}, int32[b] counts", body, **ANGLES)
    feed = random_feed(proto, {"b": 3, "n": 4, "past": 12, "last": [8, 1, 5], "total": 12, "counts": [4, 2, 0]})
    got, expected = pliant.compile(proto).run(feed), reference_session(proto).run(None, feed)
    for item, (count, last) in enumerate(zip(feed["counts"], feed["last"], strict=True)):
        assert_same(got["y"][item, :count], expected[0][item, :count])
        assert_same(got["keys"][item, :, : last + 1], expected[1][item, :, : last + 1])


def test_quantised_caches():
    def node(bits, cache, kind, scale):
        kinds = f'k_quant_type = "{kind}", v_quant_type = "{kind}", kv_cache_bit_width = {bits}'
        return f'{gqa(kinds)}(q, k, v, {cache}, {cache}, last, total, "", "", "", "", "", {scale}, {scale})'

    body = f"y8, k8, v8 = {node(8, 'bytes', 'PER_CHANNEL', 'each')}\n"
    body += f"y4, k4, v4 = {node(4, 'pairs', 'PER_TENSOR', 'one')}"
    inputs = f"{PROJECTIONS}, int8[b, 2, past, 16] bytes, uint8[b, 2, past, 8] pairs"
    runs = sizes("b n past last total", (2, 6, 0, [5, 5], 6), (2, 1, 9, [9, 9], 10))
    assert_matches_reference(model(inputs, body, each=scales(1, 2, 1, 16) * 9, one=[0.2]), runs)


def test_sparse_attention():
    """ONNX Runtime needs each cache bound as an input and as an output, and its items of one length."""
    layouts = {
        "starts": np.int32([[0, 1, 3, 5, 8], [0, 1, 2, 4, 6]]),
        "columns": np.int32([[0, 0, 1, 1, 2, 1, 2, 3], [0, 1, 0, 2, 1, 3, -1, -1]]),
    }
    body = """y, keys, values = com.microsoft.SparseAttention<
                  num_heads = 4, kv_num_heads = 2, sparse_block_size = 16, do_rotary = 1>(
                  q, k, v, pk, pv, starts, columns, total, last, cos, sin)"""
    proto = model(f"{PROJECTIONS}, {CACHES}", body, **layouts, **ANGLES)
    compiled, reference = pliant.compile(proto), reference_session(proto)
    for given in sizes("b n past last total", (2, 55, 64, [55, 55], 55), (2, 1, 64, [60, 60], 60)):
        feed = random_feed(proto, given)
        got, binding = compiled.run(feed), reference.io_binding()
        bound = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x) for name, x in feed.items()}
        for name, value in bound.items():
            binding.bind_ortvalue_input(name, value)
        binding.bind_output("y")
        binding.bind_ortvalue_output("keys", bound["pk"])
        binding.bind_ortvalue_output("values", bound["pv"])
        reference.run_with_iobinding(binding)
        for name, expected in zip(("y", "keys", "values"), binding.copy_outputs_to_cpu(), strict=True):
            assert_same(got[name], expected, name)


def test_caches_of_a_fixed_size():
    inputs = """float[4, n, 16] x, float[4, 1, 16] one, float[4, 2, 9, 8] pk, float[4, 2, 9, 8] pv, int32[1] used,
                int32[2, 2, 9] beams, int32[1] width, float[4, 2, 5, 8] encoded"""
    masked = "com.microsoft.DecoderMaskedMultiHeadAttention<num_heads = 2"
    body = f"""
        y, keys, values, scores = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(
            x, x, x, bias, "", "", pk, pv, used, beams)
        own, k2, v2 = {masked}, past_present_share_buffer = 1>(one, one, one, "", "", pk, pv, used, width, beams, bias)
        cross = {masked}>(one, encoded, encoded)
    """
    beams = {"beams": (weights(2, 2, 9) > 0).astype(np.int32), "width": [2]}
    runs = [run | beams for run in sizes("n used", (3, [0]), (1, [3]), (1, [8]))]
    assert_matches_reference(with_float_outputs(model(inputs, body, bias=weights(48)), "scores"), runs)


def test_attention_with_a_shared_buffer_is_that_on_the_positions_in_use():
    """ONNX Runtime has this form only for GPUs."""
    node = 'y, present = com.microsoft.Attention<num_heads = 2, unidirectional = 1{}>(x, w, c, "", cache{})'
    inputs, constants = "float[1, 2, 16] x, float[2, 1, 2, room, 8] cache", {"w": weights(16, 48) / 4, "c": weights(48)}
    shared = model(
        f"{inputs}, int32[1] used", node.format(", past_present_share_buffer = 1", ', "", used'), **constants
    )
    feed = random_feed(shared, {"room": 9, "used": [3]})
    got = pliant.compile(shared).run(feed)
    y, present = reference_session(model(inputs, node.format("", ""), **constants)).run(
        None, {"x": feed["x"], "cache": feed["cache"][:, :, :, :3]}
    )
    assert_same(got["y"], y)
    assert_same(got["present"], np.concatenate([present, feed["cache"][:, :, :, 5:]], 3))


def test_multimodal_rotary_embedding():
    body = """
        _ids = Abs(raw)
        runs = com.microsoft.MRotaryEmbedding<mrope_section = [2, 3, 3], num_heads = 3, rotary_embedding_dim = 16,
                                              scale = 1.5>(x, _ids, cos, sin)
        turns = com.microsoft.MRotaryEmbedding<mrope_section = [4, 2, 2], mrope_layout = 1, interleaved = 1>(
            heads, _ids, cos, sin)
    """
    inputs = "float[b, n, 72] x, float[b, 2, n, 16] heads, int64[3, b, n] raw"
    assert_matches_reference(model(inputs, body, **ANGLES), sizes("b n", (1, 1), (2, 5)))


def test_linear_attention():
    """One token, a part of a chunk of them, and several chunks."""
    body = """
        _k = Mul(raw, small)
        _decay, _rate = com.microsoft.LinearAttentionGate(a, shift, speeds, a)
        y, next = com.microsoft.LinearAttention<q_num_heads = 2, kv_num_heads = 4>(q, _k, v, state, _decay, _rate)
        _each = Mul(gates, gates)
        _fading = Neg(_each)
        shared, last = com.microsoft.LinearAttention<q_num_heads = 3, kv_num_heads = 1, update_rule = "gated",
                                                     scale = 0.5>(v, narrow, v, "", _fading)
    """
    inputs = """float[b, n, 16] q, float[b, n, 16] raw, float[b, n, 24] v, float[b, n, 4] a, float[b, 4, 8, 6] state,
                float[b, n, 8] narrow, float[b, n, 8] gates"""
    proto = model(inputs, body, small=0.3, shift=weights(4), speeds=[-0.01, -1.0, -0.1, -300.0])
    assert_matches_reference(proto, sizes("b n", (2, 1), (1, 5), (2, 70)))


def test_gated_delta_net():
    body = """y, next = com.microsoft.GatedDeltaNet<qk_l2_norm = 1, gate_activation = "softplus",
                  beta_activation = "sigmoid">(all, "", "", "", a, a, state, shift, shift)"""
    inputs = "float[2, n, 56] all, float[2, n, 4] a, float[2, 4, 6, 8] state"
    assert_matches_reference(model(inputs, body, shift=weights(4)), sizes("n", (1,), (20,)))


def test_causal_convolutions():
    body = """
        y, next = com.microsoft.CausalConvWithState<activation = "silu">(x, short, bias, state)
        last, kept = com.microsoft.CausalConvWithState<channels_last = 1, dilation = 2>(turned, short)
        far, long_state = com.microsoft.CausalConvWithState<channels_last = 1>(turned, long, bias)
    """
    inputs = "float[b, 6, n] x, float[b, 6, 3] state, float[b, n, 2, 3] turned"
    proto = model(inputs, body, short=weights(6, 1, 4), long=weights(6, 1, 11), bias=weights(6))
    assert_matches_reference(proto, sizes("b n", (1, 1), (2, 21)))
