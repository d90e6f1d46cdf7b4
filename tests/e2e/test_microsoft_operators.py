"""The rest of ONNX Runtime's own operators: what its optimiser and quantisers write, and its small ones."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from onnxruntime.capi import _pybind_state

import pliant
from onnx_text import assert_matches_reference, model, reference_session, sizes, weights
from quantized_models import codes, scales
from small_models import cli


def test_the_docs_list_what_pliant_lacks():
    def names(text):
        return set(re.findall(r"[\w.]+", text))

    theirs = {
        f"{kernel.domain}.{kernel.op_name}".lstrip(".")
        for kernel in _pybind_state.get_all_opkernel_def()
        if kernel.provider == "CPUExecutionProvider" and kernel.domain != "ai.onnx.ml"
    }
    manual = (Path(__file__).parents[2] / "docs/operators.md").read_text()
    section = manual.split("## What ONNX Runtime has and Pliant lacks")[1].split("\n## ")[0]
    listed = names(" ".join(row.split("|")[2] for row in section.splitlines() if row.startswith("| ")))
    assert listed - {"Operators"} == theirs - names(cli("operators").stdout)


def test_fused_convolutions_and_products():
    lines = ['plain = com.microsoft.FusedConv<pads = [1, 1, 1, 1], group = 3>(x, each, "", x)']
    for name, parameters in [("Relu", []), ("HardSwish", []), ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4])]:
        listed = f", activation_params = {parameters}" if parameters else ""
        lines.append(f'conv{name} = com.microsoft.FusedConv<activation = "{name}"{listed}>(x, f, c, x)')
    alpha, beta, gamma = (f"activation_{name} = {x}" for name, x in [("alpha", 0.3), ("beta", 0.6), ("gamma", 1.1)])
    for names, parameters in [
        ("Sigmoid Tanh Softplus Softsign", "transB = 1"),
        ("Elu LeakyRelu ThresholdedRelu", f"alpha = 0.5, beta = 2.0, {alpha}"),
        ("ScaledTanh ParametricSoftplus", f"{alpha}, {beta}"),
        ("Selu", f"{alpha}, {gamma}"),
    ]:
        lines += [f'{x} = com.microsoft.FusedGemm<activation = "{x}", {parameters}>(m, w, c)' for x in names.split()]
    constants = {"f": weights(3, 3, 1, 1), "each": weights(3, 1, 3, 3), "c": weights(3), "w": weights(3, 3)}
    proto = model("float[1, 3, n, 5] x, float[2, 3] m", "\n".join(lines), **constants)
    assert_matches_reference(proto, sizes("n", (4,)))


def test_a_file_for_one_cpu_says_how_to_save_it():
    body = "y = com.microsoft.nchwc.ReorderInput(x)"
    with pytest.raises(pliant.CompileError, match=r"ReorderInput \(node 'y'\).*ORT_ENABLE_EXTENDED"):
        pliant.compile(model("float[1, 16, 4, 4] x", body))


def test_quantised_windows_and_wide_codes():
    """Codes may differ by one, where a value lies at a tie."""
    window = "kernel_shape = [3, 2], strides = [2, 1], pads = [1, 0, 1, 1]"
    body = f"""
        mean = com.microsoft.QLinearAveragePool<{window}, ceil_mode = 1>(x, s, z, t, z)
        padded = com.microsoft.QLinearAveragePool<{window}, count_include_pad = 1, ceil_mode = 1, channels_last = 1>(
            x, s, z, t, z)
        most = com.microsoft.NhwcMaxPool<{window}>(x)
        first = com.microsoft.QLinearConv<{window}>(x, s, z, f, each, none, t, z, bias)
        last = com.microsoft.QLinearConv<{window}, channels_last = 1>(x, s, z, f, each, none, t, z)
        wide = com.microsoft.QuantizeLinear<axis = 1>(floats, each, sixteen)
        back = com.microsoft.DequantizeLinear<axis = 1>(wide, each, sixteen)
        _narrow = com.microsoft.QuantizeLinear(floats, t, four)
        rough = com.microsoft.DequantizeLinear(_narrow, t, four)
    """
    constants = {"s": 0.02, "t": 0.05, "z": np.uint8(110), "f": codes("int8", 5, 4, 3, 2) // 2, "each": scales(5) / 9}
    constants |= {"none": np.zeros(5, np.int8), "bias": codes("int16", 5).astype(np.int32) // 9}
    constants |= {"sixteen": codes("uint16", 5), "four": np.array(-3, ml_dtypes.int4)}
    proto = model("uint8[2, 4, n, 4] x, float[n, 5] floats", body, **constants)
    feed = {"x": codes("uint8", 2, 4, 8, 4), "floats": weights(8, 5)}
    got = pliant.compile(proto).run(feed)
    for port, expected in zip(proto.graph.output, reference_session(proto).run(None, feed), strict=True):
        assert (got[port.name].dtype, got[port.name].shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(got[port.name].astype(float), expected, 1e-6, expected.dtype.kind != "f", port.name)


def test_quantised_mean():
    """ONNX Runtime has a schema for it, and no kernel."""
    body = "y = com.microsoft.QLinearReduceMean<axes = [-1], keepdims = 0>(x, s, z, t, z)"
    compiled = pliant.compile(model("uint8[n, 2] x", body, s=0.5, t=0.25, z=np.uint8(10)))
    assert compiled.run({"x": np.uint8([[12, 16], [0, 2], [255, 255]])})["y"].tolist() == [18, 0, 255]


def test_quantised_transformer_layers():
    inputs = "uint8[b, n, 16] x, int32[b, n] raw, float[2, b, 2, 3, 8] cache"
    tables = ", ".join(["s", "t", "s", "t", "s", "z", "z", "z", "z", "z"])
    body = f"""
        _ids = Abs(raw)
        _mask = Max(_ids, one)
        masked = com.microsoft.QAttention<num_heads = 2>(x, w, c, s, each, _ids, z, none)
        causal, present = com.microsoft.QAttention<num_heads = 2, unidirectional = 1, scale = 0.2>(
            x, w, c, s, t, "", "", "", cache)
        _kept = Min(_mask, one)
        embedded, lengths = com.microsoft.QEmbedLayerNormalization<epsilon = 1e-5>(
            _ids, _kept, table, table, table, row, row, _kept, {tables})
    """
    constants = {"w": codes("int8", 16, 48) // 2, "c": weights(48), "each": scales(48), "none": np.zeros(48, np.int8)}
    constants |= {"s": 0.02, "t": 0.013, "z": np.uint8(5), "one": np.int32(1)}
    constants |= {"table": codes("uint8", 20, 12), "row": codes("uint8", 12)}
    assert_matches_reference(model(inputs, body, **constants), sizes("b n", (1, 1), (2, 7)))


def test_gated_and_branched_layers():
    body = """
        normed = com.microsoft.GatedRMSNorm(x, scale, y)
        squashed = com.microsoft.GatedRMSNorm<activation = "sigmoid", epsilon = 0.1>(x, scale, y)
        sum = com.microsoft.GatedAdd(x, y, gate)
        silu = com.microsoft.ScaledSiLU<alpha = 0.5>(x)
        branches = com.microsoft.BranchwiseRMSNorm<num_branches = 3>(x, scale)
        before = com.microsoft.HyperConnectionPreMix<num_branches = 3, reduction_scale = 0.5>(x, y)
        after = com.microsoft.HyperConnectionPostMix<num_branches = 3>(x, before, gates, mix)
        engram, engram_normed = com.microsoft.EngramGate(keys, queries, values, each, each, each)
    """
    inputs = """float[n, 24] x, float[n, 24] y, float[n, 1] gate, float[n, 3] gates, float[n, 3, 3] mix,
                float[1, n, 3, 8] keys, float[1, n, 3, 8] queries, float[1, n, 8] values"""
    assert_matches_reference(model(inputs, body, scale=weights(8), each=weights(3, 8)), sizes("n", (5,)))


def test_small_operators():
    body = """
        affine = Affine<alpha = 2.0, beta = 1.0>(x)
        soft = ParametricSoftplus<alpha = 2.0, beta = 0.5>(x)
        scaled = Scale<scale = 3.0>(x)
        squashed = ScaledTanh<alpha = 2.0, beta = 0.5>(x)
        shifted = ImageScaler<scale = 0.5, bias = [1.0, 2.0]>(x)
        inner = Crop<border = [1, 0, 2, 1]>(x)
        corner = Crop<border = [1, 2, 0, 0], scale = [2, 3]>(x)
        part = DynamicSlice(x, one, three, three)
        squares = com.microsoft.CDist(m, boxes)
        far = com.microsoft.CDist<metric = "euclidean">(m, boxes)
        wider = com.microsoft.ExpandDims(m, back)
        picked = com.microsoft.GatherND(x, one)
        upper = com.microsoft.Trilu(m, diagonal)
        product = com.microsoft.TransposeMatMul<transB = 1>(m, m)
        windows = com.microsoft.UnfoldTensor<dim = 2, size = 3, step = 2>(x)
        inverse = com.microsoft.Inverse(square)
        counted = com.microsoft.Range(diagonal, five)
        sums = com.microsoft.MatMulInteger16(shorts, shorts)
        blended = com.microsoft.CropAndResize<extrapolation_value = 7.0>(x, boxes, images, size)
        nearest = com.microsoft.CropAndResize<mode = "nearest">(x, boxes, images, line)
        unrepeated = com.microsoft.NGramRepeatBlock<ngram_size = 3>(ids, scores)
        _rounded = Ceil(list)
        distinct, places, counts = com.microsoft.Unique(_rounded)
    """
    inputs = "float[2, 2, n, 6] x, float[n, 4] m, float[2, 4, 4] square, int16[3, 3] shorts, float[n] list"
    constants = {"one": [1], "three": [3], "back": np.int32(-2), "diagonal": 1, "five": 5}
    constants |= {"boxes": [[0, 0, 1, 1.0], [0.9, -0.2, 0.1, 0.7]], "images": np.int32([1, 0])}
    constants |= {"size": np.int32([3, 4]), "line": np.int32([1, 4])}
    constants |= {"ids": [[1, 2, 3, 1, 2, 0, 1, 2], [0, 0, 1, 2, 3, 2, 1, 0]], "scores": weights(2, 4)}
    assert_matches_reference(model(inputs, body, opset=9, **constants), sizes("n", (7,)))


CONSTANTS = {"b": codes("uint8", 4, 16), "s": scales(4, 1), "e": codes("uint8", 2, 32, 16), "es": scales(2, 32)}
GQA = "GroupQueryAttention<num_heads = 1, kv_num_heads = 1"


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("GatherBlockQuantized<block_size = 0>(b, ids, s)", "'block_size' is 0"),
        ("GatherBlockQuantized<block_size = 16>(b, ids, s)", "scales has shape [4, 1], but must have shape [4, 2]"),
        ("GatherBlockQuantized<bits = 3>(b, ids, s)", "have 3 bits"),
        ("GatherBlockQuantized(s, ids, s)", "its data must be uint8"),
        ("MatMulBnb4<K = 32, N = 4, block_size = 0, quant_type = 1>(x, b, s)", "'block_size' is 0"),
        ("MatMulBnb4<K = 32, N = 5, block_size = 32, quant_type = 1>(x, b, s)", "B has shape [64]"),
        ("MatMulBnb4<K = 32, N = 4, block_size = 32, quant_type = 2>(x, b, s)", "'quant_type' is 2"),
        ('QMoE<k = 3>(x, router, e, es, "", e, es)', "cannot choose 3 of 2 experts"),
        ('QMoE<block_size = 24>(x, router, e, es, "", e, es)', "'block_size' is 24"),
        ('QMoE(x, router, e, s, "", e, es)', "scales has shape [4, 1]"),
        ('QMoE<expert_weight_bits = 8>(x, router, e, es, "", e, es)', "a tensor of scales has shape"),
        ('FusedGemm<activation = "Cube", transB = 1>(s, s)', "'activation' is 'Cube'"),
        (f'{GQA}, sliding_window_cache = 1>(x, x, x, "", "", ids, ids)', "needs a 'local_window_size'"),
        (
            "SparseAttention<num_heads = 1, kv_num_heads = 1, sparse_block_size = 0>(x, x, x, c, c, b, b, ids, ids)",
            "not 0",
        ),
        ("LinearAttention<q_num_heads = 3, kv_num_heads = 1>(x, x, x)", "into 3 heads"),
    ],
)
def test_bad_nodes_are_named(node, cause):
    inputs = "float[1, 3, 32] x, float[3, 2] router, int32[1] ids, float[1, 1, 4, 32] c"
    with pytest.raises(pliant.CompileError, match=rf"node 'y'.*{re.escape(cause)}"):
        pliant.compile(model(inputs, f"y = com.microsoft.{node}", **CONSTANTS))
