"""MoE and QMoE, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import pliant
from onnx_text import assert_matches_reference, model, random_feed, reference_session, sizes, weights
from quantized_models import codes, scales

SWIGLU = 'activation_type = "swiglu", swiglu_fusion = 1'
# The last run's experts are all equal.
RUNS = [*sizes("n", (1,), (2,), (40,)), {"n": 2, "router": np.zeros((2, 5))}]


def test_moe():
    constants = {"up": weights(5, 20, 24) / 5, "down": weights(5, 24, 20) / 5, "both": weights(5, 40, 24) / 5}
    constants |= {"b1": weights(5, 20), "b2": weights(5, 24), "b3": weights(5, 40)}
    constants |= {"old_up": constants["up"].reshape(5, 24, 20), "old_down": constants["down"].reshape(5, 20, 24)}
    limits = "activation_alpha = 1.702, activation_beta = 1.0, swiglu_limit = 0.7"
    body = f"""
        top = com.microsoft.MoE(x, router, old_up, "", old_down)
        gelu = com.microsoft.MoE<k = 2, activation_type = "gelu">(x, router, up, b1, down, b2)
        gated = com.microsoft.MoE<k = 2, normalize_routing_weights = 1, {SWIGLU}, {limits}>(x, router, both, b3, down)
    """
    assert_matches_reference(model("float[1, n, 24] x, float[n, 5] router", body, **constants), RUNS)


def quantized(width, inner, bits, block=None, zeros=False, experts=5):
    """The constants of a QMoE with SwiGLU, in the order of its inputs from 2 on. Those left out are None."""
    layers, points = [], []
    for outputs, inputs in [(2 * inner, width), (width, inner)]:
        table = (experts, outputs, inputs // block) if block else (experts, outputs)
        layers += [codes("uint8", experts, outputs, inputs * bits // 8), scales(*table) * 8 / 2**bits]
        layers.append(weights(experts, outputs))
        points.append(codes("uint8", *table[:-1], -(-table[-1] * bits // 8)) if zeros else None)
    return [*layers, None, None, None, *points]


def qmoe(attributes, given, last="", width=32, experts=5):
    constants = {f"c{number}": value for number, value in enumerate(given) if value is not None}
    names = ", ".join(f"c{number}" if value is not None else '""' for number, value in enumerate(given))
    body = f"y = com.microsoft.QMoE<k = 2, {SWIGLU}, {attributes}>(x, router, {names}{last})"
    inputs = f"float[n, {width}] x, float[n, {experts}] router" + f", float[n, {experts}] shares" * bool(last)
    return model(inputs, body, **constants)


@pytest.mark.parametrize(
    "proto",
    [
        qmoe("block_size = 16", quantized(32, 48, 4, 16, zeros=True)),
        qmoe("expert_weight_bits = 8", quantized(32, 20, 8), ', "", shares'),
        qmoe("expert_weight_bits = 2", quantized(32, 20, 2, zeros=True)),
    ],
    ids=["blocks", "router_weights", "columns"],
)
def test_qmoe(proto):
    assert_matches_reference(proto, RUNS)


def test_qmoe_of_three_bits():
    """They come only with 16-bit floats."""
    given = [x.astype(np.float16) if x is not None and x.dtype.kind == "f" else x for x in quantized(32, 64, 3, 32)]
    proto = qmoe("expert_weight_bits = 3, block_size = 32, weights_prepacked = 0", given)
    for port in proto.graph.input:
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    feed = random_feed(proto, {"n": 3})
    expected = reference_session(proto).run(None, feed)[0]
    np.testing.assert_allclose(pliant.compile(proto).run(feed)["y"], expected, atol=0.01)


def test_qmoe_stays_packed_and_may_round_its_rows(tmp_path):
    proto = qmoe("block_size = 64, accuracy_level = 4", quantized(256, 256, 4, 64, experts=8), width=256, experts=8)
    compiled, feed = pliant.compile(proto), random_feed(proto, {"n": 9})
    compiled.save(tmp_path / "m.pliant")
    assert (tmp_path / "m.pliant").stat().st_size < 1.15 * proto.ByteSize()
    expected = reference_session(proto).run(None, feed)[0]
    assert np.linalg.norm(compiled.run(feed)["y"] - expected) < 2e-3 * np.linalg.norm(expected)


def test_an_expert_that_is_not_chosen_does_not_run():
    """Its NaNs would reach the result of a sum over all the experts, even with a weight of 0."""
    square = np.stack([np.full((16, 16), np.nan, np.float32), np.eye(16, dtype=np.float32)])
    body = 'y = com.microsoft.MoE<activation_type = "identity", normalize_routing_weights = 1>(x, router, w, "", w)'
    compiled = pliant.compile(model("float[n, 16] x, float[n, 2] router", body, w=square))
    for count in (3, 0):
        x, router = weights(count, 16), np.tile(np.float32([0, 1]), (count, 1))
        np.testing.assert_array_equal(compiled.run({"x": x, "router": router})["y"], x)
