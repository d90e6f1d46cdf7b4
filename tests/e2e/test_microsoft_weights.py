"""ONNX Runtime's operators on quantised weights: embeddings, recurrent layers and four-bit floats."""

import ml_dtypes
import numpy as np
import pytest

import pliant
from onnx_text import assert_matches_reference, assert_same, model, reference_session, sizes, weights
from quantized_models import codes, rows, scales


def narrow(dtype, *shape):
    values = np.random.default_rng(shape).integers(0, 16, shape)
    return (values - 8 * (dtype != ml_dtypes.uint4)).astype(dtype)


def test_gather_block_quantized():
    """The indices go past both ends of each table."""
    constants, lines = {}, []

    def gather(data, scale, zero=None, **attributes):
        number = len(lines)
        given = {f"{name}{number}": x for name, x in zip("dsz", (data, scale, zero), strict=True) if x is not None}
        constants.update(given)
        first, *rest = given
        listed = ", ".join(f"{name} = {value}" for name, value in ({"block_size": 16} | attributes).items())
        lines.append(f"y{number} = com.microsoft.GatherBlockQuantized<{listed}>({first}, ids, {', '.join(rest)})")

    for bits in (2, 4, 8):
        gather(codes("uint8", 7, 5 * bits), scales(7, 3), bits=bits)
        gather(codes("uint8", 7, 5 * bits), scales(7, 3), codes("uint8", 7, -(-3 * bits // 8)), bits=bits)
    gather(codes("uint8", 7, 2, 32), scales(7, 2, 2), codes("uint8", 7, 2, 1), quantize_axis=-1, block_size=32)
    for dtype in (ml_dtypes.int4, ml_dtypes.uint4):
        gather(narrow(dtype, 7, 33), scales(7, 3))
        for along, blocked, blocks in [(0, 1, (5, 2, 35)), (1, 1, (5, 2, 35)), (2, 0, (1, 20, 35)), (1, 2, (5, 20, 3))]:
            table = narrow(dtype, 5, 20, 35)
            gather(table, scales(*blocks), narrow(dtype, *blocks), gather_axis=along, quantize_axis=blocked)
    gather(narrow(ml_dtypes.float8_e4m3fn, 7, 40), scales(1, 1), block_size=0)
    gather(narrow(ml_dtypes.float8_e5m2, 7, 40), scales(1, 3))
    gather(narrow(ml_dtypes.float4_e2m1fn, 7, 40), scales(7, 3))
    gather(narrow(ml_dtypes.int4, 7, 32), np.full((7, 2), 0.375, np.float16))
    assert_matches_reference(model("int32[b, n] ids", "\n".join(lines), **constants), sizes("b n", (3, 11), (1, 1)))


@pytest.mark.parametrize("data", [codes("uint8", 4000, 128), narrow(ml_dtypes.int4, 4000, 256)], ids=["uint8", "int4"])
def test_a_table_stays_packed(data, tmp_path):
    proto = model("int64[n] ids", "y = com.microsoft.GatherBlockQuantized(d, ids, s)", d=data, s=scales(4000, 2))
    compiled = pliant.compile(proto)
    compiled.save(tmp_path / "m.pliant")
    assert (tmp_path / "m.pliant").stat().st_size < 1.15 * proto.ByteSize()
    assert "4000" not in compiled.inspect()["workspace_bytes"]


def bnb4(name, depth, columns, block, kind, x="x", more=""):
    """A node, and its constants."""
    attributes = f"K = {depth}, N = {columns}, block_size = {block}, quant_type = {kind}{more}"
    return f"{name} = com.microsoft.MatMulBnb4<{attributes}>({x}, b{name}, s{name})\n", {
        f"b{name}": codes("uint8", (depth * columns + 1) // 2),
        f"s{name}": scales(-(-depth * columns // block)),
    }


def test_matmul_bnb4():
    """Blocks end with the rows, or run on into the next in parts of 32 weights, or of any number."""
    nodes = [
        bnb4("whole", 96, 40, 32, 1),
        bnb4("parts", 96, 33, 64, 0),
        bnb4("odd", 33, 7, 16, 1, "parts"),
    ]
    constants = {name: value for _, own in nodes for name, value in own.items()}
    proto = model("float[b, n, 96] x", "".join(line for line, _ in nodes), **constants)
    assert_matches_reference(proto, sizes("b n", (1, 1), (1, 5), (3, 11)))


def test_matmul_bnb4_backwards_is_by_the_transpose():
    (forwards, constants), (backwards, _) = bnb4("y", 16, 32, 16, 0), bnb4("y", 16, 32, 16, 0, more=", transB = 0")
    matrix = reference_session(model("float[16, 16] x", forwards, **constants)).run(None, {"x": np.eye(16, dtype="f")})
    assert_same(
        pliant.compile(model("float[3, 32] x", backwards, **constants)).run({"x": rows(3, 32)})["y"],
        rows(3, 32) @ matrix[0].T,
    )


def test_bnb4_weights_stay_packed_for_every_instruction_set(tmp_path):
    line, constants = bnb4("y", 512, 1024, 64, 1)
    proto, artifact = model("float[2, 512] x", line, **constants), tmp_path / "m.pliant"
    pliant.compile(proto, target="cpu:x86-64-all").save(artifact)
    assert artifact.stat().st_size < 1.25 * proto.ByteSize()
    feed = {"x": rows(2, 512)}
    for cap in ("cpu", "cpu:x86-64-v3"):
        assert_same(pliant.load(artifact, max_cpu=cap).run(feed)["y"], reference_session(proto).run(None, feed)[0])


def test_dynamic_quantize_lstm():
    # Weights of 7 bits keep ONNX Runtime's own sums from saturating on AVX2.
    constants = {"w": codes("int8", 2, 10, 24) // 2, "r": codes("int8", 2, 6, 24) // 2, "bias": weights(2, 48)}
    constants |= {"each": scales(2, 24) / 2, "none": np.zeros((2, 24), np.int8), "peep": weights(2, 18)}
    constants |= {"u": codes("uint8", 1, 10, 24), "v": codes("uint8", 1, 6, 24), "s": [0.004], "z": np.uint8([120])}
    body = """
        y, h, c = com.microsoft.DynamicQuantizeLSTM<hidden_size = 6, direction = "bidirectional">(
            x, w, r, bias, "", h0, c0, peep, each, none, each, none)
        back, last = com.microsoft.DynamicQuantizeLSTM<hidden_size = 6, direction = "reverse", input_forget = 1>(
            x, u, v, "", "", "", "", "", s, z, s, z)
    """
    inputs = "float[t, b, 10] x, float[2, b, 6] h0, float[2, b, 6] c0"
    assert_matches_reference(model(inputs, body, **constants), sizes("t b", (1, 1), (5, 1), (4, 3)))
